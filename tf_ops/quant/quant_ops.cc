#include "kernels/quant/affine.h"
#include "kernels/quant/conv.h"
#include "kernels/quant/params.h"
#include "tf_ops/base/op_support.h"

namespace tf_entropy::quant {
namespace {

using tensorflow::DataType;

template <typename T>
Result<T> ScalarInput(OpKernelContext* context, const char* name) {
  TE_RETURN_IF_ERROR(CheckRank(Input(context, name), 0, name));
  return Values<T>(Input(context, name))[0];
}

template <typename T>
Result<Span<const T>> VectorInput(OpKernelContext* context, const char* name) {
  TE_RETURN_IF_ERROR(CheckRank(Input(context, name), 1, name));
  return Values<T>(Input(context, name));
}

Result<Affine> AffineInput(OpKernelContext* context, const char* scale = "scale",
                           const char* zero_point = "zero_point") {
  Affine affine;
  TE_ASSIGN_OR_RETURN(affine.scale, ScalarInput<float>(context, scale));
  TE_ASSIGN_OR_RETURN(affine.zero_point, ScalarInput<int32_t>(context, zero_point));
  return affine;
}

template <typename T>
Status SetScalarOutput(OpKernelContext* context, int index, T value) {
  TE_ASSIGN_OR_RETURN(const Span<T> output, Output<T>(context, index, {}));
  output[0] = value;
  return {};
}

// For an OpKernelConstruction or an InferenceContext.
template <typename Context>
Status ReadOptions(Context* context, ConvOptions& options) {
  std::string padding;
  TE_RETURN_IF_ERROR(FromTf(context->GetAttr("padding", &padding)));
  options.same_padding = padding == "SAME";
  std::vector<int64_t> strides, dilations;
  TE_RETURN_IF_ERROR(FromTf(context->GetAttr("strides", &strides)));
  TE_RETURN_IF_ERROR(FromTf(context->GetAttr("dilations", &dilations)));
  options.strides.assign(strides.begin(), strides.end());
  options.dilations.assign(dilations.begin(), dilations.end());
  return {};
}

template <bool kTransposed>
Status InferConv(InferenceContext* context) {
  ConvOptions options = {kTransposed};
  TE_RETURN_IF_ERROR(ReadOptions(context, options));
  PartialShape requested;
  if (kTransposed) {
    TE_RETURN_IF_ERROR(CheckInputRank(context, "output_shape", 1));
    const PartialShape length = InputShape(context, "output_shape");
    if (length && (*length)[0] != kUnknownDim && (*length)[0] != 4) {
      return InvalidArgument("output_shape must have 4 dimensions, not ", (*length)[0]);
    }
    TE_ASSIGN_OR_RETURN(requested,
                        ShapeFromInputValue(context, InputNumber(context, "output_shape")));
  }
  TE_ASSIGN_OR_RETURN(const Dims output,
                      ConvOutputShape(options, InputShape(context, "x"),
                                      InputShape(context, "filters"), requested));
  SetOutputShape(context, 0, output);
  return {};
}

template <bool kTransposed>
class ConvOp : public Op {
 public:
  explicit ConvOp(OpKernelConstruction* context) : Op(context) {
    OP_REQUIRES_OK(context, ToTf(ReadOptions(context, options_)));
  }

