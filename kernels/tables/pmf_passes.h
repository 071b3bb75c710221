// The quantizer's vector passes over one row.

#ifndef TF_ENTROPY_KERNELS_TABLES_PMF_PASSES_H_
#define TF_ENTROPY_KERNELS_TABLES_PMF_PASSES_H_

#include <cstdint>

namespace tf_entropy {

// Scratch arrays are a multiple of this long. The padding has shares and caps of 0.
inline constexpr int64_t kRowPadding = 16;

// Lowering or raising a scale by this fraction outweighs every error in estimated counts.
inline constexpr double kScaleMargin = 0x1p-19;

struct RowSummary {
  bool valid;  // All are finite and not negative.
  double largest;
  int64_t zeros;
};

// A share is a weight in float32, scaled so that the largest is in [1, 2). A cap is the most that
// a count may be. The count "at a scale" has the seats whose gain, in shares, exceeds 1 / scale.
struct SharedRow {
  const float* shares;
  const float* caps;
  int64_t size;
};

template <typename Real>
struct WeightPasses {
  RowSummary (*summarize)(const Real* weights, int64_t size);
  // Writes weight * total, rounded and clamped to [1, total], or 0 for a kept zero, to both `caps`
  // and `counts`. Returns the sum.
  double (*round)(const Real* weights, int64_t size, int32_t total, bool keep_zeros, float* caps,
                  int32_t* counts);
  // Writes weight * factor * other_factor, or 0 for weights below `negligible`. Returns the sum.
  double (*share)(const Real* weights, int64_t size, Real negligible, Real factor,
                  Real other_factor, float* shares);
};

struct RowPasses {
  WeightPasses<float> floats;
  WeightPasses<double> doubles;
  // The sum of the estimated counts at `scale`.
  int32_t (*total_at)(SharedRow row, float scale);
  // The same in half the time, but now and then a count is off by one.
  int32_t (*rough_total_at)(SharedRow row, float scale);
  // Writes the estimated counts at `high`, and at most those at `low`. It lists the symbols where
  // they differ, and returns how many those are. `undecided` has room for one more than the row.
  int64_t (*bracket)(SharedRow row, float low, float high, int32_t* floors, int32_t* ceilings,
                     int32_t* undecided, int32_t* sum_of_floors);
  // Writes 0 and then the `size` running sums of `counts`.
  void (*accumulate)(const int32_t* counts, int64_t size, int32_t* cdf);
};

extern const RowPasses kPlainRowPasses;
extern const RowPasses kAvx2RowPasses;
extern const RowPasses kAvx512RowPasses;

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TABLES_PMF_PASSES_H_
