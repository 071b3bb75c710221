// Decodes arbitrary bytes under arbitrary CDFs. Whatever decodes must survive a round trip.

#include <cstdlib>
#include <string>
#include <vector>

#include "kernels/base/byte_io.h"
#include "kernels/coders/range_tensor.h"

namespace tf_entropy {
namespace {

// A CDF that has not been checked, as TensorCoder uses large ones.
void CheckUnchecked(const Cdf& cdf, Bytes stream) {
  RangeDecoder decoder(stream);
  if (DecodeSymbol(decoder, cdf) != kNoSymbol) DecodeSymbol(decoder, cdf);
  for (int32_t symbol = 0; symbol < cdf.symbols; ++symbol) {
    const int32_t low = cdf.bounds[symbol], high = cdf.bounds[symbol + 1];
    if (low >= high || !IsFoundAgain(cdf, symbol)) continue;
    for (const int32_t target : {low, high - 1}) {
      if (FindSymbol(cdf.bounds, 0, cdf.symbols, target) != symbol) std::abort();
    }
  }
}

void Check(ByteReader reader) {
  const Result<CdfRules> rules = CdfRules::Create(reader.Fixed(1) % 18, reader.Fixed(1) % 2);
  if (!rules.ok()) return;
  Dims dims(reader.Fixed(1) % 4), cdf_dims;
  for (int64_t& size : dims) {
    // The first axis is long enough for the decoder to build its index.
    size = reader.Fixed(2) % (cdf_dims.empty() ? 700 : 4);
    const int64_t rows = reader.Fixed(1) % 6;
    cdf_dims.push_back(rows == 5 ? size : rows);
  }
  cdf_dims.push_back(reader.Fixed(1) % 40);
  // As steps, so that most CDFs rise.
  std::vector<int32_t> cdf(NumElements(cdf_dims));
  for (size_t i = 0; i < cdf.size(); ++i) {
    cdf[i] = (i % cdf_dims.back() == 0 ? 0 : cdf[i - 1]) + UnZigZag(reader.Varint());
  }
  if (const int32_t symbols = cdf_dims.back() - 1; !cdf.empty() && symbols > 0) {
    CheckUnchecked({cdf.data(), symbols, rules->precision}, reader.rest());
  }
  const auto coder = TensorCoder::Create(dims, cdf, cdf_dims, *rules, Executor());
  if (!coder.ok()) return;

  std::string encoded;
  const ByteSink sink = [&](Bytes bytes) { encoded += AsText(bytes); };
  const auto check_encoded = [&](const std::vector<int16_t>& data) {
    std::vector<int16_t> decoded(data.size());
    if (!coder->Decode(AsBytes(encoded), decoded).ok() || decoded != data) std::abort();
  };
  std::vector<int16_t> data(NumElements(dims));
  if (coder->Decode(reader.rest(), data).ok()) {
    if (!coder->Encode(data, sink).ok()) std::abort();
    check_encoded(data);
  }
  encoded.clear();
  for (int16_t& symbol : data) symbol = static_cast<int8_t>(reader.Fixed(1));
  if (coder->Encode(data, sink).ok()) check_encoded(data);
}

}  // namespace
}  // namespace tf_entropy

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tf_entropy::Check(tf_entropy::ByteReader({data, static_cast<int64_t>(size)}));
  return 0;
}
