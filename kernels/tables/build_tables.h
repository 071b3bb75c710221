// Histograms to tables. Users rebuild tables in order to decode, so every choice made here
// is part of the stored format.

#ifndef TF_ENTROPY_KERNELS_TABLES_BUILD_TABLES_H_
#define TF_ENTROPY_KERNELS_TABLES_BUILD_TABLES_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "kernels/base/executor.h"
#include "kernels/tables/table.h"

namespace tf_entropy {

// Weights are finite, not negative, and need not sum to one.
struct Histogram {
  // Rising. If empty, weights[i] belongs to the value `offset + i`.
  std::vector<int32_t> values;
  int32_t offset = 0;
  std::vector<double> weights;
  // The weight of all other values.
  double tail = 0;
  // Gives -1, 0 and 1 slots however rare they are, as real latents stray further than models say.
  bool keeps_neighbours_of_zero = false;
  // A fitted table may travel in its stream, where extra precision costs bytes.
  bool fitted = false;
};

// Serialized tables, one from histogram(i) for each i below `count`. `histogram` is called in
// parallel.
Result<std::string> BuildTables(int64_t count,
                                const std::function<Result<Histogram>(int64_t)>& histogram,
                                const Executor& executor);

enum class Distribution { kGaussian, kLaplace, kLogistic };

// One table per scale, for a zero-mean distribution rounded to integers.
Result<std::string> DistributionTables(Distribution distribution, Span<const float> scales,
                                       const Executor& executor);

// One table per row of `pmf`, which `row_splits` divides. `offsets` has one entry, or one per row.
Result<std::string> PmfTables(Span<const double> pmf, Span<const int64_t> row_splits,
                              Span<const int32_t> offsets, const Executor& executor);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TABLES_BUILD_TABLES_H_
