// Reductions, scans and the softmax. All accumulate in float64 and round once. Their views are
// dense, and all float32 or all float64.

#ifndef TF_ENTROPY_KERNELS_PORTABLE_REDUCE_H_
#define TF_ENTROPY_KERNELS_PORTABLE_REDUCE_H_

#include <string_view>

#include "kernels/base/executor.h"
#include "kernels/tensor/view.h"

namespace tf_entropy::portable {

// Negative axes count from the end. Dimensions may be unknown.
Result<Dims> ReducedShape(const Dims& x, const Dims& axes, bool keep_dims);

// `function` is "sum", "mean", "product", "maximum" or "minimum". The values of one output are
// taken in row-major order, however they lie in memory.
Status Reduce(std::string_view function, const View& x, const Dims& axes, const View& y,
              const Executor& executor);

struct ScanOptions {
  int64_t axis = 0;
  bool exclusive = false;  // Whether an output leaves out the value at its own place.
  bool reverse = false;
};

// `function` is "sum" or "product".
Status Scan(std::string_view function, const ScanOptions& options, const View& x, const View& y,
            const Executor& executor);

// Over the last axis, which must exist. `y` may be `x`.
void Softmax(const View& x, bool log, const View& y, const Executor& executor);

}  // namespace tf_entropy::portable

#endif  // TF_ENTROPY_KERNELS_PORTABLE_REDUCE_H_
