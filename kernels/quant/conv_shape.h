// The shapes of a convolution, in the layouts of tf.nn.conv2d and tf.nn.conv2d_transpose.

#ifndef TF_ENTROPY_KERNELS_QUANT_CONV_SHAPE_H_
#define TF_ENTROPY_KERNELS_QUANT_CONV_SHAPE_H_

#include <cstdint>

#include "kernels/base/status.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy::quant {

// These keep all index arithmetic within int64.
inline constexpr int64_t kMaxImageSide = int64_t{1} << 40;
inline constexpr int64_t kMaxWindow = int64_t{1} << 20;  // A filter's side, a stride or a dilation.

struct ConvOptions {
  bool transposed = false;
  bool same_padding = true;
  Dims strides = {}, dilations = {};  // Along the height and the width.
};

// Any of the shapes may be partly unknown. Only a transposed convolution reads `requested`, since
// several output sizes fit its input.
Result<Dims> ConvOutputShape(const ConvOptions& options, const PartialShape& input,
                             const PartialShape& filters, const PartialShape& requested);

struct ConvAxis {
  int64_t input, output, filter, stride, dilation;
  int64_t padding;  // Before the first pixel of the input or, if transposed, of the output.
};

struct ConvGeometry {
  bool transposed;
  int64_t batch;
  ConvAxis rows, columns;
  int64_t groups;
  int64_t group_inputs, group_outputs;  // Channels in each group.

  int64_t output_channels() const { return groups * group_outputs; }
  Dims output_dims() const { return {batch, rows.output, columns.output, output_channels()}; }
};

Result<ConvGeometry> ResolveConv(const ConvOptions& options, const Dims& input, const Dims& filters,
                                 const Dims& requested);

}  // namespace tf_entropy::quant

#endif  // TF_ENTROPY_KERNELS_QUANT_CONV_SHAPE_H_
