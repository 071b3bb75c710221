// From a tile's taps to its outputs: accumulation, bias, rounding and activation.

#ifndef TF_ENTROPY_KERNELS_QUANT_CONV_OUTPUT_H_
#define TF_ENTROPY_KERNELS_QUANT_CONV_OUTPUT_H_

#include <cstdint>

#include "kernels/base/span.h"
#include "kernels/quant/conv.h"
#include "kernels/quant/conv_tile.h"

namespace tf_entropy::quant {

// Both are set up for `count` output channels from `first`, at most 16. Compute sets
// outputs[pixel][channel] for a whole tile.

// int8 and uint8: int32 sums, rounded twice.
class NarrowOutput {
 public:
  using Value = uint8_t;
  NarrowOutput(const Conv& conv, int64_t first, int64_t count);
  void Compute(const TileKernels& kernels, Span<const Tap> taps, const Depth& depth,
               Value* outputs) const;

 private:
  Rescaling rescaling_ = {};
};

// int16: int64 sums, a 16-bit multiplier, rounded once.
class WideOutput {
 public:
  using Value = int16_t;
  WideOutput(const Conv& conv, int64_t first, int64_t count);
  void Compute(const TileKernels& kernels, Span<const Tap> taps, const Depth& depth,
               Value* outputs) const;

 private:
  struct Channel {
    int64_t bias, multiplier;
    int right_shift, left_shift;
  };
  Channel channels_[kTileChannels] = {};
  int64_t count_;
  int32_t zero_point_;
  Interval activation_;
};

}  // namespace tf_entropy::quant

#endif  // TF_ENTROPY_KERNELS_QUANT_CONV_OUTPUT_H_
