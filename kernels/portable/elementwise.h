#ifndef TF_ENTROPY_KERNELS_PORTABLE_ELEMENTWISE_H_
#define TF_ENTROPY_KERNELS_PORTABLE_ELEMENTWISE_H_

#include <string_view>

#include "kernels/base/executor.h"
#include "kernels/tensor/view.h"

namespace tf_entropy::portable {

// Applies one of the functions that loops_impl.h names. All views are dense. The inputs are all
// float32 or all float64, and broadcast to `y`. That has their type or, for a comparison, is bool.
// It may be one of the inputs.
Status Map(std::string_view function, Span<const View> inputs, const View& y,
           const Executor& executor);

// Converts between dense views of one size, of bool, integers or floats of 16 to 64 bits. A value
// passes through float64. To an integer it is truncated and then saturates, and NaN becomes 0.
void Cast(const View& x, const View& y, const Executor& executor);

}  // namespace tf_entropy::portable

#endif  // TF_ENTROPY_KERNELS_PORTABLE_ELEMENTWISE_H_
