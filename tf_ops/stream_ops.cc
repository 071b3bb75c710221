#include <algorithm>

#include "kernels/formats/stream.h"
#include "kernels/models/fit_tables.h"
#include "tf_ops/stream_support.h"

namespace tf_entropy {
namespace {

#define TE_OPTIONAL_INDEXES_ROW_SPLITS()                      \
  Input("indexes_row_splits: num_indexes_row_splits * int64") \
      .Attr("num_indexes_row_splits: int >= 0")

Status CheckValuesAndIndexes(InferenceContext* context) {
  TE_RETURN_IF_ERROR(CheckOptionalRank(context, "row_splits", 1));
  const PartialShape values = InputShape(context, 0);
  TE_ASSIGN_OR_RETURN(const PartialShape indexes, OptionalInputShape(context, "indexes"));
  return values && indexes ? CheckIndexesShape(*indexes, *values) : Status();
}

Status InferFittedTables(InferenceContext* context) {
  context->set_output(0, context->Scalar());
  return CheckValuesAndIndexes(context);
}

Status InferEncode(InferenceContext* context) {
  int64_t batch_dims = 0;
  TE_RETURN_IF_ERROR(FromTf(context->GetAttr("batch_dims", &batch_dims)));
  TE_RETURN_IF_ERROR(CheckInputRank(context, 1, 1, "chunk_shape"));
  TE_RETURN_IF_ERROR(CheckOptionalRank(context, "tables", 0));
  TE_RETURN_IF_ERROR(CheckValuesAndIndexes(context));
  TE_ASSIGN_OR_RETURN(const std::optional<int> ragged, OptionalInput(context, "row_splits"));
  if (ragged) {
    const int64_t splits = InputShape(context, *ragged).value_or(Dims{kUnknownDim})[0];
    SetOutputShape(context, 0, Dims{splits > 0 ? splits - 1 : kUnknownDim});
    return {};
  }
  const Dims unknown(std::clamp<int64_t>(batch_dims, 0, kMaxRank), kUnknownDim);
  TE_ASSIGN_OR_RETURN(const Dims batch,
                      BatchShape(InputShape(context, 0).value_or(unknown), batch_dims));
  SetOutputShape(context, 0, batch);
  return {};
}

Status InferDecode(InferenceContext* context) {
  bool ragged = false;
  TE_RETURN_IF_ERROR(FromTf(context->GetAttr("ragged", &ragged)));
  if (ragged) TE_RETURN_IF_ERROR(CheckInputRank(context, 0, 1, "with ragged=True, data"));
  TE_RETURN_IF_ERROR(CheckInputRank(context, 1, 0, "max_elements"));
  TE_RETURN_IF_ERROR(CheckOptionalRank(context, "tables", 0));
  const PartialShape data = InputShape(context, 0);
  TE_ASSIGN_OR_RETURN(const PartialShape item, OptionalItemShape(context, 2));
  PartialShape values;
  if (ragged && item) {
    if (item->empty()) return InvalidArgument("with ragged=True, shape needs at least one axis");
    values = item;
    values->front() = kUnknownDim;
  } else if (data && item) {
    values = data;
    values->insert(values->end(), item->begin(), item->end());
  }
  TE_ASSIGN_OR_RETURN(const PartialShape indexes, OptionalInputShape(context, "indexes"));
  if (values && indexes) TE_RETURN_IF_ERROR(CheckIndexesShape(*indexes, *values));
  SetOutputShape(context, 0, values);
  const bool rows_known = ragged && data && data->front() != kUnknownDim;
  SetOutputShape(context, 1, Dims{!ragged ? 0 : rows_known ? data->front() + 1 : kUnknownDim});
  return {};
}

Status InferStreamInfo(InferenceContext* context) {
  PartialShape per_axis = InputShape(context, 0);
  if (per_axis) per_axis->push_back(kUnknownDim);
  for (int output : {0, 4}) SetOutputShape(context, output, per_axis);
  for (int output : {1, 2, 3}) context->set_output(output, context->input(0));
  return {};
}

REGISTER_OP("TfEntropy>FittedTables")
    .Input("values: T")
    .TE_OPTIONAL_INDEXES()
    .Input("row_splits: num_row_splits * int64")
    .TE_OPTIONAL_INDEXES_ROW_SPLITS()
    .Output("tables: string")
    .Attr("T: " TE_INTEGER_TYPES)
    .Attr("num_row_splits: int >= 0")
    .SetShapeFn(ShapeFn<InferFittedTables>)
    .Doc("The tables that suit `values`, one for each index from 0 to the largest. See Encode.");

REGISTER_OP("TfEntropy>Encode")
    .Input("values: T")
    .Input("chunk_shape: int64")
    .TE_OPTIONAL_TABLES()
    .TE_OPTIONAL_INDEXES()
    .Input("row_splits: num_row_splits * int64")
    .TE_OPTIONAL_INDEXES_ROW_SPLITS()
    .Output("data: string")
    .Attr("T: " TE_INTEGER_TYPES)
    .Attr("num_row_splits: int >= 0")
    .Attr("batch_dims: int = 0")
    .SetShapeFn(ShapeFn<InferEncode>)
    .Doc(R"(Writes one stream for each item of a batch. Each list input holds one tensor or none.

chunk_shape: One size for each axis of an item, or -1 for all of it. If empty, chunks are picked
  from the item's shape.
tables: If absent, each stream fits and carries its own.
indexes: The table of each value. Broadcasts to `values`.
row_splits: Divides the first axis into the items, in place of `batch_dims`.
indexes_row_splits: Those of ragged indexes, which must equal `row_splits`.
)");

REGISTER_OP("TfEntropy>Decode")
    .Input("data: string")
    .Input("max_elements: int64")
    .TE_OPTIONAL_ITEM_SHAPE()
    .TE_OPTIONAL_TABLES()
    .TE_OPTIONAL_INDEXES()
    .TE_OPTIONAL_INDEXES_ROW_SPLITS()
    .Output("values: dtype")
    .Output("row_splits: int64")
    .Attr("dtype: " TE_INTEGER_TYPES " = DT_INT32")
    .Attr("ragged: bool = false")
    .SetShapeFn(ShapeFn<InferDecode>)
    .Doc(
        R"(Returns the values that were encoded, or fails. Each list input holds one tensor or none.

max_elements: The most values that all streams together may hold.
shape: The shape that each item must have, with -1 for any size.
row_splits: Empty unless `ragged`, which joins the items along their first axis.
)");

REGISTER_OP("TfEntropy>StreamInfo")
    .Input("data: string")
    .Output("shape: int64")
    .Output("dtype: string")
    .Output("version: int64")
    .Output("chunks: int64")
    .Output("chunk_shape: int64")
    .SetShapeFn(ShapeFn<InferStreamInfo>)
    .Doc("Reads the headers of streams of one rank.");

// With `row_splits` empty for dense values.
Status CheckIndexesRows(OpKernelContext* context, const OptionalView& indexes, const Dims& values,
                        const Dims& row_splits) {
  TE_ASSIGN_OR_RETURN(const Tensor* ragged, OptionalInput(context, "indexes_row_splits"));
  if (!indexes) return {};
  if (ragged == nullptr) {
    if (row_splits.empty() || indexes->shape.size() < values.size()) return {};
    return InvalidArgument("indexes must be a scalar, or ragged as the values are");
  }
  if (row_splits.empty()) return InvalidArgument("indexes is ragged, but the values are not");
  TE_ASSIGN_OR_RETURN(const Dims splits, IntegerVector(*ragged, "indexes_row_splits"));
  if (splits == row_splits && indexes->shape.size() == values.size()) return {};
  return InvalidArgument("indexes must have the rank and the row lengths of the values");
}

Result<Batch> ReadBatch(OpKernelContext* context, int64_t batch_dims) {
  const View values = ViewOf(context->input(0));
  TE_ASSIGN_OR_RETURN(const OptionalView indexes, OptionalIndexes(context));
  TE_ASSIGN_OR_RETURN(const Tensor* ragged, OptionalInput(context, "row_splits"));
  TE_ASSIGN_OR_RETURN(const Dims splits, ragged ? IntegerVector(*ragged, "row_splits") : Dims());
  TE_RETURN_IF_ERROR(CheckIndexesRows(context, indexes, values.shape, splits));
  return ragged ? Batch::Ragged(values, indexes, Values<int64_t>(*ragged))
                : Batch::Dense(values, indexes, batch_dims);
}

class FittedTablesOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(const Batch batch, ReadBatch(context, 0));
    return OutputTables(context,
                        FitTables(batch.all_values(), batch.all_indexes(), PoolOf(context)));
  }
};

