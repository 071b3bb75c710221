// The bodies of ragged_passes.h, compiled once for each instruction set.

#ifndef TF_ENTROPY_KERNELS_RAGGED_RAGGED_PASSES_IMPL_H_
#define TF_ENTROPY_KERNELS_RAGGED_RAGGED_PASSES_IMPL_H_

#include <type_traits>

#include "kernels/base/vector.h"
#include "kernels/ragged/ragged_passes.h"

namespace tf_entropy::simd {
namespace {

// Rows this short cannot overflow a vector's sum.
constexpr int32_t kLongestPlainRow = 1 << 24;

template <int kCount, typename T>
TE_INLINE Vector<T, kCount> LoadRows(PerRow<T> input, int64_t row) {
  return input.stride == 0 ? *input.data - Vector<T, kCount>{} : Load<T, kCount>(input.data + row);
}

// Each of these three finds the lengths of a vector of rows, or else returns false.

TE_INLINE bool UnitStepLengths(const RangeRows<int32_t>& rows, int64_t row,
                               Vector<int32_t>& lengths) {
  const auto start = LoadRows<kElements<int32_t>>(rows.starts, row);
  const auto limit = Max(LoadRows<kElements<int32_t>>(rows.limits, row), start);
  const Vector<uint32_t> distance = Convert<uint32_t>(limit) - Convert<uint32_t>(start);
  lengths = Convert<int32_t>(distance);
  return !Any(distance > kLongestPlainRow);
}

// From a whole start, float32 counts exactly as far as 2^24.
TE_INLINE bool UnitStepLengths(const RangeRows<float>& rows, int64_t row,
                               Vector<int32_t>& lengths) {
  constexpr float kBound = kLongestPlainRow / 2;
  const auto start = LoadRows<kElements<float>>(rows.starts, row);
  const auto limit = LoadRows<kElements<float>>(rows.limits, row);
  if (Any(~((Max(start, -start) < kBound) & (Max(limit, -limit) < kBound)))) return false;
  const Vector<int32_t> first = Convert<int32_t>(start), truncated = Convert<int32_t>(limit);
  const Vector<int32_t> end = Convert<float>(truncated) < limit ? truncated + 1 : truncated;
  lengths = Max(end, first) - first;
  return !Any(Convert<float>(first) != start);
}

// Values never turn back, so a length is right if its value reaches the limit and the one before
// does not. That is nearly always the whole number nearest to the quotient, or the next.
template <typename T>
TE_INLINE bool AnyStepLengths(const RangeRows<T>& rows, int64_t row,
                              Vector<int32_t, kElements<double>>& lengths) {
  using Doubles = Vector<double>;
  const auto load = [row](PerRow<T> input) {
    return Convert<double>(LoadRows<kElements<double>>(input, row));
  };
  Doubles start = load(rows.starts), limit = load(rows.limits), delta = load(rows.deltas);
  // Rounding is symmetric, so a falling row is as long as its mirror image.
  const Doubles sign = delta < 0 ? Splat(-1.0) : Splat(1.0);
  start *= sign, limit *= sign, delta *= sign;
  const Doubles quotient = (limit - start) / delta;  // Not finite if an argument is invalid.
  if (Any(~(Max(quotient, -quotient) < kLongestPlainRow))) return false;

  const auto value = [&](Doubles index) {
    const Doubles wide = start + index * delta;
    return std::is_integral_v<T> ? wide : Convert<double>(Convert<float>(wide));
  };
  const Doubles nearest = (quotient + 0x1p52) - 0x1p52;
  const auto ends_there = value(nearest) >= limit;
  const Doubles length = ends_there ? nearest : nearest + 1;
  if constexpr (std::is_floating_point_v<T>) {
    const auto neighbour_reaches = value(ends_there ? nearest - 1 : length) >= limit;
    if (Any((start < limit) & (ends_there == neighbour_reaches))) return false;
  }
  lengths = Convert<int32_t>(start < limit ? length : 0);
  return true;
}

template <typename T, int kWidth,
          bool (*kLengths)(const RangeRows<T>&, int64_t, Vector<int32_t, kWidth>&), typename Split>
void Count(CountJob<T, Split>& job) {
  constexpr uint64_t kMostValues = sizeof(Split) == 4 ? INT32_MAX : INT64_MAX;
  auto [rows, row, end, total, row_ends] = job;
  for (Vector<int32_t, kWidth> lengths; row + kWidth <= end; row += kWidth) {
    if (!kLengths(rows, row, lengths)) break;
    const auto sums = RunningSums(lengths);
    if (total + sums[kWidth - 1] > kMostValues) break;
    if constexpr (kWidth * sizeof(Split) > kVectorBytes) {
      Store(Convert<Split>(Half<0>(sums)) + static_cast<Split>(total), row_ends + row);
      Store(Convert<Split>(Half<1>(sums)) + static_cast<Split>(total), row_ends + row + kWidth / 2);
    } else {
      Store(Convert<Split>(sums) + static_cast<Split>(total), row_ends + row);
    }
    total += sums[kWidth - 1];
  }
  job.begin = row;
  job.total = total;
}

// Values are written this many at a time, so that a short row takes no branch on its length.
template <typename T>
constexpr int kBurst = kElements<T> > 16 ? kElements<T> : 16;

// Overlapping stores wait for each other, so each cache line is asked for this far ahead.
constexpr int kBytesAhead = 2048;

// The values of one row from number `first` on, a vector at a time.
template <typename T>
class IntegerSteps {
 public:
  static constexpr int kWidth = kElements<T>;

