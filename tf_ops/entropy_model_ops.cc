// The ops behind the entropy layers' `compress` and `decompress`.

#include "kernels/models/factorized_prior.h"
#include "kernels/models/latents.h"
#include "kernels/tensor/broadcast.h"
#include "tf_ops/op_support.h"

namespace tf_entropy {
namespace {

template <typename T>
Shaped<T> ShapedInput(OpKernelContext* context, int index) {
  return {Values<T>(context->input(index)).data(), DimsOf(context->input(index))};
}

Status InferRounded(InferenceContext* context) {
  context->set_output(0, context->input(0));
  return CheckBroadcast(InputShape(context, 1), "loc", InputShape(context, 0), "y");
}

Status InferRestored(InferenceContext* context) {
  context->set_output(0, context->input(0));
  return CheckBroadcast(InputShape(context, 1), "loc", InputShape(context, 0),
                        "the decoded values");
}

Status InferPriorTables(InferenceContext* context) {
  context->set_output(0, context->Scalar());
  return CheckInputRank(context, 0, 2, "weights");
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

template <typename T>
class ScaleIndexesOp : public Op {
 public:
  explicit ScaleIndexesOp(OpKernelConstruction* context)
      : Op(context), low_(Attr<float>(context, "low")), high_(Attr<float>(context, "high")) {}

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(const ScaleLadder ladder, ScaleLadder::Between(low_, high_));
    const Shaped<T> scale = ShapedInput<T>(context, 0);
    TE_ASSIGN_OR_RETURN(Span<uint8_t> indexes, Output<uint8_t>(context, 0, scale.dims));
    return ladder.FindRungs(scale, indexes.data(), PoolOf(context));
  }

 private:
  const float low_, high_;
};

template <typename T>
class RoundLatentsOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    const Shaped<T> y = ShapedInput<T>(context, 0);
    TE_ASSIGN_OR_RETURN(Span<int32_t> symbols, Output<int32_t>(context, 0, y.dims));
    return RoundLatents(y, ShapedInput<T>(context, 1), symbols.data(), PoolOf(context));
  }
};

template <typename T>
class RestoreLatentsOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    const Shaped<int32_t> symbols = ShapedInput<int32_t>(context, 0);
    TE_ASSIGN_OR_RETURN(Span<T> y_hat, Output<T>(context, 0, symbols.dims));
    return RestoreLatents(symbols, ShapedInput<T>(context, 1), y_hat.data(), PoolOf(context));
  }
};

template <typename T>
class FactorizedPriorTablesOp : public Op {
 public:
  explicit FactorizedPriorTablesOp(OpKernelConstruction* context)
      : Op(context), filters_(Attr<std::vector<int32_t>>(context, "filters")) {}

  Status Run(OpKernelContext* context) override {
    const Tensor& weights = context->input(0);
    TE_RETURN_IF_ERROR(CheckRank(weights, 2, "weights"));
    TE_ASSIGN_OR_RETURN(const int64_t row_size, WeightsPerChannel(filters_));
    if (weights.dim_size(1) != row_size) {
      return InvalidArgument("weights has shape ", FormatDims(DimsOf(weights)),
                             ", but these filters need rows of ", row_size);
    }
    const Span<const T> values = Values<T>(weights);
    TE_ASSIGN_OR_RETURN(
        const auto tables,
        CachedPriorTables({filters_, {values.begin(), values.end()}}, PoolOf(context)));
    TE_ASSIGN_OR_RETURN(Span<tstring> output, Output<tstring>(context, 0, {}));
    output[0] = *tables;
    return {};
  }

 private:
  const std::vector<int32_t> filters_;
};

#define REGISTER_FOR(T, name) \
  REGISTER_KERNEL_BUILDER(    \
      Name("TfEntropy>" #name).Device(tensorflow::DEVICE_CPU).TypeConstraint<T>("T"), name##Op<T>)
#define REGISTER(name)       \
  REGISTER_FOR(float, name); \
  REGISTER_FOR(double, name)

REGISTER(ScaleIndexes);
REGISTER(RoundLatents);
REGISTER(RestoreLatents);
REGISTER(FactorizedPriorTables);

}  // namespace
}  // namespace tf_entropy
