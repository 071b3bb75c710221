// Elementwise functions of vectors, from basic IEEE operations alone. They are part of a stored
// format: a better constant or a neater formula would be a breaking change.
//
// The functions that networks apply to every activation are templates, which compute in the type
// that they are given. The others take float64, and a float32 result is theirs, rounded.

#ifndef TF_ENTROPY_KERNELS_PORTABLE_FUNCTIONS_IMPL_H_
#define TF_ENTROPY_KERNELS_PORTABLE_FUNCTIONS_IMPL_H_

#include "kernels/portable/elements_impl.h"

namespace tf_entropy::simd {
namespace {

// Polynomials

constexpr double Factorial(int n) { return n < 2 ? 1 : n * Factorial(n - 1); }
constexpr double Alternating(int k) { return k % 2 == 0 ? 1 : -1; }

// The sum of Coefficient(k) * x^k for k below kCount, by Horner's rule.
template <double (*Coefficient)(int), int kCount, int k = 0, typename V>
TE_INLINE V Polynomial(V x) {
  constexpr double kCoefficient = Coefficient(k);
  if constexpr (k == kCount - 1) {
    return All<V>(kCoefficient);
  } else {
    return Fma(Polynomial<Coefficient, kCount, k + 1>(x), x, All<V>(kCoefficient));
  }
}

// Exact functions

template <typename V>
TE_INLINE V Maximum(V a, V b) {
  const V both = reinterpret_cast<V>(BitsOf(a) & BitsOf(b));  // Of two zeros, +0 wins.
  return a == b ? both : a != a ? a : Max(a, b);
}

template <typename V>
TE_INLINE V Minimum(V a, V b) {
  return -Maximum(-a, -b);
}

template <typename V>
TE_INLINE V Round(V x) {
  return Abs(x) < kWhole<V> ? WithSignOf(x, (Abs(x) + kWhole<V>)-kWhole<V>) : x;
}

template <typename V>
TE_INLINE V Floor(V x) {
  const V nearest = Round(x);
  return nearest > x ? nearest - 1 : nearest;
}

// What is left of x after long division by y, with the sign of x. Every step is exact.
template <typename V>
V Remainder(V x, V y) {
  const auto valid = (Abs(x) < kInfinity<V>)&(Abs(y) > 0);
  const V divisor = valid ? Abs(y) : All<V>(1);
  V rest = valid ? Abs(x) : V{}, step = divisor;
  while (Any(step * 2 <= rest)) step = step * 2 <= rest ? step * 2 : step;
  for (; Any(rest >= divisor); step = Max(step / 2, divisor)) {
    rest = rest >= step ? rest - step : rest;
  }
  return valid ? WithSignOf(x, rest) : NotANumber<V>();
}

// Exponentials

// ln 2 is the sum of the two.
template <typename V>
constexpr double kLn2High = kIsSingle<V> ? 0x1.62e43p-1 : 0x1.62e42fefa39efp-1;
template <typename V>
constexpr double kLn2Low = kIsSingle<V> ? -0x1.05c61p-29 : 0x1.abc9e3b39803fp-56;

// exp is 0 at the first and infinite at the second.
template <typename V>
constexpr double kExpLeast = kIsSingle<V> ? -104 : -746;
template <typename V>
constexpr double kExpMost = kIsSingle<V> ? 89 : 710;

// Adding this rounds a small number, and leaves it in the low bits as an integer.
template <typename V>
constexpr Element<V> kRounder = 1.5 * kWhole<V>;

constexpr double ExpCoefficient(int k) { return 1 / Factorial(k + 2); }

// exp(x + low) = 2^n * (1 + excess)
template <typename V>
struct ExpParts {
  TE_INLINE ExpParts(V x, V low) {
    const V rounded = Fma(x, All<V>(1.4426950408889634), All<V>(kRounder<V>));
    const V whole = rounded - kRounder<V>;
    const V rest = Fma(whole, All<V>(-kLn2Low<V>), Fma(whole, All<V>(-kLn2High<V>), x)) + low;
    excess = Fma(rest * rest, Polynomial<ExpCoefficient, (kIsSingle<V> ? 6 : 12)>(rest), rest);
    n = BitsOf(rounded);
  }

