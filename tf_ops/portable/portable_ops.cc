// The ops that te.portable puts in the place of TensorFlow's float arithmetic. SavedModels hold
// them, and docs/spec/portable-arithmetic.md specifies every bit of their results.

#include <string>
#include <vector>

#include "kernels/portable/conv.h"
#include "kernels/portable/einsum.h"
#include "kernels/portable/elementwise.h"
#include "kernels/portable/reduce.h"
#include "kernels/portable/resample.h"
#include "kernels/tensor/broadcast.h"
#include "tf_ops/base/op_support.h"

namespace tf_entropy {
namespace {

using tensorflow::DEVICE_CPU;

// Writes over an input of the same type and size if nothing else needs it.
Result<View> OutputOverInput(OpKernelContext* context, const Dims& dims) {
  Tensor* output = nullptr;
  for (int input = 0; input < context->num_inputs(); ++input) {
    const Tensor& tensor = context->input(input);
    if (DimsOf(tensor) == dims &&
        context->forward_input_to_output_with_shape(input, 0, tensor.shape(), &output)) {
      return ViewOf(*output);
    }
  }
  TE_ASSIGN_OR_RETURN(output, AllocateOutput(context, 0, dims));
  return ViewOf(*output);
}

Result<View> NewOutput(OpKernelContext* context, const Dims& dims) {
  TE_ASSIGN_OR_RETURN(const Tensor* output, AllocateOutput(context, 0, dims));
  return ViewOf(*output);
}

// Elementwise functions

Result<PartialShape> Broadcast(const PartialShape& a, const PartialShape& b) {
  if (!a || !b) return PartialShape();
  if (PartialShape both = BroadcastShapes(*a, *b)) return both;
  return InvalidArgument("inputs of shapes ", FormatDims(*a), " and ", FormatDims(*b),
                         " do not broadcast");
}

Status InferMapShape(InferenceContext* context) {
  PartialShape shape = Dims();
  for (int input = 0; input < context->num_inputs(); ++input) {
    TE_ASSIGN_OR_RETURN(shape, Broadcast(shape, InputShape(context, input)));
  }
  SetOutputShape(context, 0, shape);
  return {};
}

REGISTER_OP("TfEntropy>PortableMap")
    .Input("inputs: N * T")
    .Output("y: T")
    .Attr("function: string")
    .Attr("N: int >= 1")
    .Attr("T: {float, double}")
    .SetShapeFn(ShapeFn<InferMapShape>)
    .Doc(R"doc(
An elementwise function of inputs that broadcast, with the same bits on every machine.

function: Such as "add", "exp" or "pow".
)doc");

REGISTER_OP("TfEntropy>PortableCompare")
    .Input("a: T")
    .Input("b: T")
    .Output("y: bool")
    .Attr("function: string")
    .Attr("T: {float, double}")
    .SetShapeFn(ShapeFn<InferMapShape>)
    .Doc(R"doc(
Compares floats that broadcast, and never takes a denormal for zero.

function: "less", "less_equal" or "equal".
)doc");

class MapOp : public Op {
 public:
  explicit MapOp(OpKernelConstruction* context)
      : Op(context), function_(Attr<std::string>(context, "function")) {}

  Status Run(OpKernelContext* context) override {
    std::vector<View> inputs;
    PartialShape shape = Dims();
    for (int input = 0; input < context->num_inputs(); ++input) {
      inputs.push_back(ViewOf(context->input(input)));
      TE_ASSIGN_OR_RETURN(shape, Broadcast(shape, inputs.back().shape));
    }
    TE_ASSIGN_OR_RETURN(const View y, OutputOverInput(context, *shape));
    return portable::Map(function_, inputs, y, PoolOf(context));
  }

