// Turns probabilities into integer counts. The result is a stored format, defined as follows.
//
// Every symbol starts with a count of 1, or with 0 if it is a kept zero. Raising symbol i from c to
// c + 1 is a "seat", which shortens the expected code by its gain,
//
//   weight[i] * ieee::Log1p(1.0 / c),  rounded to 53 bits with an unbounded exponent.
//
// Seats are granted in order of falling gain, and at equal gain of rising i, until the total is
// 2^precision. Code length is convex in each count, so no other counts give a shorter code.
//
// With `normalize`, a row of zeros counts as a row of ones. Without it, a symbol has no seats past
// weight * 2^precision rounded to nearest even, so they may run out before the total is reached.

#ifndef TF_ENTROPY_KERNELS_TABLES_PMF_QUANTIZER_H_
#define TF_ENTROPY_KERNELS_TABLES_PMF_QUANTIZER_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "kernels/base/executor.h"
#include "kernels/base/span.h"
#include "kernels/base/status.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy {

inline constexpr int kMaxCdfPrecision = 24;
inline constexpr int64_t kMaxPmfSymbols = int64_t{1} << 30;

struct QuantizeOptions {
  int64_t precision = 0;
  bool normalize = false;
  bool keep_zeros = false;
};

// The shape of the CDFs of `pmf`. Fails on whatever the shape and the options alone rule out.
Result<PartialShape> CdfShape(const PartialShape& pmf, const QuantizeOptions& options);

// Fills `cdf`, which has the shape that CdfShape gave. T is float, double, Float16 or BFloat16.
template <typename T>
Status PmfToCdf(Span<const T> pmf, const Dims& dims, const QuantizeOptions& options,
                Span<int32_t> cdf, const Executor& executor);

// One row of any non-negative weights, to as many counts that sum to 2^precision.
Status QuantizeWeights(Span<const double> weights, int precision, bool keep_zeros,
                       Span<int32_t> counts);

// Quantizes rows one at a time, reusing its scratch. Needs ScopedIeeeArithmetic.
class RowQuantizer {
 public:
  // CdfShape must have accepted `dims` and `options`. Errors call the tensor `name`.
  RowQuantizer(Dims dims, const QuantizeOptions& options, std::string_view name = "pmf");

  // The counts of row number `row` of the whole tensor `pmf`, valid until the next call.
  template <typename T>
  Result<Span<const int32_t>> Counts(Span<const T> pmf, int64_t row);

 private:
  struct Seat {
    double gain;
    int32_t symbol;
  };

  template <typename Real>
  Status Quantize(const Real* weights, int64_t row);
  template <typename Real>
  void Apportion(const Real* weights, Real largest, int64_t live);
  // Grants this many of the listed seats, the best first.
  void Grant(int64_t vacant);
  std::string RowName(int64_t row) const;

  Dims dims_;
  QuantizeOptions options_;
  std::string name_;
  int64_t size_;
  int32_t total_;
  std::vector<float> widened_, shares_, caps_;
  std::vector<int32_t> counts_, ceilings_, undecided_;
  std::vector<Seat> seats_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TABLES_PMF_QUANTIZER_H_
