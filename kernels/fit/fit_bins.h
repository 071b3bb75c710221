#ifndef TF_ENTROPY_KERNELS_FIT_FIT_BINS_H_
#define TF_ENTROPY_KERNELS_FIT_FIT_BINS_H_

#include "kernels/base/executor.h"
#include "kernels/fit/choose_bins.h"

namespace tf_entropy {

struct FittedBins {
  static FittedBins Of(BinChoice lone, int64_t values) {
    FittedBins fitted = {{}, lone.bits * values / 8};
    fitted.tables.push_back(std::move(lone.table));
    return fitted;
  }

  BinTables tables;  // One for each index that occurs.
  double bytes;      // Expected for all the values, with the tables.
};

// `values` is not empty, and `indexes` has its shape. Fails only on an index that no table can
// have.
Result<FittedBins> FitBins(const View& values, const OptionalView& indexes, const KeyFormat& format,
                           const Executor& executor);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_FIT_BINS_H_
