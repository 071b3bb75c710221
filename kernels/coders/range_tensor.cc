#include "kernels/coders/range_tensor.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "kernels/base/platform.h"
#include "kernels/tensor/broadcast.h"

namespace tf_entropy {
namespace {

constexpr int64_t kEntriesPerTask = 1 << 16;

// Beyond this, reading all of the CDFs would take longer than the coding.
constexpr int64_t kEntriesAlwaysChecked = 1 << 16;
constexpr int64_t kEntriesCheckedPerValue = 32;

constexpr int64_t kRowsAhead = 8;
constexpr int64_t kIntervalsPerTask = 1 << 9;
constexpr int64_t kIntervalsPerBlock = 1 << 15;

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
  TensorCoder coder;
  coder.data_dims_ = data_dims;
  coder.row_dims_.assign(cdf_dims.begin(), cdf_dims.end() - 1);
  coder.cdf_ = cdf;
  coder.symbols_ = length - 1;
  coder.rules_ = rules;
  coder.executor_ = executor;
  coder.mostly_unread_ = cdf.size() > kEntriesAlwaysChecked &&
                         (cdf.size() - 1) / kEntriesCheckedPerValue >= NumElements(data_dims);
  if (coder.rows_checked()) {
    TE_RETURN_IF_ERROR(executor.TryRanges(
        cdf.size() / length, kEntriesPerTask / length,
        [&](int64_t begin, int64_t end, int) { return coder.CheckRows(begin, end); }));
  }
  return coder;
}

Status TensorCoder::CheckRows(int64_t begin, int64_t end) const {
  Dims dims = row_dims_;
  dims.push_back(symbols_ + 1);
  return rules_.CheckRows(cdf_, dims, begin * dims.back(), end - begin, dims.back());
}

TE_COLD Status TensorCoder::BadSymbol(int32_t symbol, int64_t element, int64_t row) const {
  TE_RETURN_IF_ERROR(CheckRows(row, row + 1));
  const std::string cause = symbol >= 0 && symbol < symbols_
                                ? "its CDF gives that symbol no width"
                                : Concat("its CDF has the symbols 0 to ", symbols_ - 1);
  return InvalidArgument("data", FormatPlace(element, data_dims_), " is ", symbol, ", but ", cause);
}

template <bool kRowsChecked, typename Use>
Status TensorCoder::ForEachInterval(Span<const int16_t> data, int64_t begin, int64_t end,
                                    const Use& use) const {
  for (BroadcastWalk walk(row_dims_, data_dims_, begin, end); walk.Next();) {
    Cdf cdf = Row(walk.source());
    const int64_t stride = walk.step() * (cdf.symbols + 1);
    const int64_t run_end = walk.target() + walk.size();
    for (int64_t i = walk.target(); i < run_end; ++i, cdf.bounds += stride) {
      if (!kRowsChecked && i + kRowsAhead < run_end) {
        const Cdf ahead = {cdf.bounds + kRowsAhead * stride, cdf.symbols, cdf.precision};
        PrefetchPathTo(ahead, data[i + kRowsAhead]);
      }
      const int32_t symbol = data[i];
      if (symbol < 0 || symbol >= cdf.symbols || cdf.bounds[symbol] >= cdf.bounds[symbol + 1] ||
          !(kRowsChecked || IsFoundAgain(cdf, symbol))) {
        return BadSymbol(symbol, i, walk.source() + (i - walk.target()) * walk.step());
      }
      use(i, cdf.bounds[symbol], cdf.bounds[symbol + 1]);
    }
  }
  return {};
}

// Looking the intervals up takes far longer than coding them, and only that can be shared out.
Status TensorCoder::EncodeWithUncheckedRows(Span<const int16_t> data,
                                            RangeEncoder::Cursor& cursor) const {
  std::vector<std::pair<int32_t, int32_t>> intervals;
  for (int64_t first = 0; first < data.size(); first += kIntervalsPerBlock) {
    intervals.resize(std::min(kIntervalsPerBlock, data.size() - first));
    const auto keep = [&](int64_t i, int32_t low, int32_t high) {
      intervals[i - first] = {low, high};
    };
    TE_RETURN_IF_ERROR(executor_.TryRanges(
        intervals.size(), kIntervalsPerTask, [&](int64_t begin, int64_t end, int) {
          return ForEachInterval<false>(data, first + begin, first + end, keep);
        }));
    for (const auto& [low, high] : intervals) cursor.Put(low, high, rules_.precision);
  }
  return {};
}

Status TensorCoder::Encode(Span<const int16_t> data, const ByteSink& sink) const {
  RangeEncoder encoder;
  TE_RETURN_IF_ERROR(encoder.Write(sink, [&](RangeEncoder::Cursor& cursor) {
    if (!rows_checked()) return EncodeWithUncheckedRows(data, cursor);
    const auto put = [&cursor, precision = rules_.precision](int64_t, int32_t low, int32_t high) {
      cursor.Put(low, high, precision);
    };
    return ForEachInterval<true>(data, 0, data.size(), put);
  }));
  encoder.Finish(sink);
  return {};
}

template <typename DecodeWithRow>
TE_FLATTEN Status TensorCoder::DecodeEach(Bytes encoded, Span<int16_t> data,
                                          const DecodeWithRow& decode) const {
  RangeDecoder decoder(encoded);
  for (BroadcastWalk walk(row_dims_, data_dims_); walk.Next();) {
    const int64_t step = walk.step();
    const int64_t end = walk.target() + walk.size();
    for (int64_t i = walk.target(), row = walk.source(); i < end; ++i, row += step) {
      const int32_t symbol = decode(decoder, row);
      if (symbol == kNoSymbol || symbol > std::numeric_limits<int16_t>::max()) {
        TE_RETURN_IF_ERROR(CheckRows(row, row + 1));
        return NoSymbolError(i, data_dims_);
      }
      data[i] = symbol;
    }
  }
  return {};
}

Status TensorCoder::Decode(Bytes encoded, Span<int16_t> data) const {
  const int64_t rows = NumElements(row_dims_);
  if (mostly_unread_) {
    // Each step of a bisection would wait for memory, so fetch what its first four can read.
    return DecodeEach(encoded, data, [this, rows](RangeDecoder& decoder, int64_t row) {
      const Cdf ahead = Row(std::min(row + kRowsAhead, rows - 1));
      for (int64_t part = 1; part < 16; ++part) {
        Prefetch(ahead.bounds + part * ahead.symbols / 16);
      }
      return DecodeSymbol(decoder, Row(row));
    });
  }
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
