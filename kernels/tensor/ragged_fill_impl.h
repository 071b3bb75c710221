// The body of fill.h, compiled once for each instruction set.

#ifndef TF_ENTROPY_KERNELS_TENSOR_RAGGED_FILL_IMPL_H_
#define TF_ENTROPY_KERNELS_TENSOR_RAGGED_FILL_IMPL_H_

#include <type_traits>

#include "kernels/base/vector.h"
#include "kernels/tensor/ragged_fill.h"

namespace tf_entropy::simd {
namespace {

// Values are written this many at a time, so that a short row takes no branch on its length.
template <typename T>
constexpr int kBurst = sizeof(T) == 1 ? 32 : 16;

template <typename T>
Vector<T> LaneNumbers() {
  static constexpr T kNumbers[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                                   16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
  return Load(kNumbers);
}

// The values of one row from number `first` on, a vector at a time.
template <typename T>
class IntegerSteps {
 public:
  static constexpr int kWidth = kLanes<T>;

  IntegerSteps(T start, T delta, uint64_t first)
      : next_(static_cast<T>(start + first * delta) + LaneNumbers<T>() * delta),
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
  static constexpr int kWidth = kLanes<double>;

  // An infinite delta makes a row of one value, which 0 * delta would turn into NaN.
  FloatSteps(T start, T delta, int64_t first)
      : start_(start),
        delta_(__builtin_isinf(delta) ? __builtin_copysign(0.0, delta) : delta),
        index_(LaneNumbers<double>() + static_cast<double>(first)) {}

  void Write(T* out) {
    if constexpr (std::is_same_v<T, float>) {
      Store(Convert<float>(start_ + index_ * delta_), out);
    } else {
      Vector<double> values = {};
#pragma GCC unroll 4
      for (int lane = 0; lane < kWidth; ++lane) {
        values[lane] = __builtin_fma(index_[lane], delta_, start_);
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
[[gnu::always_inline]] inline void WriteBurst(Steps& steps, T* out) {
#pragma GCC unroll 8
  for (int i = 0; i < kBurst<T>; i += Steps::kWidth) steps.Write(out + i);
}

template <typename T, typename Split>
void Fill(const FillJob<T, Split> job) {
  using Steps = std::conditional_t<std::is_integral_v<T>, IntegerSteps<T>, FloatSteps<T>>;
  const T* start = job.starts.data + job.first_row * job.starts.stride;
  const T* delta = job.deltas.data + job.first_row * job.deltas.stride;
  const Split* split = job.splits + job.first_row;
  int64_t at = job.begin, first = at - *split;
  // A burst may run past its row, as later rows overwrite that, but not into another job's values.
  for (; *++split <= job.end - kBurst<T>; start += job.starts.stride, delta += job.deltas.stride) {
    const int64_t row_end = *split;
    Steps steps(*start, *delta, first);
    do {
      WriteBurst(steps, job.values + at);
    } while ((at += kBurst<T>) < row_end);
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

#define TE_INSTANTIATE_FILL_FOR(name, T)          \
  template void name(const FillJob<T, int32_t>&); \
  template void name(const FillJob<T, int64_t>&)

#define TE_DEFINE_FILL(name)                \
  template <typename T, typename Split>     \
  void name(const FillJob<T, Split>& job) { \
    simd::Fill(job);                        \
  }                                         \
  TE_INSTANTIATE_FILL_FOR(name, uint8_t);   \
  TE_INSTANTIATE_FILL_FOR(name, uint16_t);  \
  TE_INSTANTIATE_FILL_FOR(name, uint32_t);  \
  TE_INSTANTIATE_FILL_FOR(name, uint64_t);  \
  TE_INSTANTIATE_FILL_FOR(name, float);     \
  TE_INSTANTIATE_FILL_FOR(name, double)

#endif  // TF_ENTROPY_KERNELS_TENSOR_RAGGED_FILL_IMPL_H_
