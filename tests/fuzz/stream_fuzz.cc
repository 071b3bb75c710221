// Reads any bytes as a stream, and checks that the same bytes taken as values round-trip.

#include <cstdlib>
#include <cstring>
#include <vector>

#include "kernels/base/byte_io.h"
#include "kernels/base/checksum.h"
#include "kernels/base/cpu.h"
#include "kernels/formats/stream.h"
#include "kernels/models/build_tables.h"

namespace tf_entropy {
namespace {

using SharedTables = std::shared_ptr<const TableSet>;

SharedTables Laplace(const std::vector<float>& scales) {
  return *TableSet::Parse(AsBytes(*DistributionTables(Distribution::kLaplace, scales, Executor())));
}

Batch BatchOf(DType type, const void* values, const Dims& shape, const uint8_t& index) {
  return *Batch::Dense(View::Dense(type, values, shape), View::Dense(DType::kUint8, &index, {}), 0);
}

Result<std::vector<uint8_t>> Decode(std::vector<uint8_t> stream, SharedTables tables,
                                    uint8_t index) {
  TE_ASSIGN_OR_RETURN(const auto streams, StreamBatch::Open(std::vector<Bytes>{stream}, {}));
  TE_ASSIGN_OR_RETURN(const auto layout, PlanDecode(streams, {{}, false, 1 << 15, {}}));
  const DType type = streams.items[0].type();
  std::vector<uint8_t> values(NumElements(layout.shape) * SizeOf(type));
  TE_RETURN_IF_ERROR(
      DecodeBatch(streams, tables, BatchOf(type, values.data(), layout.shape, index), {}));
  return values;
}

// Makes the first `size` bytes a header with a sound checksum, which mutation would never find.
void Seal(std::vector<uint8_t>& stream, size_t size, const SharedTables& tables) {
  if (size < 8 || size + 4 > stream.size()) return;
  const uint32_t fingerprint =
      tables ? tables->fingerprint() : FingerprintOf(Bytes(stream.data(), size));
  std::memcpy(&stream[size - 4], &fingerprint, 4);
  const uint32_t checksum = Crc32c(&fingerprint, 4, Crc32c(stream.data(), size));
  std::memcpy(&stream[size], &checksum, 4);
}

void CheckRoundTrip(std::vector<uint8_t> values, SharedTables tables, uint8_t index, int layout) {
  const auto type = static_cast<DType>(layout % 5);
  const int64_t columns = 1 + layout % 7, rows = values.size() / SizeOf(type) / columns;
  values.resize(rows * columns * SizeOf(type));
  std::vector<uint8_t> stream;
  const auto allocate = [&](int64_t, int64_t size) {
    stream.resize(size);
    return reinterpret_cast<char*>(stream.data());
  };
  const Dims chunk_shape = layout < 128 ? Dims() : Dims{layout - 127, 1 + layout % 3};
  const Batch batch = BatchOf(type, values.data(), {rows, columns}, index);
  if (!EncodeBatch(batch, tables, chunk_shape, allocate, {}).ok()) std::abort();
  const auto decoded = Decode(stream, tables, index);
  if (!decoded.ok() || *decoded != values) std::abort();
}

}  // namespace
}  // namespace tf_entropy

// The input is a byte of choices, the header's size, and the stream.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tf_entropy;
  static const SharedTables kTables[] = {nullptr, Laplace({2}), Laplace({0.1}), Laplace({1, 99})};
  static const std::vector<Isa> kIsas = SupportedIsas();
  if (size < 2) return 0;
  const SharedTables& tables = kTables[data[0] % 4];
  const uint8_t index = data[0] % 8 == 7;
  SetIsaForTesting(kIsas[data[0] / 16 % kIsas.size()]);
  std::vector<uint8_t> stream(data + 2, data + size);
  if (data[0] & 8) {
    CheckRoundTrip(stream, tables, index, data[1]);
  } else {
    Seal(stream, data[1], tables);
    static_cast<void>(Decode(stream, tables, index));
  }
  return 0;
}
