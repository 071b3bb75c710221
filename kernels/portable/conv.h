#ifndef TF_ENTROPY_KERNELS_PORTABLE_CONV_H_
#define TF_ENTROPY_KERNELS_PORTABLE_CONV_H_

#include "kernels/base/executor.h"
#include "kernels/tensor/view.h"

namespace tf_entropy::portable {

// Each of the vectors has a number for each of one to three image axes. Along each, tap t of window
// w lies on pixel w * stride + t * dilation - padding. Windows are outputs and pixels are inputs
// or, if transposed, the other way round.
struct ConvOptions {
  bool transposed = false;
  Dims strides, dilations, padding;
};

// x and y are [batch, image axes, channels]. Filters are [taps, channels of pixels / groups,
// channels of windows]. Any size of y goes, since x is taken as zero beyond its edges.
Status CheckConv(const ConvOptions& options, const Dims& x, const Dims& filters, const Dims& y);

// The views are dense, all float32 or all float64, and have passed CheckConv. Terms are added by
// taps, in row-major order, and within a tap by input channels.
void Convolve(const ConvOptions& options, const View& x, const View& filters, const View& y,
              const Executor& executor);

}  // namespace tf_entropy::portable

#endif  // TF_ENTROPY_KERNELS_PORTABLE_CONV_H_