 private:
  const std::string function_;
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>PortableMap").Device(DEVICE_CPU), MapOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>PortableCompare").Device(DEVICE_CPU), MapOp);

#define TE_CAST_TYPES                                                                        \
  "{bool, int8, uint8, int16, uint16, int32, uint32, int64, uint64, half, bfloat16, float, " \
  "double}"

REGISTER_OP("TfEntropy>PortableCast")
    .Input("x: T")
    .Output("y: dtype")
    .Attr("T: " TE_CAST_TYPES)
    .Attr("dtype: " TE_CAST_TYPES)
    .SetShapeFn(tensorflow::shape_inference::UnchangedShape)
    .Doc(R"doc(
Converts through float64, and keeps denormals.

To an integer, a value is truncated and then saturates, and NaN becomes 0.
)doc");

class CastOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    const View x = ViewOf(Input(context, "x"));
    TE_ASSIGN_OR_RETURN(const View y, NewOutput(context, x.shape));
    portable::Cast(x, y, PoolOf(context));
    return {};
  }
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>PortableCast").Device(DEVICE_CPU), CastOp);

// Products

Status InferEinsumShape(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const auto equation, AttrOf<std::string>(context, "equation"));
  TE_ASSIGN_OR_RETURN(
      const PartialShape shape,
      portable::EinsumShape(equation, InputShape(context, "a"), InputShape(context, "b")));
  SetOutputShape(context, 0, shape);
  return {};
}

REGISTER_OP("TfEntropy>PortableEinsum")
    .Input("a: T")
    .Input("b: T")
    .Output("y: T")
    .Attr("equation: string")
    .Attr("T: {float, double}")
    .SetShapeFn(ShapeFn<InferEinsumShape>)
    .Doc(R"doc(
A product of two tensors that adds its terms in a fixed order.

equation: Such as "...mk,...kn->...mn". The axes of "..." broadcast.
)doc");

class EinsumOp : public Op {
 public:
  explicit EinsumOp(OpKernelConstruction* context)
      : Op(context), equation_(Attr<std::string>(context, "equation")) {}

  Status Run(OpKernelContext* context) override {
    const View a = ViewOf(Input(context, "a")), b = ViewOf(Input(context, "b"));
    TE_ASSIGN_OR_RETURN(const PartialShape shape,
                        portable::EinsumShape(equation_, a.shape, b.shape));
    TE_ASSIGN_OR_RETURN(const View y, NewOutput(context, *shape));
    return portable::Einsum(equation_, a, b, y, PoolOf(context));
  }

 private:
  const std::string equation_;
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>PortableEinsum").Device(DEVICE_CPU), EinsumOp);

Status InferConvShape(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const PartialShape shape,
                      ShapeFromInputValue(context, InputNumber(context, "output_shape")));
  SetOutputShape(context, 0, shape);
  return {};
}

REGISTER_OP("TfEntropy>PortableConv")
    .Input("x: T")
    .Input("filters: T")
    .Input("padding: int64")
    .Input("output_shape: int64")
    .Output("y: T")
    .Attr("strides: list(int)")
    .Attr("dilations: list(int)")
    .Attr("transposed: bool")
    .Attr("T: {float, double}")
    .SetShapeFn(ShapeFn<InferConvShape>)
    .Doc(R"doc(
A convolution over one to three image axes that adds its terms in a fixed order.

Along each axis, tap `t` of window `w` lies on pixel `w * stride + t * dilation - padding`. Windows
are outputs and pixels are inputs or, if transposed, the other way round.

x: `[batch, image axes, channels]`. It is zero beyond its edges.
filters: `[taps, channels of pixels / groups, channels of windows]`.
padding: One number for each image axis, as in `strides` and `dilations`.
)doc");

class ConvOp : public Op {
 public:
  explicit ConvOp(OpKernelConstruction* context) : Op(context) {
    const auto numbers = [context](const char* name) {
      const auto list = Attr<std::vector<int64_t>>(context, name);
      return Dims(list.begin(), list.end());
    };
    options_ = {Attr<bool>(context, "transposed"), numbers("strides"), numbers("dilations"), {}};
  }

