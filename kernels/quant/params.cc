#include "kernels/quant/params.h"

#include <algorithm>
#include <cmath>

namespace tf_entropy::quant {
namespace {

Status CheckBiasScales(const ConvScales& scales) {
  TE_RETURN_IF_ERROR(CheckScales(scales.bias, "the bias scale"));
  const int64_t filters = scales.filter.size(), biases = scales.bias.size();
  if (biases == 0) return {};
  if (filters != biases && filters != 1 && biases != 1) {
    return InvalidArgument("the bias has ", biases, " scales and the filter ", filters,
                           "; each needs one, or one per output channel");
  }
  for (int64_t channel = 0; channel < std::max(filters, biases); ++channel) {
    const double product = static_cast<double>(scales.input) * scales.filter[channel % filters];
    const float bias = scales.bias[channel % biases];
    if (std::abs(product - bias) / scales.output <= 0.02) continue;
    return InvalidArgument("the bias scale of channel ", channel, " is ", bias,
                           "; it must be within 2% of the output scale of input scale * filter "
                           "scale, which is ",
                           product);
  }
  return {};
}

}  // namespace

FixedPoint ToFixedPoint(double real) {
  int shift;
  int64_t multiplier = std::llround(std::frexp(real, &shift) * 0x1p31);
  if (multiplier == int64_t{1} << 31) {
    multiplier /= 2;
    ++shift;
  }
  if (shift < -31) return {0, 0};
  return {static_cast<int32_t>(multiplier), shift};
}

Status ComputeMultipliers(const ConvScales& scales, DType type, Span<int32_t> multipliers,
                          Span<int32_t> shifts) {
  TE_RETURN_IF_ERROR(CheckScales({&scales.input, 1}, "the input scale"));
  TE_RETURN_IF_ERROR(CheckScales(scales.filter, "the filter scale"));
  TE_RETURN_IF_ERROR(CheckScales({&scales.output, 1}, "the output scale"));
  if (scales.filter.empty()) return InvalidArgument("the filter has no scale");
  if (type == DType::kUint8 && scales.filter.size() != 1) {
    return InvalidArgument("uint8 filters have one scale, not ", scales.filter.size());
  }
  TE_RETURN_IF_ERROR(CheckBiasScales(scales));
  for (int64_t channel = 0; channel < scales.filter.size(); ++channel) {
    const double product = type == DType::kUint8
                               ? scales.input * scales.filter[channel]
                               : static_cast<double>(scales.input) * scales.filter[channel];
    if (std::isinf(product)) return InvalidArgument("input scale * filter scale overflows float32");
    const FixedPoint fixed = ToFixedPoint(product / scales.output);
    multipliers[channel] = fixed.multiplier;
    shifts[channel] = fixed.shift;
  }
  return {};
}

Result<Interval> ActivationRange(std::string_view activation, Affine output, DType type) {
  TE_RETURN_IF_ERROR(CheckScales({&output.scale, 1}, "the output scale"));
  TE_RETURN_IF_ERROR(CheckFits(output.zero_point, type, "the output zero point"));
  const Interval all = RangeOf(type);
  const auto bound = [&](float real) { return QuantizeValue(real, output, all); };
  if (activation == "none") return all;
  if (activation == "relu") return Interval{bound(0), all.max};
  if (activation == "relu6") return Interval{bound(0), bound(6)};
  if (activation == "relu_n1_to_1") return Interval{bound(-1), bound(1)};
  return InvalidArgument("activation must be none, relu, relu6 or relu_n1_to_1, not ", activation);
}

}  // namespace tf_entropy::quant
