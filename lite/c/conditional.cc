#include "lite/c/arguments.h"
#include "lite/c/stepwise.h"

using namespace tf_entropy;
using namespace tf_entropy::lite;

struct te_conditional {
  std::optional<ScaleLadder> ladder;  // Without one, the conditions number the tables.
  SharedTables tables;
};

namespace {

// Fills in all of the operands but their values, of which it sets only the type.
Status ReadConditions(const te_conditional* model, const te_conditions* conditions,
                      Operands& operands) {
  TE_RETURN_IF_ERROR(Required(model, "model"));
  TE_RETURN_IF_ERROR(Required(conditions, "conditions"));
  Latents& latents = operands.latents.emplace();
  latents.ladder = model->ladder;
  const auto floats = {DType::kFloat32, DType::kFloat64};
  if (model->ladder) {
    TE_ASSIGN_OR_RETURN(latents.scale, ViewOf(conditions->scale, "scale", floats));
    TE_ASSIGN_OR_RETURN(latents.loc, OptionalViewOf(conditions->loc, "loc", latents.scale->type));
  } else {
    TE_ASSIGN_OR_RETURN(operands.indexes, IntegersOf(conditions->scale, "scale"));
    TE_ASSIGN_OR_RETURN(latents.loc, ViewOf(conditions->loc, "loc", floats));
  }
  const DType type = operands.values.type = (model->ladder ? latents.scale : latents.loc)->type;
  TE_ASSIGN_OR_RETURN(latents.step, OptionalViewOf(conditions->step, "step", type));
  TE_ASSIGN_OR_RETURN(latents.where, OptionalViewOf(conditions->where, "where", DType::kBool));
  return {};
}

Status ReadPass(const te_conditional* model, const te_conditions* conditions, TablePass& pass) {
  TE_RETURN_IF_ERROR(ReadConditions(model, conditions, pass.operands));
  pass.tables = model->tables;
  return conditions->bare ? InvalidArgument("a pass cannot be bare") : Status();
}

}  // namespace

te_status te_conditional_new(te_context* context, te_distribution distribution, double least_scale,
                             double greatest_scale, te_conditional** model) {
  return CallToMake(context, model, "model", [&]() -> Result<te_conditional> {
    TE_ASSIGN_OR_RETURN(const Distribution kind, DistributionOf(distribution));
    TE_ASSIGN_OR_RETURN(const ScaleLadder ladder,
                        ScaleLadder::Between(least_scale, greatest_scale));
    TE_ASSIGN_OR_RETURN(const std::string stored, ladder.Tables(kind, context->executor));
    TE_ASSIGN_OR_RETURN(SharedTables tables, TableSet::Parse(AsBytes(stored)));
    return te_conditional{ladder, std::move(tables)};
  });
}

te_status te_conditional_from_tables(te_context* context, const te_tables* tables,
                                     te_conditional** model) {
  return CallToMake(context, model, "model", [&]() -> Result<te_conditional> {
    TE_RETURN_IF_ERROR(Required(tables, "tables"));
    return te_conditional{std::nullopt, tables->set};
  });
}

void te_conditional_free(te_conditional* model) { delete model; }

te_status te_conditional_compress(te_context* context, const te_conditional* model,
                                  const te_tensor* y, const te_conditions* conditions,
                                  te_output* stream) {
  return Call(context, [&]() -> Status {
    Operands operands;
    TE_RETURN_IF_ERROR(ReadConditions(model, conditions, operands));
    TE_ASSIGN_OR_RETURN(operands.values, ViewOf(y, "y", {operands.values.type}));
    TE_ASSIGN_OR_RETURN(const Output output, Output::To(stream, "stream"));
    return EncodeStream(operands, {model->tables, {}, {}, conditions->bare}, output.ForString(),
                        context->executor);
  });
}

te_status te_conditional_decompress(te_context* context, const te_conditional* model,
                                    te_bytes stream, const te_conditions* conditions,
                                    te_shape shape, const int64_t* max_elements, te_output* y_hat) {
  return Call(context, [&]() -> Status {
    Operands operands;
    TE_RETURN_IF_ERROR(ReadConditions(model, conditions, operands));
    TE_ASSIGN_OR_RETURN(const Bytes bytes, BytesOf(stream, "stream"));
    TE_ASSIGN_OR_RETURN(const Output output, Output::To(y_hat, "y_hat"));
    TE_ASSIGN_OR_RETURN(const BatchDecoder item,
                        OpenItem(bytes, shape, max_elements, conditions->bare));
    operands.values = output.AllocateView(operands.values.type, item.shape());
    const Status status = item.Decode({model->tables}, operands, context->executor);
    if (status.cause() != Status::kTablesDiffer || !model->ladder) return status;
    return status.Reworded(status.message() +
                           " (the tables come from the distribution and scale_range)");
  });
}

te_status te_conditional_put(te_context* context, const te_conditional* model,
                             te_step_encoder* encoder, const te_tensor* y,
                             const te_conditions* conditions, te_output* y_hat) {
  return Call(context, [&]() -> Status {
    TE_RETURN_IF_ERROR(Required(encoder, "encoder"));
    TablePass pass;
    TE_RETURN_IF_ERROR(ReadPass(model, conditions, pass));
    View& values = pass.operands.values;
    TE_ASSIGN_OR_RETURN(values, ViewOf(y, "y", {values.type}));
    TE_ASSIGN_OR_RETURN(const Output output, Output::To(y_hat, "y_hat"));
    TE_ASSIGN_OR_RETURN(const Dims shape, LatentsShape(values.shape, *pass.operands.latents));
    TE_RETURN_IF_ERROR(CheckedNumElements(shape, "the shape of the latents").status());
    return encoder->coder.Put(pass, output.AllocateView(values.type, shape), context->executor);
  });
}

te_status te_conditional_get(te_context* context, const te_conditional* model,
                             te_step_decoder* decoder, const te_conditions* conditions,
                             te_shape shape, te_output* y_hat) {
  return Call(context, [&]() -> Status {
    TE_RETURN_IF_ERROR(Required(decoder, "decoder"));
    TablePass pass;
    TE_RETURN_IF_ERROR(ReadPass(model, conditions, pass));
    Operands& operands = pass.operands;
    TE_ASSIGN_OR_RETURN(const Output output, Output::To(y_hat, "y_hat"));
    TE_ASSIGN_OR_RETURN(
        Dims given,
        LatentsShape(operands.indexes ? operands.indexes->shape : Dims(), *operands.latents));
    TE_ASSIGN_OR_RETURN(const Dims sizes,
                        PassShape(shape, std::move(given), operands.latents->where));
    operands.values = output.AllocateView(operands.values.type, sizes);
    return decoder->coder.Get(pass, context->executor);
  });
}
