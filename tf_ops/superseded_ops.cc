// The ops that no wrapper calls any more. They stay registered, since stored SavedModels hold them.

#include "kernels/tensor/broadcast.h"
#include "tf_ops/mixture/mixture_kernels.h"
#include "tf_ops/stream/stream_support.h"

namespace tf_entropy {
namespace {

Status InferRestored(InferenceContext* context) {
  const PartialShape symbols = InputShape(context, "symbols");
  SetOutputShape(context, 0, symbols);
  return CheckBroadcast(InputShape(context, "loc"), "loc", symbols, "the decoded values");
}

REGISTER_OP("TfEntropy>ScaleIndexes")
    .Input("scale: T")
    .Output("indexes: uint8")
    .Attr("low: float")
    .Attr("high: float")
    .Attr("T: {float, double}")
    .SetShapeFn(tensorflow::shape_inference::UnchangedShape)
    .Doc(R"doc(
Picks a table for each scale: the nearest of `low` and every 2^20th float32 above it.

The scale is rounded to float32 and clamped to [low, high], which must lie within [1e-3, 1e6]. The
index is `(bits(scale) - bits(low) + 2^19) >> 20`. A scale that is not finite is an error.
)doc");

REGISTER_OP("TfEntropy>RestoreLatents")
    .Input("symbols: int32")
    .Input("loc: T")
    .Output("y_hat: T")
    .Attr("T: {float, double}")
    .SetShapeFn(ShapeFn<InferRestored>)
    .Doc(
        "`symbols + loc`, where `loc` is finite and broadcasts to `symbols`. Denormals count as "
        "0.");

REGISTER_OP("TfEntropy>MixtureEncode")
    .Input("y: T")
    .Input("scale: float")
    .Input("loc: float")
    .Input("weights: float")
    .Output("data: string")
    .Attr("T: {float, double}")
    .Attr("min_scale: float")
    .Attr("max_scale: float")
    .SetShapeFn(ShapeFn<InferMixtureEncode<MixtureOp::kV1>>)
    .Doc("MixtureEncodeV2 for Gaussians, without `step` and `where`.");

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
    .SetShapeFn(ShapeFn<InferMixtureDecode>)
    .Doc("MixtureDecodeV2 for Gaussians, without `step` and `where`.");

class ScaleIndexesOp : public Op {
 public:
  explicit ScaleIndexesOp(OpKernelConstruction* context)
      : Op(context), low_(Attr<float>(context, "low")), high_(Attr<float>(context, "high")) {}

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(const ScaleLadder ladder, ScaleLadder::Between(low_, high_));
    const View scale = ViewOf(Input(context, "scale"));
    TE_ASSIGN_OR_RETURN(Span<uint8_t> indexes, Output<uint8_t>(context, 0, scale.shape));
    return FindScaleIndexes(scale, ladder, indexes.data(), PoolOf(context));
  }

 private:
  const float low_, high_;
};

class RestoreLatentsOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    const Tensor& symbols = Input(context, "symbols");
    TE_ASSIGN_OR_RETURN(const Tensor* y_hat, AllocateOutput(context, 0, DimsOf(symbols)));
    return RestoreLatents(Values<int32_t>(symbols).data(), ViewOf(Input(context, "loc")),
                          ViewOf(*y_hat), PoolOf(context));
  }
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>ScaleIndexes").Device(tensorflow::DEVICE_CPU),
                        ScaleIndexesOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>RestoreLatents").Device(tensorflow::DEVICE_CPU),
                        RestoreLatentsOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>MixtureEncode").Device(tensorflow::DEVICE_CPU),
                        MixtureEncodeOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>MixtureDecode").Device(tensorflow::DEVICE_CPU),
                        MixtureDecodeOp);

}  // namespace
}  // namespace tf_entropy
