// Codes a smooth field within a tolerance, from coarse to fine (docs/spec/streams.md).
//
// Each value is predicted from decoded ones on both sides of it, and the error of that is rounded.
// Where the prediction is within the tolerance the residual is 0. Rounding each value by itself
// would add noise that costs about a bit a value, however smooth the field.

#ifndef TF_ENTROPY_KERNELS_FIT_INTERPOLATION_H_
#define TF_ENTROPY_KERNELS_FIT_INTERPOLATION_H_

#include "kernels/fit/plan.h"
#include "kernels/tensor/view.h"

namespace tf_entropy {

// Null unless the values are finite float32 or float64, with a tolerance well above their spacing.
std::optional<Interpolation> InterpolationFor(const View& values, double tolerance);

// The residuals are dense, and in the order from coarse to fine.
void Interpolate(const View& values, const Prediction& prediction, int32_t* residuals);
void RestoreInterpolated(int32_t* residuals, const Prediction& prediction, const View& values);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_INTERPOLATION_H_
