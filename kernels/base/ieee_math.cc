#include "kernels/base/ieee_math.h"

#include <cstdint>
#include <cstring>
#include <limits>

#include "kernels/base/platform.h"

namespace tf_entropy::ieee {
namespace {

// ln 2 in two parts. The first has 32 bits, so its product with an exponent is exact.
constexpr double kLn2High = 0x1.62e42feep-1;
constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
constexpr double kSqrt2 = 1.4142135623730951;
constexpr double kNormalPeak = 0.3989422804014327;  // 1 / sqrt(2 pi)

double PowerOfTwo(int exponent) {
  const uint64_t bits = static_cast<uint64_t>(exponent + 1023) << 52;
  double power;
  std::memcpy(&power, &bits, sizeof(power));
  return power;
}

// log((1 + s) / (1 - s)) for |s| < 0.18.
double LogOfRatio(double s) {
  double sum = 0;
  for (int odd = 23; odd >= 1; odd -= 2) sum = sum * (s * s) + 1.0 / odd;
  return 2 * s * sum;
}

}  // namespace

double Exp(double x) {
  if (x != x) return x;
  if (x < -708) return 0;
  if (x > 709) return std::numeric_limits<double>::infinity();
  const int exponent = static_cast<int>(x * 1.4426950408889634 + (x < 0 ? -0.5 : 0.5));
  const double rest = (x - exponent * kLn2High) - exponent * kLn2Low;
  double sum = 1;
  TE_UNROLL(13)
  for (int term = 13; term >= 1; --term) sum = 1 + sum * (rest * (1.0 / term));
  return sum * PowerOfTwo(exponent);
}

double Log(double x) {
  const int lift = x < std::numeric_limits<double>::min() ? 64 : 0;
  x *= PowerOfTwo(lift);
  uint64_t bits;
  std::memcpy(&bits, &x, sizeof(bits));
  int exponent = static_cast<int>(bits >> 52) - 1023 - lift;
  bits = (bits & ((uint64_t{1} << 52) - 1)) | (uint64_t{1023} << 52);
  double mantissa;
  std::memcpy(&mantissa, &bits, sizeof(mantissa));
  if (mantissa > kSqrt2) {
    mantissa /= 2;
    ++exponent;
  }
  return exponent * kLn2High + (LogOfRatio((mantissa - 1) / (mantissa + 1)) + exponent * kLn2Low);
}

double Log1p(double x) { return x > -0.25 && x < 0.25 ? LogOfRatio(x / (2 + x)) : Log(1 + x); }

double NormalTail(double x) {
  if (x < 0) return 1 - NormalTail(-x);
  if (x > 37) return 0;
  const double density = kNormalPeak * Exp(-0.5 * x * x);
  if (x < 2.5) {
    // The mass between 0 and x is density * (x + x^3 / 3 + x^5 / 15 + ...).
    double sum = 1;
    for (int odd = 67; odd >= 3; odd -= 2) sum = 1 + sum * (x * x / odd);
    return 0.5 - density * x * sum;
  }
  // Laplace's continued fraction.
  double denominator = x;
  for (int depth = 64; depth >= 1; --depth) denominator = x + depth / denominator;
  return density / denominator;
}

}  // namespace tf_entropy::ieee
