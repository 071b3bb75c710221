#include "kernels/quant/conv_tile.h"

#include <algorithm>
#include <cstring>

#include "kernels/base/cpu.h"
#include "kernels/base/platform.h"

namespace tf_entropy::quant {
namespace {

void Multiply(const Tap* taps, int64_t tap_count, const Extent& extent, int32_t* sums) {
  // The two halves of a pair are summed apart until the end, which compilers can vectorize.
  uint32_t halves[kTilePixels][2 * kPanelChannels] = {};
  for (const Tap* tap = taps; tap != taps + tap_count; ++tap) {
    for (int64_t word = 0; word < extent.words; ++word) {
      const int16_t* weights = tap->weights[extent.first_weight + word].halves;
      for (int pixel = 0; pixel < kTilePixels; ++pixel) {
        int16_t pair[2];
        std::memcpy(pair, tap->pixels[pixel] + kWordBytes * (extent.first_input + word),
                    kWordBytes);
        const int16_t first = pair[0], second = pair[1];
        TE_UNROLL(4)
        for (int i = 0; i < 2 * kPanelChannels; i += 2) {
          halves[pixel][i] += first * weights[i];
          halves[pixel][i + 1] += second * weights[i + 1];
        }
      }
    }
  }
  for (const auto& row : halves) {
    for (int i = 0; i < 2 * kPanelChannels; i += 2) *sums++ = row[i] + row[i + 1];
  }
}

void Rescale(const int32_t* sums, const Rescaling& rescaling, uint8_t* outputs) {
  for (int i = 0; i < kPanelSize; ++i) {
    const int channel = i % kPanelChannels;
    const int32_t sum = static_cast<uint32_t>(sums[i]) + rescaling.bias[channel];
    const int64_t shifted = std::clamp(sum, rescaling.lowest[channel], rescaling.highest[channel]) *
                            (int64_t{1} << rescaling.left_shift[channel]);
    const int64_t high = (shifted * rescaling.multiplier[channel] + (1 << 30)) >> 31;
    const int64_t half = (int64_t{1} << rescaling.right_shift[channel]) / 2;
    const int64_t value = (high + half - (high < 0 && half > 0)) >> rescaling.right_shift[channel];
    outputs[i] = std::clamp<int64_t>(value, rescaling.min, rescaling.max) + rescaling.zero_point;
  }
}

constexpr TileKernels kPlainTileKernels = {2,       1,       PackPairs,  Multiply,
                                           Rescale, AddSums, RescaleWide};

}  // namespace

const TileKernels& ActiveTileKernels([[maybe_unused]] bool all_int8) {
  return TE_BY_ISA(kPlainTileKernels, kAvx2TileKernels,
                   all_int8 ? kAvx512QuadKernels : kAvx512PairKernels, kNeonTileKernels);
}

void PackPairs(const FilterBlock& block, PackedWord* packed, int step) {
  for (int64_t input = 0; input < block.inputs; ++input) {
    PackedWord& word = packed[input / 2 * step];
    if (input % 2 == 0) word = {};
    const uint8_t* bytes = block.bytes + input * block.input_step;
    for (int64_t output = 0; output < block.outputs; ++output) {
      word.halves[2 * output + input % 2] =
          (bytes[output * block.output_step] ^ block.coding.flip) - block.coding.offset;
    }
  }
}

void AddSums(const int32_t* sums, int64_t* totals) {
  for (int i = 0; i < kPanelSize; ++i) totals[i] += sums[i];
}

void RescaleWide(const int64_t* totals, const WideRescaling& rescaling, int16_t* outputs) {
  for (int channel = 0; channel < kPanelChannels; ++channel) {
    const int64_t right = rescaling.right_shift[channel], left = rescaling.left_shift[channel];
    const int64_t half = (int64_t{1} << right) / 2;
    for (int i = channel; i < kPanelSize; i += kPanelChannels) {
      int64_t value =
          ((totals[i] + rescaling.bias[channel]) * rescaling.multiplier[channel] + half) >> right;
      if (left > 0) value = std::clamp<int64_t>(value, INT32_MIN, INT32_MAX) * (1 << left);
      value = std::min<int64_t>(std::max<int64_t>(value, rescaling.min), rescaling.max);
      outputs[i] = value + rescaling.zero_point;
    }
  }
}

}  // namespace tf_entropy::quant
