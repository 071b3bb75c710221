// Any tables that parse must code any values, alike under every instruction set.

#include <cstdlib>
#include <vector>

#include "kernels/base/byte_io.h"
#include "kernels/base/checksum.h"
#include "kernels/base/cpu.h"
#include "kernels/stream/stream.h"
#include "kernels/tables/build_tables.h"

namespace tf_entropy {
namespace {

void CheckRoundTrip(const SharedTables& tables, Bytes seed) {
  const int64_t count = 1 + 37 * seed[0];
  std::vector<int32_t> values(count), indexes(count), decoded(count);
  for (int64_t i = 0; i < count; ++i) {
    indexes[i] = i % tables->size();
    values[i] = (*tables)[indexes[i]].offset + (seed[i % seed.size()] - 2u) * (1 + i % 3 / 2 * i);
  }
  const auto view = [&](const auto& each) {
    return View::Dense(DType::kInt32, each.data(), {count});
  };
  std::string first;
  for (Isa isa : SupportedIsas()) {
    SetIsaForTesting(isa);
    std::string stream;
    const auto allocate = [&](int64_t size) { return stream.resize(size), stream.data(); };
    if (!EncodeStream({view(values), view(indexes)}, {tables}, allocate, {}).ok()) std::abort();
    if (first.empty()) first = stream;
    const StreamReader reader = *StreamReader::Open(AsBytes(stream));
    if (!DecodeStream(reader, {tables}, {view(decoded), view(indexes)}, {}).ok()) std::abort();
    if (stream != first || decoded != values) std::abort();
  }
}

// The input as the body of stored tables, or as a row of weights.
std::string TablesFrom(Bytes input) {
  if (input[0] % 8 == 7) {
    std::vector<double> pmf(input.size() / 8);
    std::copy_n(input.begin(), 8 * pmf.size(), reinterpret_cast<uint8_t*>(pmf.data()));
    const Dims splits = {0, static_cast<int64_t>(pmf.size())};
    const std::vector<int32_t> offset = {static_cast<int32_t>(ByteReader(input).Fixed(4))};
    const Result<std::string> built = PmfTables(pmf, splits, offset, Executor());
    if (built.ok() && !ParseTables(AsBytes(*built)).ok()) std::abort();
    return built.ok() ? *built : "";
  }
  std::string stored = Concat("\xE4\x01", AsText(input.subspan(1)));
  AppendFixed(stored, Crc32c(stored.data(), stored.size()), 4);
  return stored;
}

}  // namespace
}  // namespace tf_entropy

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tf_entropy;
  if (size == 0) return 0;
  const Bytes input(data, size);
  const auto tables = TableSet::Parse(AsBytes(TablesFrom(input)));
  if (tables.ok() && (*tables)->size() > 0) CheckRoundTrip(*tables, input);
  return 0;
}
