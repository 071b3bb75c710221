#include "lite/c/stepwise.h"

#include "lite/c/arguments.h"

using namespace tf_entropy;
using namespace tf_entropy::lite;

namespace {

// Calls action(masses, shape), with a span of float or of double.
template <typename Action>
Status WithPmf(const te_tensor* pmf, const Action& action) {
  TE_ASSIGN_OR_RETURN(const View view, ViewOf(pmf, "pmf", {DType::kFloat32, DType::kFloat64}));
  const DenseTensor dense(view);
  return pmf->type == TE_FLOAT32 ? action(dense.values<float>(), dense.shape())
                                 : action(dense.values<double>(), dense.shape());
}

}  // namespace

te_status te_step_encoder_new(te_context* context, te_step_encoder** encoder) {
  return CallToMake(context, encoder, "encoder", []() -> Result<te_step_encoder> {
    TE_ASSIGN_OR_RETURN(StepEncoder coder, StepEncoder::Create({}));
    return te_step_encoder{std::move(coder)};
  });
}

void te_step_encoder_free(te_step_encoder* encoder) { delete encoder; }

te_status te_step_encoder_put(te_context* context, te_step_encoder* encoder,
                              const te_tensor* symbols, const te_tensor* pmf) {
  return Call(context, [&]() -> Status {
    TE_RETURN_IF_ERROR(Required(encoder, "encoder"));
    TE_ASSIGN_OR_RETURN(const View view,
                        ViewOf(symbols, "symbols", {DType::kInt32, DType::kInt64}));
    const DenseTensor dense(view);
    return WithPmf(pmf, [&](auto masses, const Dims& shape) -> Status {
      TE_RETURN_IF_ERROR(StepShape(shape, dense.shape()).status());
      return symbols->type == TE_INT32
                 ? encoder->coder.Put(dense.values<int32_t>(), masses, shape, context->executor)
                 : encoder->coder.Put(dense.values<int64_t>(), masses, shape, context->executor);
    });
  });
}

te_status te_step_encoder_finish(te_context* context, const te_step_encoder* encoder,
                                 te_output* stream) {
  return Call(context, [&]() -> Status {
    TE_RETURN_IF_ERROR(Required(encoder, "encoder"));
    TE_ASSIGN_OR_RETURN(const Output output, Output::To(stream, "stream"));
    const std::string code = encoder->coder.Finish(0, context->executor);
    code.copy(output.ForString()(code.size()), code.size());
    return {};
  });
}

te_status te_step_decoder_new(te_context* context, te_bytes stream, te_step_decoder** decoder) {
  return CallToMake(context, decoder, "decoder", [&]() -> Result<te_step_decoder> {
    TE_ASSIGN_OR_RETURN(const Bytes bytes, BytesOf(stream, "stream"));
    TE_ASSIGN_OR_RETURN(StepDecoder coder, StepDecoder::Create({&bytes, 1}, {}));
    return te_step_decoder{std::move(coder)};
  });
}

void te_step_decoder_free(te_step_decoder* decoder) { delete decoder; }

te_status te_step_decoder_get(te_context* context, te_step_decoder* decoder, const te_tensor* pmf,
                              te_output* symbols) {
  return Call(context, [&]() -> Status {
    TE_RETURN_IF_ERROR(Required(decoder, "decoder"));
    TE_ASSIGN_OR_RETURN(const Output output, Output::To(symbols, "symbols"));
    return WithPmf(pmf, [&](auto masses, const Dims& shape) -> Status {
      TE_ASSIGN_OR_RETURN(const PartialShape rows, StepShape(shape));
      return decoder->coder.Get(masses, shape, output.AllocateInt32(*rows), context->executor);
    });
  });
}

int64_t te_step_decoder_remaining(const te_step_decoder* decoder) {
  return decoder != nullptr ? decoder->coder.Remaining(0) : 0;
}

te_status te_step_decoder_finish(te_context* context, const te_step_decoder* decoder) {
  return Call(context, [&]() -> Status {
    TE_RETURN_IF_ERROR(Required(decoder, "decoder"));
    return decoder->coder.Finish();
  });
}
