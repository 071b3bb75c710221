#include "tf_ops/mixture/mixture_kernels.h"

namespace tf_entropy {
namespace {

REGISTER_OP("TfEntropy>MixtureEncodeV2")
    .Input("y: T")
    .TE_MIXTURE_MODEL()
    .Output("data: string")
    .Attr("T: {float, double}")
    .SetShapeFn(ShapeFn<InferMixtureEncode<MixtureOp::kV2>>)
    .Doc(R"(Rounds `y` to int32, ties to even, and codes each value with its own mixture.

The parameters have a last axis of components, and otherwise broadcast with `y`. There is one string
for each index of the first axis. Scales are clamped, and weights are divided by their sum. Each list
input holds one tensor or none.

`step` has the type of `y`, broadcasts with it, and divides `y`, `scale` and `loc`. `where` broadcasts
to the values; those outside it are not coded, and nothing about them is checked. `value_range` is
empty, or the lowest and the highest value, which then take the tails' mass.)");

REGISTER_OP("TfEntropy>MixtureDecodeV2")
    .Input("data: string")
    .TE_MIXTURE_MODEL()
    .Input("max_elements: int64")
    .TE_OPTIONAL_ITEM_SHAPE()
    .Output("values: int32")
    .SetShapeFn(ShapeFn<InferMixtureDecode>)
    .Doc(R"(Reads a vector of streams of one shape, which must agree with `shape` if that is given.

The values are in steps, and 0 outside `where`. Damage, parameters that are not the encoder's, and
more than `max_elements` values are errors.)");

REGISTER_KERNEL_BUILDER(Name("TfEntropy>MixtureEncodeV2").Device(tensorflow::DEVICE_CPU),
                        MixtureEncodeOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>MixtureDecodeV2").Device(tensorflow::DEVICE_CPU),
                        MixtureDecodeOp);

}  // namespace
}  // namespace tf_entropy
