// From a tile's taps to its outputs: accumulation, bias, rounding and activation.

#ifndef TF_ENTROPY_KERNELS_QUANT_CONV_OUTPUT_H_
#define TF_ENTROPY_KERNELS_QUANT_CONV_OUTPUT_H_

#include <cstdint>

#include "kernels/base/span.h"
#include "kernels/quant/conv.h"
#include "kernels/quant/conv_tile.h"

namespace tf_entropy::quant {

// Both are set up for `count` output channels from `first`, one tile's at most. Compute sets
// outputs[panel][pixel][channel] for a whole tile.

// int8 and uint8: int32 sums, rounded twice.
class NarrowOutput {
 public:
  using Value = uint8_t;
  NarrowOutput(const Conv& conv, int64_t first, int64_t count);
  void Compute(const TileKernels& kernels, Span<const Tap> taps, const Extent& extent,
               Value* outputs) const;

 private:
  Rescaling panels_[kMaxPanels] = {};
};

// int16: int64 sums, a 16-bit multiplier, rounded once.
class WideOutput {
 public:
  using Value = int16_t;
  WideOutput(const Conv& conv, int64_t first, int64_t count);
  void Compute(const TileKernels& kernels, Span<const Tap> taps, const Extent& extent,
               Value* outputs) const;

 private:
  WideRescaling panels_[kMaxPanels] = {};
};

}  // namespace tf_entropy::quant

#endif  // TF_ENTROPY_KERNELS_QUANT_CONV_OUTPUT_H_