 private:
  Status Run(OpKernelContext* context) override {
    const Tensor &x = Input(context, "x"), &filters = Input(context, "filters");
    const Tensor& bias = Input(context, "bias");
    Conv conv;
    conv.type = DTypeOf(x.dtype());
    if ((conv.type == DType::kUint8) != (filters.dtype() == tensorflow::DT_UINT8)) {
      return InvalidArgument("filters must be uint8 if x is, and otherwise int8");
    }
    if (conv.type != DType::kInt16 && bias.dtype() != tensorflow::DT_INT32) {
      return InvalidArgument("bias must be int32 when x is ", NameOf(conv.type));
    }
    Dims requested;
    if (kTransposed) {
      TE_ASSIGN_OR_RETURN(requested, IntegerVector(Input(context, "output_shape"), "output_shape"));
    }
    TE_ASSIGN_OR_RETURN(conv.geometry,
                        ResolveConv(options_, DimsOf(x), DimsOf(filters), requested));
    TE_ASSIGN_OR_RETURN(const Dims wide_bias, IntegerVector(bias, "bias"));
    conv.input = x.data();
    conv.filters = filters.data();
    conv.bias = wide_bias;
    TE_ASSIGN_OR_RETURN(conv.multipliers, VectorInput<int32_t>(context, "multiplier"));
    TE_ASSIGN_OR_RETURN(conv.shifts, VectorInput<int32_t>(context, "shift"));
    const auto scalar = [&](const char* name) { return ScalarInput<int32_t>(context, name); };
    TE_ASSIGN_OR_RETURN(conv.input_zero_point, scalar("input_zero_point"));
    TE_ASSIGN_OR_RETURN(conv.filter_zero_point, scalar("filter_zero_point"));
    TE_ASSIGN_OR_RETURN(conv.output_zero_point, scalar("output_zero_point"));
    TE_ASSIGN_OR_RETURN(conv.activation.min, scalar("activation_min"));
    TE_ASSIGN_OR_RETURN(conv.activation.max, scalar("activation_max"));
    TE_ASSIGN_OR_RETURN(Tensor * y, AllocateOutput(context, 0, conv.geometry.output_dims()));
    return Convolve(conv, y->data(), PoolOf(context));
  }

  ConvOptions options_ = {kTransposed};
};

#define TE_CONV_SIGNATURE                    \
  Input("x: T")                              \
      .Input("filters: Tfilter")             \
      .Input("bias: Tbias")                  \
      .Input("multiplier: int32")            \
      .Input("shift: int32")                 \
      .Input("input_zero_point: int32")      \
      .Input("filter_zero_point: int32")     \
      .Input("output_zero_point: int32")     \
      .Input("activation_min: int32")        \
      .Input("activation_max: int32")        \
      .Output("y: T")                        \
      .Attr("T: {int8, uint8, int16}")       \
      .Attr("Tfilter: {int8, uint8}")        \
      .Attr("Tbias: {int32, int64}")         \
      .Attr("strides: list(int) = [1, 1]")   \
      .Attr("dilations: list(int) = [1, 1]") \
      .Attr("padding: {'SAME', 'VALID'} = 'SAME'")

REGISTER_OP("TfEntropy>IntegerConv").TE_CONV_SIGNATURE.SetShapeFn(ShapeFn<InferConv<false>>).Doc(R"(
Convolves NHWC `x` with HWIO `filters` in TFLite's reference arithmetic.

`bias` has one value per output channel; `multiplier` and `shift` have one, or one per channel.
Fails if some `x` could overflow an accumulator.
)");

REGISTER_OP("TfEntropy>IntegerConvTranspose")
    .TE_CONV_SIGNATURE.Input("output_shape: Tshape")
    .Attr("Tshape: {int32, int64} = DT_INT32")
    .SetShapeFn(ShapeFn<InferConv<true>>)
    .Doc("The transpose of IntegerConv, with HWOI `filters`.");

Status InferConvParams(InferenceContext* context) {
  TE_RETURN_IF_ERROR(CheckInputRank(context, "filter_scale", 1));
  const Dims scales = InputShape(context, "filter_scale").value_or(Dims{kUnknownDim});
  for (int i = 0; i < 4; ++i) SetOutputShape(context, i, i < 2 ? scales : Dims());
  return {};
}

class ConvParamsOp : public Op {
 public:
  explicit ConvParamsOp(OpKernelConstruction* context)
      : Op(context),
        type_(DTypeOf(Attr<DataType>(context, "dtype"))),
        activation_(Attr<std::string>(context, "activation")) {}

