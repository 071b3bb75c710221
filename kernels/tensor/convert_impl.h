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

// Each returns whether every value fits.
struct Conversions {
  bool (*to_values)(DType type, const void* from, int count, int32_t* to);
  bool (*to_indexes)(DType type, const void* from, int count, int limit, uint16_t* to);
  bool (*from_values)(const int32_t* from, int count, DType type, void* to);
};

extern const Conversions kAvx2Conversions;

namespace {

template <typename T>
constexpr T kLowest = std::numeric_limits<T>::min();
template <typename T>
constexpr T kHighest = std::numeric_limits<T>::max();
template <typename T>
constexpr int64_t kHighestValue = sizeof(T) < 4 ? static_cast<int64_t>(kHighest<T>) : INT32_MAX;

template <typename T>
bool InRange(T value, int64_t low, int64_t high) {
  if constexpr (std::is_same_v<T, uint64_t>) {
    return value <= static_cast<uint64_t>(high);
  } else {
    return value >= low && value <= high;
  }
}

template <typename From, typename To>
[[gnu::noinline]] bool Convert(const From* __restrict from, int count, To* __restrict to,
                               int64_t low, int64_t high) {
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

constexpr Conversions kConversions = {
    [](DType type, const void* from, int count, int32_t* to) {
      return VisitInteger(type, [&](auto zero) {
        return Convert(static_cast<const decltype(zero)*>(from), count, to, INT32_MIN, INT32_MAX);
      });
    },
    [](DType type, const void* from, int count, int limit, uint16_t* to) {
      return VisitInteger(type, [&](auto zero) {
        return Convert(static_cast<const decltype(zero)*>(from), count, to, 0, limit - 1);
      });
    },
    [](const int32_t* from, int count, DType type, void* to) {
      return VisitInteger(type, [&](auto zero) {
        using To = decltype(zero);
        return Convert(from, count, static_cast<To*>(to), kLowest<To>, kHighestValue<To>);
      });
    },
};

}  // namespace
}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TENSOR_CONVERT_IMPL_H_