  V excess;
  Vector<Word<V>> n;  // Only its low bits count.
};

template <typename V>
TE_INLINE V PowerOfTwo(Vector<Word<V>> n) {
  return reinterpret_cast<V>((n + kBias<V>) << kFractionBits<V>);
}

// `low` is a correction to x, of about its last bit. Adding the default changes nothing.
template <typename V>
TE_INLINE V Exp(V x, V low = -V{}) {
  const ExpParts<V> parts(Clamp(x, kExpLeast<V>, kExpMost<V>), low);
  // Masked logits come here in their millions, and some CPUs take long over an underflow.
  const V fraction = x <= All<V>(kExpLeast<V>) ? V{} : parts.excess + 1;
  const auto half = parts.n >> 1;  // 2^n itself may be out of range.
  return fraction * PowerOfTwo<V>(half) * PowerOfTwo<V>(parts.n - half);
}

template <typename V>
TE_INLINE V Expm1(V x) {
  const V clamped = Clamp(x, -64, kExpMost<V>);
  const ExpParts<V> parts(clamped, -V{});
  const V half_scale = PowerOfTwo<V>(parts.n - 1);
  const V scaled = 2 * Fma(half_scale, parts.excess, half_scale - All<V>(0.5));
  return WithSignOf(x, half_scale == All<V>(0.5) ? parts.excess : scaled);
}

template <typename V>
TE_INLINE V Tanh(V x) {
  const V e = Expm1(2 * Clamp(Abs(x), 0, 20));
  return WithSignOf(x, e / (e + 2));
}

template <typename V>
TE_INLINE V Sigmoid(V x) {
  const V e = Exp(-Abs(x));
  return (x < 0 ? e : All<V>(1)) / (e + 1);
}

// Half of exp(x), which overflows later than exp(x).
Doubles HalfExp(Doubles x) {
  const Doubles root = Exp(x / 2);
  return root / 2 * root;
}

Doubles Sinh(Doubles x) {
  const Doubles e = Expm1(Abs(x));
  return WithSignOf(x, Abs(x) > 40 ? HalfExp(Abs(x)) : (e + e / (e + 1)) / 2);
}

Doubles Cosh(Doubles x) {
  const Doubles e = Exp(Abs(x));
  return Abs(x) > 40 ? HalfExp(Abs(x)) : (e + 1 / e) / 2;
}

// Logarithms

constexpr double LogCoefficient(int k) { return 2.0 / (2 * k + 3); }

// For a positive, finite x = 2^exponent * (1 + excess), with 1 + excess from sqrt(1/2) to sqrt(2):
// log(1 + excess) = ratio * (2 + series).
template <typename V>
struct LogParts {
  TE_INLINE explicit LogParts(V x) {
    constexpr Element<V> kLeastNormal = std::numeric_limits<Element<V>>::min();
    const auto denormal = x < kLeastNormal;
    const auto root = BitsOf(All<V>(0.7071067811865476));
    const auto bits = BitsOf(denormal ? x * kWhole<V> : x) + (BitsOf(All<V>(1)) - root);
    const V biased = reinterpret_cast<V>((bits >> kFractionBits<V>) | BitsOf(All<V>(kWhole<V>)));
    exponent =
        (biased - kWhole<V>)-(denormal ? All<V>(kBias<V> + kFractionBits<V>) : All<V>(kBias<V>));
    excess = reinterpret_cast<V>((bits & ((Word<V>{1} << kFractionBits<V>)-1)) + root) - 1;
    ratio = excess / (excess + 2);
    const V square = ratio * ratio;
    series = square * Polynomial<LogCoefficient, (kIsSingle<V> ? 4 : 11)>(square);
  }

