#include "kernels/compat/unbounded.h"

#include <algorithm>

#include "kernels/base/byte_io.h"
#include "kernels/base/platform.h"
#include "kernels/compat/coder_batch.h"

namespace tf_entropy::compat {
namespace {

// The zigzag code of a difference of two int32 numbers.
constexpr int kMaxOverflowBits = 33;

// The count of digits, as a sum that ends at its first term below the largest digit; then the
// digits, least significant first.
void PutOverflow(RangeEncoder::Cursor& cursor, uint64_t overflow, int bits) {
  const uint32_t largest = (1 << bits) - 1;
  uint32_t digits = 0;
  while ((overflow >> (digits * bits)) != 0) ++digits;
  for (; digits >= largest; digits -= largest) cursor.PutRaw(largest, bits);
  cursor.PutRaw(digits, bits);
  for (; overflow != 0; overflow >>= bits) cursor.PutRaw(overflow & largest, bits);
}

// Returns -1 if there are more digits than any value needs.
int64_t GetOverflow(RangeDecoder& decoder, int bits) {
  const int largest = (1 << bits) - 1;
  int digits = 0;
  for (int term = largest; term == largest;) {
    term = decoder.GetRaw(bits);
    digits += term;
    if ((digits - 1) * bits >= kMaxOverflowBits) return -1;
  }
  int64_t overflow = 0;
  for (int digit = 0; digit < digits; ++digit) {
    overflow |= int64_t{decoder.GetRaw(bits)} << (digit * bits);
  }
  return overflow;
}

}  // namespace

Result<UnboundedSettings> UnboundedSettings::Create(const CdfRules& rules, int64_t overflow_width) {
  TE_RETURN_IF_ERROR(CheckRangePrecision(overflow_width, "overflow_width"));
  return UnboundedSettings{rules, static_cast<int>(overflow_width)};
}

Status CheckUnboundedShapes(const PartialShape& cdf, const PartialShape& cdf_size,
                            const PartialShape& offset) {
  if (cdf && (cdf->size() != 2 || (cdf->back() != kUnknownDim && cdf->back() < 3))) {
    return InvalidArgument("cdf must be a matrix of 3 columns or more, but has shape ",
                           FormatDims(*cdf));
  }
  const int64_t rows = cdf ? cdf->front() : kUnknownDim;
  const auto check = [rows](const PartialShape& shape, std::string_view name) {
    if (!shape || (shape->size() == 1 && (shape->front() == rows || shape->front() == kUnknownDim ||
                                          rows == kUnknownDim))) {
      return Status();
    }
    return InvalidArgument(
        name, " has shape ", FormatDims(*shape),
        ", but must have one entry for each row of cdf: ", FormatDims(Dims{rows}));
  };
  TE_RETURN_IF_ERROR(check(cdf_size, "cdf_size"));
  return check(offset, "offset");
}

Result<UnboundedCoder> UnboundedCoder::Create(Span<const int32_t> cdf, const Dims& cdf_dims,
                                              Span<const int32_t> cdf_size,
                                              Span<const int32_t> offset,
                                              const UnboundedSettings& settings) {
  const int64_t columns = cdf_dims[1];
  const int64_t least_size = 2 + settings.rules.strict;
  const int64_t largest_size = std::min(columns, kMaxCdfSymbols + 1);
  UnboundedCoder coder;
  coder.offset_ = offset;
  coder.digit_bits_ = settings.digit_bits;
  for (int64_t row = 0; row < cdf_size.size(); ++row) {
    const int32_t size = cdf_size[row];
    if (size < least_size || size > largest_size) {
      return InvalidArgument("cdf_size[", row, "] is ", size, "; it must be from ", least_size,
                             " to ", largest_size);
    }
    TE_RETURN_IF_ERROR(settings.rules.CheckRows(cdf, cdf_dims, row * columns, 1, size));
    coder.tables_.push_back({&cdf[row * columns], size - 1, settings.rules.precision});
  }
  return coder;
}

Status UnboundedCoder::Encode(Span<const int32_t> data, Span<const int32_t> index, const Dims& dims,
                              const ByteSink& sink) const {
  RangeEncoder encoder;
  TE_RETURN_IF_ERROR(encoder.Write(sink, [&](RangeEncoder::Cursor& cursor) -> Status {
    for (int64_t i = 0; i < data.size(); ++i) {
      const int32_t row = index[i];
      if (row < 0 || row >= offset_.size()) return BadIndex(row, offset_.size(), i, dims);
      const Cdf& cdf = tables_[row];
      const int64_t value = int64_t{data[i]} - offset_[row];
      const uint64_t escape = cdf.symbols - 1;
      const uint64_t symbol = std::min<uint64_t>(value, escape);
      if (cdf.bounds[symbol] == cdf.bounds[symbol + 1]) {
        return InvalidArgument("data", FormatPlace(i, dims), " is ", data[i], ", but row ", row,
                               " of cdf gives its symbol no width");
      }
      cursor.Put(cdf.bounds[symbol], cdf.bounds[symbol + 1], cdf.precision);
      if (TE_UNLIKELY(symbol == escape)) {
        PutOverflow(cursor, ZigZag(value < 0 ? value : value - escape), digit_bits_);
      }
    }
    return {};
  }));
  encoder.Finish(sink);
  return {};
}

TE_FLATTEN Status UnboundedCoder::Decode(Bytes encoded, Span<const int32_t> index, const Dims& dims,
                                         Span<int32_t> data) const {
  const CdfIndex search(tables_);
  RangeDecoder decoder(encoded);
  for (int64_t i = 0; i < data.size(); ++i) {
    const int32_t row = index[i];
    if (row < 0 || row >= offset_.size()) return BadIndex(row, offset_.size(), i, dims);
    int64_t value = search.Decode(decoder, row);
    if (value == kNoSymbol) return NoSymbolError(i, dims);
    if (TE_UNLIKELY(value == tables_[row].symbols - 1)) {
      const int64_t overflow = GetOverflow(decoder, digit_bits_);
      if (overflow < 0) return NoSymbolError(i, dims);
      const int64_t beyond = UnZigZag(overflow);
      value = beyond < 0 ? beyond : value + beyond;
    }
    value += offset_[row];
    if (value != static_cast<int32_t>(value)) return NoSymbolError(i, dims);
    data[i] = value;
  }
  return {};
}

}  // namespace tf_entropy::compat
