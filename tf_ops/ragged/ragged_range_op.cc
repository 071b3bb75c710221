#include "kernels/base/half.h"
#include "kernels/ragged/ragged_range.h"
#include "tf_ops/base/op_support.h"

namespace tf_entropy {
namespace {

Status InferRangeShapes(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const int64_t rows,
                      RangeRowCount(InputShape(context, "starts"), InputShape(context, "limits"),
                                    InputShape(context, "deltas")));
  SetOutputShape(context, 0, Dims{rows == kUnknownDim ? kUnknownDim : rows + 1});
  SetOutputShape(context, 1, Dims{kUnknownDim});
  return {};
}

REGISTER_OP("TfEntropy>RaggedRange")
    .Input("starts: T")
    .Input("limits: T")
    .Input("deltas: T")
    .Output("row_splits: Tsplits")
    .Output("values: T")
    .Attr("T: {int8, uint8, int16, uint16, int32, int64, half, bfloat16, float, double}")
    .Attr("Tsplits: {int32, int64} = DT_INT64")
    .SetShapeFn(ShapeFn<InferRangeShapes>)
    .Doc(R"doc(
Rows of evenly spaced values, as the parts of a ragged tensor.

Value `i` of a row is `start + i * delta`, computed wide and rounded once. The row ends before the
first value that reaches its limit. Each input is a scalar or a vector: scalars broadcast, vectors
must agree in length, and three scalars make one row.

starts: Finite.
limits: Finite.
deltas: Neither zero nor NaN.
row_splits: Where each row starts in `values` and, last, their number.
values: All rows, one after another.
)doc");

class RaggedRangeOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    const tensorflow::DataType type = Input(context, "starts").dtype();
    switch (type) {
      case tensorflow::DT_INT8:
        return RunFor<int8_t>(context);
      case tensorflow::DT_UINT8:
        return RunFor<uint8_t>(context);
      case tensorflow::DT_INT16:
        return RunFor<int16_t>(context);
      case tensorflow::DT_UINT16:
        return RunFor<uint16_t>(context);
      case tensorflow::DT_INT32:
        return RunFor<int32_t>(context);
      case tensorflow::DT_INT64:
        return RunFor<int64_t>(context);
      case tensorflow::DT_HALF:
        return RunFor<Float16>(context);
      case tensorflow::DT_BFLOAT16:
        return RunFor<BFloat16>(context);
      case tensorflow::DT_FLOAT:
        return RunFor<float>(context);
      case tensorflow::DT_DOUBLE:
        return RunFor<double>(context);
      default:
        return InvalidArgument("starts cannot be ", tensorflow::DataTypeString(type));
    }
  }

 private:
  template <typename T>
  Status RunFor(OpKernelContext* context) {
    return output_type(0) == tensorflow::DT_INT32 ? RunWith<T, int32_t>(context)
                                                  : RunWith<T, int64_t>(context);
  }

  static Result<int64_t> RowCount(OpKernelContext* context) {
    return RangeRowCount(DimsOf(Input(context, "starts")), DimsOf(Input(context, "limits")),
                         DimsOf(Input(context, "deltas")));
  }

  template <typename T, typename Split>
  static Status RunWith(OpKernelContext* context) {
    TE_ASSIGN_OR_RETURN(const int64_t count, RowCount(context));
    const auto input = [context](const char* name) {
      const Tensor& tensor = Input(context, name);
      return PerRow<T>{Values<T>(tensor).data(), tensor.dims()};
    };
    const RangeRows<T> rows = {input("starts"), input("limits"), input("deltas")};
    const Executor pool = PoolOf(context);
    TE_ASSIGN_OR_RETURN(const Span<Split> splits, Output<Split>(context, 0, {count + 1}));
    TE_RETURN_IF_ERROR(CountRows(rows, splits, pool));
    TE_ASSIGN_OR_RETURN(const Span<T> values, Output<T>(context, 1, {splits.back()}));
    FillRows<T, Split>(rows, splits, values, pool);
    return {};
  }
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>RaggedRange").Device(tensorflow::DEVICE_CPU),
                        RaggedRangeOp);

}  // namespace
}  // namespace tf_entropy
