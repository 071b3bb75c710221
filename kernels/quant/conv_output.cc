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

template <typename AnyRescaling>
void SetLevels(const Conv& conv, AnyRescaling& rescaling) {
  rescaling.min = conv.activation.min - conv.output_zero_point;
  rescaling.max = conv.activation.max - conv.output_zero_point;
  rescaling.zero_point = conv.output_zero_point;
}

}  // namespace

NarrowOutput::NarrowOutput(const Conv& conv, int64_t first, int64_t count) {
  for (Rescaling& panel : panels_) SetLevels(conv, panel);
  for (int index = 0; index < count; ++index) {
    Rescaling& panel = panels_[index / kPanelChannels];
    const int i = index % kPanelChannels;
    const FixedPoint scale = ScaleOf(conv, first + index);
    panel.bias[i] = conv.bias[first + index];
    panel.left_shift[i] = std::max(scale.shift, 0);
    panel.lowest[i] = INT32_MIN >> panel.left_shift[i];
    panel.highest[i] = INT32_MAX >> panel.left_shift[i];
    panel.multiplier[i] = scale.multiplier;
    panel.right_shift[i] = std::max(-scale.shift, 0);
  }
}

void NarrowOutput::Compute(const TileKernels& kernels, Span<const Tap> taps, const Extent& extent,
                           Value* outputs) const {
  alignas(64) int32_t sums[kMaxPanels * kPanelSize];
  kernels.multiply(taps.data(), taps.size(), extent, sums);
  for (int panel = 0; panel < extent.panels; ++panel) {
    kernels.rescale(sums + panel * kPanelSize, panels_[panel], outputs + panel * kPanelSize);
  }
}

WideOutput::WideOutput(const Conv& conv, int64_t first, int64_t count) {
  for (WideRescaling& panel : panels_) SetLevels(conv, panel);
  for (int index = 0; index < count; ++index) {
    WideRescaling& panel = panels_[index / kPanelChannels];
    const int i = index % kPanelChannels;
    const FixedPoint scale = ScaleOf(conv, first + index);
    panel.bias[i] = conv.bias[first + index];
    // As in TFLite, the multiplier is rounded to 15 bits, so that its product with a sum fits.
    const int64_t rounded = (int64_t{scale.multiplier} + (1 << 15)) >> 16;
    panel.multiplier[i] = std::min<int64_t>(rounded, INT16_MAX);
    panel.right_shift[i] = std::max(15 - scale.shift, 0);
    panel.left_shift[i] = std::max(scale.shift - 15, 0);
  }
}

void WideOutput::Compute(const TileKernels& kernels, Span<const Tap> taps, const Extent& extent,
                         Value* outputs) const {
  alignas(64) int64_t totals[kMaxPanels * kPanelSize];
  std::fill_n(totals, extent.panels * kPanelSize, 0);
  for (int64_t done = 0; done < extent.words; done += kPairsPerInt32) {
    const Extent part = {extent.first_input + done, extent.first_weight + done,
                         std::min(extent.words - done, kPairsPerInt32), extent.panels};
    const int64_t taps_at_once = kPairsPerInt32 / part.words;
    for (int64_t tap = 0; tap < taps.size(); tap += taps_at_once) {
      alignas(64) int32_t sums[kMaxPanels * kPanelSize];
      kernels.multiply(&taps[tap], std::min(taps_at_once, taps.size() - tap), part, sums);
      for (int panel = 0; panel < extent.panels; ++panel) {
        kernels.add_sums(sums + panel * kPanelSize, totals + panel * kPanelSize);
      }
    }
  }
  for (int panel = 0; panel < extent.panels; ++panel) {
    kernels.rescale_wide(totals + panel * kPanelSize, panels_[panel], outputs + panel * kPanelSize);
  }
}

}  // namespace tf_entropy::quant
