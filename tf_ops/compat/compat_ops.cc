// tensorflow-compression's ops that take no handle. Saved graphs fix every bare name here.

#include "kernels/base/half.h"
#include "kernels/compat/coder_batch.h"
#include "kernels/compat/filled_cdf.h"
#include "kernels/compat/run_length.h"
#include "kernels/compat/stochastic_round.h"
#include "kernels/compat/unbounded.h"
#include "tf_ops/compat/compat_support.h"

namespace tf_entropy::compat {
namespace {

template <typename Context>
Result<UnboundedSettings> UnboundedSettingsOf(Context* context) {
  TE_ASSIGN_OR_RETURN(const CdfRules rules, CdfRulesOf(context));
  TE_ASSIGN_OR_RETURN(const int64_t overflow_width, AttrOf<int64_t>(context, "overflow_width"));
  return UnboundedSettings::Create(rules, overflow_width);
}

Status InferUnboundedTables(InferenceContext* context) {
  TE_RETURN_IF_ERROR(UnboundedSettingsOf(context).status());
  return CheckUnboundedShapes(InputShape(context, "cdf"), InputShape(context, "cdf_size"),
                              InputShape(context, "offset"));
}

Status InferUnboundedEncode(InferenceContext* context) {
  SetOutputShape(context, 0, Dims());
  TE_RETURN_IF_ERROR(
      CheckIndexShape(InputShape(context, "index"), InputShape(context, "data"), "data"));
  return InferUnboundedTables(context);
}

Status InferUnboundedDecode(InferenceContext* context) {
  context->set_output(0, context->input(InputNumber(context, "index")));
  TE_RETURN_IF_ERROR(CheckInputRank(context, "encoded", 0));
  return InferUnboundedTables(context);
}

template <bool kHasAttrs>
Status InferRunLengthEncode(InferenceContext* context) {
  SetOutputShape(context, 0, Dims());
  return RunLengthCodeOf<kHasAttrs>(context).status();
}

template <bool kHasAttrs>
Status InferRunLengthDecode(InferenceContext* context) {
  TE_RETURN_IF_ERROR(CheckInputRank(context, "code", 0));
  TE_ASSIGN_OR_RETURN(const PartialShape shape, ShapeArgument(context));
  SetOutputShape(context, 0, shape);
  return RunLengthCodeOf<kHasAttrs>(context).status();
}

Status InferFilledCdf(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const int64_t precision, AttrOf<int64_t>(context, "precision"));
  TE_ASSIGN_OR_RETURN(const PartialShape cdf,
                      FilledCdfShape(InputShape(context, "pmf"), precision));
  SetOutputShape(context, 0, cdf);
  return {};
}

Status InferStochasticRound(InferenceContext* context) {
  context->set_output(0, context->input(InputNumber(context, "inputs")));
  return CheckInputRank(context, "step_size", 0);
}

REGISTER_OP("UnboundedIndexRangeEncode")
    .Input("data: int32")
    .Input("index: int32")
    .Input("cdf: int32")
    .Input("cdf_size: int32")
    .Input("offset: int32")
    .Output("encoded: string")
    .Attr("precision: int >= 1")
    .Attr("overflow_width: int >= 1")
    .Attr("debug_level: int = 1")
    .SetShapeFn(ShapeFn<InferUnboundedEncode>)
    .Doc(R"(Range-codes any int32 values as one string.

Row `index` of `cdf`, cut to `cdf_size` entries, codes `data - offset`. Its last symbol escapes all
other values, which follow in digits of `overflow_width` bits.
)");

REGISTER_OP("UnboundedIndexRangeDecode")
    .Input("encoded: string")
    .Input("index: int32")
    .Input("cdf: int32")
    .Input("cdf_size: int32")
    .Input("offset: int32")
    .Output("decoded: int32")
    .Attr("precision: int >= 1")
    .Attr("overflow_width: int >= 1")
    .Attr("debug_level: int = 1")
    .SetShapeFn(ShapeFn<InferUnboundedDecode>)
    .Doc("Reverses UnboundedIndexRangeEncode. Most damage to `encoded` goes unnoticed.");

REGISTER_OP("RunLengthEncode")
    .Input("data: int32")
    .Output("code: string")
    .Attr("run_length_code: int")
    .Attr("magnitude_code: int")
    .Attr("use_run_length_for_non_zeros: bool")
    .SetShapeFn(ShapeFn<InferRunLengthEncode<true>>)
    .Doc(R"(Codes runs of zeros and the values between them as one string.

The two codes are Rice parameters up to 31, or negative for the gamma code. A gamma-coded magnitude
holds -2^31 as -2^31 + 1.
)");

REGISTER_OP("RunLengthDecode")
    .Input("code: string")
    .Input("shape: int32")
    .Output("data: int32")
    .Attr("run_length_code: int")
    .Attr("magnitude_code: int")
    .Attr("use_run_length_for_non_zeros: bool")
    .SetShapeFn(ShapeFn<InferRunLengthDecode<true>>)
    .Doc("Reverses RunLengthEncode. Bytes after the last value are ignored.");

REGISTER_OP("RunLengthGammaEncode")
    .Input("data: int32")
    .Output("code: string")
    .SetShapeFn(ShapeFn<InferRunLengthEncode<false>>)
    .Doc("RunLengthEncode with the attrs -1, -1 and false.");

REGISTER_OP("RunLengthGammaDecode")
    .Input("code: string")
    .Input("shape: int32")
    .Output("data: int32")
    .SetShapeFn(ShapeFn<InferRunLengthDecode<false>>)
    .Doc("RunLengthDecode with the attrs -1, -1 and false.");

REGISTER_OP("TfEntropy>PmfToFilledCdf")
    .Input("pmf: float")
    .Output("cdf: int32")
    .Attr("precision: int >= 1")
    .SetShapeFn(ShapeFn<InferFilledCdf>)
    .Doc("tensorflow-compression's quantizer: CDFs that rise strictly to exactly 2^precision.");

REGISTER_OP("StochasticRound")
    .Input("inputs: T")
    .Input("step_size: float")
    .Input("seed: int32")
    .Output("outputs: int32")
    .Attr("T: {bfloat16, half, float}")
    .SetShapeFn(ShapeFn<InferStochasticRound>)
    .Doc(R"(Rounds `inputs / step_size` up with a chance equal to its fraction, and otherwise down.

seed: Of any shape. An empty one is taken from the clock.
)");

class UnboundedOp : public Op {
 public:
  explicit UnboundedOp(OpKernelConstruction* context)
      : Op(context), settings_(OrFail(context, UnboundedSettingsOf(context))) {}

