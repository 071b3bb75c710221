#include "kernels/stream/pack.h"
#include "tf_ops/stream/stream_support.h"

namespace tf_entropy {
namespace {

Status InferPack(InferenceContext* context) {
  context->set_output(0, context->Scalar());
  TE_RETURN_IF_ERROR(CheckInputRank(context, "strings", 1));
  return CheckInputRank(context, "tag", 0);
}

Status InferUnpack(InferenceContext* context) {
  SetOutputShape(context, 0, Dims{kUnknownDim});
  TE_RETURN_IF_ERROR(CheckInputRank(context, "data", 0));
  return CheckInputRank(context, "tag", 0);
}

REGISTER_OP("TfEntropy>PackStrings")
    .Input("strings: string")
    .Input("tag: string")
    .Output("data: string")
    .SetShapeFn(ShapeFn<InferPack>)
    .Doc("Joins a vector of strings into one, under a check that also covers `tag`.");

REGISTER_OP("TfEntropy>UnpackStrings")
    .Input("data: string")
    .Input("tag: string")
    .Output("strings: string")
    .SetShapeFn(ShapeFn<InferUnpack>)
    .Doc("Undoes PackStrings. Another tag, or any damage, is an error.");

class PackOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    const Tensor& strings = Input(context, "strings");
    TE_RETURN_IF_ERROR(CheckRank(strings, 1, "strings"));
    TE_ASSIGN_OR_RETURN(const Bytes tag, ScalarString(context, "tag"));
    TE_ASSIGN_OR_RETURN(const StringAllocator allocate, OutputString(context));
    Pack(StringsOf(strings), tag, allocate);
    return {};
  }
};

class UnpackOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(const Bytes data, ScalarString(context, "data"));
    TE_ASSIGN_OR_RETURN(const Bytes tag, ScalarString(context, "tag"));
    TE_ASSIGN_OR_RETURN(const std::vector<Bytes> strings, Unpack(data, tag));
    TE_ASSIGN_OR_RETURN(const Span<tstring> output,
                        Output<tstring>(context, 0, {static_cast<int64_t>(strings.size())}));
    for (int64_t i = 0; i < output.size(); ++i) SetString(output[i], AsText(strings[i]));
    return {};
  }
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>PackStrings").Device(tensorflow::DEVICE_CPU), PackOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>UnpackStrings").Device(tensorflow::DEVICE_CPU), UnpackOp);

}  // namespace
}  // namespace tf_entropy
