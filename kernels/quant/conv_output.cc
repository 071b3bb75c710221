#include "kernels/quant/conv_output.h"

#include <algorithm>

#include "kernels/quant/params.h"

namespace tf_entropy::quant {
namespace {

// A pair of int16 by int8 products is at most 2^23, so this many fit int32.
constexpr int64_t kPairsPerInt32 = 255;

// From this shift on, every sum but 0 saturates the output.
constexpr int32_t kSaturatingShift = 18;

FixedPoint ScaleOf(const Conv& conv, int64_t channel) {
  const int64_t i = conv.multipliers.size() == 1 ? 0 : channel;
  return {conv.multipliers[i], std::min(conv.shifts[i], kSaturatingShift)};
}

}  // namespace

NarrowOutput::NarrowOutput(const Conv& conv, int64_t first, int64_t count) {
  for (int i = 0; i < count; ++i) {
    const FixedPoint scale = ScaleOf(conv, first + i);
    rescaling_.bias[i] = conv.bias[first + i];
    rescaling_.left_shift[i] = std::max(scale.shift, 0);
    rescaling_.lowest[i] = INT32_MIN >> rescaling_.left_shift[i];
    rescaling_.highest[i] = INT32_MAX >> rescaling_.left_shift[i];
    rescaling_.multiplier[i] = scale.multiplier;
    rescaling_.right_shift[i] = std::max(-scale.shift, 0);
  }
  rescaling_.min = conv.activation.min - conv.output_zero_point;
  rescaling_.max = conv.activation.max - conv.output_zero_point;
  rescaling_.zero_point = conv.output_zero_point;
}

void NarrowOutput::Compute(const TileKernels& kernels, Span<const Tap> taps, const Depth& depth,
                           Value* outputs) const {
  alignas(32) int32_t sums[kTileSize];
  kernels.multiply(taps.data(), taps.size(), depth, sums);
  kernels.rescale(sums, rescaling_, outputs);
}

WideOutput::WideOutput(const Conv& conv, int64_t first, int64_t count)
    : count_(count), zero_point_(conv.output_zero_point), activation_(conv.activation) {
  for (int i = 0; i < count; ++i) {
    const FixedPoint scale = ScaleOf(conv, first + i);
    channels_[i] = {conv.bias[first + i],
                    std::min<int64_t>((int64_t{scale.multiplier} + (1 << 15)) >> 16, 0x7FFF),
                    std::max(15 - scale.shift, 0), std::max(scale.shift - 15, 0)};
  }
}

void WideOutput::Compute(const TileKernels& kernels, Span<const Tap> taps, const Depth& depth,
                         Value* outputs) const {
  int64_t totals[kTileSize] = {};
  for (int64_t done = 0; done < depth.pairs; done += kPairsPerInt32) {
    const Depth part = {depth.first_input + done, depth.first_weight + done,
                        std::min(depth.pairs - done, kPairsPerInt32)};
    const int64_t taps_at_once = kPairsPerInt32 / part.pairs;
    for (int64_t tap = 0; tap < taps.size(); tap += taps_at_once) {
      alignas(32) int32_t sums[kTileSize];
      kernels.multiply(&taps[tap], std::min(taps_at_once, taps.size() - tap), part, sums);
      for (int i = 0; i < kTileSize; ++i) totals[i] += sums[i];
    }
  }
  const int64_t min = activation_.min - zero_point_, max = activation_.max - zero_point_;
  for (int index = 0; index < count_; ++index) {
    const Channel& channel = channels_[index];
    const int64_t half = (int64_t{1} << channel.right_shift) / 2;
    for (int i = index; i < kTileSize; i += kTileChannels) {
      int64_t value =
          ((totals[i] + channel.bias) * channel.multiplier + half) >> channel.right_shift;
      if (channel.left_shift > 0) {
        value = std::clamp<int64_t>(value, INT32_MIN, INT32_MAX) * (1 << channel.left_shift);
      }
      outputs[i] = std::min(std::max(value, min), max) + zero_point_;
    }
  }
}

}  // namespace tf_entropy::quant