 protected:
  Result<UnboundedCoder> CoderOf(OpKernelContext* context) const {
    const Tensor &cdf = Input(context, "cdf"), &size = Input(context, "cdf_size");
    const Tensor& offset = Input(context, "offset");
    TE_RETURN_IF_ERROR(CheckUnboundedShapes(DimsOf(cdf), DimsOf(size), DimsOf(offset)));
    return UnboundedCoder::Create(Values<int32_t>(cdf), DimsOf(cdf), Values<int32_t>(size),
                                  Values<int32_t>(offset), settings_);
  }

 private:
  const UnboundedSettings settings_;
};

class UnboundedEncodeOp : public UnboundedOp {
 public:
  using UnboundedOp::UnboundedOp;

  Status Run(OpKernelContext* context) override {
    const Tensor &data = Input(context, "data"), &index = Input(context, "index");
    TE_RETURN_IF_ERROR(CheckIndexShape(DimsOf(index), DimsOf(data), "data"));
    TE_ASSIGN_OR_RETURN(const UnboundedCoder coder, CoderOf(context));
    TE_ASSIGN_OR_RETURN(Span<tstring> encoded, Output<tstring>(context, 0, {}));
    return coder.Encode(Values<int32_t>(data), Values<int32_t>(index), DimsOf(data),
                        SinkInto(encoded[0], data.NumElements()));
  }
};

class UnboundedDecodeOp : public UnboundedOp {
 public:
  using UnboundedOp::UnboundedOp;

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(const Bytes encoded, ScalarString(context, "encoded"));
    const Tensor& index = Input(context, "index");
    TE_ASSIGN_OR_RETURN(const UnboundedCoder coder, CoderOf(context));
    TE_ASSIGN_OR_RETURN(Span<int32_t> decoded, Output<int32_t>(context, 0, DimsOf(index)));
    return coder.Decode(encoded, Values<int32_t>(index), DimsOf(index), decoded);
  }
};

