#include "kernels/quant/affine.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/base/vector.h"

namespace tf_entropy::quant {
namespace {

constexpr int64_t kValuesPerTask = 1 << 16;

// Keeps scales, and products of two of them, clear of denormals.
constexpr double kFinestScale = 0x1p-60;

template <typename Visitor>
auto VisitQuantized(DType type, const Visitor& visit) {
  return type == DType::kInt8    ? visit(int8_t{})
         : type == DType::kUint8 ? visit(uint8_t{})
                                 : visit(int16_t{});
}

// Halves go away from zero. Exact for a value that came from a float32.
int64_t Round(double value) { return static_cast<int64_t>(value + std::copysign(0.5, value)); }

// QuantizeValue on whole vectors. Returns how many values it took: none if one is not finite.
template <typename T>
int64_t QuantizeVectors(Span<const float> reals, Affine affine, Interval range, T* integers) {
  using namespace simd;
  using Mask = Vector<int32_t>;
  // Adding a whole half would carry 0.49999997 up to 1.
  const Mask almost_half = reinterpret_cast<Mask>(Splat(0x1.fffffep-2f));
  const Vector<float> low = Splat<float>(range.min - affine.zero_point);
  const Vector<float> high = Splat<float>(range.max - affine.zero_point);
  Mask not_finite = {};
  int64_t i = 0;
  for (; i + kElements<float> <= reals.size(); i += kElements<float>) {
    const Vector<float> values = Load(&reals[i]);
    not_finite |= values - values != 0;
    const Vector<float> steps = Min(Max(values / affine.scale, low), high);
    const Mask nudge = (reinterpret_cast<Mask>(steps) & INT32_MIN) | almost_half;
    const Mask rounded = Convert<int32_t>(steps + reinterpret_cast<Vector<float>>(nudge));
    Store(Convert<T>(rounded + affine.zero_point), integers + i);
  }
  return Any(not_finite) ? 0 : i;
}

template <typename T>
void DequantizeValues(const T* TE_RESTRICT integers, int64_t count, Affine affine,
                      float* TE_RESTRICT reals) {
  const auto real = [=](T integer) {
    return affine.scale * static_cast<float>(integer - affine.zero_point);
  };
  int64_t i = 0;
  // At -O2, only loops of a fixed length are vectorized.
  for (; i + 16 <= count; i += 16) {
    for (int j = 0; j < 16; ++j) reals[i + j] = real(integers[i + j]);
  }
  for (; i < count; ++i) reals[i] = real(integers[i]);
}

Status CheckAffine(Affine affine, DType type) {
  TE_RETURN_IF_ERROR(CheckScales({&affine.scale, 1}, "scale"));
  return CheckFits(affine.zero_point, type, "zero_point");
}

Status NotFinite(std::string_view name, Span<const float> values, int64_t i, const Dims& dims) {
  return InvalidArgument(name, FormatPlace(i, dims), " is ", values[i],
                         "; only finite values can be quantized");
}

// Calls visit(index, output channel) for each filter value.
template <typename Visitor>
void ForEachWeight(const RealWeights& real, const Visitor& visit) {
  const int64_t run = real.transposed ? real.dims[3] : 1;
  for (int64_t i = 0; i < real.filters.size();) {
    for (int64_t channel = 0; channel < real.bias.size(); ++channel) {
      for (const int64_t end = i + run; i < end; ++i) visit(i, channel);
    }
  }
}

}  // namespace

Interval RangeOf(DType type) {
  return VisitQuantized(type, [](auto zero) {
    using Limits = std::numeric_limits<decltype(zero)>;
    return Interval{Limits::min(), Limits::max()};
  });
}

Status CheckScales(Span<const float> scales, std::string_view name) {
  for (int64_t i = 0; i < scales.size(); ++i) {
    if (scales[i] > 0 && std::isfinite(scales[i])) continue;
    return InvalidArgument(name, scales.size() > 1 ? Concat("[", i, "]") : "", " is ", scales[i],
                           "; a scale must be positive and finite");
  }
  return {};
}

Status CheckFits(int32_t value, DType type, std::string_view name) {
  if (RangeOf(type).min <= value && value <= RangeOf(type).max) return {};
  return InvalidArgument(name, " is ", value, ", which does not fit ", NameOf(type));
}

int32_t QuantizeValue(float value, Affine affine, Interval range) {
  const float steps = std::min(std::max(value / affine.scale, -0x1p20f), 0x1p20f);
  return std::clamp<int32_t>(affine.zero_point + Round(steps), range.min, range.max);
}

Status Quantize(Span<const float> reals, const Dims& dims, Affine affine, DType type,
                void* integers, const Executor& executor) {
  TE_RETURN_IF_ERROR(CheckAffine(affine, type));
  return executor.TryRanges(reals.size(), kValuesPerTask, [&](int64_t begin, int64_t end, int) {
    return VisitQuantized(type, [=, &dims, range = RangeOf(type)](auto zero) {
      auto* const output = static_cast<decltype(zero)*>(integers);
      const int64_t done =
          QuantizeVectors(reals.subspan(begin, end - begin), affine, range, output + begin);
      for (int64_t i = begin + done; i < end; ++i) {
        if (!std::isfinite(reals[i])) return NotFinite("x", reals, i, dims);
        output[i] = QuantizeValue(reals[i], affine, range);
      }
      return Status();
    });
  });
}

Status Dequantize(const void* integers, DType type, Affine affine, Span<float> reals,
                  const Executor& executor) {
  TE_RETURN_IF_ERROR(CheckAffine(affine, type));
  executor.ForRanges(reals.size(), kValuesPerTask, [&](int64_t begin, int64_t end, int) {
    VisitQuantized(type, [=](auto zero) {
      const auto* const input = static_cast<const decltype(zero)*>(integers);
      DequantizeValues(input + begin, end - begin, affine, &reals[begin]);
    });
  });
  return {};
}

Result<Affine> ChooseAffine(float low, float high, DType type) {
  if (!std::isfinite(low) || !std::isfinite(high) || low > high) {
    return InvalidArgument("the range of values to quantize is [", low, ", ", high,
                           "]; it must be finite and in order");
  }
  if (low == 0 && high == 0) return ChooseAffine(-8, 8, type);
  const double below = std::max(-low, 0.0f), above = std::max(high, 0.0f);
  if (type == DType::kInt16) {
    int exponent;
    std::frexp(std::max(below, above), &exponent);
    return Affine{static_cast<float>(std::max(std::ldexp(1.0, exponent - 13), kFinestScale)), 0};
  }
  const float scale = std::max((below + above) / 255, kFinestScale);
  return Affine{scale, static_cast<int32_t>(RangeOf(type).min + Round(below / scale))};
}

Status QuantizeConvWeights(const RealWeights& real, float input_scale, DType type,
                           const IntegerWeights& integer) {
  TE_RETURN_IF_ERROR(CheckScales({&input_scale, 1}, "input_scale"));
  if (const int64_t channels = real.dims[real.transposed ? 2 : 3]; real.bias.size() != channels) {
    return InvalidArgument("bias has ", real.bias.size(), " values for ", channels,
                           " output channels");
  }
  for (int64_t i = 0; i < real.filters.size(); ++i) {
    if (!std::isfinite(real.filters[i])) return NotFinite("filters", real.filters, i, real.dims);
  }
  const Span<float> scales = integer.scales;
  std::fill(scales.begin(), scales.end(), 0.0f);
  ForEachWeight(real, [&](int64_t i, int64_t channel) {
    scales[channel] = std::max(scales[channel], std::abs(real.filters[i]));
  });
  // Multipliers below 2^-32 become 0. With these, that loses only a bias that rounds to 0 anyway.
  const double largest_bias = type == DType::kInt16 ? 0x1p31 : 0x1p30;
  for (int64_t channel = 0; channel < scales.size(); ++channel) {
    const double bias = static_cast<double>(real.bias[channel]) / input_scale;
    if (!std::isfinite(bias)) return NotFinite("bias", real.bias, channel, {scales.size()});
    const double scale =
        std::max({scales[channel] / 127.0, std::abs(bias) / largest_bias, kFinestScale});
    if (scale > std::numeric_limits<float>::max()) {
      return InvalidArgument("bias[", channel, "] is too large for an input_scale of ",
                             input_scale);
    }
    scales[channel] = scale;
    integer.bias[channel] = Round(bias / scales[channel]);
  }
  ForEachWeight(real, [&](int64_t i, int64_t channel) {
    integer.filters[i] = Round(real.filters[i] / scales[channel]);
  });
  return {};
}

}  // namespace tf_entropy::quant
