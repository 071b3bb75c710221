#include "kernels/mixture/mixture_stream.h"
#include "kernels/tensor/broadcast.h"
#include "tf_ops/stream/stream_support.h"

namespace tf_entropy {
namespace {

// The first two ops are the V2 ones without `distribution`, `step` and `where`.
enum Version { kV1, kV2 };

template <Version kVersion>
Status InferEncode(InferenceContext* context) {
  PartialShape shape = InputShape(context, "y");
  const auto broadcast_with = [&](const char* name) {
    const PartialShape other = InputShape(context, name);
    const PartialShape both = shape && other ? BroadcastShapes(*shape, *other) : std::nullopt;
    if (shape && other && !both) {
      return InvalidArgument(name, " has shape ", FormatDims(*other),
                             ", which does not broadcast with ", FormatDims(*shape));
    }
    shape = both;
    return Status();
  };
  if (kVersion == kV2) {
    TE_ASSIGN_OR_RETURN(const bool has_step, HasInput(context, "step"));
    if (has_step) TE_RETURN_IF_ERROR(broadcast_with("step"));
  }
  if (shape) shape->push_back(1);
  for (const char* name : {"scale", "loc", "weights"}) TE_RETURN_IF_ERROR(broadcast_with(name));
  SetOutputShape(context, 0, Dims{shape ? shape->front() : kUnknownDim});
  return {};
}

Status InferDecode(InferenceContext* context) {
  TE_RETURN_IF_ERROR(CheckInputRank(context, "data", 1));
  TE_RETURN_IF_ERROR(CheckInputRank(context, "max_elements", 0));
  TE_ASSIGN_OR_RETURN(PartialShape shape, OptionalItemShape(context));
  const PartialShape data = InputShape(context, "data");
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
    .SetShapeFn(ShapeFn<InferEncode<kV1>>)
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

#define TE_MIXTURE_MODEL()                       \
  Input("scale: float")                          \
      .Input("loc: float")                       \
      .Input("weights: float")                   \
      .Input("step: Tstep")                      \
      .Input("where: num_where * bool")          \
      .Attr("Tstep: list({float, double}) >= 0") \
      .Attr("num_where: int >= 0")               \
      .Attr("min_scale: float")                  \
      .Attr("max_scale: float")                  \
      .Attr("distribution: {'gaussian', 'logistic'} = 'gaussian'")

REGISTER_OP("TfEntropy>MixtureEncodeV2")
    .Input("y: T")
    .TE_MIXTURE_MODEL()
    .Output("data: string")
    .Attr("T: {float, double}")
    .SetShapeFn(ShapeFn<InferEncode<kV2>>)
    .Doc(R"(MixtureEncode for either distribution. Each list input holds one tensor or none.

`step` has the type of `y`, broadcasts with it, and divides `y`, `scale` and `loc`. `where` broadcasts
to the values; those outside it are not coded, and nothing about them is checked.)");

REGISTER_OP("TfEntropy>MixtureDecodeV2")
    .Input("data: string")
    .TE_MIXTURE_MODEL()
    .Input("max_elements: int64")
    .TE_OPTIONAL_ITEM_SHAPE()
    .Output("values: int32")
    .SetShapeFn(ShapeFn<InferDecode>)
    .Doc("MixtureDecode for MixtureEncodeV2. The values are in steps, and 0 outside `where`.");

class MixtureOp : public Op {
 public:
  explicit MixtureOp(OpKernelConstruction* context)
      : Op(context),
        version_(context->HasAttr("distribution") ? kV2 : kV1),
        is_logistic_(version_ == kV2 && Attr<std::string>(context, "distribution") == "logistic"),
        min_scale_(Attr<float>(context, "min_scale")),
        max_scale_(Attr<float>(context, "max_scale")) {}

 protected:
  Result<MixtureModel> Model(OpKernelContext* context) const {
    MixtureModel model = {ViewOf(Input(context, "scale")),
                          ViewOf(Input(context, "loc")),
                          ViewOf(Input(context, "weights")),
                          min_scale_,
                          max_scale_,
                          is_logistic_ ? MixtureKind::kLogistic : MixtureKind::kGaussian};
    if (version_ == kV1) return model;
    TE_ASSIGN_OR_RETURN(model.step, OptionalInputView(context, "step"));
    TE_ASSIGN_OR_RETURN(model.where, OptionalInputView(context, "where"));
    return model;
  }

 private:
  const Version version_;
  const bool is_logistic_;
  const float min_scale_, max_scale_;
};

class MixtureEncodeOp : public MixtureOp {
 public:
  using MixtureOp::MixtureOp;

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(const MixtureModel model, Model(context));
    TE_ASSIGN_OR_RETURN(const std::vector<std::string> streams,
                        EncodeMixture(ViewOf(Input(context, "y")), model, PoolOf(context)));
    const int64_t items = streams.size();
    TE_ASSIGN_OR_RETURN(Span<tstring> data, Output<tstring>(context, 0, {items}));
    for (int64_t item = 0; item < items; ++item) SetString(data[item], streams[item]);
    return {};
  }
};

class MixtureDecodeOp : public MixtureOp {
 public:
  using MixtureOp::MixtureOp;

  Status Run(OpKernelContext* context) override {
    const Tensor &data = Input(context, "data"), &max_elements = Input(context, "max_elements");
    TE_RETURN_IF_ERROR(CheckRank(data, 1, "data"));
    TE_RETURN_IF_ERROR(CheckRank(max_elements, 0, "max_elements"));
    TE_ASSIGN_OR_RETURN(const PartialShape item_shape, OptionalItemShape(context));
    TE_ASSIGN_OR_RETURN(const MixtureModel model, Model(context));
    const std::vector<Bytes> streams = StringsOf(data);
    TE_ASSIGN_OR_RETURN(const MixtureBatch batch,
                        OpenMixture(streams, model, item_shape, Values<int64_t>(max_elements)[0]));
    TE_ASSIGN_OR_RETURN(Span<int32_t> values, Output<int32_t>(context, 0, batch.shape));
    return DecodeMixture(batch, model, values, PoolOf(context));
  }
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>MixtureEncode").Device(tensorflow::DEVICE_CPU),
                        MixtureEncodeOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>MixtureDecode").Device(tensorflow::DEVICE_CPU),
                        MixtureDecodeOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>MixtureEncodeV2").Device(tensorflow::DEVICE_CPU),
                        MixtureEncodeOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>MixtureDecodeV2").Device(tensorflow::DEVICE_CPU),
                        MixtureDecodeOp);

}  // namespace
}  // namespace tf_entropy