 private:
  Status Run(OpKernelContext* context) override {
    ConvScales scales;
    TE_ASSIGN_OR_RETURN(scales.input, ScalarInput<float>(context, "input_scale"));
    TE_ASSIGN_OR_RETURN(scales.filter, VectorInput<float>(context, "filter_scale"));
    TE_ASSIGN_OR_RETURN(scales.bias, VectorInput<float>(context, "bias_scale"));
    TE_ASSIGN_OR_RETURN(const Affine output,
                        AffineInput(context, "output_scale", "output_zero_point"));
    scales.output = output.scale;
    const Dims dims = {scales.filter.size()};
    TE_ASSIGN_OR_RETURN(const Span<int32_t> multipliers, Output<int32_t>(context, 0, dims));
    TE_ASSIGN_OR_RETURN(const Span<int32_t> shifts, Output<int32_t>(context, 1, dims));
    TE_RETURN_IF_ERROR(ComputeMultipliers(scales, type_, multipliers, shifts));
    TE_ASSIGN_OR_RETURN(const Interval range, ActivationRange(activation_, output, type_));
    TE_RETURN_IF_ERROR(SetScalarOutput(context, 2, range.min));
    return SetScalarOutput(context, 3, range.max);
  }

  const DType type_;
  const std::string activation_;
};

REGISTER_OP("TfEntropy>ConvParams")
    .Input("input_scale: float")
    .Input("filter_scale: float")
    .Input("bias_scale: float")
    .Input("output_scale: float")
    .Input("output_zero_point: int32")
    .Output("multiplier: int32")
    .Output("shift: int32")
    .Output("activation_min: int32")
    .Output("activation_max: int32")
    .Attr("dtype: {int8, uint8, int16}")
    .Attr("activation: {'none', 'relu', 'relu6', 'relu_n1_to_1'} = 'none'")
    .SetShapeFn(ShapeFn<InferConvParams>)
    .Doc(R"(
The parameters of IntegerConv for activations of `dtype`.

There is one multiplier and shift per filter scale. `bias_scale` is only checked, and may be empty.
)");

class QuantizeOp : public Op {
 public:
  using Op::Op;

 private:
  Status Run(OpKernelContext* context) override {
    const Tensor& x = Input(context, "x");
    TE_ASSIGN_OR_RETURN(const Affine affine, AffineInput(context));
    TE_ASSIGN_OR_RETURN(Tensor * y, AllocateOutput(context, 0, DimsOf(x)));
    return Quantize(Values<float>(x), DimsOf(x), affine, DTypeOf(y->dtype()), y->data(),
                    PoolOf(context));
  }
};

REGISTER_OP("TfEntropy>Quantize")
    .Input("x: float")
    .Input("scale: float")
    .Input("zero_point: int32")
    .Output("y: dtype")
    .Attr("dtype: {int8, uint8, int16}")
    .SetShapeFn(tensorflow::shape_inference::UnchangedShape)
    .Doc("zero_point + round(x / scale), with halves away from zero, clamped to `dtype`.");

class DequantizeOp : public Op {
 public:
  using Op::Op;

 private:
  Status Run(OpKernelContext* context) override {
    const Tensor& x = Input(context, "x");
    TE_ASSIGN_OR_RETURN(const Affine affine, AffineInput(context));
    TE_ASSIGN_OR_RETURN(const Span<float> y, Output<float>(context, 0, DimsOf(x)));
    return Dequantize(x.data(), DTypeOf(x.dtype()), affine, y, PoolOf(context));
  }
};

REGISTER_OP("TfEntropy>Dequantize")
    .Input("x: T")
    .Input("scale: float")
    .Input("zero_point: int32")
    .Output("y: float")
    .Attr("T: {int8, uint8, int16}")
    .SetShapeFn(tensorflow::shape_inference::UnchangedShape)
    .Doc("scale * (x - zero_point), rounded once.");

Status InferChooseAffine(InferenceContext* context) {
  for (int i : {0, 1}) SetOutputShape(context, i, Dims());
  return {};
}

class ChooseAffineOp : public Op {
 public:
  explicit ChooseAffineOp(OpKernelConstruction* context)
      : Op(context), type_(DTypeOf(Attr<DataType>(context, "dtype"))) {}

