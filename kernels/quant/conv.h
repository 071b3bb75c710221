// Integer convolution and transposed convolution, with TFLite's reference arithmetic.

#ifndef TF_ENTROPY_KERNELS_QUANT_CONV_H_
#define TF_ENTROPY_KERNELS_QUANT_CONV_H_

#include <cstdint>

#include "kernels/base/executor.h"
#include "kernels/base/span.h"
#include "kernels/base/status.h"
#include "kernels/quant/affine.h"
#include "kernels/quant/conv_shape.h"

namespace tf_entropy::quant {

struct Conv {
  ConvGeometry geometry;
  DType type;  // Of the input and the output. Filters are uint8 with uint8, and otherwise int8.
  const void* input;
  const void* filters;
  Span<const int64_t> bias;         // One per output channel.
  Span<const int32_t> multipliers;  // One, or one per output channel.
  Span<const int32_t> shifts;       // As many.
  int32_t input_zero_point, filter_zero_point, output_zero_point;
  Interval activation;
};

// Fails on parameters that are out of range, and if some input could overflow an accumulator.
Status CheckConv(const Conv& conv);

// Checks, then fills `output`. Scratch is a copy of the input, widened to int16 at most, and for
// each thread the filters of up to 64 output channels.
Status Convolve(Conv conv, void* output, const Executor& executor);

}  // namespace tf_entropy::quant

#endif  // TF_ENTROPY_KERNELS_QUANT_CONV_H_
