#include "kernels/base/cpu.h"
#include "lite/include/tf_entropy.h"
#include "tf_ops/base/op_support.h"

// Not an op, since running one on import would fix TensorFlow's devices and threads.
extern "C" TF_EXPORT const char* tf_entropy_version() { return TE_VERSION; }

namespace tf_entropy {
namespace {

REGISTER_OP("TfEntropy>BuildInfo")
    .Output("tensorflow_version: string")
    .Output("isa: string")
    .SetIsStateful()  // Or constant folding would store one machine's answer in a graph.
    .SetShapeFn([](InferenceContext* context) {
      context->set_output(0, context->Scalar());
      context->set_output(1, context->Scalar());
      return absl::OkStatus();
    })
    .Doc("The TensorFlow version that the library was built for, and the instruction set in use.");

class BuildInfoOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(Span<tstring> version, Output<tstring>(context, 0, {}));
    TE_ASSIGN_OR_RETURN(Span<tstring> isa, Output<tstring>(context, 1, {}));
    SetString(version[0], TF_ENTROPY_BUILT_FOR);
    SetString(isa[0], IsaName(ActiveIsa()));
    return {};
  }
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>BuildInfo").Device(tensorflow::DEVICE_CPU), BuildInfoOp);

}  // namespace
}  // namespace tf_entropy
