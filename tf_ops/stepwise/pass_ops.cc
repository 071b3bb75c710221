// The ops behind the entropy layers' `put` and `get`.

#include "tf_ops/mixture/mixture_kernels.h"
#include "tf_ops/stepwise/coder_handle.h"
#include "tf_ops/stream/latent_kernels.h"

namespace tf_entropy {
namespace {

// The shape of a pass to decode is the batch shape, and then `item`. What `item` leaves open is
// taken from the shape that the parameters broadcast to. When tracing, sizes may be unknown.
Result<Dims> PassShape(const Dims& batch, const PartialShape& item, const Dims& parameters,
                       bool tracing) {
  const auto not_given = [&] {
    return InvalidArgument("the parameters broadcast to ", FormatDims(parameters),
                           ", which does not give the shape of a pass with the batch shape ",
                           FormatDims(batch), "; pass each item's whole shape as `shape`");
  };
  Dims shape = batch;
  if (!item) {
    const auto fits = [](int64_t streams, int64_t size) {
      return size == streams || size == 1 || size == kUnknownDim || streams == kUnknownDim;
    };
    if (parameters.size() < batch.size() ||
        !std::equal(batch.begin(), batch.end(), parameters.begin(), fits)) {
      return not_given();
    }
    shape.insert(shape.end(), parameters.begin() + batch.size(), parameters.end());
    return shape;
  }
  size_t from_end = item->size();
  for (int64_t size : *item) {
    if (size == kUnknownDim && from_end <= parameters.size()) {
      size = parameters[parameters.size() - from_end];
      if (tracing && size == 1) size = kUnknownDim;  // A tensor in `shape` may turn out larger.
    }
    if (size == kUnknownDim && !tracing) return not_given();
    shape.push_back(size);
    --from_end;
  }
  return shape;
}

// A misfit is left for the decoder to name.
Dims Widened(const Dims& shape, const Dims& other) {
  return BroadcastShapes(shape, other).value_or(shape);
}

Status InferPut(InferenceContext* context, const PartialShape& values) {
  TE_RETURN_IF_ERROR(CheckInputRank(context, "encoder", 0));
  context->set_output(0, context->Scalar());
  SetOutputShape(context, 1, values);
  return CheckOperandShape(InputShape(context, "where"), "where", values, "values");
}

// `parameters` does not cover the inputs that are named in `others`.
Status InferGet(InferenceContext* context, PartialShape parameters,
                std::initializer_list<const char*> others) {
  TE_RETURN_IF_ERROR(CheckInputRank(context, "decoder", 0));
  context->set_output(0, context->Scalar());
  for (const char* name : others) {
    TE_ASSIGN_OR_RETURN(const bool given, HasInput(context, name));
    const PartialShape other = InputShape(context, name);
    if (given) parameters = parameters && other ? Widened(*parameters, *other) : PartialShape();
  }
  TE_ASSIGN_OR_RETURN(const auto batch,
                      AttrOf<tensorflow::PartialTensorShape>(context, "batch_shape"));
  TE_ASSIGN_OR_RETURN(const bool has_item, HasInput(context, "shape"));
  TE_ASSIGN_OR_RETURN(const PartialShape item, OptionalItemShape(context));
  PartialShape shape;
  if (!batch.unknown_rank() && (has_item ? item : parameters)) {
    const auto sizes = batch.dim_sizes();
    TE_ASSIGN_OR_RETURN(shape, PassShape(Dims(sizes.begin(), sizes.end()), item,
                                         parameters.value_or(Dims()), /*tracing=*/true));
  }
  SetOutputShape(context, 1, shape);
  return {};
}

Result<PartialShape> KnownLatentsShape(InferenceContext* context, const PartialShape& y) {
  TE_RETURN_IF_ERROR(CheckInputRank(context, "tables", 0));
  TE_ASSIGN_OR_RETURN(const std::optional<Latents> latents, KnownLatents(context));
  if (!y || !latents) return PartialShape();
  TE_ASSIGN_OR_RETURN(Dims shape, LatentsShape(*y, *latents));
  return PartialShape(std::move(shape));
}

Status InferPutLatents(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const auto shape, KnownLatentsShape(context, InputShape(context, "y")));
  return InferPut(context, shape);
}

Status InferGetLatents(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const auto shape, KnownLatentsShape(context, Dims()));
  return InferGet(context, shape, {"indexes", "where"});
}

Status InferPutMixture(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const auto shape, KnownMixtureShape(context, InputShape(context, "y")));
  return InferPut(context, shape);
}

Status InferGetMixture(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const auto shape, KnownMixtureShape(context, Dims()));
  return InferGet(context, shape, {"where"});
}

#define TE_PUT()                       \
  Input("encoder: variant")            \
      .Input("y: T")                   \
      .Output("next_encoder: variant") \
      .Attr("T: {float, double}")      \
      .SetIsStateful()

#define TE_GET()                       \
  Input("decoder: variant")            \
      .TE_OPTIONAL_ITEM_SHAPE()        \
      .Output("next_decoder: variant") \
      .Attr("batch_shape: shape")      \
      .SetIsStateful()

REGISTER_OP("TfEntropy>StepEncoderPutLatents")
    .TE_PUT()
    .TE_LATENT_MODEL()
    .Output("y_hat: T")
    .SetShapeFn(ShapeFn<InferPutLatents>)
    .Doc("Appends what CompressLatents codes. Its shape starts with the encoder's batch shape.");