 private:
  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(const float low, ScalarInput<float>(context, "low"));
    TE_ASSIGN_OR_RETURN(const float high, ScalarInput<float>(context, "high"));
    TE_ASSIGN_OR_RETURN(const Affine affine, ChooseAffine(low, high, type_));
    TE_RETURN_IF_ERROR(SetScalarOutput(context, 0, affine.scale));
    return SetScalarOutput(context, 1, affine.zero_point);
  }

  const DType type_;
};

REGISTER_OP("TfEntropy>ChooseAffine")
    .Input("low: float")
    .Input("high: float")
    .Output("scale: float")
    .Output("zero_point: int32")
    .Attr("dtype: {int8, uint8, int16}")
    .SetShapeFn(ShapeFn<InferChooseAffine>)
    .Doc("The quantization that the integer layers give to values from `low` to `high`.");

Status InferQuantizeConvWeights(InferenceContext* context) {
  TE_RETURN_IF_ERROR(CheckInputRank(context, "filters", 4));
  TE_RETURN_IF_ERROR(CheckInputRank(context, "bias", 1));
  SetOutputShape(context, 0, InputShape(context, "filters"));
  for (int output : {1, 2}) SetOutputShape(context, output, InputShape(context, "bias"));
  return {};
}

class QuantizeConvWeightsOp : public Op {
 public:
  explicit QuantizeConvWeightsOp(OpKernelConstruction* context)
      : Op(context),
        type_(DTypeOf(Attr<DataType>(context, "dtype"))),
        transposed_(Attr<bool>(context, "transposed")) {}

 private:
  Status Run(OpKernelContext* context) override {
    const Tensor& filters = Input(context, "filters");
    TE_RETURN_IF_ERROR(CheckRank(filters, 4, "filters"));
    RealWeights real = {Values<float>(filters), DimsOf(filters), transposed_, {}};
    TE_ASSIGN_OR_RETURN(real.bias, VectorInput<float>(context, "bias"));
    TE_ASSIGN_OR_RETURN(const float input_scale, ScalarInput<float>(context, "input_scale"));
    IntegerWeights integer;
    TE_ASSIGN_OR_RETURN(integer.filters, Output<int8_t>(context, 0, real.dims));
    TE_ASSIGN_OR_RETURN(integer.bias, Output<int64_t>(context, 1, {real.bias.size()}));
    TE_ASSIGN_OR_RETURN(integer.scales, Output<float>(context, 2, {real.bias.size()}));
    return QuantizeConvWeights(real, input_scale, type_, integer);
  }

  const DType type_;
  const bool transposed_;
};

REGISTER_OP("TfEntropy>QuantizeConvWeights")
    .Input("filters: float")
    .Input("bias: float")
    .Input("input_scale: float")
    .Output("integer_filters: int8")
    .Output("integer_bias: int64")
    .Output("filter_scale: float")
    .Attr("dtype: {int8, int16}")
    .Attr("transposed: bool = false")
    .SetShapeFn(ShapeFn<InferQuantizeConvWeights>)
    .Doc("Quantizes a layer's weights per output channel, for activations of `dtype`.");

#define TE_REGISTER_ON_CPU(name, ...) \
  REGISTER_KERNEL_BUILDER(Name("TfEntropy>" name).Device(tensorflow::DEVICE_CPU), __VA_ARGS__)

TE_REGISTER_ON_CPU("IntegerConv", ConvOp<false>);
TE_REGISTER_ON_CPU("IntegerConvTranspose", ConvOp<true>);
TE_REGISTER_ON_CPU("ConvParams", ConvParamsOp);
TE_REGISTER_ON_CPU("Quantize", QuantizeOp);
TE_REGISTER_ON_CPU("Dequantize", DequantizeOp);
TE_REGISTER_ON_CPU("ChooseAffine", ChooseAffineOp);
TE_REGISTER_ON_CPU("QuantizeConvWeights", QuantizeConvWeightsOp);

}  // namespace
}  // namespace tf_entropy::quant
