// Pooling and resizing along one axis: each place of the result combines a few places of x.

#ifndef TF_ENTROPY_KERNELS_PORTABLE_RESAMPLE_H_
#define TF_ENTROPY_KERNELS_PORTABLE_RESAMPLE_H_

#include <string_view>

#include "kernels/base/executor.h"
#include "kernels/tensor/view.h"

namespace tf_entropy::portable {

// Dimensions may be unknown.
Result<Dims> ResampledShape(const Dims& x, const Dims& picks, int64_t axis);

// `picks` is int64, with a row for each place of y along `axis`. A negative pick reads 0. The other
// views are all float32 or all float64, and all are dense. `function` is one of:
//   "maximum", "mean"  as in Reduce.
//   "quotient"         the sum, as in Reduce, divided by the place's number in `factors`.
//   "interpolate"      first + (second - first) * factor, of two picks.
Status Resample(std::string_view function, const View& x, const View& picks, const View& factors,
                int axis, const View& y, const Executor& executor);

}  // namespace tf_entropy::portable

#endif  // TF_ENTROPY_KERNELS_PORTABLE_RESAMPLE_H_
