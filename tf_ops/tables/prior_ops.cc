// The tables of the layers whose prior is learned, or is the user's own.

#include "kernels/base/cache.h"
#include "kernels/tables/factorized_prior.h"
#include "kernels/tables/sampled_prior.h"
#include "kernels/tables/scale_ladder.h"
#include "tf_ops/stream/stream_support.h"

namespace tf_entropy {
namespace {

Status InferPoints(InferenceContext* context) {
  context->set_output(0, context->Vector(static_cast<int64_t>(PriorSamplePoints().size())));
  return {};
}

Status InferTables(InferenceContext* context) {
  context->set_output(0, context->Scalar());
  return CheckInputRank(context, "log_cdf", 1);
}

REGISTER_OP("TfEntropy>PriorSamplePoints")
    .Output("points: float")
    .SetShapeFn(ShapeFn<InferPoints>)
    .Doc("Where SampledPriorTables needs a distribution function: from 0 down to -2^25.");

REGISTER_OP("TfEntropy>SampledPriorTables")
    .Input("log_cdf: float")
    .Output("tables: string")
    .Attr("low: float")
    .Attr("high: float")
    .SetShapeFn(ShapeFn<InferTables>)
    .Doc(R"doc(
A table for each scale of the ladder from `low` to `high`, for a distribution symmetric about 0.

log_cdf: The log of its distribution function at scale 1, at each of PriorSamplePoints.
)doc");

class PriorSamplePointsOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    const std::vector<float> points = PriorSamplePoints();
    const int64_t count = points.size();
    TE_ASSIGN_OR_RETURN(Span<float> output, Output<float>(context, 0, {count}));
    std::copy(points.begin(), points.end(), output.begin());
    return {};
  }
};

class SampledPriorTablesOp : public Op {
 public:
  explicit SampledPriorTablesOp(OpKernelConstruction* context)
      : Op(context), low_(Attr<float>(context, "low")), high_(Attr<float>(context, "high")) {}

  Status Run(OpKernelContext* context) override {
    const Tensor& log_cdf = Input(context, "log_cdf");
    TE_RETURN_IF_ERROR(CheckRank(log_cdf, 1, "log_cdf"));
    TE_ASSIGN_OR_RETURN(const ScaleLadder ladder, ScaleLadder::Between(low_, high_));
    const float range[] = {low_, high_};
    std::string key(reinterpret_cast<const char*>(range), sizeof(range));
    key += log_cdf.tensor_data();
    return OutputCachedTables(context, key, [&] {
      return SampledPriorTables(Values<float>(log_cdf), ladder.Scales(), PoolOf(context));
    });
  }

 private:
  const float low_, high_;
};

Status InferPriorTables(InferenceContext* context) {
  context->set_output(0, context->Scalar());
  return CheckInputRank(context, "weights", 2);
}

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

REGISTER_KERNEL_BUILDER(Name("TfEntropy>FactorizedPriorTables").Device(tensorflow::DEVICE_CPU),
                        FactorizedPriorTablesOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>PriorSamplePoints").Device(tensorflow::DEVICE_CPU),
                        PriorSamplePointsOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>SampledPriorTables").Device(tensorflow::DEVICE_CPU),
                        SampledPriorTablesOp);

}  // namespace
}  // namespace tf_entropy
