#include "kernels/base/platform.h"

#if TE_ARM

#include <arm_neon.h>

#include <cstring>

#include "kernels/quant/conv_tile.h"

namespace tf_entropy::quant {
namespace {

// `weights` holds, for 8 channels, those of the pair's first input and those of its second.
inline void AddProducts(int16x4_t pair, int16x8x2_t weights, int32x4_t& low, int32x4_t& high) {
  low = vmlal_lane_s16(low, vget_low_s16(weights.val[0]), pair, 0);
  high = vmlal_high_lane_s16(high, weights.val[0], pair, 0);
  low = vmlal_lane_s16(low, vget_low_s16(weights.val[1]), pair, 1);
  high = vmlal_high_lane_s16(high, weights.val[1], pair, 1);
}

void Multiply(const Tap* taps, int64_t tap_count, const Extent& extent, int32_t* sums) {
  int32x4_t tile[4 * kTilePixels] = {};
  const int64_t begin = kWordBytes * extent.first_input, end = begin + kWordBytes * extent.words;
  for (const Tap* tap = taps; tap != taps + tap_count; ++tap) {
    const PackedWord* packed = tap->weights + extent.first_weight;
    for (int64_t offset = begin; offset != end; offset += kWordBytes, ++packed) {
      const int16_t* weights = packed->halves;
      const int16x8x2_t low = vld2q_s16(weights), high = vld2q_s16(weights + 16);
      TE_UNROLL(6)
      for (int pixel = 0; pixel < kTilePixels; ++pixel) {
        int32_t both;
        std::memcpy(&both, tap->pixels[pixel] + offset, sizeof(both));
        const int16x4_t pair = vreinterpret_s16_s32(vdup_n_s32(both));
        AddProducts(pair, low, tile[4 * pixel], tile[4 * pixel + 1]);
        AddProducts(pair, high, tile[4 * pixel + 2], tile[4 * pixel + 3]);
      }
    }
  }
  TE_UNROLL(24)
  for (int i = 0; i < 4 * kTilePixels; ++i) vst1q_s32(sums + 4 * i, tile[i]);
}

inline int16x4_t RescaleFour(const int32_t* sums, const Rescaling& rescaling, int channel) {
  const auto load = [channel](const int32_t* values) { return vld1q_s32(values + channel); };
  int32x4_t value = vreinterpretq_s32_u32(
      vaddq_u32(vreinterpretq_u32_s32(load(sums)), vreinterpretq_u32_s32(load(rescaling.bias))));
  value = vqshlq_s32(value, load(rescaling.left_shift));
  value = vqrdmulhq_s32(value, load(rescaling.multiplier));
  // The rounding shift sends halves up, so negative values that it will shift first lose 1.
  const int32x4_t shift = vnegq_s32(load(rescaling.right_shift));
  value = vrshlq_s32(vqaddq_s32(value, vshrq_n_s32(vandq_s32(value, shift), 31)), shift);
  value = vminq_s32(vmaxq_s32(value, vdupq_n_s32(rescaling.min)), vdupq_n_s32(rescaling.max));
  return vmovn_s32(vaddq_s32(value, vdupq_n_s32(rescaling.zero_point)));
}

void Rescale(const int32_t* sums, const Rescaling& rescaling, uint8_t* outputs) {
  for (int i = 0; i < kPanelSize; i += kPanelChannels) {
    for (int channel = 0; channel < kPanelChannels; channel += 8) {
      const int16x8_t words = vcombine_s16(RescaleFour(sums + i, rescaling, channel),
                                           RescaleFour(sums + i, rescaling, channel + 4));
      vst1_u8(outputs + i + channel, vreinterpret_u8_s8(vmovn_s16(words)));
    }
  }
}

}  // namespace

const TileKernels kNeonTileKernels = {2, 1, PackPairs, Multiply, Rescale, AddSums, RescaleWide};

}  // namespace tf_entropy::quant

#endif  // TE_ARM
