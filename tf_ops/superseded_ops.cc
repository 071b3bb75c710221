// The bottleneck's tables, and the separate steps of latent_ops.cc, which older graphs call.

#include "kernels/tables/factorized_prior.h"
#include "kernels/tensor/broadcast.h"
#include "tf_ops/stream/stream_support.h"

namespace tf_entropy {
namespace {

Status InferRounded(InferenceContext* context) {
  SetOutputShape(context, 0, InputShape(context, "y"));
  return CheckBroadcast(InputShape(context, "loc"), "loc", InputShape(context, "y"), "y");
}

Status InferRestored(InferenceContext* context) {
  const PartialShape symbols = InputShape(context, "symbols");
  SetOutputShape(context, 0, symbols);
  return CheckBroadcast(InputShape(context, "loc"), "loc", symbols, "the decoded values");
}

Status InferPriorTables(InferenceContext* context) {
  context->set_output(0, context->Scalar());
  return CheckInputRank(context, "weights", 2);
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

REGISTER_OP("TfEntropy>RoundLatents")
    .Input("y: T")
    .Input("loc: T")
    .Output("symbols: int32")
    .Attr("T: {float, double}")
    .SetShapeFn(ShapeFn<InferRounded>)
    .Doc(R"doc(
`round(y - loc)`, ties to even, where `loc` broadcasts to `y`.

A value that is not finite, or a difference past int32, is an error.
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

REGISTER_OP("TfEntropy>FactorizedPriorTables")
    .Input("weights: T")
    .Output("tables: string")
    .Attr("filters: list(int)")
    .Attr("T: {float, double}")
    .SetShapeFn(ShapeFn<InferPriorTables>)
    .Doc(R"doc(
The tables of an EntropyBottleneck, the same on every machine.

There is one per channel, and a last that holds a checksum of the medians.

weights: One row per channel. It holds the median, and for each layer in turn the matrix, output by
  output, and then a hidden layer's biases and factors.
filters: The widths of the hidden layers.
)doc");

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

class RoundLatentsOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    const View y = ViewOf(Input(context, "y"));
    TE_ASSIGN_OR_RETURN(Span<int32_t> symbols, Output<int32_t>(context, 0, y.shape));
    return RoundLatents(y, ViewOf(Input(context, "loc")), symbols.data(), PoolOf(context));
  }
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

class FactorizedPriorTablesOp : public Op {
 public:
  explicit FactorizedPriorTablesOp(OpKernelConstruction* context)
      : Op(context), filters_(Attr<std::vector<int32_t>>(context, "filters")) {}

  Status Run(OpKernelContext* context) override {
    const Tensor& weights = Input(context, "weights");
    TE_RETURN_IF_ERROR(CheckRank(weights, 2, "weights"));
    TE_ASSIGN_OR_RETURN(const int64_t row_size, WeightsPerChannel(filters_));
    if (weights.dim_size(1) != row_size) {
      return InvalidArgument("weights has shape ", FormatDims(DimsOf(weights)),
                             ", but these filters need rows of ", row_size);
    }
    const std::string key = Concat(FormatDims(Dims(filters_.begin(), filters_.end())),
                                   NameOf(DTypeOf(weights.dtype())), weights.tensor_data());
    return OutputCachedTables(
        context, key, [&] { return PriorTables({filters_, AsDoubles(weights)}, PoolOf(context)); });
  }

 private:
  const std::vector<int32_t> filters_;
};

#define REGISTER(name) \
  REGISTER_KERNEL_BUILDER(Name("TfEntropy>" #name).Device(tensorflow::DEVICE_CPU), name##Op)

REGISTER(ScaleIndexes);
REGISTER(RoundLatents);
REGISTER(RestoreLatents);
REGISTER(FactorizedPriorTables);

}  // namespace
}  // namespace tf_entropy