REGISTER_OP("TfEntropy>StepDecoderGetLatents")
    .TE_GET()
    .TE_LATENT_MODEL()
    .Output("y_hat: dtype")
    .Attr("dtype: {float, double}")
    .SetShapeFn(ShapeFn<InferGetLatents>)
    .Doc(R"(Undoes StepEncoderPutLatents.

shape: Each item's. Where it is absent or -1, the parameters give it.
batch_shape: What is known of the decoder's, for shape inference.
)");

REGISTER_OP("TfEntropy>StepEncoderPutMixture")
    .TE_PUT()
    .TE_MIXTURE_MODEL()
    .Output("values: int32")
    .SetShapeFn(ShapeFn<InferPutMixture>)
    .Doc("Appends what MixtureEncodeV2 codes, and gives the values in steps.");

REGISTER_OP("TfEntropy>StepDecoderGetMixture")
    .TE_GET()
    .TE_MIXTURE_MODEL()
    .Output("values: int32")
    .SetShapeFn(ShapeFn<InferGetMixture>)
    .Doc("Undoes StepEncoderPutMixture. The shapes are as in StepDecoderGetLatents.");

// Calls get(decoder, values) with output 1, in the shape of the pass.
template <typename Get>
Status GetPass(OpKernelContext* context, Dims parameters, const OptionalView& where,
               const Get& get) {
  if (where) parameters = Widened(parameters, where->shape);
  TE_ASSIGN_OR_RETURN(const PartialShape item, OptionalItemShape(context));
  return WithCoder<StepDecoder>(context, Use::kStep, [&](StepDecoder& decoder) -> Status {
    TE_ASSIGN_OR_RETURN(const Dims shape,
                        PassShape(decoder.batch_shape(), item, parameters, /*tracing=*/false));
    TE_ASSIGN_OR_RETURN(Tensor * values, AllocateOutput(context, 1, shape));
    return get(decoder, *values);
  });
}

class PutLatentsOp : public LatentsOp {
 public:
  using LatentsOp::LatentsOp;

  Status Run(OpKernelContext* context) override {
    TablePass pass = {{ViewOf(Input(context, "y"))}, {}};
    const View& y = pass.operands.values;
    TE_ASSIGN_OR_RETURN(pass.tables, ReadModel(context, y.type, pass.operands));
    TE_ASSIGN_OR_RETURN(const Dims shape, LatentsShape(y.shape, *pass.operands.latents));
    TE_ASSIGN_OR_RETURN(const Tensor* y_hat, AllocateOutput(context, 1, shape));
    return WithCoder<StepEncoder>(context, Use::kStep, [&](StepEncoder& encoder) {
      return encoder.Put(pass, ViewOf(*y_hat), PoolOf(context));
    });
  }
};

class GetLatentsOp : public LatentsOp {
 public:
  using LatentsOp::LatentsOp;

  Status Run(OpKernelContext* context) override {
    TablePass pass = {};
    Operands& operands = pass.operands;
    TE_ASSIGN_OR_RETURN(pass.tables, ReadModel(context, DTypeOf(output_type(1)), operands));
    TE_ASSIGN_OR_RETURN(Dims shape, LatentsShape({}, *operands.latents));
    if (operands.indexes) shape = Widened(shape, operands.indexes->shape);
    return GetPass(context, std::move(shape), operands.latents->where,
                   [&](StepDecoder& decoder, Tensor& y_hat) {
                     operands.values = ViewOf(y_hat);
                     return decoder.Get(pass, PoolOf(context));
                   });
  }
};

class PutMixtureOp : public MixtureOp {
 public:
  using MixtureOp::MixtureOp;

  Status Run(OpKernelContext* context) override {
    const View y = ViewOf(Input(context, "y"));
    TE_ASSIGN_OR_RETURN(const MixtureModel model, Model(context));
    TE_ASSIGN_OR_RETURN(Dims shape, ShapeToEncode(y, model));
    shape.pop_back();
    TE_ASSIGN_OR_RETURN(Span<int32_t> values, Output<int32_t>(context, 1, shape));
    return WithCoder<StepEncoder>(context, Use::kStep, [&](StepEncoder& encoder) {
      return encoder.Put(y, model, values, PoolOf(context));
    });
  }
};

class GetMixtureOp : public MixtureOp {
 public:
  using MixtureOp::MixtureOp;

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(const MixtureModel model, Model(context));
    TE_ASSIGN_OR_RETURN(Dims shape, MixtureShape(model));
    shape.pop_back();
    return GetPass(context, std::move(shape), model.where, [&](StepDecoder& decoder, Tensor& out) {
      return decoder.Get(model, DimsOf(out), MutableValues<int32_t>(out), PoolOf(context));
    });
  }
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>StepEncoderPutLatents").Device(tensorflow::DEVICE_CPU),
                        PutLatentsOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>StepDecoderGetLatents").Device(tensorflow::DEVICE_CPU),
                        GetLatentsOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>StepEncoderPutMixture").Device(tensorflow::DEVICE_CPU),
                        PutMixtureOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>StepDecoderGetMixture").Device(tensorflow::DEVICE_CPU),
                        GetMixtureOp);

}  // namespace
}  // namespace tf_entropy
