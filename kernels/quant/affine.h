// Between real numbers and integers: real = scale * (integer - zero_point).

#ifndef TF_ENTROPY_KERNELS_QUANT_AFFINE_H_
#define TF_ENTROPY_KERNELS_QUANT_AFFINE_H_

#include <cstdint>
#include <string_view>

#include "kernels/base/executor.h"
#include "kernels/base/span.h"
#include "kernels/base/status.h"
#include "kernels/tensor/dims.h"
#include "kernels/tensor/dtype.h"

namespace tf_entropy::quant {

// Every DType in this folder is kInt8, kUint8 or kInt16.

struct Interval {
  int32_t min;
  int32_t max;
};

Interval RangeOf(DType type);

struct Affine {
  float scale;
  int32_t zero_point;
};

// Both call their argument `name` in errors.
Status CheckScales(Span<const float> scales, std::string_view name);
Status CheckFits(int32_t value, DType type, std::string_view name);

// The integer nearest to `value`, divided in float32, halves away from zero, clamped to `range`.
int32_t QuantizeValue(float value, Affine affine, Interval range);

// `integers` holds one value of `type` per real. A NaN or an infinity is an error.
Status Quantize(Span<const float> reals, const Dims& dims, Affine affine, DType type,
                void* integers, const Executor& executor);
Status Dequantize(const void* integers, DType type, Affine affine, Span<float> reals,
                  const Executor& executor);

// Covers [low, high] and 0. For int16 the scale is a power of two, so that whole numbers stay
// exact, and leaves room for values four times as large. [0, 0], where nothing has been seen yet,
// counts as [-8, 8].
Result<Affine> ChooseAffine(float low, float high, DType type);

struct RealWeights {
  Span<const float> filters;
  Dims dims;
  bool transposed;  // Whether output channels are axis 2 rather than 3.
  Span<const float> bias;
};

struct IntegerWeights {
  Span<int8_t> filters;
  Span<int64_t> bias;
  Span<float> scales;
};

// Takes for each output channel the finest scale at which the filter fits int8 and the bias 2^30
// steps, or 2^31 if `type`, that of the activations, is int16.
Status QuantizeConvWeights(const RealWeights& real, float input_scale, DType type,
                           const IntegerWeights& integer);

}  // namespace tf_entropy::quant

#endif  // TF_ENTROPY_KERNELS_QUANT_AFFINE_H_