class EncodeOp : public Op {
 public:
  explicit EncodeOp(OpKernelConstruction* context)
      : Op(context), batch_dims_(Attr<int64_t>(context, "batch_dims")) {}

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(const Batch batch, ReadBatch(context, batch_dims_));
    TE_ASSIGN_OR_RETURN(const Dims chunk_shape, IntegerVector(context->input(1), "chunk_shape"));
    TE_ASSIGN_OR_RETURN(const auto tables, OptionalTables(context));
    TE_ASSIGN_OR_RETURN(const Span<tstring> data, Output<tstring>(context, 0, batch.shape()));
    const auto allocate = [&](int64_t item, int64_t size) {
      data[item].resize_uninitialized(size);
      return data[item].mdata();
    };
    return EncodeBatch(batch, tables, chunk_shape, allocate, PoolOf(context));
  }

 private:
  const int64_t batch_dims_;
};

Result<StreamBatch> OpenStreams(const Tensor& data) {
  const Span<const tstring> strings = Values<tstring>(data);
  std::vector<Bytes> streams(strings.size());
  std::transform(strings.begin(), strings.end(), streams.begin(), BytesOf);
  return StreamBatch::Open(streams, DimsOf(data));
}

class DecodeOp : public Op {
 public:
  explicit DecodeOp(OpKernelConstruction* context)
      : Op(context), ragged_(Attr<bool>(context, "ragged")) {}

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(const auto tables, OptionalTables(context));
    TE_ASSIGN_OR_RETURN(const OptionalView indexes, OptionalIndexes(context));
    TE_ASSIGN_OR_RETURN(const DecodeRequest request, ReadRequest(context, indexes));
    TE_ASSIGN_OR_RETURN(const StreamBatch streams, OpenStreams(context->input(0)));
    TE_ASSIGN_OR_RETURN(const DecodedLayout layout, PlanDecode(streams, request));
    const Dims& splits = layout.row_splits;
    TE_RETURN_IF_ERROR(CheckIndexesRows(context, indexes, layout.shape, splits));
    TE_ASSIGN_OR_RETURN(Span<int64_t> splits_output,
                        Output<int64_t>(context, 1, {static_cast<int64_t>(splits.size())}));
    std::copy(splits.begin(), splits.end(), splits_output.begin());
    TE_ASSIGN_OR_RETURN(const Tensor* output, AllocateOutput(context, 0, layout.shape));
    const View values = ViewOf(*output);
    TE_ASSIGN_OR_RETURN(const Batch batch,
                        ragged_ ? Batch::Ragged(values, indexes, splits)
                                : Batch::Dense(values, indexes, streams.shape.size()));
    return DecodeBatch(streams, tables, batch, PoolOf(context));
  }

 private:
  Result<DecodeRequest> ReadRequest(OpKernelContext* context, const OptionalView& indexes) const {
    TE_RETURN_IF_ERROR(CheckRank(context->input(1), 0, "max_elements"));
    DecodeRequest request{{}, ragged_, Values<int64_t>(context->input(1))[0], {}};
    if (indexes) request.indexes_shape = indexes->shape;
    TE_ASSIGN_OR_RETURN(request.item_shape, OptionalItemShape(context));
    return request;
  }

  const bool ragged_;
};

class StreamInfoOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(const StreamBatch streams, OpenStreams(context->input(0)));
    const size_t rank = streams.items.empty() ? 0 : streams.items[0].grid().shape().size();
    Dims per_axis = streams.shape;
    per_axis.push_back(rank);
    TE_ASSIGN_OR_RETURN(Span<int64_t> shapes, Output<int64_t>(context, 0, per_axis));
    TE_ASSIGN_OR_RETURN(Span<tstring> dtypes, Output<tstring>(context, 1, streams.shape));
    TE_ASSIGN_OR_RETURN(Span<int64_t> versions, Output<int64_t>(context, 2, streams.shape));
    TE_ASSIGN_OR_RETURN(Span<int64_t> chunks, Output<int64_t>(context, 3, streams.shape));
    TE_ASSIGN_OR_RETURN(Span<int64_t> chunk_shapes, Output<int64_t>(context, 4, per_axis));
    for (size_t i = 0; i < streams.items.size(); ++i) {
      const ChunkGrid& grid = streams.items[i].grid();
      if (grid.shape().size() != rank) {
        return InvalidArgument("data holds streams of different ranks; pass them one at a time");
      }
      std::copy_n(grid.shape().begin(), rank, shapes.begin() + i * rank);
      std::copy_n(grid.chunk_shape().begin(), rank, chunk_shapes.begin() + i * rank);
      dtypes[i] = NameOf(streams.items[i].type());
      versions[i] = kStreamVersion;
      chunks[i] = grid.size();
    }
    return {};
  }
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>FittedTables").Device(tensorflow::DEVICE_CPU),
                        FittedTablesOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>Encode").Device(tensorflow::DEVICE_CPU), EncodeOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>Decode").Device(tensorflow::DEVICE_CPU), DecodeOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>StreamInfo").Device(tensorflow::DEVICE_CPU), StreamInfoOp);

}  // namespace
}  // namespace tf_entropy
