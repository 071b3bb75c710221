#ifndef TF_ENTROPY_KERNELS_FIT_FIT_BINS_H_
#define TF_ENTROPY_KERNELS_FIT_FIT_BINS_H_

#include "kernels/base/executor.h"
#include "kernels/fit/keys.h"
#include "kernels/tables/bins.h"

namespace tf_entropy {

// Fewer values than this have no structure to show, and often get the same table as other such.
inline constexpr int64_t kFewValues = 64;

struct FittedBins {
  BinTables tables;  // One for each index that occurs.
  double bytes;      // Expected for all the values, with the tables.
};

// `values` is not empty, and `indexes` has its shape. Fails only on an index that no table can
// have.
Result<FittedBins> FitBins(const View& values, const OptionalView& indexes, const KeyFormat& format,
                           const Executor& executor);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_FIT_BINS_H_
