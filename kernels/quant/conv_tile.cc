#include "kernels/quant/conv_tile.h"

#include <algorithm>

#include "kernels/base/cpu.h"

namespace tf_entropy::quant {
namespace {

void Multiply(const Tap* taps, int64_t tap_count, const Depth& depth, int32_t* sums) {
  // The two halves of a pair are summed apart until the end, which compilers can vectorize.
  uint32_t halves[kTilePixels][kPackedPair] = {};
  for (const Tap* tap = taps; tap != taps + tap_count; ++tap) {
    for (int64_t pair = 0; pair < depth.pairs; ++pair) {
      const int16_t* weights = tap->weights + (depth.first_weight + pair) * kPackedPair;
      for (int pixel = 0; pixel < kTilePixels; ++pixel) {
        const int16_t* input = tap->pixels[pixel] + 2 * (depth.first_input + pair);
        const int16_t first = input[0], second = input[1];
#pragma GCC unroll 4
        for (int i = 0; i < kPackedPair; i += 2) {
          halves[pixel][i] += first * weights[i];
          halves[pixel][i + 1] += second * weights[i + 1];
        }
      }
    }
  }
  for (const auto& row : halves) {
    for (int i = 0; i < kPackedPair; i += 2) *sums++ = row[i] + row[i + 1];
  }
}

void Rescale(const int32_t* sums, const Rescaling& rescaling, uint8_t* bytes) {
  for (int i = 0; i < kTileSize; ++i) {
    const int channel = i % kTileChannels;
    const int32_t sum = static_cast<uint32_t>(sums[i]) + rescaling.bias[channel];
    const int64_t shifted = std::clamp(sum, rescaling.lowest[channel], rescaling.highest[channel]) *
                            (int64_t{1} << rescaling.left_shift[channel]);
    const int64_t high = (shifted * rescaling.multiplier[channel] + (1 << 30)) >> 31;
    const int64_t half = (int64_t{1} << rescaling.right_shift[channel]) / 2;
    const int64_t value = (high + half - (high < 0 && half > 0)) >> rescaling.right_shift[channel];
    bytes[i] = std::clamp<int64_t>(value, rescaling.min, rescaling.max) + rescaling.zero_point;
  }
}

constexpr TileKernels kPortableTileKernels = {nullptr, Multiply, Rescale};

}  // namespace

const TileKernels& ActiveTileKernels() {
#if defined(__x86_64__)
  if (UseAvx2()) return kAvx2TileKernels;
#elif defined(__aarch64__)
  if (ActiveIsa() == Isa::kNeon) return kNeonTileKernels;
#endif
  return kPortableTileKernels;
}

void PackFilters(const TileKernels& kernels, const FilterBlock& block, int16_t* packed) {
  const bool whole = kernels.pack != nullptr && block.outputs == kTileChannels;
  const int64_t done = whole ? kernels.pack(block, packed) : 0;
  std::fill(packed + done / 2 * kPackedPair, packed + (block.inputs + 1) / 2 * kPackedPair, 0);
  for (int64_t input = done; input < block.inputs; ++input) {
    const uint8_t* bytes = block.bytes + input * block.input_step;
    int16_t* weights = packed + input / 2 * kPackedPair + input % 2;
    for (int64_t output = 0; output < block.outputs; ++output) {
      weights[2 * output] =
          (bytes[output * block.output_step] ^ block.coding.flip) - block.coding.offset;
    }
  }
}

}  // namespace tf_entropy::quant
