#include "kernels/ragged/ragged_range.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "kernels/base/cpu.h"
#include "kernels/base/half.h"
#include "kernels/base/vector_loop.h"

namespace tf_entropy {
namespace {

constexpr int64_t kRowsPerTask = 1 << 14;
constexpr int64_t kValuesPerTask = 1 << 16;
constexpr int64_t kRowsAfterHardOne = 32;  // Counted singly before vectors are tried again.

// The length of a row that is invalid or too long to count.
constexpr uint64_t kNoLength = std::numeric_limits<uint64_t>::max();

// Indexes stay exact in float64, and no memory holds this many values.
constexpr int64_t kLongestFloatRow = int64_t{1} << 52;

template <typename T>
auto At(PerRow<T> input, int64_t row) {
  using Number = std::conditional_t<kIsNarrowFloat<T>, float, T>;
  return static_cast<Number>(input.data[row * input.stride]);
}

template <typename T>
T FloatValue(double start, double delta, int64_t index) {
  if constexpr (std::is_same_v<T, double>) {
    return std::fma(index, delta, start);
  } else if constexpr (std::is_same_v<T, float>) {
    return static_cast<float>(start + index * delta);
  } else {
    return T::Round(start + index * delta);
  }
}

template <typename T>
uint64_t FloatLength(double start, double limit, double delta) {
  if (!std::isfinite(start) || !std::isfinite(limit) || !(std::abs(delta) > 0)) return kNoLength;
  // Rounding is symmetric, so a falling row is as long as its mirror image.
  if (delta < 0) start = -start, limit = -limit, delta = -delta;
  if (start >= limit) return 0;
  const auto reached = [&](int64_t index) {
    using Number = std::conditional_t<kIsNarrowFloat<T>, float, T>;
    return static_cast<Number>(FloatValue<T>(start, delta, index)) >= limit;
  };
  // The quotient is nearly always right, but any number of values may round up to the limit.
  const double quotient = std::min<double>(kLongestFloatRow, (limit - start) / delta);
  int64_t low = static_cast<int64_t>(quotient);
  low -= low > 0 && low == quotient;
  int64_t high = low + 1;
  for (int64_t step = 1; low > 0 && reached(low); step *= 2) {
    high = low;
    low = std::max<int64_t>(low - step, 0);
  }
  for (int64_t step = 1; !reached(high); step *= 2) {
    if (high >= kLongestFloatRow) return kNoLength;
    low = high;
    high += step;
  }
  while (high - low > 1) {
    const int64_t middle = low + (high - low) / 2;
    (reached(middle) ? high : low) = middle;
  }
  return high;
}

template <typename T>
uint64_t IntegerLength(T start, T limit, T delta) {
  // The distance between any two values fits, and narrower division is quicker.
  using Unsigned = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  const auto distance = [](T from, T to) {
    return static_cast<Unsigned>(std::max(from, to)) - static_cast<Unsigned>(from);
  };
  if (delta == 1) return distance(start, limit);
  if (delta == 0) return kNoLength;
  const Unsigned span = delta > 0 ? distance(start, limit) : distance(limit, start);
  const Unsigned step = delta > 0 ? distance(0, delta) : distance(delta, 0);
  return span / step + (span % step != 0);
}

template <typename T>
uint64_t Length(const RangeRows<T>& rows, int64_t row) {
  if constexpr (std::is_integral_v<T>) {
    return IntegerLength(At(rows.starts, row), At(rows.limits, row), At(rows.deltas, row));
  } else {
    return FloatLength<T>(At(rows.starts, row), At(rows.limits, row), At(rows.deltas, row));
  }
}

Status TooManyValues(int split_bytes) {
  return split_bytes == 4 ? InvalidArgument(
                                "the ranges have more values than row_splits_dtype "
                                "int32 can count; pass int64")
                          : InvalidArgument("the ranges have more values than any memory holds");
}

// Why `row` could not be counted.
template <typename T>
Status RowError(const RangeRows<T>& rows, int64_t row, int split_bytes) {
  const auto problem = [row](const char* name, PerRow<T> input, const char* rule) {
    return InvalidArgument(name, input.stride == 0 ? "" : Concat("[", row, "]"), " is ",
                           At(input, row), "; ", name, " must ", rule);
  };
  if (!std::isfinite(At(rows.starts, row))) return problem("starts", rows.starts, "be finite");
  if (!std::isfinite(At(rows.limits, row))) return problem("limits", rows.limits, "be finite");
  const double delta = At(rows.deltas, row);
  if (delta == 0 || std::isnan(delta)) return problem("deltas", rows.deltas, "not be zero or NaN");
  return TooManyValues(split_bytes);
}

// Counts the next `count` rows of the job, one at a time.
template <typename T, typename Split>
Status CountEach(CountJob<T, Split>& job, int64_t count) {
  auto [rows, row, end, total, row_ends] = job;  // Copies, or each store would force a reload.
  for (end = std::min(end, row + count); row < end; ++row) {
    const uint64_t length = Length(rows, row);
    if (length > std::numeric_limits<Split>::max() - total) {
      return RowError(job.rows, row, sizeof(Split));
    }
    row_ends[row] = total += length;
  }
  job.begin = row;
  job.total = total;
  return {};
}

template <typename T, typename Split>
Status Count(CountJob<T, Split> job) {
  if constexpr (std::is_same_v<T, int32_t> || std::is_same_v<T, float>) {
    while (job.begin < job.end) {
      TE_BY_X86(CountPlainRows<Isa::kPlain>(job), CountPlainRows<Isa::kAvx2>(job),
                CountPlainRows<Isa::kAvx512>(job));
      TE_RETURN_IF_ERROR(CountEach(job, kRowsAfterHardOne));
    }
  }
  return CountEach(job, job.end - job.begin);
}

template <typename T, typename Split>
void Fill(const FillJob<T, Split>& job) {
  if constexpr (kIsNarrowFloat<T>) {
    for (int64_t at = job.begin, row = job.first_row; at < job.end; ++at) {
      while (job.splits[row + 1] <= at) ++row;
      const float delta = At(job.deltas, row);
      job.values[at] =
          FloatValue<T>(At(job.starts, row), std::isinf(delta) ? std::copysign(0.f, delta) : delta,
                        at - job.splits[row]);
    }
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    using Unsigned = std::make_unsigned_t<T>;
    const auto wrapping = [](PerRow<T> input) {
      return PerRow<Unsigned>{reinterpret_cast<const Unsigned*>(input.data), input.stride};
    };
    Fill<Unsigned, Split>({wrapping(job.starts), wrapping(job.deltas), job.splits, job.first_row,
                           job.begin, job.end, reinterpret_cast<Unsigned*>(job.values)});
  } else {
    TE_BY_X86(FillValues<Isa::kPlain>(job), FillValues<Isa::kAvx2>(job),
              FillValues<Isa::kAvx512>(job));
  }
}

// Turns splits that count from the start of their own task into ones that count from 0.
template <typename Split>
Status JoinTasks(Span<Split> ends, const Executor& executor) {
  std::vector<Split> offsets = {0};
  for (int64_t begin = 0; begin < ends.size(); begin += kRowsPerTask) {
    const Split count = ends[std::min(begin + kRowsPerTask, ends.size()) - 1];
    if (count > std::numeric_limits<Split>::max() - offsets.back()) {
      return TooManyValues(sizeof(Split));
    }
    offsets.push_back(offsets.back() + count);
  }
  executor.ForRanges(ends.size(), kRowsPerTask, [&](int64_t begin, int64_t end, int) {
    const Split offset = offsets[begin / kRowsPerTask];
    Split* split = &ends[begin];
    VectorLoop(end - begin, [=](int64_t i) { split[i] += offset; });
  });
  return {};
}

}  // namespace

Result<int64_t> RangeRowCount(const PartialShape& starts, const PartialShape& limits,
                              const PartialShape& deltas) {
  const std::pair<const char*, const PartialShape&> inputs[] = {
      {"starts", starts}, {"limits", limits}, {"deltas", deltas}};
  int64_t rows = kUnknownDim;
  const char* counted = nullptr;
  bool all_scalars = true;
  for (const auto& [name, shape] : inputs) {
    all_scalars &= shape && shape->empty();
    if (!shape || shape->empty()) continue;
    if (shape->size() > 1) {
      return InvalidArgument(name, " must be a scalar or a vector, but has shape ",
                             FormatDims(*shape));
    }
    const int64_t size = shape->front();
    if (size == kUnknownDim) continue;
    if (counted && size != rows) {
      return InvalidArgument(counted, " has length ", rows, " but ", name, " has length ", size,
                             "; vectors must agree in length");
    }
    rows = size;
    counted = name;
  }
  if (rows == std::numeric_limits<int64_t>::max()) return InvalidArgument(counted, " is too long");
  return all_scalars ? 1 : rows;
}

template <typename T, typename Split>
Status CountRows(const RangeRows<T>& rows, Span<Split> splits, const Executor& executor) {
  splits[0] = 0;
  const Span<Split> ends = splits.subspan(1);
  TE_RETURN_IF_ERROR(
      executor.TryRanges(ends.size(), kRowsPerTask, [&](int64_t begin, int64_t end, int) {
        return Count<T, Split>({rows, begin, end, 0, ends.data()});
      }));
  return JoinTasks(ends, executor);
}

template <typename T, typename Split>
void FillRows(const RangeRows<T>& rows, Span<const Split> splits, Span<T> values,
              const Executor& executor) {
  executor.ForRanges(values.size(), kValuesPerTask, [&](int64_t begin, int64_t end, int) {
    const int64_t row = std::upper_bound(splits.begin(), splits.end(), begin) - splits.begin() - 1;
    Fill<T, Split>({rows.starts, rows.deltas, splits.data(), row, begin, end, values.data()});
  });
}

#define TE_INSTANTIATE_WITH(T, Split)                                           \
  template Status CountRows(const RangeRows<T>&, Span<Split>, const Executor&); \
  template void FillRows(const RangeRows<T>&, Span<const Split>, Span<T>, const Executor&)
#define TE_INSTANTIATE(T)          \
  TE_INSTANTIATE_WITH(T, int32_t); \
  TE_INSTANTIATE_WITH(T, int64_t)
TE_INSTANTIATE(int8_t);
TE_INSTANTIATE(uint8_t);
TE_INSTANTIATE(int16_t);
TE_INSTANTIATE(uint16_t);
TE_INSTANTIATE(int32_t);
TE_INSTANTIATE(int64_t);
TE_INSTANTIATE(Float16);
TE_INSTANTIATE(BFloat16);
TE_INSTANTIATE(float);
TE_INSTANTIATE(double);

}  // namespace tf_entropy
