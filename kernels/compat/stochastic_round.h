#ifndef TF_ENTROPY_KERNELS_COMPAT_STOCHASTIC_ROUND_H_
#define TF_ENTROPY_KERNELS_COMPAT_STOCHASTIC_ROUND_H_

#include <cstdint>

#include "kernels/base/span.h"
#include "kernels/base/status.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy::compat {

// Rounds each input / step_size up with a chance equal to its fraction, and otherwise down. An
// empty seed is taken from the clock. T is float, Float16 or BFloat16.
template <typename T>
Status StochasticRound(Span<const T> inputs, const Dims& dims, float step_size,
                       Span<const int32_t> seed, Span<int32_t> outputs);

}  // namespace tf_entropy::compat

#endif  // TF_ENTROPY_KERNELS_COMPAT_STOCHASTIC_ROUND_H_