template <bool kHasAttrs>
class RunLengthEncodeOp : public Op {
 public:
  explicit RunLengthEncodeOp(OpKernelConstruction* context)
      : Op(context), code_(OrFail(context, RunLengthCodeOf<kHasAttrs>(context))) {}

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(Span<tstring> code, Output<tstring>(context, 0, {}));
    const Span<const int32_t> data = Values<int32_t>(Input(context, "data"));
    return code_.Encode(data, SinkInto(code[0], data.size()));
  }

 private:
  const RunLengthCode code_;
};

template <bool kHasAttrs>
class RunLengthDecodeOp : public Op {
 public:
  explicit RunLengthDecodeOp(OpKernelConstruction* context)
      : Op(context), code_(OrFail(context, RunLengthCodeOf<kHasAttrs>(context))) {}

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(const Bytes encoded, ScalarString(context, "code"));
    TE_ASSIGN_OR_RETURN(const Dims dims, ShapeArgument(context));
    TE_ASSIGN_OR_RETURN(Span<int32_t> data, Output<int32_t>(context, 0, dims));
    return code_.Decode(encoded, data);
  }

 private:
  const RunLengthCode code_;
};

class FilledCdfOp : public Op {
 public:
  explicit FilledCdfOp(OpKernelConstruction* context)
      : Op(context), precision_(Attr<int64_t>(context, "precision")) {}

  Status Run(OpKernelContext* context) override {
    const Tensor& pmf = Input(context, "pmf");
    TE_ASSIGN_OR_RETURN(const PartialShape dims, FilledCdfShape(DimsOf(pmf), precision_));
    TE_ASSIGN_OR_RETURN(Span<int32_t> cdf, Output<int32_t>(context, 0, *dims));
    return FillCdfs(Values<float>(pmf), DimsOf(pmf), precision_, cdf, PoolOf(context));
  }

 private:
  const int64_t precision_;
};

class StochasticRoundOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    const Tensor &inputs = Input(context, "inputs"), &step_size = Input(context, "step_size");
    TE_RETURN_IF_ERROR(CheckRank(step_size, 0, "step_size"));
    TE_ASSIGN_OR_RETURN(Span<int32_t> outputs, Output<int32_t>(context, 0, DimsOf(inputs)));
    const auto round = [&](auto values) {
      return StochasticRound(values, DimsOf(inputs), Values<float>(step_size)[0],
                             Values<int32_t>(Input(context, "seed")), outputs);
    };
    if (inputs.dtype() == tensorflow::DT_HALF) return round(Values<Float16>(inputs));
    if (inputs.dtype() == tensorflow::DT_BFLOAT16) return round(Values<BFloat16>(inputs));
    return round(Values<float>(inputs));
  }
};

using tensorflow::DEVICE_CPU;
REGISTER_KERNEL_BUILDER(Name("UnboundedIndexRangeEncode").Device(DEVICE_CPU), UnboundedEncodeOp);
REGISTER_KERNEL_BUILDER(Name("UnboundedIndexRangeDecode").Device(DEVICE_CPU), UnboundedDecodeOp);
REGISTER_KERNEL_BUILDER(Name("RunLengthEncode").Device(DEVICE_CPU), RunLengthEncodeOp<true>);
REGISTER_KERNEL_BUILDER(Name("RunLengthDecode").Device(DEVICE_CPU), RunLengthDecodeOp<true>);
REGISTER_KERNEL_BUILDER(Name("RunLengthGammaEncode").Device(DEVICE_CPU), RunLengthEncodeOp<false>);
REGISTER_KERNEL_BUILDER(Name("RunLengthGammaDecode").Device(DEVICE_CPU), RunLengthDecodeOp<false>);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>PmfToFilledCdf").Device(DEVICE_CPU), FilledCdfOp);
REGISTER_KERNEL_BUILDER(Name("StochasticRound").Device(DEVICE_CPU), StochasticRoundOp);

}  // namespace
}  // namespace tf_entropy::compat
