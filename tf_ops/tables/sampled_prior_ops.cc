// The tables of a conditional layer whose distribution is the user's own.

#include "kernels/base/cache.h"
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

REGISTER_KERNEL_BUILDER(Name("TfEntropy>PriorSamplePoints").Device(tensorflow::DEVICE_CPU),
                        PriorSamplePointsOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>SampledPriorTables").Device(tensorflow::DEVICE_CPU),
                        SampledPriorTablesOp);

}  // namespace
}  // namespace tf_entropy
