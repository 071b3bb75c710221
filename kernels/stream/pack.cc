#include "kernels/stream/pack.h"

#include <algorithm>

#include "kernels/base/checksum.h"

namespace tf_entropy {
namespace {

// Ends the data too, since NumPy's fixed-width strings drop trailing zeros.
constexpr uint8_t kMagic = 0xE9;
constexpr uint8_t kVersion = 1;
constexpr int kOpeningSize = 2, kClosingSize = 5;

// A plain CRC is blind to the swap of one string that ends in its own CRC for another, and tables
// and stepwise streams do. So it is sealed in the middle of each string, and at its end.
uint32_t AddToCheck(Bytes string, uint32_t check) {
  const int64_t size = string.size(), half = size / 2;
  check = Seal(Crc32c(string.data(), half, Crc32c(&size, sizeof(size), check)));
  return Seal(Crc32c(string.data() + half, size - half, check));
}

}  // namespace

void Pack(Span<const Bytes> strings, Bytes tag, const StringAllocator& allocate) {
  int64_t size = kOpeningSize + kClosingSize;
  for (Bytes string : strings) size += VarintSize(string.size()) + string.size();
  char* out = allocate(size);
  std::string framing = {static_cast<char>(kMagic), kVersion};
  uint32_t check = AddToCheck(tag, 0);
  for (Bytes string : strings) {
    AppendVarint(framing, string.size());
    out = std::copy(framing.begin(), framing.end(), out);
    out += AsText(string).copy(out, string.size());
    framing.clear();
    check = AddToCheck(string, check);
  }
  AppendFixed(framing, check, 4);
  AppendFixed(framing, kMagic, 1);
  std::copy(framing.begin(), framing.end(), out);
}

Result<std::vector<Bytes>> Unpack(Bytes data, Bytes tag) {
  if (data.empty() || data[0] != kMagic) return DataLoss("data is damaged, or was not packed");
  if (data.size() > 1 && data[1] != kVersion) {
    return DataLoss("the packed data has format version ", data[1], ", but this tf-entropy reads ",
                    kVersion, ": it is damaged, or needs a newer tf-entropy");
  }
  const auto wrong_length = [] {
    return DataLoss("the packed data is cut short, too long or damaged");
  };
  if (data.size() < kOpeningSize + kClosingSize || data.back() != kMagic) return wrong_length();
  const Bytes body = data.subspan(kOpeningSize, data.size() - kOpeningSize - kClosingSize);
  // The first pass keeps nothing, so damaged data takes no memory.
  uint32_t check = AddToCheck(tag, 0);
  int64_t count = 0, shortest_size = 0;
  for (ByteReader reader(body); !reader.rest().empty(); ++count) {
    const Bytes string = reader.Take(reader.Varint());
    if (!reader.ok()) return wrong_length();
    check = AddToCheck(string, check);
    shortest_size += VarintSize(string.size()) + string.size();
  }
  if (shortest_size != body.size()) return wrong_length();
  if (check != ByteReader(data.subspan(data.size() - kClosingSize)).Fixed(4)) {
    return DataLoss("the packed data is damaged, or was packed with another tag");
  }
  std::vector<Bytes> strings(count);
  ByteReader reader(body);
  for (Bytes& string : strings) string = reader.Take(reader.Varint());
  return strings;
}

}  // namespace tf_entropy
