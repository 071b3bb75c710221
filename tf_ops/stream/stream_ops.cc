#include <algorithm>

#include "kernels/fit/fit_tables.h"
#include "kernels/tensor/broadcast.h"
#include "tf_ops/stream/stream_support.h"

namespace tf_entropy {
namespace {

#define TE_OPTIONAL_INDEXES_ROW_SPLITS()                      \
  Input("indexes_row_splits: num_indexes_row_splits * int64") \
      .Attr("num_indexes_row_splits: int >= 0")

#define TE_OPTIONAL_BASE_AND_ROW_SPLITS()                    \
  TE_OPTIONAL_BASE()                                         \
      .Input("base_row_splits: num_base_row_splits * int64") \
      .Attr("num_base_row_splits: int >= 0 = 0")

Status CheckIndexes(InferenceContext* context, const PartialShape& values) {
  TE_RETURN_IF_ERROR(HasInput(context, "indexes").status());
  return CheckOperandShape(InputShape(context, "indexes"), "indexes", values, "values");
}

Status CheckValuesAndIndexes(InferenceContext* context) {
  TE_RETURN_IF_ERROR(CheckInputRank(context, "row_splits", 1));
  return CheckIndexes(context, InputShape(context, "values"));
}

Status InferFittedTables(InferenceContext* context) {
  context->set_output(0, context->Scalar());
  return CheckValuesAndIndexes(context);
}

Status InferEncode(InferenceContext* context) {
  int64_t batch_dims = 0;
  TE_RETURN_IF_ERROR(FromTf(context->GetAttr("batch_dims", &batch_dims)));
  TE_RETURN_IF_ERROR(CheckInputRank(context, "chunk_shape", 1));
  TE_RETURN_IF_ERROR(CheckInputRank(context, "tables", 0));
  TE_RETURN_IF_ERROR(CheckInputRank(context, "tolerance", 0));
  TE_RETURN_IF_ERROR(CheckValuesAndIndexes(context));
  if (*HasInput(context, "row_splits")) {
    const int64_t splits = InputShape(context, "row_splits").value_or(Dims{kUnknownDim})[0];
    SetOutputShape(context, 0, Dims{splits > 0 ? splits - 1 : kUnknownDim});
    return {};
  }
  const Dims unknown(std::clamp<int64_t>(batch_dims, 0, kMaxRank), kUnknownDim);
  TE_ASSIGN_OR_RETURN(const Batch batch,
                      Batch::Dense(InputShape(context, "values").value_or(unknown), batch_dims));
  SetOutputShape(context, 0, batch.shape());
  return {};
}

Status InferDecode(InferenceContext* context) {
  bool ragged = false;
  TE_RETURN_IF_ERROR(FromTf(context->GetAttr("ragged", &ragged)));
  if (ragged) TE_RETURN_IF_ERROR(CheckInputRank(context, "data", 1));
  TE_RETURN_IF_ERROR(CheckInputRank(context, "max_elements", 0));
  TE_RETURN_IF_ERROR(CheckInputRank(context, "tables", 0));
  const PartialShape data = InputShape(context, "data");
  TE_ASSIGN_OR_RETURN(const PartialShape item, OptionalItemShape(context));
  PartialShape values;
  if (ragged && item) {
    if (item->empty()) return InvalidArgument("with ragged=True, shape needs at least one axis");
    values = item;
    values->front() = kUnknownDim;
  } else if (data && item) {
    values = data;
    values->insert(values->end(), item->begin(), item->end());
  }
  TE_RETURN_IF_ERROR(CheckIndexes(context, values));
  SetOutputShape(context, 0, values ? values : InputShape(context, "base"));
  const bool rows_known = ragged && data && data->front() != kUnknownDim;
  SetOutputShape(context, 1, Dims{!ragged ? 0 : rows_known ? data->front() + 1 : kUnknownDim});
  return {};
}

Status InferStreamInfo(InferenceContext* context) {
  const PartialShape data = InputShape(context, "data");
  PartialShape per_axis = data;
  if (per_axis) per_axis->push_back(kUnknownDim);
  for (int output : {0, 4}) SetOutputShape(context, output, per_axis);
  for (int output : {1, 2, 3}) SetOutputShape(context, output, data);
  return {};
}

Status InferEncodedTypes(InferenceContext* context) {
  SetOutputShape(context, 0, Dims{kUnknownDim});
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
    .TE_OPTIONAL_BASE_AND_ROW_SPLITS()
    .Output("data: string")
    .Attr("T: type")
    .Attr("num_row_splits: int >= 0")
    .Attr("batch_dims: int = 0")
    .Attr("bare: bool = false")
    .SetShapeFn(ShapeFn<InferEncode>)
    .Doc(R"(Writes one stream for each item of a batch. Each list input holds one tensor or none.

values: Integers that fit int32, or without `tables` any integers, floats or bools.
chunk_shape: One size for each axis of an item, or -1 for all of it. If empty, chunks are picked
  from the item's shape.
tables: If absent, each stream fits and carries its own.
indexes: The table of each value. Broadcasts to `values`.
row_splits: Divides the first axis into the items, in place of `batch_dims`.
indexes_row_splits: Those of ragged indexes, which must equal `row_splits`.
base: An earlier version of `values`, in its shape and type. Not with `tables`.
base_row_splits: Those of a ragged base, which must equal `row_splits`.
bare: Writes no header and no check. Needs `tables`.
)");

REGISTER_OP("TfEntropy>EncodeWithin")
    .Input("values: T")
    .Input("chunk_shape: int64")
    .Input("tolerance: double")
    .TE_OPTIONAL_INDEXES()
    .Input("row_splits: num_row_splits * int64")
    .TE_OPTIONAL_INDEXES_ROW_SPLITS()
    .TE_OPTIONAL_BASE_AND_ROW_SPLITS()
    .Output("data: string")
    .Attr("T: type")
    .Attr("num_row_splits: int >= 0")
    .Attr("batch_dims: int = 0")
    .SetShapeFn(ShapeFn<InferEncode>)
    .Doc("Encode, for floats that may each come back changed by at most `tolerance`.");

REGISTER_OP("TfEntropy>Decode")
    .Input("data: string")
    .Input("max_elements: int64")
    .TE_OPTIONAL_ITEM_SHAPE()
    .TE_OPTIONAL_TABLES()
    .TE_OPTIONAL_INDEXES()
    .TE_OPTIONAL_INDEXES_ROW_SPLITS()
    .TE_OPTIONAL_BASE_AND_ROW_SPLITS()
    .Output("values: dtype")
    .Output("row_splits: int64")
    .Attr("dtype: type = DT_INT32")
    .Attr("ragged: bool = false")
    .Attr("bare: bool = false")
    .SetShapeFn(ShapeFn<InferDecode>)
    .Doc(
        R"(Returns the values that were encoded, or fails. Each list input holds one tensor or none.

max_elements: The most values that all streams together may hold.
shape: The shape that each item must have, with -1 for any size.
row_splits: Empty unless `ragged`, which joins the items along their first axis.
dtype: For integers, any integer type that holds them. Otherwise the type that was encoded.
bare: As in Encode. Needs the whole `shape`.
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

REGISTER_OP("TfEntropy>EncodedTypes")
    .Input("data: string")
    .Output("dtypes: string")
    .SetShapeFn(ShapeFn<InferEncodedTypes>)
    .Doc("The names of the types that the streams were encoded from, each once.");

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

// Likewise.
Status CheckBaseRows(OpKernelContext* context, const OptionalView& base, const Dims& row_splits) {
  TE_ASSIGN_OR_RETURN(const Tensor* ragged, OptionalInput(context, "base_row_splits"));
  TE_ASSIGN_OR_RETURN(const Dims splits,
                      ragged ? IntegerVector(*ragged, "base_row_splits") : Dims());
  if (!base || splits == row_splits) return {};
  if (row_splits.empty()) return InvalidArgument("base is ragged, but the values are not");
  return InvalidArgument("base must be ragged, with the row lengths of the values");
}

// The values and their indexes, and how they divide into items.
struct Inputs {
  static Result<Inputs> Read(OpKernelContext* context, int64_t batch_dims) {
    TE_RETURN_IF_ERROR(CheckValueType(Input(context, "values").dtype(), "values"));
    Operands operands = {ViewOf(Input(context, "values"))};
    const Dims& shape = operands.values.shape;
    TE_ASSIGN_OR_RETURN(operands.indexes, OptionalInputView(context, "indexes"));
    TE_ASSIGN_OR_RETURN(const Tensor* ragged, OptionalInput(context, "row_splits"));
    TE_ASSIGN_OR_RETURN(const Dims splits, ragged ? IntegerVector(*ragged, "row_splits") : Dims());
    TE_RETURN_IF_ERROR(CheckIndexesRows(context, operands.indexes, shape, splits));
    TE_ASSIGN_OR_RETURN(Batch batch, ragged ? Batch::Ragged(shape, Values<int64_t>(*ragged))
                                            : Batch::Dense(shape, batch_dims));
    return Inputs{std::move(operands), std::move(batch), splits};
  }

  Operands operands;
  Batch batch;
  Dims row_splits;
};

class FittedTablesOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(const Inputs inputs, Inputs::Read(context, 0));
    TE_ASSIGN_OR_RETURN(const Operands all, inputs.operands.ForEncoding());
    return OutputTables(context, FitTables(all.values, all.indexes, PoolOf(context)));
  }
};

template <bool kWithin>
class EncodeOp : public Op {
 public:
  explicit EncodeOp(OpKernelConstruction* context)
      : Op(context),
        batch_dims_(Attr<int64_t>(context, "batch_dims")),
        bare_(!kWithin && Attr<bool>(context, "bare")) {}

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(Inputs inputs, Inputs::Read(context, batch_dims_));
    TE_ASSIGN_OR_RETURN(inputs.operands.base, OptionalBase(context));
    TE_RETURN_IF_ERROR(CheckBaseRows(context, inputs.operands.base, inputs.row_splits));
    EncodeOptions options;
    options.bare = bare_;
    TE_ASSIGN_OR_RETURN(options.chunk_shape,
                        IntegerVector(Input(context, "chunk_shape"), "chunk_shape"));
    if (kWithin) {
      const Tensor& tolerance = Input(context, "tolerance");
      TE_RETURN_IF_ERROR(CheckRank(tolerance, 0, "tolerance"));
      options.tolerance = Values<double>(tolerance)[0];
    } else {
      TE_ASSIGN_OR_RETURN(options.tables, OptionalTables(context));
    }
    return OutputStreams(context, inputs.batch, inputs.operands, options);
  }

