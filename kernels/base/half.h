// The 16-bit float types, with the layout of TensorFlow's half and bfloat16.

#ifndef TF_ENTROPY_KERNELS_BASE_HALF_H_
#define TF_ENTROPY_KERNELS_BASE_HALF_H_

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "kernels/base/platform.h"

namespace tf_entropy {

// Conversions need ScopedIeeeArithmetic.
template <int kFractionBits>
struct NarrowFloat {
  static constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
  static constexpr uint32_t kInfinity = (2 * kBias + 1) << kFractionBits;

  // Rounds once, to nearest with ties to even. `value` must not be NaN.
  static NarrowFloat Round(double value) {
    const auto wide = BitCast<uint64_t>(value);
    const int exponent = std::clamp<int>(((wide >> 52) & 0x7FF) - 1023, 1 - kBias, kBias + 1);
    // The last bit of `pivot` is worth as much as that of the result, so adding it rounds.
    const auto pivot = static_cast<uint64_t>(exponent + 1023 + 52 - kFractionBits) << 52;
    const uint64_t steps =
        BitCast<uint64_t>(BitCast<double>((wide << 1) >> 1) + BitCast<double>(pivot)) - pivot;
    const uint64_t magnitude = steps + ((exponent + kBias - 1) << kFractionBits);
    const uint64_t sign = (wide >> 63) << 15;
    return {static_cast<uint16_t>(sign | std::min<uint64_t>(magnitude, kInfinity))};
  }

  // Exact.
  explicit operator float() const {
    const uint32_t magnitude = bits & 0x7FFFu;
    auto value = BitCast<float>(magnitude << (23 - kFractionBits));
    if constexpr (kBias != 127) {
      value *= BitCast<float>(uint32_t{254 - kBias} << 23);
      if (magnitude >= kInfinity) value = BitCast<float>(BitCast<uint32_t>(value) | 0x7F800000u);
    }
    return BitCast<float>(BitCast<uint32_t>(value) | ((bits & 0x8000u) << 16));
  }

  uint16_t bits;
};

using Float16 = NarrowFloat<10>;
using BFloat16 = NarrowFloat<7>;

template <typename T>
inline constexpr bool kIsNarrowFloat = false;
template <int kFractionBits>
inline constexpr bool kIsNarrowFloat<NarrowFloat<kFractionBits>> = true;

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_BASE_HALF_H_