  IntegerSteps(T start, T delta, uint64_t first)
      : next_(static_cast<T>(start + first * delta) + ElementNumbers<T>() * delta),
        stride_(Splat(static_cast<T>(delta * kWidth))) {}

  void Write(T* out) {
    Store(next_, out);
    next_ += stride_;
  }

 private:
  Vector<T> next_, stride_;
};

template <typename T>
class FloatSteps {
 public:
  static constexpr int kWidth = kElements<double>;

  // An infinite delta makes a row of one value, which 0 * delta would turn into NaN. Its inverse
  // is the zero of the same sign.
  FloatSteps(T start, T delta, int64_t first)
      : start_(start),
        delta_(TE_UNLIKELY(delta - delta != 0) ? 1 / delta : delta),
        index_(ElementNumbers<double>() + static_cast<double>(first)) {}

  void Write(T* out) {
    if constexpr (std::is_same_v<T, float>) {
      Store(Convert<float>(start_ + index_ * delta_), out);
    } else {
      Vector<double> values = {};
      TE_UNROLL(8)
      for (int element = 0; element < kWidth; ++element) {
        values[element] = FusedMultiplyAdd(index_[element], delta_, start_);
      }
      Store(values, out);
    }
    index_ += kWidth;
  }

 private:
  double start_, delta_;
  Vector<double> index_;
};

template <typename T, typename Steps>
TE_INLINE void WriteBurst(Steps& steps, T* out) {
  TE_UNROLL(8)
  for (int i = 0; i < kBurst<T>; i += Steps::kWidth) steps.Write(out + i);
}

template <typename T, typename Split>
void Fill(const FillJob<T, Split> job) {
  using Steps = std::conditional_t<std::is_integral_v<T>, IntegerSteps<T>, FloatSteps<T>>;
  const T* start = job.starts.data + job.first_row * job.starts.stride;
  const T* delta = job.deltas.data + job.first_row * job.deltas.stride;
  const Split* split = job.splits + job.first_row;
  int64_t at = job.begin, first = at - *split;
  // With one start and one delta, every short row is the beginning of this burst.
  const bool rows_begin_alike = job.starts.stride == 0 && job.deltas.stride == 0;
  T head[kBurst<T>];
  Steps head_steps(*start, *delta, 0);
  WriteBurst(head_steps, head);
  // A burst may run past its row, as later rows overwrite that, but not into another job's values.
  for (; *++split <= job.end - kBurst<T>; start += job.starts.stride, delta += job.deltas.stride) {
    const int64_t row_end = *split;
    PrefetchToWrite(job.values + at, kBytesAhead);
    if (rows_begin_alike && first == 0 && row_end - at <= kBurst<T>) {
      TE_UNROLL(8)
      for (int i = 0; i < kBurst<T>; i += kElements<T>) Store(Load(head + i), job.values + at + i);
    } else {
      Steps steps(*start, *delta, first);
      do {
        WriteBurst(steps, job.values + at);
      } while ((at += kBurst<T>) < row_end);
    }
    at = row_end;
    first = 0;
  }
  for (; at < job.end; ++split, start += job.starts.stride, delta += job.deltas.stride) {
    const int64_t row_end = Min<int64_t>(*split, job.end);
    Steps steps(*start, *delta, first);
    for (; at + kBurst<T> <= row_end; at += kBurst<T>) WriteBurst(steps, job.values + at);
    T rest[kBurst<T>];
    WriteBurst(steps, rest);
    std::memcpy(job.values + at, rest, (row_end - at) * sizeof(T));
    at = row_end;
    first = 0;
  }
}

}  // namespace
}  // namespace tf_entropy::simd

namespace tf_entropy {

template <Isa kIsa, typename T, typename Split>
void CountPlainRows(CountJob<T, Split>& job) {
  if (job.rows.deltas.stride == 0 && *job.rows.deltas.data == 1) {
    simd::Count<T, simd::kElements<T>, simd::UnitStepLengths>(job);
  }
  simd::Count<T, simd::kElements<double>, simd::AnyStepLengths<T>>(job);
}

template <Isa kIsa, typename T, typename Split>
void FillValues(const FillJob<T, Split>& job) {
  simd::Fill(job);
}

}  // namespace tf_entropy

#define TE_INSTANTIATE_RAGGED_PASSES_WITH(isa, Split)             \
  template void CountPlainRows<isa>(CountJob<int32_t, Split>&);   \
  template void CountPlainRows<isa>(CountJob<float, Split>&);     \
  template void FillValues<isa>(const FillJob<uint8_t, Split>&);  \
  template void FillValues<isa>(const FillJob<uint16_t, Split>&); \
  template void FillValues<isa>(const FillJob<uint32_t, Split>&); \
  template void FillValues<isa>(const FillJob<uint64_t, Split>&); \
  template void FillValues<isa>(const FillJob<float, Split>&);    \
  template void FillValues<isa>(const FillJob<double, Split>&)

#define TE_INSTANTIATE_RAGGED_PASSES(isa)          \
  TE_INSTANTIATE_RAGGED_PASSES_WITH(isa, int32_t); \
  TE_INSTANTIATE_RAGGED_PASSES_WITH(isa, int64_t)

#endif  // TF_ENTROPY_KERNELS_RAGGED_RAGGED_PASSES_IMPL_H_
