#include "kernels/formats/mixture_stream.h"
#include "tf_ops/stream_support.h"

namespace tf_entropy {
namespace {

Status InferEncode(InferenceContext* context) {
  ShapeHandle shape;
  TE_RETURN_IF_ERROR(FromTf(context->Concatenate(context->input(0), context->Vector(1), &shape)));
  for (int parameter = 1; parameter <= 3; ++parameter) {
    TE_RETURN_IF_ERROR(FromTf(tensorflow::shape_inference::BroadcastBinaryOpOutputShapeFnHelper(
        context, shape, context->input(parameter), true, &shape)));
  }
  context->set_output(0, context->Vector(context->Dim(shape, 0)));
  return {};
}

Status InferDecode(InferenceContext* context) {
  TE_RETURN_IF_ERROR(CheckInputRank(context, 0, 1, "data"));
  TE_RETURN_IF_ERROR(CheckInputRank(context, 4, 0, "max_elements"));
  TE_ASSIGN_OR_RETURN(PartialShape shape, OptionalItemShape(context));
  const PartialShape data = InputShape(context, 0);
  if (shape) shape->insert(shape->begin(), data ? data->front() : kUnknownDim);
  SetOutputShape(context, 0, shape);
  return {};
}

REGISTER_OP("TfEntropy>MixtureEncode")
    .Input("y: T")
    .Input("scale: float")
    .Input("loc: float")
    .Input("weights: float")
    .Output("data: string")
    .Attr("T: {float, double}")
    .Attr("min_scale: float")
    .Attr("max_scale: float")
    .SetShapeFn(ShapeFn<InferEncode>)
    .Doc(R"(Rounds `y` to int32, ties to even, and codes each value with its own Gaussian mixture.

The parameters have a last axis of components, and otherwise broadcast with `y`. There is one string
for each index of the first axis. Scales are clamped, and weights are divided by their sum.)");

REGISTER_OP("TfEntropy>MixtureDecode")
    .Input("data: string")
    .Input("scale: float")
    .Input("loc: float")
    .Input("weights: float")
    .Input("max_elements: int64")
    .TE_OPTIONAL_ITEM_SHAPE()
    .Output("values: int32")
    .Attr("min_scale: float")
    .Attr("max_scale: float")
    .SetShapeFn(ShapeFn<InferDecode>)
    .Doc(
        R"(Reads a vector of streams of one shape, which must agree with `shape` if that list holds one.

Damage, parameters that are not the encoder's, and more than `max_elements` values are errors.)");

template <typename T>
MixtureOperand<T> Operand(OpKernelContext* context, int index) {
  return {Values<T>(context->input(index)), DimsOf(context->input(index))};
}

class MixtureOp : public Op {
 public:
  explicit MixtureOp(OpKernelConstruction* context)
      : Op(context),
        min_scale_(Attr<float>(context, "min_scale")),
        max_scale_(Attr<float>(context, "max_scale")) {}

 protected:
  MixtureModel Model(OpKernelContext* context) const {
    return {Operand<float>(context, 1), Operand<float>(context, 2), Operand<float>(context, 3),
            min_scale_, max_scale_};
  }

 private:
  const float min_scale_, max_scale_;
};

class MixtureEncodeOp : public MixtureOp {
 public:
  using MixtureOp::MixtureOp;

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(
        const std::vector<std::string> streams,
        context->input(0).dtype() == tensorflow::DT_FLOAT
            ? EncodeMixture(Operand<float>(context, 0), Model(context), PoolOf(context))
            : EncodeMixture(Operand<double>(context, 0), Model(context), PoolOf(context)));
    const int64_t items = streams.size();
    TE_ASSIGN_OR_RETURN(Span<tstring> data, Output<tstring>(context, 0, {items}));
    std::copy(streams.begin(), streams.end(), data.begin());
    return {};
  }
};

class MixtureDecodeOp : public MixtureOp {
 public:
  using MixtureOp::MixtureOp;

  Status Run(OpKernelContext* context) override {
    TE_RETURN_IF_ERROR(CheckRank(context->input(0), 1, "data"));
    TE_RETURN_IF_ERROR(CheckRank(context->input(4), 0, "max_elements"));
    const int64_t max_elements = Values<int64_t>(context->input(4))[0];
    TE_ASSIGN_OR_RETURN(const PartialShape item_shape, OptionalItemShape(context));
    std::vector<Bytes> data;
    for (const tstring& stream : Values<tstring>(context->input(0)))
      data.push_back(BytesOf(stream));
    const MixtureModel model = Model(context);
    TE_ASSIGN_OR_RETURN(const MixtureBatch batch,
                        OpenMixture(data, model, item_shape, max_elements));
    TE_ASSIGN_OR_RETURN(Span<int32_t> values, Output<int32_t>(context, 0, batch.shape));
    return DecodeMixture(batch, model, values, PoolOf(context));
  }
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>MixtureEncode").Device(tensorflow::DEVICE_CPU),
                        MixtureEncodeOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>MixtureDecode").Device(tensorflow::DEVICE_CPU),
                        MixtureDecodeOp);

}  // namespace
}  // namespace tf_entropy
