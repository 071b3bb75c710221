// Reads any bytes as a stream, a bare string or a pack, and checks that the same bytes taken as
// values round-trip.

#include <cstdlib>
#include <cstring>
#include <vector>

#include "kernels/base/byte_io.h"
#include "kernels/base/checksum.h"
#include "kernels/base/cpu.h"
#include "kernels/formats/pack.h"
#include "kernels/formats/stream.h"
#include "kernels/models/build_tables.h"

namespace tf_entropy {
namespace {

using Buffer = std::vector<uint8_t>;
constexpr int64_t kMostValues = 1 << 15;

void Require(bool holds) {
  if (!holds) std::abort();
}

SharedTables Laplace(const std::vector<float>& scales) {
  return *TableSet::Parse(AsBytes(*DistributionTables(Distribution::kLaplace, scales, Executor())));
}

StringAllocator Into(Buffer& buffer) {
  return [&buffer](int64_t size) {
    return buffer.resize(size), reinterpret_cast<char*>(buffer.data());
  };
}

struct Case {
  Operands With(DType type, const void* values, const Dims& shape) const {
    return {View::Dense(type, values, shape), View::Dense(DType::kUint8, &index, {})};
  }

  SharedTables tables;
  uint8_t index, layout;
  Buffer bytes;
};

Result<Buffer> Decode(const Case& test, Buffer stream) {
  TE_ASSIGN_OR_RETURN(const StreamReader reader, StreamReader::Open(stream));
  const Dims& shape = reader.grid().shape();
  if (NumElements(shape) > kMostValues) return InvalidArgument("too many values");
  const DType type = reader.header().type;
  Buffer values(NumElements(shape) * SizeOf(type));
  TE_RETURN_IF_ERROR(
      DecodeStream(reader, {test.tables}, test.With(type, values.data(), shape), {}));
  return values;
}

// Makes the first bytes a header with a sound check, which mutation would never find.
void ReadWithHeaderOfItsOwn(Case test) {
  Buffer& stream = test.bytes;
  const size_t size = test.layout;
  if (size < 4 || size + 4 > stream.size()) return;
  const bool first_version = stream[1] == 1;
  const uint32_t fingerprint =
      test.tables ? test.tables->fingerprint() : FingerprintOf(Bytes(stream.data(), size));
  if (first_version || test.tables) std::memcpy(&stream[size - 4], &fingerprint, 4);
  const uint32_t crc = Crc32c(stream.data(), size);
  const uint32_t check = first_version ? Crc32c(&fingerprint, 4, crc) : Seal(crc);
  std::memcpy(&stream[size], &check, 4);
  static_cast<void>(Decode(test, stream));
}

// The bytes are a count of values, a model of `layout` bytes, and one chunk.
void ReadWithCarriedModel(const Case& test) {
  ByteReader reader(test.bytes);
  const int flags = reader.Fixed(1);
  const Dims shape = {1 + static_cast<int64_t>(reader.Fixed(2) % kMostValues)};
  Header header = {kStreamVersion, static_cast<DType>(flags % 15), ChunkGrid(shape, shape)};
  if (IsFloat(header.type) && flags > 127) header.tolerance = flags / 1000.0;
  header.model = Header::kCarried;
  header.carried = reader.Take(test.layout);
  const std::string header_bytes = header.Write();
  Buffer stream;
  StreamParts{kStreamVersion, AsBytes(header_bytes), 0, {reader.rest().size()}, {reader.rest()}}
      .Write(Into(stream), {});
  static_cast<void>(Decode(test, stream));
}

void ReadBare(const Case& test) {
  if (!test.tables) return;
  std::vector<int32_t> values(test.layout), again(test.layout);
  const Operands operands = test.With(DType::kInt32, values.data(), {test.layout});
  Require(DecodeBareStream(test.bytes, test.tables, operands).ok());
  Buffer code;
  Require(EncodeStream(operands, {test.tables, {}, {}, true}, Into(code), {}).ok());
  Require(DecodeBareStream(code, test.tables, test.With(DType::kInt32, again.data(), {test.layout}))
              .ok());
  Require(again == values);
}

void CheckRoundTrip(const Case& test) {
  const auto type = static_cast<DType>(test.layout % (test.tables ? 5 : 15));
  // Repeated, since a few values are simply stored.
  Buffer values;
  for (int copies = 1 + test.layout % 4 * 9; copies > 0; --copies) {
    values.insert(values.end(), test.bytes.begin(), test.bytes.end() - test.bytes.size() % 8);
  }
  const int64_t columns = 1 + test.layout % 7;
  const int64_t rows = std::min<int64_t>(values.size() / SizeOf(type), kMostValues) / columns;
  values.resize(rows * columns * SizeOf(type));
  if (type == DType::kBool) {
    for (uint8_t& value : values) value = value != 0;
  }
  const Dims chunk_shape =
      test.layout < 128 ? Dims() : Dims{test.layout - 127, 1 + test.layout % 3};
  Buffer stream;
  const Operands operands = test.With(type, values.data(), {rows, columns});
  Require(EncodeStream(operands, {test.tables, chunk_shape}, Into(stream), {}).ok());
  const Result<Buffer> decoded = Decode(test, stream);
  Require(decoded.ok() && *decoded == values);
}

void ReadPack(const Case& test) {
  Buffer packed;
  if (const auto strings = Unpack(test.bytes, {}); strings.ok()) {
    Pack(*strings, {}, Into(packed));
    Require(packed == test.bytes);
  }
  const Bytes all = test.bytes;
  const int64_t cut = std::min<int64_t>(test.layout, all.size());
  Pack(std::vector{all.subspan(0, cut), all.subspan(cut)}, all, Into(packed));
  const auto strings = Unpack(packed, all);
  Require(strings.ok() && strings->size() == 2 && (*strings)[0].size() == cut);
}

}  // namespace
}  // namespace tf_entropy

// The input is a byte of choices, a byte of layout, and the stream.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tf_entropy;
  static const SharedTables kTables[] = {nullptr, Laplace({2}), Laplace({0.1}), Laplace({1, 99})};
  static const std::vector<Isa> kIsas = SupportedIsas();
  if (size < 2) return 0;
  const Case test = {kTables[data[0] % 4], data[0] % 8 == 7, data[1],
                     Buffer(data + 2, data + size)};
  SetIsaForTesting(kIsas[data[0] / 16 % 4 % kIsas.size()]);
  const bool second_kind = data[0] & 8;
  if (data[0] < 128) {
    second_kind ? CheckRoundTrip(test) : ReadWithHeaderOfItsOwn(test);
  } else if (!second_kind) {
    test.tables ? ReadBare(test) : ReadWithCarriedModel(test);
  } else {
    ReadPack(test);
  }
  return 0;
}