  V exponent, excess, ratio, series;
};

template <typename V>
TE_INLINE V WithLogLimits(V x, V log) {
  return x > 0 ? (x == kInfinity<V> ? x : log) : x == 0 ? All<V>(-kInfinity<V>) : NotANumber<V>();
}

template <typename V>
TE_INLINE V Log(V x) {
  const LogParts<V> parts(x);
  const V log = Fma(parts.ratio, parts.series - parts.excess, parts.excess);
  const V low = Fma(parts.exponent, All<V>(kLn2Low<V>), log);
  return WithLogLimits(x, Fma(parts.exponent, All<V>(kLn2High<V>), low));
}

template <typename V>
TE_INLINE V Log1p(V x) {
  const V sum = x + 1, lost = x - (sum - 1);
  return x == 0 ? x : WithLogLimits(sum, Log(sum) + lost / sum);
}

template <typename V>
TE_INLINE V Softplus(V x) {
  return Max(x, V{}) + Log1p(Exp(-Abs(x)));
}

// Beyond this, the 1 in x^2 + 1 is lost.
constexpr double kHugeHyperbolic = 0x1p28;

Doubles Asinh(Doubles x) {
  const Doubles a = Abs(x), square = a * a;
  return WithSignOf(x, a > kHugeHyperbolic ? Log(a) + kLn2High<Doubles>
                                           : Log1p(a + square / (Sqrt(square + 1) + 1)));
}

Doubles Acosh(Doubles x) {
  const Doubles t = x < 1 ? NotANumber<Doubles>() : x - 1;
  return x > kHugeHyperbolic ? Log(x) + kLn2High<Doubles> : Log1p(t + Sqrt(t * (t + 2)));
}

Doubles Atanh(Doubles x) { return WithSignOf(x, Log1p(2 * Abs(x) / (1 - Abs(x))) / 2); }

// |x|^y = exp(y * log |x|). An error in the logarithm grows with y, so it is kept in two parts.
Doubles PowOfMagnitude(Doubles x, Doubles y) {
  const LogParts<Doubles> parts(Abs(x));
  const Doubles ratio = parts.ratio, excess = parts.excess, exponent = parts.exponent;
  const Doubles ratio_low = Fma(-ratio, excess, excess - 2 * ratio) / (excess + 2);
  const Doubles whole = exponent * kLn2High<Doubles>;
  const Doubles whole_low = Fma(exponent, All<Doubles>(kLn2Low<Doubles>),
                                Fma(exponent, All<Doubles>(kLn2High<Doubles>), -whole));
  const Doubles sum = whole + 2 * ratio;
  const Doubles sum_low =
      (((whole - sum) + 2 * ratio) + whole_low) + Fma(ratio, parts.series, 2 * ratio_low);
  const Doubles log = WithLogLimits(Abs(x), sum + sum_low), log_low = (sum - log) + sum_low;
  const Doubles product = y * log, product_low = Fma(y, log_low, Fma(y, log, -product));
  return Exp(product, Abs(product) < 1000 ? product_low : Doubles{});
}

// With the special cases of C's pow.
Doubles Pow(Doubles x, Doubles y) {
  const auto by_products = (y == 2) | (y == 3);  // As in a variance and in GELU.
  const Doubles product = y == 2 ? x * x : x * x * x;
  if (!Any(~by_products)) return product;
  const auto whole = Round(y) == y, odd = whole & (Round(y / 2) != y / 2);
  Doubles power = ((Abs(x) == 1) & (y == y)) ? All<Doubles>(1) : PowOfMagnitude(x, y);
  power = odd ? WithSignOf(x, power) : power;
  power = ((x < 0) & (-kInfinity<Doubles> < x) & ~whole) ? NotANumber<Doubles>() : power;
  return ((y == 0) | (x == 1)) ? All<Doubles>(1) : by_products ? product : power;
}

// Pow of float32, rounded. The usual exponents have quicker ways, with the same bits for every x.
Floats PowOfFloats(Floats x, Floats y) {
  if (!Any(y != y[0])) {
    if (y[0] == 2) return x * x;
    if (y[0] == 1) return x;
    if (y[0] == -1) return 1 / x;
    if (Abs(y)[0] == 0.5f) x = x == -kInfinity<Floats> ? -x : x + 0;
    if (y[0] == 0.5f) return Sqrt(x);
    if (y[0] == -0.5f) {
      // One correction rounds correctly. There is none for zero and infinity.
      const Floats guess = 1 / Sqrt(x), root = x * guess;
      const Floats error = Fma(-Fma(x, guess, -root), guess, Fma(-root, guess, All<Floats>(1)));
      return error == error ? Fma(guess, Fma(0.375f * error, error, 0.5f * error), guess) : guess;
    }
  }
  const auto half = [](auto a, auto b) {
    return Convert<float>(Pow(Convert<double>(a), Convert<double>(b)));
  };
  return Joined(half(Half<0>(x), Half<0>(y)), half(Half<1>(x), Half<1>(y)));
}

// The error function

constexpr double ErfCoefficient(int k) {
  return Alternating(k) * 1.1283791670955126 / (Factorial(k) * (2 * k + 1));
}

// (x + 3) * exp(x^2) * erfc(x) as a polynomial in (x - 3) / (x + 3), interpolated at Chebyshev
// nodes: for x from 0.5 to 10.25, and from 0.5 to 27.5.
constexpr double kErfcSingle[] = {0x1.12f21ep+0,   -0x1.c44c48p-1, 0x1.2e3268p-1,   -0x1.3deaeap-2,
                                  0x1.e9978ep-4,   -0x1.b7aec4p-6, -0x1.420c9cp-10, 0x1.9236e4p-9,
                                  -0x1.f676bcp-12, -0x1.47b7cp-12};
constexpr double kErfcDouble[] = {
    0x1.12f21ddd9f5e2p+0,   -0x1.c44c471baa375p-1,  0x1.2e326945de2f8p-1,   -0x1.3deb21415de27p-2,
    0x1.e995f11b0ef3cp-4,   -0x1.b78993d677b24p-6,  -0x1.3dd3e6df186fcp-10, 0x1.8dae3a04177d4p-9,
    -0x1.1f78e605c56dep-11, -0x1.2238f22af51cap-12, 0x1.c32643c76e626p-14,  0x1.fdfab6c790f8cp-16,
    -0x1.252cfb8228eecp-16, -0x1.3e6cbf847eb5ap-18, 0x1.74a7ec34f4956p-19,  0x1.0903946cee072p-20,
    -0x1.ca0224ebe79fcp-22, -0x1.cbc5f551d8351p-23, 0x1.11f18374b6db2p-24,  0x1.12e67a6fadda3p-25,
    -0x1.34c04bd3f3215p-27};

template <typename V>
constexpr double ErfcCoefficient(int k) {
  return kIsSingle<V> ? kErfcSingle[k] : kErfcDouble[k];
}

// erf(x) for |x| < 1/2.
template <typename V>
TE_INLINE V ErfNearZero(V x) {
  return x * Polynomial<ErfCoefficient, (kIsSingle<V> ? 6 : 12)>(x * x);
}

// erfc(|x|) for |x| >= 1/2.
template <typename V>
TE_INLINE V ErfcOfTail(V x) {
  const V a = Clamp(Abs(x), 0, kIsSingle<V> ? 10.25 : 27.5), inverse = 1 / (a + 3), square = a * a;
  const V fit = Polynomial<ErfcCoefficient<V>, (kIsSingle<V> ? 10 : 21)>((a - 3) * inverse);
  return fit * inverse * Exp(-square, Fma(-a, a, square));
}

template <typename V>
TE_INLINE V Erf(V x) {
  return Abs(x) < All<V>(0.5) ? ErfNearZero(x) : WithSignOf(x, 1 - ErfcOfTail(x));
}

template <typename V>
TE_INLINE V Erfc(V x) {
  const V tail = ErfcOfTail(x);
  return Abs(x) < All<V>(0.5) ? 1 - ErfNearZero(x) : x < 0 ? 2 - tail : tail;
}

// Trigonometry

// pi / 2 is their sum.
constexpr double kHalfPi[] = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110};

// The binary digits of 2 / pi. The first word holds those before the point.
constexpr uint64_t kTwoOverPi[] = {0,
                                   0xA2F9836E4E441529,
                                   0xFC2757D1F534DDC0,
                                   0xDB6295993C439041,
                                   0xFE5163ABDEBBC561,
                                   0xB7246E3A424DD2E0,
                                   0x06492EEA09D1921C,
                                   0xFE1DEB1CB129A73E,
                                   0xE88235F52EBB4484,
                                   0xE99C7026B45F7E41,
                                   0x3991D639835339F4,
                                   0x9C845F8BBDF9283B,
                                   0x1FF897FFDE05980F,
                                   0xEF2F118B5A0A6D1F,
                                   0x6D367ECF27CB09B7,
                                   0x4F463F669E5FEA2D,
                                   0x7527BAC7EBE5F17B,
                                   0x3D0739F78A5292EA,
                                   0x6BFB5FB11F8D5D08,
                                   0x56033046FC7B6BAB,
                                   0xF0CFBC209AF4361D};

constexpr double kLargeAngle = 0x1p30;

// An angle as a number of quarter turns, of which the low two bits count, and a rest within pi / 4.
template <typename Quarters, typename Rest>
struct Angle {
  Quarters quarters;
  Rest rest;
};

// Payne and Hanek's method, for a finite x of at least kLargeAngle. Of 2 / pi, the digits before a
// window of 192 only add whole turns to x * 2 / pi, and those after it add next to nothing.
Angle<uint64_t, double> SplitLargeAngle(double x) {
  const auto bits = BitCast<uint64_t>(x);
  const uint64_t mantissa = (bits & ((uint64_t{1} << 52) - 1)) | (uint64_t{1} << 52);
  const int first_digit = static_cast<int>(bits >> 52) - 1075 + 62, shift = first_digit % 64;
  uint64_t window[3];
  for (int i = 0; i < 3; ++i) {
    const uint64_t* words = kTwoOverPi + first_digit / 64 + i;
    window[i] = (words[0] << shift) | ((words[1] >> 1) >> (63 - shift));
  }
  const uint64_t carried = MultiplyHigh(mantissa, window[2]), low = mantissa * window[1] + carried;
  const uint64_t high = mantissa * window[0] + MultiplyHigh(mantissa, window[1]) + (low < carried);
  const auto fraction = static_cast<int64_t>((high << 2) | (low >> 62));
  const double rest = static_cast<double>(fraction) + static_cast<double>(low << 2) * 0x1p-64;
  return {(high >> 62) + (fraction < 0), rest * 0x1p-64 * kHalfPi[0]};
}

constexpr double SinCoefficient(int k) { return -Alternating(k) / Factorial(2 * k + 3); }
constexpr double CosCoefficient(int k) { return Alternating(k) / Factorial(2 * k); }

// sin(|x| + more_quarters * pi / 2)
Doubles SinOfMagnitude(Doubles x, uint64_t more_quarters) {
  const Doubles a = Abs(x);
  const Doubles rounded = Fma(a, All<Doubles>(0.6366197723675814), All<Doubles>(kRounder<Doubles>));
  Angle<Vector<uint64_t>, Doubles> angle = {BitsOf(rounded), a};
  for (double part : kHalfPi) {
    angle.rest = Fma(rounded - kRounder<Doubles>, All<Doubles>(-part), angle.rest);
  }
  if (const auto large = (a >= kLargeAngle) & (a < kInfinity<Doubles>); Any(large)) {
    for (int element = 0; element < kElements<double>; ++element) {
      if (!large[element]) continue;
      const auto [quarters, rest] = SplitLargeAngle(a[element]);
      angle.quarters[element] = quarters;
      angle.rest[element] = rest;
    }
  }
  const auto quarters = angle.quarters + more_quarters;
  const Doubles square = angle.rest * angle.rest;
  const Doubles sin = Fma(angle.rest * square, Polynomial<SinCoefficient, 8>(square), angle.rest);
  const Doubles value = (quarters & 1) == 0 ? sin : Polynomial<CosCoefficient, 9>(square);
  return (quarters & 2) == 0 ? value : -value;
}

Doubles Sin(Doubles x) {
  const Doubles sin = SinOfMagnitude(x, 0);
  return HasSignBit(x) ? -sin : sin;
}

Doubles Cos(Doubles x) { return SinOfMagnitude(x, 1); }
Doubles Tan(Doubles x) { return Sin(x) / Cos(x); }

constexpr double AtanCoefficient(int k) { return -Alternating(k) / (2 * k + 3); }

// With the special cases of C's atan2.
Doubles Atan2(Doubles y, Doubles x) {
  const auto steep = Abs(y) > Abs(x);
  Doubles slope = (steep ? Abs(x) : Abs(y)) / (steep ? Abs(y) : Abs(x));
  slope = Abs(x) == Abs(y) ? (x == 0 ? Doubles{} : All<Doubles>(1)) : slope;
  const auto turned = slope > 0.41421356237309503;  // tan(pi / 8)
  slope = turned ? (slope - 1) / (slope + 1) : slope;
  const Doubles square = slope * slope;
  Doubles angle = Fma(slope * square, Polynomial<AtanCoefficient, 20>(square), slope);
  angle = turned ? (angle + kHalfPi[1] / 2) + kHalfPi[0] / 2 : angle;
  angle = steep ? (kHalfPi[1] - angle) + kHalfPi[0] : angle;
  angle = HasSignBit(x) ? (2 * kHalfPi[1] - angle) + 2 * kHalfPi[0] : angle;
  return WithSignOf(y, angle);
}

Doubles Atan(Doubles x) { return Atan2(x, All<Doubles>(1)); }
Doubles Asin(Doubles x) { return Atan2(x, Sqrt((1 - x) * (1 + x))); }
Doubles Acos(Doubles x) { return Atan2(Sqrt((1 - x) * (1 + x)), x); }

}  // namespace
}  // namespace tf_entropy::simd

#endif  // TF_ENTROPY_KERNELS_PORTABLE_FUNCTIONS_IMPL_H_