  Status Run(OpKernelContext* context) override {
    const View x = ViewOf(Input(context, "x")), filters = ViewOf(Input(context, "filters"));
    portable::ConvOptions options = options_;
    TE_ASSIGN_OR_RETURN(options.padding, IntegerVector(Input(context, "padding"), "padding"));
    TE_ASSIGN_OR_RETURN(const Dims shape,
                        IntegerVector(Input(context, "output_shape"), "output_shape"));
    TE_RETURN_IF_ERROR(portable::CheckConv(options, x.shape, filters.shape, shape));
    TE_ASSIGN_OR_RETURN(const View y, NewOutput(context, shape));
    portable::Convolve(options, x, filters, y, PoolOf(context));
    return {};
  }

 private:
  portable::ConvOptions options_;
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>PortableConv").Device(DEVICE_CPU), ConvOp);

// Reductions

Result<Dims> AxesOf(const Tensor& axes) {
  if (axes.dims() != 0) return IntegerVector(axes, "axes");
  return Dims{axes.dtype() == tensorflow::DT_INT32 ? Values<int32_t>(axes)[0]
                                                   : Values<int64_t>(axes)[0]};
}

Status InferReducedShape(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const bool keep_dims, AttrOf<bool>(context, "keep_dims"));
  const PartialShape x = InputShape(context, "x");
  PartialShape shape;
  if (const Tensor* const known = InputValue(context, "axes"); known != nullptr && x) {
    TE_ASSIGN_OR_RETURN(const Dims axes, AxesOf(*known));
    TE_ASSIGN_OR_RETURN(shape, portable::ReducedShape(*x, axes, keep_dims));
  }
  SetOutputShape(context, 0, shape);
  return {};
}

REGISTER_OP("TfEntropy>PortableReduce")
    .Input("x: T")
    .Input("axes: Taxes")
    .Output("y: T")
    .Attr("function: string")
    .Attr("keep_dims: bool")
    .Attr("T: {float, double}")
    .Attr("Taxes: {int32, int64}")
    .SetShapeFn(ShapeFn<InferReducedShape>)
    .Doc(R"doc(
Reduces axes in float64, in a fixed order.

axes: A scalar or a vector. Negative ones count from the end.
function: "sum", "mean", "product", "maximum" or "minimum".
)doc");

class ReduceOp : public Op {
 public:
  explicit ReduceOp(OpKernelConstruction* context)
      : Op(context),
        function_(Attr<std::string>(context, "function")),
        keep_dims_(Attr<bool>(context, "keep_dims")) {}

  Status Run(OpKernelContext* context) override {
    const View x = ViewOf(Input(context, "x"));
    TE_ASSIGN_OR_RETURN(const Dims axes, AxesOf(Input(context, "axes")));
    TE_ASSIGN_OR_RETURN(const Dims shape, portable::ReducedShape(x.shape, axes, keep_dims_));
    TE_ASSIGN_OR_RETURN(const View y, NewOutput(context, shape));
    return portable::Reduce(function_, x, axes, y, PoolOf(context));
  }

 private:
  const std::string function_;
  const bool keep_dims_;
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>PortableReduce").Device(DEVICE_CPU), ReduceOp);

Status InferResampledShape(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const int64_t axis, AttrOf<int64_t>(context, "axis"));
  const Dims picks = InputShape(context, "picks").value_or(Dims{kUnknownDim, kUnknownDim});
  PartialShape shape = InputShape(context, "x");
  if (shape) {
    TE_ASSIGN_OR_RETURN(shape, portable::ResampledShape(*shape, picks, axis));
  }
  SetOutputShape(context, 0, shape);
  return {};
}

