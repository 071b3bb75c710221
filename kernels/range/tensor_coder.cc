#include "kernels/range/tensor_coder.h"

#include <limits>
#include <vector>

#include "kernels/shape/broadcast.h"

namespace tf_entropy {
namespace {

constexpr int64_t kEntriesPerTask = 1 << 16;

[[gnu::cold, gnu::noinline]] Status BadSymbol(int32_t symbol, int32_t symbols, int64_t element,
                                              const Dims& dims) {
  const std::string cause = symbol >= 0 && symbol < symbols
                                ? "its CDF gives that symbol no width"
                                : Concat("its CDF has the symbols 0 to ", symbols - 1);
  return InvalidArgument("data", FormatPlace(element, dims), " is ", symbol, ", but ", cause);
}

}  // namespace

Status CheckCdfShape(const PartialShape& data, const PartialShape& cdf, const CdfRules& rules) {
  if (!cdf) return {};
  if (cdf->empty()) return InvalidArgument("cdf is a scalar; its last axis must hold the CDFs");
  if (cdf->back() != kUnknownDim) {
    TE_RETURN_IF_ERROR(rules.CheckLength(cdf->back(), "the size of cdf's last axis"));
  }
  if (data && cdf->size() != data->size() + 1) {
    return InvalidArgument("cannot broadcast cdf of shape ", FormatDims(*cdf), " to data of shape ",
                           FormatDims(*data), ": cdf must have exactly one axis more than data");
  }
  return CheckBroadcast(Dims(cdf->begin(), cdf->end() - 1), "cdf's leading axes", data, "data");
}

Result<TensorCoder> TensorCoder::Create(const Dims& data_dims, Span<const int32_t> cdf,
                                        const Dims& cdf_dims, const CdfRules& rules,
                                        const Executor& executor) {
  TE_RETURN_IF_ERROR(CheckCdfShape(data_dims, cdf_dims, rules));
  const int64_t length = cdf_dims.back();
  TE_RETURN_IF_ERROR(executor.TryRanges(
      cdf.size() / length, kEntriesPerTask / length, [&](int64_t begin, int64_t end, int) {
        return rules.CheckRows(cdf, cdf_dims, begin * length, end - begin, length);
      }));
  TensorCoder coder;
  coder.data_dims_ = data_dims;
  coder.row_dims_.assign(cdf_dims.begin(), cdf_dims.end() - 1);
  coder.cdf_ = cdf.data();
  coder.symbols_ = length - 1;
  coder.precision_ = rules.precision;
  return coder;
}

Status TensorCoder::Encode(Span<const int16_t> data, const ByteSink& sink) const {
  RangeEncoder encoder;
  TE_RETURN_IF_ERROR(encoder.Write(sink, [&](RangeEncoder::Writer& writer) -> Status {
    for (BroadcastWalk walk(row_dims_, data_dims_); walk.Next();) {
      Cdf cdf = Row(walk.source());
      const int64_t stride = walk.step() * (cdf.symbols + 1);
      const int64_t end = walk.target() + walk.size();
      for (int64_t i = walk.target(); i < end; ++i, cdf.bounds += stride) {
        const int32_t symbol = data[i];
        if (symbol < 0 || symbol >= cdf.symbols || cdf.bounds[symbol] == cdf.bounds[symbol + 1]) {
          return BadSymbol(symbol, cdf.symbols, i, data_dims_);
        }
        writer.Put(cdf.bounds[symbol], cdf.bounds[symbol + 1], cdf.precision);
      }
    }
    return {};
  }));
  encoder.Finish(sink);
  return {};
}

template <typename DecodeWithRow>
[[gnu::flatten]] Status TensorCoder::DecodeEach(Bytes encoded, Span<int16_t> data,
                                                const DecodeWithRow& decode) const {
  RangeDecoder decoder(encoded);
  for (BroadcastWalk walk(row_dims_, data_dims_); walk.Next();) {
    const int64_t step = walk.step();
    const int64_t end = walk.target() + walk.size();
    for (int64_t i = walk.target(), row = walk.source(); i < end; ++i, row += step) {
      const int32_t symbol = decode(decoder, row);
      if (symbol == kNoSymbol || symbol > std::numeric_limits<int16_t>::max()) {
        return NoSymbolError(i, data_dims_);
      }
      data[i] = symbol;
    }
  }
  return {};
}

Status TensorCoder::Decode(Bytes encoded, Span<int16_t> data) const {
  const int64_t rows = NumElements(row_dims_);
  // An index must repay its building, and stay small beside the output.
  if (data.empty() || data.size() / rows < 256 + symbols_) {
    return DecodeEach(encoded, data, [this](RangeDecoder& decoder, int64_t row) {
      return DecodeSymbol(decoder, Row(row));
    });
  }
  std::vector<Cdf> tables(rows);
  for (int64_t row = 0; row < rows; ++row) tables[row] = Row(row);
  const CdfIndex index(tables);
  return DecodeEach(encoded, data, [&index](RangeDecoder& decoder, int64_t row) {
    return index.Decode(decoder, row);
  });
}

}  // namespace tf_entropy
