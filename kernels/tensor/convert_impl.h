// Checked conversions between integer types. Each file that includes this compiles its own copy,
// for its own instruction set.

#ifndef TF_ENTROPY_KERNELS_TENSOR_CONVERT_IMPL_H_
#define TF_ENTROPY_KERNELS_TENSOR_CONVERT_IMPL_H_

#include <cstdint>
#include <limits>
#include <type_traits>

#include "kernels/base/vector_loop.h"
#include "kernels/tensor/dtype.h"

namespace tf_entropy {

// See ConvertIntegers.
bool ConvertAvx2(DType from_type, const void* from, int count, DType to_type, void* to, int64_t low,
                 int64_t high);
decltype(ConvertAvx2) ConvertAvx512;

namespace {

template <typename T>
constexpr T kLowest = std::numeric_limits<T>::min();
template <typename T>
constexpr T kHighest = std::numeric_limits<T>::max();

template <typename T>
bool InRange(T value, int64_t low, int64_t high) {
  if constexpr (std::is_same_v<T, uint64_t>) {
    return value <= static_cast<uint64_t>(high);
  } else {
    return value >= low && value <= high;
  }
}

template <typename From, typename To>
TE_NOINLINE bool Convert(const From* TE_RESTRICT from, int count, To* TE_RESTRICT to, int64_t low,
                         int64_t high) {
  using Unsigned = std::make_unsigned_t<From>;
  const bool fits_below = InRange(kLowest<From>, low, high);
  const bool fits_above = InRange(kHighest<From>, low, high);
  if (fits_below && fits_above) {
    VectorLoop(count, [&](int64_t i) { to[i] = static_cast<To>(from[i]); });
    return true;
  }
  const Unsigned first = fits_below ? kLowest<From> : low;
  const Unsigned last = fits_above ? kHighest<From> : high;
  Unsigned farthest = 0;
  VectorLoop(count, [&](int64_t i) {
    const Unsigned distance = static_cast<Unsigned>(from[i]) - first;
    farthest = distance > farthest ? distance : farthest;
    to[i] = static_cast<To>(from[i]);
  });
  return farthest <= static_cast<Unsigned>(last - first);
}

bool ConvertAny(DType from_type, const void* from, int count, DType to_type, void* to, int64_t low,
                int64_t high) {
  return VisitInteger(from_type, [&](auto from_zero) {
    return VisitSize(SizeOf(to_type), [&](auto to_zero) {
      return Convert(static_cast<const decltype(from_zero)*>(from), count,
                     static_cast<decltype(to_zero)*>(to), low, high);
    });
  });
}

}  // namespace
}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TENSOR_CONVERT_IMPL_H_
