#include "kernels/base/half.h"
#include "kernels/tables/pmf_quantizer.h"
#include "tf_ops/base/op_support.h"

namespace tf_entropy {
namespace {

Status InferCdfShape(InferenceContext* context) {
  QuantizeOptions options;
  TE_RETURN_IF_ERROR(FromTf(context->GetAttr("precision", &options.precision)));
  TE_RETURN_IF_ERROR(FromTf(context->GetAttr("keep_zeros", &options.keep_zeros)));
  TE_ASSIGN_OR_RETURN(const PartialShape cdf, CdfShape(InputShape(context, "pmf"), options));
  SetOutputShape(context, 0, cdf);
  return {};
}

REGISTER_OP("PmfToQuantizedCdf")
    .Input("pmf: T")
    .Output("cdf: int32")
    .Attr("precision: int")
    .Attr("normalize: bool = false")
    .Attr("keep_zeros: bool = false")
    .Attr("T: {half, bfloat16, float, double} = DT_FLOAT")
    .SetShapeFn(ShapeFn<InferCdfShape>)
    .Doc(R"doc(
Quantizes each row of probabilities to integer counts, and returns their running sums.

Each count is `pmf * 2^precision` rounded to nearest even, and at least 1. If a row's counts sum to
more than `2^precision`, those whose loss costs the least code length are lowered until they sum to
that. In a tie the lower index gets the larger count. The result is the same on every machine.

pmf: Finite and not negative. The last axis holds the symbols.
cdf: The shape of `pmf` with the last dimension one longer. Each row starts at 0.
precision: From 1 to 24.
normalize: Take `pmf` as weights of any scale, and give each row the counts with the total
  `2^precision` that have the shortest expected code.
keep_zeros: Give an exact zero a count of 0.
)doc");

class PmfToQuantizedCdfOp : public Op {
 public:
  explicit PmfToQuantizedCdfOp(OpKernelConstruction* context)
      : Op(context),
        options_{Attr<int64_t>(context, "precision"), Attr<bool>(context, "normalize"),
                 Attr<bool>(context, "keep_zeros")} {}

  Status Run(OpKernelContext* context) override {
    const Tensor& pmf = Input(context, "pmf");
    const Dims dims = DimsOf(pmf);
    TE_ASSIGN_OR_RETURN(const PartialShape shape, CdfShape(dims, options_));
    TE_ASSIGN_OR_RETURN(const Span<int32_t> cdf, Output<int32_t>(context, 0, shape.value()));
    const auto quantize = [&](auto values) {
      return PmfToCdf(values, dims, options_, cdf, PoolOf(context));
    };
    switch (pmf.dtype()) {
      case tensorflow::DT_HALF:
        return quantize(Values<Float16>(pmf));
      case tensorflow::DT_BFLOAT16:
        return quantize(Values<BFloat16>(pmf));
      case tensorflow::DT_FLOAT:
        return quantize(Values<float>(pmf));
      default:
        return quantize(Values<double>(pmf));
    }
  }

 private:
  const QuantizeOptions options_;
};

REGISTER_KERNEL_BUILDER(Name("PmfToQuantizedCdf")
                            .Device(tensorflow::DEVICE_CPU)
                            .TypeConstraint("T", {tensorflow::DT_HALF, tensorflow::DT_BFLOAT16,
                                                  tensorflow::DT_FLOAT, tensorflow::DT_DOUBLE}),
                        PmfToQuantizedCdfOp);

}  // namespace
}  // namespace tf_entropy
