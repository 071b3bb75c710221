#include "tf_ops/stepwise/coder_handle.h"

namespace tf_entropy {
namespace {

template <typename Coder>
Status SetFirstHandle(OpKernelContext* context, Result<Coder> coder) {
  TE_RETURN_IF_ERROR(coder.status());
  using Shared = typename Handle<Coder>::Shared;
  return SetHandle<Coder>(context, {std::make_shared<Shared>(std::move(*coder))});
}

// Calls `action` with the values of a float32 or float64 tensor.
template <typename Action>
Status WithMasses(const Tensor& pmf, const Action& action) {
  return pmf.dtype() == tensorflow::DT_FLOAT ? action(Values<float>(pmf))
                                             : action(Values<double>(pmf));
}

Status InferPut(InferenceContext* context) {
  TE_RETURN_IF_ERROR(CheckInputRank(context, "encoder", 0));
  context->set_output(0, context->Scalar());
  return StepShape(InputShape(context, "pmf"), InputShape(context, "symbols")).status();
}

Status InferGet(InferenceContext* context) {
  TE_RETURN_IF_ERROR(CheckInputRank(context, "decoder", 0));
  context->set_output(0, context->Scalar());
  TE_ASSIGN_OR_RETURN(const PartialShape shape, StepShape(InputShape(context, "pmf")));
  SetOutputShape(context, 1, shape);
  return {};
}

// Every op is stateful. Otherwise the graph optimizer would merge two new coders into one, or fold
// one into a constant that all calls of a function share.

REGISTER_OP("TfEntropy>StepEncoderCreate")
    .Input("batch_shape: int64")
    .Output("encoder: variant")
    .SetIsStateful()
    .SetShapeFn(tensorflow::shape_inference::ScalarShape)
    .Doc("Starts one empty stream for each element of `batch_shape`. `encoder` is a scalar.");

REGISTER_OP("TfEntropy>StepEncoderPut")
    .Input("encoder: variant")
    .Input("symbols: Tsymbols")
    .Input("pmf: T")
    .Output("next_encoder: variant")
    .Attr("Tsymbols: {int32, int64}")
    .Attr("T: {float, double}")
    .SetIsStateful()
    .SetShapeFn(ShapeFn<InferPut>)
    .Doc(R"(Appends symbols to each stream, in row-major order.

`symbols` has the batch shape and then any shape. `pmf` has one axis more, of finite weights that
are not negative and not all zero. After success, only `next_encoder` may be used.)");

REGISTER_OP("TfEntropy>StepEncoderFinish")
    .Input("encoder: variant")
    .Output("data: string")
    .SetIsStateful()
    .SetShapeFn(tensorflow::shape_inference::UnknownShape)
    .Doc("The streams written so far, in the batch shape.");

REGISTER_OP("TfEntropy>StepDecoderCreate")
    .Input("data: string")
    .Output("decoder: variant")
    .SetIsStateful()
    .SetShapeFn(tensorflow::shape_inference::ScalarShape)
    .Doc("Opens streams, whose shape is the batch shape. Fails if one is damaged.");

REGISTER_OP("TfEntropy>StepDecoderGet")
    .Input("decoder: variant")
    .Input("pmf: T")
    .Output("next_decoder: variant")
    .Output("symbols: int32")
    .Attr("T: {float, double}")
    .SetIsStateful()
    .SetShapeFn(ShapeFn<InferGet>)
    .Doc("Reads a symbol for each row of `pmf`. After success, only `next_decoder` may be used.");

REGISTER_OP("TfEntropy>StepDecoderRemaining")
    .Input("decoder: variant")
    .Output("remaining: int64")
    .SetIsStateful()
    .SetShapeFn(tensorflow::shape_inference::UnknownShape)
    .Doc("How many symbols and values of passes are left in each stream, in the batch shape.");

REGISTER_OP("TfEntropy>StepDecoderFinish")
    .Input("decoder: variant")
    .SetIsStateful()
    .SetShapeFn(tensorflow::shape_inference::NoOutputs)
    .Doc("Fails unless all symbols were read, each with the probability that it was written with.");

Status CreateEncoder(OpKernelContext* context) {
  TE_ASSIGN_OR_RETURN(const Dims batch_shape,
                      IntegerVector(Input(context, "batch_shape"), "batch_shape"));
  return SetFirstHandle(context, StepEncoder::Create(batch_shape));
}

Status Put(OpKernelContext* context) {
  const Tensor &symbols = Input(context, "symbols"), &pmf = Input(context, "pmf");
  const Dims pmf_shape = DimsOf(pmf);
  TE_RETURN_IF_ERROR(StepShape(pmf_shape, DimsOf(symbols)).status());
  return WithCoder<StepEncoder>(context, Use::kStep, [&](StepEncoder& encoder) {
    return WithMasses(pmf, [&](auto masses) {
      return symbols.dtype() == tensorflow::DT_INT32
                 ? encoder.Put(Values<int32_t>(symbols), masses, pmf_shape, PoolOf(context))
                 : encoder.Put(Values<int64_t>(symbols), masses, pmf_shape, PoolOf(context));
    });
  });
}

Status FinishEncoder(OpKernelContext* context) {
  return WithCoder<StepEncoder>(context, Use::kLook, [&](const StepEncoder& encoder) -> Status {
    TE_ASSIGN_OR_RETURN(Span<tstring> data, Output<tstring>(context, 0, encoder.batch_shape()));
    const Executor pool = PoolOf(context);
    return pool.TryEach(data.size(), [&](int64_t i, int) {
      SetString(data[i], encoder.Finish(i, pool));
      return Status();
    });
  });
}

Status CreateDecoder(OpKernelContext* context) {
  std::vector<Bytes> data;
  for (const tstring& stream : Values<tstring>(Input(context, "data")))
    data.push_back(BytesOf(stream));
  return SetFirstHandle(context, StepDecoder::Create(data, DimsOf(Input(context, "data"))));
}

Status Get(OpKernelContext* context) {
  const Tensor& pmf = Input(context, "pmf");
  const Dims pmf_shape = DimsOf(pmf);
  TE_ASSIGN_OR_RETURN(const PartialShape shape, StepShape(pmf_shape));
  TE_ASSIGN_OR_RETURN(Span<int32_t> symbols, Output<int32_t>(context, 1, *shape));
  return WithCoder<StepDecoder>(context, Use::kStep, [&](StepDecoder& decoder) {
    return WithMasses(
        pmf, [&](auto masses) { return decoder.Get(masses, pmf_shape, symbols, PoolOf(context)); });
  });
}

Status Remaining(OpKernelContext* context) {
  return WithCoder<StepDecoder>(context, Use::kLook, [&](const StepDecoder& decoder) -> Status {
    TE_ASSIGN_OR_RETURN(Span<int64_t> counts, Output<int64_t>(context, 0, decoder.batch_shape()));
    for (int64_t i = 0; i < counts.size(); ++i) counts[i] = decoder.Remaining(i);
    return {};
  });
}

Status FinishDecoder(OpKernelContext* context) {
  return WithCoder<StepDecoder>(context, Use::kLook,
                                [](const StepDecoder& decoder) { return decoder.Finish(); });
}

template <Status (*kRun)(OpKernelContext*)>
class StepOp : public Op {
 public:
  using Op::Op;
  Status Run(OpKernelContext* context) override { return kRun(context); }
};

#define REGISTER_STEP_KERNEL(name, run) \
  REGISTER_KERNEL_BUILDER(Name(name).Device(tensorflow::DEVICE_CPU), StepOp<run>)

REGISTER_STEP_KERNEL("TfEntropy>StepEncoderCreate", CreateEncoder);
REGISTER_STEP_KERNEL("TfEntropy>StepEncoderPut", Put);
REGISTER_STEP_KERNEL("TfEntropy>StepEncoderFinish", FinishEncoder);
REGISTER_STEP_KERNEL("TfEntropy>StepDecoderCreate", CreateDecoder);
REGISTER_STEP_KERNEL("TfEntropy>StepDecoderGet", Get);
REGISTER_STEP_KERNEL("TfEntropy>StepDecoderRemaining", Remaining);
REGISTER_STEP_KERNEL("TfEntropy>StepDecoderFinish", FinishDecoder);

// What TensorFlow asks of a variant in a loop or a function. Beside a model on a GPU, it may place
// the plumbing there, while the coder stays in host memory. Under a gradient tape it makes and adds
// zeros for every output, and a coder's zero is a handle to nothing.
template <typename Coder>
bool RegisterVariant() {
  using Direction = tensorflow::VariantDeviceCopyDirection;
  auto* const registry = tensorflow::UnaryVariantOpRegistry::Global();
  const auto type = tensorflow::TypeIndex::Make<Handle<Coder>>();
  for (const Direction direction :
       {Direction::HOST_TO_DEVICE, Direction::DEVICE_TO_HOST, Direction::DEVICE_TO_DEVICE}) {
    registry->RegisterDeviceCopyFn(direction, type,
                                   [](const Variant& from, Variant* to, const auto&) {
                                     *to = from;
                                     return absl::OkStatus();
                                   });
  }
  const auto zero = [](Variant* out) {
    *out = Handle<Coder>();
    return absl::OkStatus();
  };
  for (const char* device : {tensorflow::DEVICE_CPU, tensorflow::DEVICE_GPU}) {
    registry->RegisterUnaryOpFn(tensorflow::ZEROS_LIKE_VARIANT_UNARY_OP, device, type,
                                [zero](auto*, const auto&, Variant* out) { return zero(out); });
    registry->RegisterBinaryOpFn(
        tensorflow::ADD_VARIANT_BINARY_OP, device, type,
        [zero](auto*, const auto&, const auto&, Variant* out) { return zero(out); });
  }
  return true;
}

[[maybe_unused]] const bool kVariantsRegistered =
    RegisterVariant<StepEncoder>() && RegisterVariant<StepDecoder>();

}  // namespace
}  // namespace tf_entropy