 private:
  const int64_t batch_dims_;
  const bool bare_;
};

class DecodeOp : public Op {
 public:
  explicit DecodeOp(OpKernelConstruction* context)
      : Op(context), ragged_(Attr<bool>(context, "ragged")), bare_(Attr<bool>(context, "bare")) {}

  Status Run(OpKernelContext* context) override { return WithAdvice(Decode(context)); }

 private:
  Status Decode(OpKernelContext* context) const {
    TE_RETURN_IF_ERROR(CheckValueType(context->expected_output_dtype(0), "dtype"));
    TE_ASSIGN_OR_RETURN(SharedTables tables, OptionalTables(context));
    TE_ASSIGN_OR_RETURN(const OptionalView indexes, OptionalInputView(context, "indexes"));
    TE_ASSIGN_OR_RETURN(BatchRequest request, ReadBatchRequest(context, ragged_, bare_));
    TE_ASSIGN_OR_RETURN(const OptionalView base, OptionalBase(context));
    if (base || indexes) request.parameters_shape = (base ? base : indexes)->shape;
    const Tensor& data = Input(context, "data");
    TE_ASSIGN_OR_RETURN(const BatchDecoder decoder,
                        BatchDecoder::Open(StringsOf(data), DimsOf(data), request));
    const Dims& splits = decoder.row_splits();
    TE_RETURN_IF_ERROR(CheckIndexesRows(context, indexes, decoder.shape(), splits));
    TE_RETURN_IF_ERROR(CheckBaseRows(context, base, splits));
    TE_ASSIGN_OR_RETURN(Span<int64_t> splits_output,
                        Output<int64_t>(context, 1, {static_cast<int64_t>(splits.size())}));
    std::copy(splits.begin(), splits.end(), splits_output.begin());
    TE_ASSIGN_OR_RETURN(const Tensor* output, AllocateOutput(context, 0, decoder.shape()));
    return decoder.Decode({std::move(tables), &CarriedCodebooks()},
                          {ViewOf(*output), indexes, {}, base}, PoolOf(context));
  }

