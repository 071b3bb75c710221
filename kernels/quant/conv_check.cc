#include <algorithm>

#include "kernels/quant/conv.h"

namespace tf_entropy::quant {
namespace {

Status CheckMultipliers(const Conv& conv) {
  const int64_t count = conv.multipliers.size(), channels = conv.geometry.output_channels();
  if (count != 1 && count != channels) {
    return InvalidArgument("there are ", count, " filter scales (multipliers) for ", channels,
                           " output channels; there must be one, or one per channel");
  }
  if (conv.shifts.size() != count) {
    return InvalidArgument("shift has ", conv.shifts.size(), " values, but multiplier ", count);
  }
  for (int64_t i = 0; i < count; ++i) {
    if (conv.multipliers[i] != 0 && conv.multipliers[i] < (1 << 30)) {
      return InvalidArgument("multiplier[", i, "] is ", conv.multipliers[i],
                             "; it must be 0 or at least 2^30");
    }
    if (conv.shifts[i] < -31) {
      return InvalidArgument("shift[", i, "] is ", conv.shifts[i], "; it must be at least -31");
    }
  }
  return {};
}

Status CheckLevels(const Conv& conv) {
  TE_RETURN_IF_ERROR(CheckFits(conv.input_zero_point, conv.type, "the input zero point"));
  TE_RETURN_IF_ERROR(CheckFits(conv.filter_zero_point, conv.type, "the filter zero point"));
  TE_RETURN_IF_ERROR(CheckFits(conv.output_zero_point, conv.type, "the output zero point"));
  TE_RETURN_IF_ERROR(CheckFits(conv.activation.min, conv.type, "activation_min"));
  TE_RETURN_IF_ERROR(CheckFits(conv.activation.max, conv.type, "activation_max"));
  if (conv.type == DType::kInt16 && conv.input_zero_point != 0) {
    return InvalidArgument("the zero point of int16 input must be 0, not ", conv.input_zero_point);
  }
  if (conv.type != DType::kUint8 && conv.filter_zero_point != 0) {
    return InvalidArgument("the zero point of int8 filters must be 0, not ",
                           conv.filter_zero_point);
  }
  if (conv.activation.min > conv.activation.max) {
    return InvalidArgument("activation_min is ", conv.activation.min, ", above activation_max, ",
                           conv.activation.max);
  }
  return {};
}

struct Extremes {
  int64_t lowest = 0, highest = 0;
};

// The sums of one output channel's products under the worst inputs.
Extremes WorstSums(const Conv& conv, int64_t channel) {
  const ConvGeometry& geometry = conv.geometry;
  const int64_t channels = geometry.output_channels(), depth = geometry.group_inputs;
  const int64_t low = RangeOf(conv.type).min - conv.input_zero_point;
  const int64_t high = RangeOf(conv.type).max - conv.input_zero_point;
  Extremes sums;
  for (int64_t i = 0; i < geometry.rows.filter * geometry.columns.filter * depth; ++i) {
    const int64_t index = geometry.transposed ? (i / depth * channels + channel) * depth + i % depth
                                              : i * channels + channel;
    const int64_t weight =
        conv.type == DType::kUint8
            ? static_cast<const uint8_t*>(conv.filters)[index] - conv.filter_zero_point
            : static_cast<const int8_t*>(conv.filters)[index];
    sums.lowest += std::min(weight * low, weight * high);
    sums.highest += std::max(weight * low, weight * high);
  }
  return sums;
}

Status CheckAccumulators(const Conv& conv) {
  const ConvGeometry& geometry = conv.geometry;
  const bool wide = conv.type == DType::kInt16;
  // 48 bits leave room in int64 for the 15-bit multiplier.
  const int bits = wide ? 48 : 32;
  const int64_t limit = int64_t{1} << (bits - 1);
  for (int64_t channel = 0; channel < conv.bias.size(); ++channel) {
    const int64_t bias = conv.bias[channel];
    const auto fits = [&](Extremes sums) {
      return -limit - sums.lowest <= bias && bias < limit - sums.highest;
    };
    // The shape alone nearly always settles it, without a pass over the filters.
    const int64_t bound = geometry.rows.filter * geometry.columns.filter * geometry.group_inputs *
                          (wide ? 32768 * 128 : 255 * 255);
    if (fits({-bound, bound}) || fits(WorstSums(conv, channel))) continue;
    return InvalidArgument("the ", bits, "-bit accumulator of output channel ", channel,
                           " could overflow with these filters and a bias of ", bias);
  }
  return {};
}

}  // namespace

Status CheckConv(const Conv& conv) {
  if (conv.bias.size() != conv.geometry.output_channels()) {
    return InvalidArgument("bias has ", conv.bias.size(), " values for ",
                           conv.geometry.output_channels(), " output channels");
  }
  TE_RETURN_IF_ERROR(CheckMultipliers(conv));
  TE_RETURN_IF_ERROR(CheckLevels(conv));
  return CheckAccumulators(conv);
}

}  // namespace tf_entropy::quant
