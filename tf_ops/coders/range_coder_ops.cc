#include "kernels/coders/range_tensor.h"
#include "tf_ops/coders/coder_support.h"

namespace tf_entropy {
namespace {

Status InferEncode(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const CdfRules rules, CdfRulesOf(context));
  SetOutputShape(context, 0, Dims());
  return CheckCdfShape(InputShape(context, "data"), InputShape(context, "cdf"), rules);
}

Status InferDecode(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const CdfRules rules, CdfRulesOf(context));
  TE_RETURN_IF_ERROR(CheckInputRank(context, "encoded", 0));
  TE_ASSIGN_OR_RETURN(const PartialShape shape, ShapeArgument(context));
  SetOutputShape(context, 0, shape);
  return CheckCdfShape(shape, InputShape(context, "cdf"), rules);
}

REGISTER_OP("RangeEncode")
    .Input("data: int16")
    .Input("cdf: int32")
    .Output("encoded: string")
    .Attr("precision: int >= 1")
    .Attr("debug_level: int = 1")
    .SetShapeFn(ShapeFn<InferEncode>)
    .Doc(R"(Range-codes a tensor of symbols as one string, with no header or checksum.

data: Symbols, each with a positive width in its CDF.
cdf: CDFs along the last axis. Each other axis equals that of `data` or is 1. A CDF starts at 0,
  never falls, and stays within 2^precision.
precision: From 1 to 16.
debug_level: With 1, a CDF must also have two symbols or more, rise strictly, and end at
  2^precision. It never changes the bytes.
)");

REGISTER_OP("RangeDecode")
    .Input("encoded: string")
    .Input("shape: int32")
    .Input("cdf: int32")
    .Output("decoded: int16")
    .Attr("precision: int >= 1")
    .Attr("debug_level: int = 1")
    .SetShapeFn(ShapeFn<InferDecode>)
    .Doc(R"(Reverses RangeEncode, given the data's shape and the same CDFs and precision.

Most damage to `encoded` goes unnoticed and gives other symbols.
)");

class RangeCoderOp : public Op {
 public:
  explicit RangeCoderOp(OpKernelConstruction* context)
      : Op(context), rules_(OrFail(context, CdfRulesOf(context))) {}

 protected:
  Result<TensorCoder> CoderFor(OpKernelContext* context, const Dims& dims) {
    const Tensor& cdf = Input(context, "cdf");
    return TensorCoder::Create(dims, Values<int32_t>(cdf), DimsOf(cdf), rules_, PoolOf(context));
  }

 private:
  const CdfRules rules_;
};

class RangeEncodeOp : public RangeCoderOp {
 public:
  using RangeCoderOp::RangeCoderOp;

  Status Run(OpKernelContext* context) override {
    const Tensor& data = Input(context, "data");
    TE_ASSIGN_OR_RETURN(const auto coder, CoderFor(context, DimsOf(data)));
    TE_ASSIGN_OR_RETURN(Span<tstring> encoded, Output<tstring>(context, 0, {}));
    return coder.Encode(Values<int16_t>(data), SinkInto(encoded[0], data.NumElements()));
  }
};

class RangeDecodeOp : public RangeCoderOp {
 public:
  using RangeCoderOp::RangeCoderOp;

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(const Bytes encoded, ScalarString(context, "encoded"));
    TE_ASSIGN_OR_RETURN(const Dims dims, ShapeArgument(context));
    TE_ASSIGN_OR_RETURN(const auto coder, CoderFor(context, dims));
    TE_ASSIGN_OR_RETURN(Span<int16_t> decoded, Output<int16_t>(context, 0, dims));
    return coder.Decode(encoded, decoded);
  }
};

REGISTER_KERNEL_BUILDER(Name("RangeEncode").Device(tensorflow::DEVICE_CPU), RangeEncodeOp);
REGISTER_KERNEL_BUILDER(Name("RangeDecode").Device(tensorflow::DEVICE_CPU), RangeDecodeOp);

}  // namespace
}  // namespace tf_entropy