REGISTER_OP("TfEntropy>PortableResample")
    .Input("x: T")
    .Input("picks: int64")
    .Input("factors: T")
    .Output("y: T")
    .Attr("function: string")
    .Attr("axis: int")
    .Attr("T: {float, double}")
    .SetShapeFn(ShapeFn<InferResampledShape>)
    .Doc(R"doc(
Pools or resizes along one axis, with the same bits on every machine.

picks: A row for each place of `y`, with the places of `x` that it combines. A negative one reads 0.
factors: A number for each row, if the function takes one.
function: "maximum", "mean", "quotient" for the sum over the factor, or "interpolate" for
  `first + (second - first) * factor`.
)doc");

class ResampleOp : public Op {
 public:
  explicit ResampleOp(OpKernelConstruction* context)
      : Op(context),
        function_(Attr<std::string>(context, "function")),
        axis_(Attr<int64_t>(context, "axis")) {}

  Status Run(OpKernelContext* context) override {
    const View x = ViewOf(Input(context, "x")), picks = ViewOf(Input(context, "picks"));
    TE_ASSIGN_OR_RETURN(const Dims shape, portable::ResampledShape(x.shape, picks.shape, axis_));
    TE_ASSIGN_OR_RETURN(const View y, NewOutput(context, shape));
    return portable::Resample(function_, x, picks, ViewOf(Input(context, "factors")), axis_, y,
                              PoolOf(context));
  }

 private:
  const std::string function_;
  const int64_t axis_;
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>PortableResample").Device(DEVICE_CPU), ResampleOp);

REGISTER_OP("TfEntropy>PortableScan")
    .Input("x: T")
    .Input("axis: Taxis")
    .Output("y: T")
    .Attr("function: string")
    .Attr("exclusive: bool")
    .Attr("reverse: bool")
    .Attr("T: {float, double}")
    .Attr("Taxis: {int32, int64}")
    .SetShapeFn(tensorflow::shape_inference::UnchangedShape)
    .Doc(R"doc(
Running results along an axis, accumulated one by one in float64.

function: "sum" or "product".
)doc");

class ScanOp : public Op {
 public:
  explicit ScanOp(OpKernelConstruction* context)
      : Op(context),
        function_(Attr<std::string>(context, "function")),
        exclusive_(Attr<bool>(context, "exclusive")),
        reverse_(Attr<bool>(context, "reverse")) {}

  Status Run(OpKernelContext* context) override {
    const View x = ViewOf(Input(context, "x"));
    TE_RETURN_IF_ERROR(CheckRank(Input(context, "axis"), 0, "axis"));
    TE_ASSIGN_OR_RETURN(const Dims axes, AxesOf(Input(context, "axis")));
    TE_ASSIGN_OR_RETURN(const View y, NewOutput(context, x.shape));
    return portable::Scan(function_, {axes[0], exclusive_, reverse_}, x, y, PoolOf(context));
  }

 private:
  const std::string function_;
  const bool exclusive_, reverse_;
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>PortableScan").Device(DEVICE_CPU), ScanOp);

REGISTER_OP("TfEntropy>PortableSoftmax")
    .Input("logits: T")
    .Output("y: T")
    .Attr("log: bool")
    .Attr("T: {float, double}")
    .SetShapeFn(tensorflow::shape_inference::UnchangedShape)
    .Doc(R"doc(
The softmax over the last axis, or its logarithm, with the same bits on every machine.
)doc");

class SoftmaxOp : public Op {
 public:
  explicit SoftmaxOp(OpKernelConstruction* context)
      : Op(context), log_(Attr<bool>(context, "log")) {}

  Status Run(OpKernelContext* context) override {
    const View logits = ViewOf(Input(context, "logits"));
    if (logits.shape.empty()) return InvalidArgument("logits must have an axis, but is a scalar");
    TE_ASSIGN_OR_RETURN(const View y, OutputOverInput(context, logits.shape));
    portable::Softmax(logits, log_, y, PoolOf(context));
    return {};
  }

 private:
  const bool log_;
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>PortableSoftmax").Device(DEVICE_CPU), SoftmaxOp);

}  // namespace
}  // namespace tf_entropy
