// The ops behind the entropy layers' `compress` and `decompress`.

#include "kernels/tensor/broadcast.h"
#include "tf_ops/stream/latent_kernels.h"

namespace tf_entropy {
namespace {

Status NoBatchAxis() { return InvalidArgument("y is a scalar; its first axis must be the batch"); }

Status InferCompress(InferenceContext* context) {
  TE_RETURN_IF_ERROR(CheckInputRank(context, "tables", 0));
  TE_ASSIGN_OR_RETURN(const std::optional<Latents> latents, KnownLatents(context));
  const PartialShape y = InputShape(context, "y");
  Dims shape = {kUnknownDim};
  if (y && latents) {
    TE_ASSIGN_OR_RETURN(shape, LatentsShape(*y, *latents));
    if (shape.empty()) return NoBatchAxis();
    TE_RETURN_IF_ERROR(CheckOperandShape(InputShape(context, "where"), "where", shape, "values"));
  }
  SetOutputShape(context, 0, Dims{shape[0]});
  return {};
}

Status InferDecompress(InferenceContext* context) {
  TE_RETURN_IF_ERROR(CheckInputRank(context, "max_elements", 0));
  TE_RETURN_IF_ERROR(CheckInputRank(context, "tables", 0));
  TE_ASSIGN_OR_RETURN(const PartialShape item, OptionalItemShape(context));
  PartialShape values = item ? InputShape(context, "strings") : std::nullopt;
  if (values) values->insert(values->end(), item->begin(), item->end());
  for (const char* name : {"scale", "loc", "step", "where", "indexes"}) {
    TE_RETURN_IF_ERROR(CheckOperandShape(InputShape(context, name), name, values, "values"));
  }
  SetOutputShape(context, 0, values);
  return {};
}

REGISTER_OP("TfEntropy>CompressLatents")
    .Input("y: T")
    .TE_LATENT_MODEL()
    .Attr("bare: bool = false")
    .Output("strings: string")
    .Attr("T: {float, double}")
    .SetShapeFn(ShapeFn<InferCompress>)
    .Doc(R"(Encodes `round((y - loc) / step)`, a string for each item of the first axis.

Each list input holds one tensor or none. `y`, `scale`, `loc` and `step` broadcast together.

scale: Picks the tables: ScaleIndexes of `scale / step`, with `low` and `high`. If absent, `indexes` does.
where: Values outside it are neither coded nor checked.
tables: If absent, those of `distribution` for each scale from `low` to `high`.
bare: As in Encode.
)");

REGISTER_OP("TfEntropy>DecompressLatents")
    .Input("strings: string")
    .Input("max_elements: int64")
    .TE_OPTIONAL_ITEM_SHAPE()
    .TE_LATENT_MODEL()
    .Attr("bare: bool = false")
    .Output("y_hat: dtype")
    .Attr("dtype: {float, double}")
    .SetShapeFn(ShapeFn<InferDecompress>)
    .Doc("Undoes CompressLatents: `symbols * step + loc`, and 0 outside `where`. See Decode too.");

class WholeStreamsOp : public LatentsOp {
 public:
  explicit WholeStreamsOp(OpKernelConstruction* context)
      : LatentsOp(context), bare_(Attr<bool>(context, "bare")) {}

 protected:
  const bool bare_;
};

class CompressLatentsOp : public WholeStreamsOp {
 public:
  using WholeStreamsOp::WholeStreamsOp;

  Status Run(OpKernelContext* context) override {
    Operands operands = {ViewOf(Input(context, "y"))};
    TE_ASSIGN_OR_RETURN(SharedTables tables, ReadModel(context, operands.values.type, operands));
    TE_ASSIGN_OR_RETURN(const Dims shape, LatentsShape(operands.values.shape, *operands.latents));
    if (shape.empty()) return NoBatchAxis();
    return OutputStreams(context, *Batch::Dense(shape, 1), operands,
                         {std::move(tables), {}, {}, bare_});
  }
};

class DecompressLatentsOp : public WholeStreamsOp {
 public:
  using WholeStreamsOp::WholeStreamsOp;

  Status Run(OpKernelContext* context) override {
    Operands operands = {};
    TE_ASSIGN_OR_RETURN(SharedTables tables, ReadModel(context, DTypeOf(output_type(0)), operands));
    TE_ASSIGN_OR_RETURN(BatchRequest request, ReadBatchRequest(context, /*ragged=*/false, bare_));
    const Tensor& strings = Input(context, "strings");
    if (strings.NumElements() == 0) {
      TE_ASSIGN_OR_RETURN(request.parameters_shape, ShapeOfEmptyBatch(operands));
    }
    auto opened = BatchDecoder::Open(StringsOf(strings), DimsOf(strings), request);
    if (const Status& status = opened.status(); status.cause() == Status::kNotAStream)
      return status.Reworded(status.message() + " (not from compress, or written with bare=True)");
    TE_ASSIGN_OR_RETURN(const BatchDecoder decoder, std::move(opened));
    TE_ASSIGN_OR_RETURN(const Tensor* y_hat, AllocateOutput(context, 0, decoder.shape()));
    operands.values = ViewOf(*y_hat);
    const Status status =
        decoder.Decode({std::move(tables), &CarriedCodebooks()}, operands, PoolOf(context));
    if (status.cause() != Status::kTablesDiffer) return status;
    return status.Reworded(status.message() +
                           (operands.latents->scale
                                ? " (the indexes come from scale, step and where, and the tables "
                                  "from the layer's kind and scale_range)"
                                : " (the indexes are the channels inside where, and the tables "
                                  "come from the layer's weights)"));
  }

 private:
  // With no string to tell the shape, it is that of the parameters, with a batch axis if they lack
  // one.
  static Result<Dims> ShapeOfEmptyBatch(const Operands& operands) {
    TE_ASSIGN_OR_RETURN(
        Dims shape,
        LatentsShape(operands.indexes ? operands.indexes->shape : Dims(), *operands.latents));
    if (const OptionalView& where = operands.latents->where) {
      shape = BroadcastShapes(shape, where->shape).value_or(shape);  // Decode names a mismatch.
    }
    if (!shape.empty() && shape[0] > 1) shape.insert(shape.begin(), 1);
    return shape;
  }
};

Status InferRounded(InferenceContext* context) {
  SetOutputShape(context, 0, InputShape(context, "y"));
  return CheckBroadcast(InputShape(context, "loc"), "loc", InputShape(context, "y"), "y");
}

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

class RoundLatentsOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    const View y = ViewOf(Input(context, "y"));
    TE_ASSIGN_OR_RETURN(Span<int32_t> symbols, Output<int32_t>(context, 0, y.shape));
    return RoundLatents(y, ViewOf(Input(context, "loc")), symbols.data(), PoolOf(context));
  }
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>RoundLatents").Device(tensorflow::DEVICE_CPU),
                        RoundLatentsOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>CompressLatents").Device(tensorflow::DEVICE_CPU),
                        CompressLatentsOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>DecompressLatents").Device(tensorflow::DEVICE_CPU),
                        DecompressLatentsOp);

}  // namespace
}  // namespace tf_entropy
