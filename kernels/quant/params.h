// The integers that stand for a convolution's scales, by TFLite's rules.

#ifndef TF_ENTROPY_KERNELS_QUANT_PARAMS_H_
#define TF_ENTROPY_KERNELS_QUANT_PARAMS_H_

#include <cstdint>
#include <string_view>

#include "kernels/base/span.h"
#include "kernels/base/status.h"
#include "kernels/quant/affine.h"

namespace tf_entropy::quant {

// The real number multiplier * 2^(shift - 31). The multiplier is 0 or at least 2^30.
struct FixedPoint {
  int32_t multiplier;
  int32_t shift;
};

FixedPoint ToFixedPoint(double real);

struct ConvScales {
  float input;
  Span<const float> filter;  // One, or one per output channel.
  float output;
  Span<const float> bias;  // Only checked. May be empty.
};

// Writes one multiplier and shift per filter scale, for activations of `type`.
Status ComputeMultipliers(const ConvScales& scales, DType type, Span<int32_t> multipliers,
                          Span<int32_t> shifts);

// The outputs that "none", "relu", "relu6" or "relu_n1_to_1" lets through.
Result<Interval> ActivationRange(std::string_view activation, Affine output, DType type);

}  // namespace tf_entropy::quant

#endif  // TF_ENTROPY_KERNELS_QUANT_PARAMS_H_