  const bool ragged_, bare_;
};

class StreamInfoOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    const Tensor& data = Input(context, "data");
    const Dims batch = DimsOf(data);
    const Result<std::vector<StreamReader>> streams = OpenStreams(StringsOf(data), batch);
    TE_RETURN_IF_ERROR(WithAdvice(streams.status()));
    const size_t rank = streams->empty() ? 0 : streams->front().grid().shape().size();
    Dims per_axis = batch;
    per_axis.push_back(rank);
    TE_ASSIGN_OR_RETURN(Span<int64_t> shapes, Output<int64_t>(context, 0, per_axis));
    TE_ASSIGN_OR_RETURN(Span<tstring> dtypes, Output<tstring>(context, 1, batch));
    TE_ASSIGN_OR_RETURN(Span<int64_t> versions, Output<int64_t>(context, 2, batch));
    TE_ASSIGN_OR_RETURN(Span<int64_t> chunks, Output<int64_t>(context, 3, batch));
    TE_ASSIGN_OR_RETURN(Span<int64_t> chunk_shapes, Output<int64_t>(context, 4, per_axis));
    for (size_t i = 0; i < streams->size(); ++i) {
      const Header& header = (*streams)[i].header();
      if (header.grid.shape().size() != rank) {
        return InvalidArgument("data holds streams of different ranks; pass them one at a time");
      }
      std::copy_n(header.grid.shape().begin(), rank, shapes.begin() + i * rank);
      std::copy_n(header.grid.chunk_shape().begin(), rank, chunk_shapes.begin() + i * rank);
      SetString(dtypes[i], NameOf(header.type));
      versions[i] = header.version;
      chunks[i] = header.grid.size();
    }
    return {};
  }
};

class EncodedTypesOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    const Tensor& data = Input(context, "data");
    const Result<std::vector<DType>> types = EncodedTypes(StringsOf(data), DimsOf(data));
    TE_RETURN_IF_ERROR(WithAdvice(types.status()));
    TE_ASSIGN_OR_RETURN(Span<tstring> names,
                        Output<tstring>(context, 0, {static_cast<int64_t>(types->size())}));
    for (int64_t i = 0; i < names.size(); ++i) SetString(names[i], NameOf((*types)[i]));
    return {};
  }
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>FittedTables").Device(tensorflow::DEVICE_CPU),
                        FittedTablesOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>Encode").Device(tensorflow::DEVICE_CPU), EncodeOp<false>);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>EncodeWithin").Device(tensorflow::DEVICE_CPU),
                        EncodeOp<true>);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>Decode").Device(tensorflow::DEVICE_CPU), DecodeOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>StreamInfo").Device(tensorflow::DEVICE_CPU), StreamInfoOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>EncodedTypes").Device(tensorflow::DEVICE_CPU),
                        EncodedTypesOp);

}  // namespace
}  // namespace tf_entropy
