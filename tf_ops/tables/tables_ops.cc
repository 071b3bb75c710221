#include "kernels/tables/build_tables.h"
#include "tf_ops/stream/stream_support.h"

namespace tf_entropy {
namespace {

Status CheckPmfShape(const Dims& pmf, bool ragged) {
  if (pmf.empty()) return InvalidArgument("pmf is a scalar; it needs an axis of symbols");
  if (ragged && pmf.size() > 1) return InvalidArgument("ragged rows of pmf must hold numbers");
  if (!ragged && pmf.back() == 0) return InvalidArgument("pmf has no symbols");
  return {};
}

// A vector numbers the rows in order. More axes must be those of the rows, or they would pair up
// wrongly.
Status CheckOffsetsShape(const Dims& offsets, const Dims& pmf) {
  if (offsets.size() <= 1 || NumElements(offsets) == 1) return {};
  if (offsets == Dims(pmf.begin(), pmf.end() - 1)) return {};
  return InvalidArgument("offsets has shape ", FormatDims(offsets),
                         ", but must be a scalar, a vector, or shaped as the rows of pmf");
}

Status InferPmfTables(InferenceContext* context) {
  context->set_output(0, context->Scalar());
  TE_RETURN_IF_ERROR(CheckInputRank(context, "row_splits", 1));
  const PartialShape pmf = InputShape(context, "pmf");
  return pmf ? CheckPmfShape(*pmf, *HasInput(context, "row_splits")) : Status();
}

REGISTER_OP("TfEntropy>DistributionTables")
    .Input("scales: float")
    .Output("tables: string")
    .Attr("distribution: {'gaussian', 'laplace', 'logistic'}")
    .SetShapeFn(tensorflow::shape_inference::ScalarShape)
    .Doc("One table per scale, for the zero-mean distribution rounded to integers.");

REGISTER_OP("TfEntropy>PmfTables")
    .Input("pmf: T")
    .Input("offsets: int32")
    .Input("row_splits: num_row_splits * int64")
    .Output("tables: string")
    .Attr("T: {half, bfloat16, float, double}")
    .Attr("num_row_splits: int >= 0")
    .SetShapeFn(ShapeFn<InferPmfTables>)
    .Doc(R"(One table per row of weights: along the last axis, or as `row_splits` divides a vector.

offsets: The value of symbol 0, for all rows or for each.
)");

class DistributionTablesOp : public Op {
 public:
  explicit DistributionTablesOp(OpKernelConstruction* context)
      : Op(context), distribution_(DistributionOf(context)) {}

  Status Run(OpKernelContext* context) override {
    const Span<const float> scales = Values<float>(Input(context, "scales"));
    return OutputTables(context, DistributionTables(distribution_, scales, PoolOf(context)));
  }

 private:
  const Distribution distribution_;
};

class PmfTablesOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    const Tensor& pmf = Input(context, "pmf");
    TE_ASSIGN_OR_RETURN(const Tensor* ragged, OptionalInput(context, "row_splits"));
    TE_RETURN_IF_ERROR(CheckPmfShape(DimsOf(pmf), ragged));
    TE_RETURN_IF_ERROR(CheckOffsetsShape(DimsOf(Input(context, "offsets")), DimsOf(pmf)));
    Dims row_splits;
    if (ragged) {
      TE_ASSIGN_OR_RETURN(row_splits, IntegerVector(*ragged, "row_splits"));
    } else {
      const int64_t width = DimsOf(pmf).back();
      for (int64_t split = 0; split <= pmf.NumElements(); split += width) {
        row_splits.push_back(split);
      }
    }
    const Span<const int32_t> offsets = Values<int32_t>(Input(context, "offsets"));
    return OutputTables(context, PmfTables(AsDoubles(pmf), row_splits, offsets, PoolOf(context)));
  }
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>DistributionTables").Device(tensorflow::DEVICE_CPU),
                        DistributionTablesOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>PmfTables").Device(tensorflow::DEVICE_CPU), PmfTablesOp);

}  // namespace
}  // namespace tf_entropy
