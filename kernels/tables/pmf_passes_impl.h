// The bodies of pmf_passes.h, compiled once for each instruction set.

#ifndef TF_ENTROPY_KERNELS_TABLES_PMF_PASSES_IMPL_H_
#define TF_ENTROPY_KERNELS_TABLES_PMF_PASSES_IMPL_H_

#include <cfloat>

#include "kernels/base/vector.h"
#include "kernels/tables/pmf_passes.h"

namespace tf_entropy::simd {
namespace {

// The passes between a row's first and last leave memory idle, so those two ask for the next rows.
constexpr int kBytesAhead = 2048;

// Calls visit(vector, position) along the row. Elements past its end hold 0.
template <typename Real, typename Visit>
TE_INLINE void ForVectors(const Real* weights, int64_t size, Visit visit) {
  int64_t i = 0;
  for (; i + kElements<Real> <= size; i += kElements<Real>) visit(Load(weights + i), i);
  if (i < size) visit(LoadFirst(weights + i, size - i), i);
}

// Sums what map(vector, position) returns. Blocks are short, to bound the rounding error.
template <typename Real, typename Map>
TE_INLINE double SumOver(const Real* weights, int64_t size, Map map) {
  constexpr int64_t kBlock = 16 * kElements<Real>;
  double total = 0;
  for (int64_t start = 0; start < size; start += kBlock) {
    decltype(map(Vector<Real>{}, 0)) sum = {};
    ForVectors(weights + start, Min(kBlock, size - start),
               [&](Vector<Real> vector, int64_t i) { sum += map(vector, start + i); });
    total += Sum<double>(sum);
  }
  return total;
}

template <typename Real>
RowSummary Summarize(const Real* weights, int64_t size) {
  Vector<Real> largest = {};
  decltype(largest > 0) negative_or_nan = {}, positives = {};
  ForVectors(weights, size, [&](Vector<Real> weight, int64_t i) {
    Prefetch(weights + i, kBytesAhead);
    largest = Max(largest, weight);
    negative_or_nan |= ~(weight >= 0);
    positives -= weight > 0;
  });
  const double top = Largest(largest);
  return {!Any(negative_or_nan) && top <= DBL_MAX, top, size - Sum<int32_t>(positives)};
}

template <typename Real>
double Round(const Real* weights, int64_t size, int32_t total, bool keep_zeros, float* caps,
             int32_t* counts) {
  constexpr Real kAllWhole = sizeof(Real) == 4 ? 0x1p23 : 0x1p52;
  const Vector<Real> one = Splat<Real>(1), for_zero = Splat<Real>(keep_zeros ? 0 : 1);
  const double sum = SumOver(weights, size, [&](Vector<Real> weight, int64_t i) {
    const Vector<Real> exact = Min(weight, one) * static_cast<Real>(total);
    const Vector<Real> whole = exact < kAllWhole ? (exact + kAllWhole) - kAllWhole : exact;
    const Vector<Real> cap = weight > 0 ? Max(whole, one) : for_zero;
    Store(Convert<float>(cap), caps + i);
    Store(Convert<int32_t>(cap), counts + i);
    return Convert<int32_t>(cap);
  });
  int64_t end = size;
  for (; end % kElements<Real> != 0; ++end) caps[end] = 0;
  return sum - (keep_zeros ? 0 : end - size);
}

template <typename Real>
double Share(const Real* weights, int64_t size, Real negligible, Real factor, Real other_factor,
             float* shares) {
  return SumOver(weights, size, [&](Vector<Real> weight, int64_t i) {
    const Vector<Real> share = (weight < negligible ? 0 : weight) * factor * other_factor;
    Store(Convert<float>(share), shares + i);
    return share;
  });
}

// At x = share * scale the count is floor(1 + 1 / expm1(1 / x)), and at least 1. This rational
// stand-in steps within a factor of 1 ± 2^-21 of the same places, rounding errors included.
TE_INLINE Vector<float> CountOver(Vector<float> x) { return 0.5f + x / (12 * x * x + 0.1993f); }

TE_INLINE Vector<int32_t> Clamped(SharedRow row, int64_t i, Vector<float> count) {
  return Convert<int32_t>(Min(Max(count, Splat(1.f)), Load(row.caps + i)));
}

int32_t TotalAt(SharedRow row, float scale) {
  Vector<int32_t> total = {};
  for (int64_t i = 0; i < row.size; i += kElements<float>) {
    const Vector<float> x = Load(row.shares + i) * scale;
    total += Clamped(row, i, x + CountOver(x));
  }
  return Sum<int32_t>(total);
}

int32_t RoughTotalAt(SharedRow row, float scale) {
  // Taking the bits of x from these gives about 1 / (12 x).
  constexpr int32_t kTwelfth = 0x7D279000;
  Vector<int32_t> total = {};
  TE_UNROLL(2)
  for (int64_t i = 0; i < row.size; i += kElements<float>) {
    const Vector<float> x = Max(Load(row.shares + i) * scale, Splat(1.f));
    const auto over = BitCast<Vector<float>>(kTwelfth - BitCast<Vector<int32_t>>(x));
    total += Convert<int32_t>(Min(x + 0.5f + over, Load(row.caps + i)));
  }
  return Sum<int32_t>(total);
}

int64_t Bracket(SharedRow row, float low, float high, int32_t* floors, int32_t* ceilings,
                int32_t* undecided, int32_t* sum_of_floors) {
  Vector<int32_t> total = {};
  int64_t listed = 0;
  // Few symbols differ, so a branch for each vector would often be mispredicted.
  for (int64_t start = 0; start < row.size; start += 64) {
    uint64_t differing = 0;
    for (int64_t i = start, end = Min(start + 64, row.size); i < end; i += kElements<float>) {
      // Wherever a count passes 1, its excess over x falls as x rises.
      const Vector<float> share = Load(row.shares + i), x = share * high, over = CountOver(x);
      const Vector<int32_t> floor = Clamped(row, i, share * low + over),
                            ceiling = Clamped(row, i, x + over);
      Store(floor, floors + i);
      total += floor;
      Store(ceiling, ceilings + i);
      differing |= uint64_t{ElementBits(ceiling > floor)} << (i - start);
    }
    do {
      for (int k = 0; k < 3; ++k, differing &= differing - 1) {
        undecided[listed] = start + CountTrailingZeros(differing | uint64_t{1} << 63);
        listed += differing != 0;
      }
    } while (differing != 0);
  }
  *sum_of_floors = Sum<int32_t>(total);
  return listed;
}

void Accumulate(const int32_t* counts, int64_t size, int32_t* cdf) {
  constexpr int kWidth = kElements<int32_t>;
  *cdf++ = 0;
  Vector<int32_t> before = {};
  int64_t i = 0;
  for (; i + kWidth <= size; i += kWidth) {
    PrefetchToWrite(cdf + i, kBytesAhead);
    const Vector<int32_t> sums = RunningSums(Load(counts + i));
    Store(before + sums, cdf + i);
    before += sums[kWidth - 1];
  }
  for (int32_t sum = before[0]; i < size; ++i) cdf[i] = sum += counts[i];
}

constexpr RowPasses kRowPasses = {{Summarize<float>, Round<float>, Share<float>},
                                  {Summarize<double>, Round<double>, Share<double>},
                                  TotalAt,
                                  RoughTotalAt,
                                  Bracket,
                                  Accumulate};

}  // namespace
}  // namespace tf_entropy::simd

#endif  // TF_ENTROPY_KERNELS_TABLES_PMF_PASSES_IMPL_H_
