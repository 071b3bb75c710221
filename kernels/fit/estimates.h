// What the encoder's estimates of sizes share. They decide stored bytes, so they use no libm.

#ifndef TF_ENTROPY_KERNELS_FIT_ESTIMATES_H_
#define TF_ENTROPY_KERNELS_FIT_ESTIMATES_H_

#include <array>
#include <cstdint>

#include "kernels/base/checksum.h"
#include "kernels/base/platform.h"

namespace tf_entropy {

inline constexpr double kLog2E = 1.4426950408889634;

// Roughly what describing a bin takes, apart from its place.
inline constexpr double kBitsPerBin = 8;

// From the root of 1/2 to that of 2.
inline constexpr double Log2NearOne(double x) {
  const double z = (x - 1) / (x + 1), zz = z * z;
  return 2 * kLog2E * z * (1 + zz * (1.0 / 3 + zz * (1.0 / 5 + zz * (1.0 / 7))));
}

// Within 1e-7, from basic operations, so the same on every machine.
inline double Log2(double x) {
  constexpr int64_t kRootHalf = 0x3FE6A09E667F3BCD;
  const int64_t exponent = (BitCast<int64_t>(x) - kRootHalf) >> 52;
  const double fraction = BitCast<double>(BitCast<int64_t>(x) - exponent * (int64_t{1} << 52));
  return exponent + Log2NearOne(fraction);
}

extern const std::array<double, 1024> kSmallTimesLog2;

// count * Log2(count), and 0 for 0.
inline double TimesLog2(int64_t count) {
  return count < 1024 ? kSmallTimesLog2[count] : count * Log2(count);
}

// What each probability that is learnt from this share of the values adds to the true cost of the
// sample, over its own.
inline double Overfit(double share) { return kLog2E * (1 - share); }

// The bits that a coder would save on `count` bits with this many ones, if that is not chance.
inline double BiasOf(double ones, double count) {
  const double excess = 2 * ones - count;
  return excess * excess > 16 * count ? kLog2E * excess * excess / (2 * count) : 0;
}

// A number below `limit` that has no pattern in `seed`.
inline int64_t Scattered(uint64_t seed, int64_t limit) {
  const uint64_t mixed = (seed + 1) * kGoldenRatio;
  return MultiplyHigh((mixed ^ (mixed >> 31)) * kGoldenRatio, limit);
}

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_ESTIMATES_H_
