// Reads arbitrary numbers in each of tensorflow-compression's table layouts, then decodes arbitrary
// bytes with those that pass. Whatever decodes must survive a round trip.

#include <cstdlib>
#include <string>
#include <vector>

#include "kernels/base/byte_io.h"
#include "kernels/compat/coder_batch.h"
#include "kernels/compat/unbounded.h"

namespace tf_entropy::compat {
namespace {

using Values = std::vector<int32_t>;

Values ReadValues(ByteReader& reader, int64_t count) {
  Values values(count);
  for (int32_t& value : values) value = UnZigZag(reader.Varint());
  return values;
}

void CheckLookup(const Values& lookup, const Dims& lookup_dims, const Values& index, bool indexed,
                 Bytes stream) {
  const auto tables = ParseLookup(lookup, lookup_dims);
  if (!tables.ok()) return;
  const int32_t* chosen = indexed ? index.data() : nullptr;
  const Dims dims = {static_cast<int64_t>(index.size())};
  Values values(index.size()), again(index.size());
  DecoderBatch decoder(*tables, {RangeDecoder(stream)});
  if (!decoder.Decode(values, chosen, dims, Executor()).ok()) return;
  static_cast<void>(decoder.IsAtEnd(0));

  std::string encoded;
  const auto sink_of = [&](int64_t) { return [&](Bytes bytes) { encoded += AsText(bytes); }; };
  EncoderBatch encoder(*tables, 1);
  if (!encoder.Encode(values, chosen, dims, sink_of, Executor()).ok()) std::abort();
  encoder.Finish(sink_of);
  DecoderBatch checker(*tables, {RangeDecoder(AsBytes(encoded))});
  if (!checker.Decode(again, chosen, dims, Executor()).ok()) std::abort();
  if (again != values || !checker.IsAtEnd(0)) std::abort();
}

void CheckUnbounded(const Values& cdf, const Dims& cdf_dims, const Values& index,
                    ByteReader reader) {
  if (!CheckUnboundedShapes(cdf_dims, {}, {}).ok()) return;
  const CdfRules rules = {static_cast<int>(reader.Fixed(1) % 16 + 1), reader.Fixed(1) % 2 == 1};
  const int digit_bits = reader.Fixed(1) % 16 + 1;
  const Values sizes = ReadValues(reader, cdf_dims[0]), offsets = ReadValues(reader, cdf_dims[0]);
  const auto coder = UnboundedCoder::Create(cdf, cdf_dims, sizes, offsets, {rules, digit_bits});
  const Dims dims = {static_cast<int64_t>(index.size())};
  Values values(index.size()), again(index.size());
  if (!coder.ok() || !coder->Decode(reader.rest(), index, dims, values).ok()) return;

  std::string encoded;
  const ByteSink sink = [&](Bytes bytes) { encoded += AsText(bytes); };
  if (!coder->Encode(values, index, dims, sink).ok()) std::abort();
  if (!coder->Decode(AsBytes(encoded), index, dims, again).ok() || again != values) std::abort();
}

void Check(ByteReader reader) {
  const int layout = reader.Fixed(1) % 5;
  const int64_t rows = reader.Fixed(1) % 8, columns = reader.Fixed(1) % 40;
  const Values numbers = ReadValues(reader, rows * columns);
  const Values index = ReadValues(reader, reader.Fixed(1));
  if (layout == 4) return CheckUnbounded(numbers, {rows, columns}, index, reader);
  const Dims dims = layout < 2 ? Dims{rows * columns} : Dims{rows, columns};
  CheckLookup(numbers, dims, index, layout % 2 == 1, reader.rest());
}

}  // namespace
}  // namespace tf_entropy::compat

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tf_entropy::compat::Check(tf_entropy::ByteReader({data, static_cast<int64_t>(size)}));
  return 0;
}
