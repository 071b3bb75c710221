// The gamma function's family, in which the CDFs of priors are written: Student's t, the
// generalized Gaussian. Part of the same stored format as functions_impl.h.

#ifndef TF_ENTROPY_KERNELS_PORTABLE_GAMMA_IMPL_H_
#define TF_ENTROPY_KERNELS_PORTABLE_GAMMA_IMPL_H_

#include "kernels/portable/functions_impl.h"

namespace tf_entropy::simd {
namespace {

// B(2k + 2) / ((2k + 1) (2k + 2)), with Bernoulli's numbers B.
constexpr double StirlingCoefficient(int k) {
  constexpr double kCoefficients[] = {1.0 / 12,   -1.0 / 360,      1.0 / 1260, -1.0 / 1680,
                                      1.0 / 1188, -691.0 / 360360, 1.0 / 156};
  return kCoefficients[k];
}

// Stirling's series, after gamma(x) = gamma(x + 1) / x has raised x to where it converges.
Doubles LgammaOfPositive(Doubles x) {
  constexpr int kLeast = 10;
  Doubles raised = x, product = All<Doubles>(1);
  for (int step = 0; step < kLeast; ++step) {
    product = raised < kLeast ? product * raised : product;
    raised = raised < kLeast ? raised + 1 : raised;
  }
  const Doubles series = Polynomial<StirlingCoefficient, 7>(1 / (raised * raised)) / raised;
  const Doubles log = Fma(raised - 0.5, Log(raised) - 1, series + 0.4189385332046727);
  return ((x == 1) | (x == 2)) ? Doubles{} : log - Log(product);
}

Doubles Lgamma(Doubles x) {
  const Doubles positive = LgammaOfPositive(Abs(x));
  const Doubles sine = Sin(Abs(x - Round(x)) * (2 * kHalfPi[0]));
  const Doubles reflected = (1.1447298858494002 - Log(sine)) - Log(-x) - positive;  // log(pi)
  return ((x < 0) & (x == Round(x))) ? All<Doubles>(kInfinity<Doubles>)
         : x < 0                     ? reflected
                                     : positive;
}

// The sums below need about the square root of a parameter in terms. Each element stops by itself,
// so that its neighbours cannot change it. One that has not converged gives NaN.
constexpr int kMostTerms = 2000;
constexpr double kConverged = 0x1p-50;

struct Term {
  Doubles numerator, denominator;
};

// 1 / (first + a1 / (b1 + a2 / (b2 + ...))) in the `wanted` elements, by Lentz's method.
template <typename Mask, typename Terms>
Doubles ContinuedFraction(Mask wanted, Doubles first, Terms term) {
  const auto not_zero = [](Doubles x) { return Abs(x) < 0x1p-900 ? All<Doubles>(0x1p-900) : x; };
  Doubles value = not_zero(first), upper = value, lower = {};
  for (int k = 1; k <= kMostTerms && Any(wanted); ++k) {
    const auto [a, b] = term(k);
    upper = not_zero(b + a / upper);
    lower = 1 / not_zero(Fma(a, lower, b));
    value = wanted ? value * (upper * lower) : value;
    wanted &= Abs(upper * lower - 1) > kConverged;
  }
  return wanted ? NotANumber<Doubles>() : 1 / value;
}

// The share of a gamma distribution of shape `a` that lies above x, or else below it.
template <bool kAbove>
Doubles IncompleteGamma(Doubles a, Doubles x) {
  const auto valid = (a > 0) & (x >= 0), far = x > a + 1;
  const auto tail = [&](double k) { return Term{k * (a - k), (x - a) + (2 * k + 1)}; };
  const Doubles above = ContinuedFraction(valid & far, (x - a) + 1, tail);
  Doubles below = All<Doubles>(1), term = below;
  auto wanted = valid & ~far;
  for (int k = 1; k <= kMostTerms && Any(wanted); ++k) {
    term *= x / (a + k);
    below = wanted ? below + term : below;
    wanted &= term > below * kConverged;
  }
  const Doubles density = Exp(Fma(a, Log(x), -x) - LgammaOfPositive(a));
  const Doubles smaller = x == kInfinity<Doubles> ? Doubles{} : density * (far ? above : below / a);
  return (valid & ~wanted) ? ((kAbove ? far : ~far) ? smaller : 1 - smaller)
                           : NotANumber<Doubles>();
}

// The share of a beta distribution that lies below x.
Doubles IncompleteBeta(Doubles alpha, Doubles beta, Doubles x) {
  const auto valid = (alpha > 0) & (beta > 0) & (x >= 0) & (x <= 1);
  const auto mirrored = x > (alpha + 1) / (alpha + beta + 2);  // It converges on the near side.
  const Doubles a = mirrored ? beta : alpha, b = mirrored ? alpha : beta, z = mirrored ? 1 - x : x;
  const Doubles fraction = ContinuedFraction(valid, All<Doubles>(1), [&](int k) {
    const double m = k / 2;
    const Doubles factor = k % 2 == 0 ? m * (b - m) : -(a + m) * (a + b + m);
    return Term{factor * z / ((a + (k - 1)) * (a + k)), All<Doubles>(1)};
  });
  const Doubles log_beta = LgammaOfPositive(a) + LgammaOfPositive(b) - LgammaOfPositive(a + b);
  const Doubles near = Exp(Fma(alpha, Log(x), beta * Log1p(-x)) - log_beta) * fraction / a;
  return valid ? (mirrored ? 1 - near : near) : NotANumber<Doubles>();
}

}  // namespace
}  // namespace tf_entropy::simd

#endif  // TF_ENTROPY_KERNELS_PORTABLE_GAMMA_IMPL_H_
