#include <algorithm>
#include <vector>

#include "kernels/stream/batch.h"
#include "kernels/stream/pack.h"
#include "lite/c/arguments.h"

using namespace tf_entropy;
using namespace tf_entropy::lite;

struct te_conditional {
  ScaleLadder ladder;
  SharedTables tables;
};

namespace {

// A batch of no axes is one item.
Result<BatchDecoder> OpenItem(Bytes stream, te_shape shape, const int64_t* max_elements,
                              bool bare) {
  TE_ASSIGN_OR_RETURN(PartialShape sizes, ShapeOf(shape, "shape"));
  return BatchDecoder::Open(
      {stream}, {}, {std::move(sizes), /*ragged=*/false, bare, MaxElements(max_elements), {}});
}

// room(type, shape) says where the values go.
template <typename Room>
Status Decode(te_bytes stream, const te_decode_options& options, const Room& room,
              const Executor& executor) {
  Operands operands;
  TE_ASSIGN_OR_RETURN(const Bytes bytes, BytesOf(stream, "stream"));
  TE_ASSIGN_OR_RETURN(operands.indexes, IndexesOf(options.indexes));
  TE_ASSIGN_OR_RETURN(operands.base, BaseOf(options.base));
  TE_ASSIGN_OR_RETURN(const BatchDecoder item,
                      OpenItem(bytes, options.shape, options.max_elements, options.bare));
  TE_ASSIGN_OR_RETURN(const DType type, DecodedType(bytes, options));
  TE_ASSIGN_OR_RETURN(operands.values, room(type, item.shape()));
  return item.Decode({SetOf(options.tables)}, operands, executor);
}

Result<Latents> LatentsOf(const te_conditional* model, const te_conditions* conditions) {
  TE_RETURN_IF_ERROR(Required(model, "model"));
  TE_RETURN_IF_ERROR(Required(conditions, "conditions"));
  TE_ASSIGN_OR_RETURN(const View scale,
                      ViewOf(conditions->scale, "scale", {DType::kFloat32, DType::kFloat64}));
  const auto optional = [](const te_tensor* tensor, const char* name,
                           DType type) -> Result<OptionalView> {
    if (tensor == nullptr) return OptionalView();
    TE_ASSIGN_OR_RETURN(View view, ViewOf(tensor, name, {type}));
    return OptionalView(std::move(view));
  };
  Latents latents = {model->ladder, scale, {}, {}, {}};
  TE_ASSIGN_OR_RETURN(latents.loc, optional(conditions->loc, "loc", scale.type));
  TE_ASSIGN_OR_RETURN(latents.step, optional(conditions->step, "step", scale.type));
  TE_ASSIGN_OR_RETURN(latents.where, optional(conditions->where, "where", DType::kBool));
  return latents;
}

// These errors speak of tables and indexes, which the user of a conditional model never sees.
Status WithOrigins(const Status& status) {
  if (status.cause() != Status::kTablesDiffer && status.cause() != Status::kChunkMismatch)
    return status;
  return status.Reworded(Concat(status.message(),
                                " (the tables come from the distribution and scale_range, and the "
                                "indexes from scale, step and where)"));
}

// The offset in `whole` and the size of each of `parts`.
void WritePlaces(const std::vector<Bytes>& parts, Bytes whole, const Output& output) {
  const Dims shape = {static_cast<int64_t>(parts.size()), 2};
  auto* next = static_cast<int64_t*>(output.Allocate(DType::kInt64, shape));
  for (Bytes part : parts) {
    *next++ = part.empty() ? 0 : part.data() - whole.data();
    *next++ = part.size();
  }
}

}  // namespace

te_status te_encode(te_context* context, const te_tensor* values, const te_encode_options* given,
                    te_output* stream) {
  return Call(context, [&]() -> Status {
    const te_encode_options options = OrDefaults(given);
    Operands operands;
    TE_ASSIGN_OR_RETURN(operands.values, ViewOf(values, "values"));
    TE_ASSIGN_OR_RETURN(operands.indexes, IndexesOf(options.indexes));
    TE_ASSIGN_OR_RETURN(operands.base, BaseOf(options.base));
    TE_ASSIGN_OR_RETURN(const PartialShape chunks, ShapeOf(options.chunk_shape, "chunk_shape"));
    TE_ASSIGN_OR_RETURN(const Output output, Output::To(stream, "stream"));
    EncodeOptions encoding = {SetOf(options.tables), chunks.value_or(Dims()), {}, options.bare};
    if (options.tolerance != nullptr) encoding.tolerance = *options.tolerance;
    return EncodeStream(operands, encoding, output.ForString(), context->executor);
  });
}

te_status te_decode(te_context* context, te_bytes stream, const te_decode_options* options,
                    te_output* values) {
  return Call(context, [&]() -> Status {
    TE_ASSIGN_OR_RETURN(const Output output, Output::To(values, "values"));
    const auto allocate = [&](DType type, const Dims& shape) -> Result<View> {
      return View::Dense(type, output.Allocate(type, shape), shape);
    };
    return Decode(stream, OrDefaults(options), allocate, context->executor);
  });
}

te_status te_decode_into(te_context* context, te_bytes stream, const te_decode_options* options,
                         const te_tensor* out) {
  return Call(context, [&]() -> Status {
    TE_ASSIGN_OR_RETURN(const View view, ViewOf(out, "out"));
    const auto check = [&](DType type, const Dims& shape) -> Result<View> {
      if (view.type == type && view.shape == shape) return view;
      return InvalidArgument("out holds ", NameOf(view.type), " in shape ", FormatDims(view.shape),
                             ", but the result is ", NameOf(type), " in shape ", FormatDims(shape));
    };
    return Decode(stream, OrDefaults(options), check, context->executor);
  });
}

te_status te_stream_info(te_context* context, te_bytes stream, te_info* info) {
  return Call(context, [&]() -> Status {
    TE_RETURN_IF_ERROR(Required(info, "info"));
    TE_ASSIGN_OR_RETURN(const Bytes bytes, BytesOf(stream, "stream"));
    TE_ASSIGN_OR_RETURN(const StreamReader reader, StreamReader::Open(bytes));
    const ChunkGrid& grid = reader.grid();
    info->type = PublicType(reader.header().type);
    info->version = reader.header().version;
    info->rank = grid.shape().size();
    info->digest = reader.digest();
    info->chunks = grid.size();
    std::copy(grid.shape().begin(), grid.shape().end(), info->shape);
    std::copy(grid.chunk_shape().begin(), grid.chunk_shape().end(), info->chunk_shape);
    return {};
  });
}

te_status te_stream_chunks(te_context* context, te_bytes stream, te_output* places) {
  return Call(context, [&]() -> Status {
    TE_ASSIGN_OR_RETURN(const Bytes bytes, BytesOf(stream, "stream"));
    TE_ASSIGN_OR_RETURN(const Output output, Output::To(places, "places"));
    TE_ASSIGN_OR_RETURN(const StreamReader reader, StreamReader::Open(bytes));
    std::vector<Bytes> chunks(reader.grid().size());
    for (size_t i = 0; i < chunks.size(); ++i) {
      TE_ASSIGN_OR_RETURN(const StoredChunk chunk, reader.Chunk(i));
      chunks[i] = chunk.bytes;
    }
    WritePlaces(chunks, bytes, output);
    return {};
  });
}

te_status te_pack(te_context* context, const te_bytes* strings, size_t count, te_bytes tag,
                  te_output* packed) {
  return Call(context, [&]() -> Status {
    TE_ASSIGN_OR_RETURN(const Span<const te_bytes> given, ArrayOf(strings, count, "strings"));
    TE_ASSIGN_OR_RETURN(const Bytes tag_bytes, BytesOf(tag, "tag"));
    TE_ASSIGN_OR_RETURN(const Output output, Output::To(packed, "packed"));
    std::vector<Bytes> each(count);
    for (size_t i = 0; i < count; ++i) {
      TE_ASSIGN_OR_RETURN(each[i], BytesOf(given[i], "one of strings"));
    }
    Pack(each, tag_bytes, output.ForString());
    return {};
  });
}

te_status te_unpack(te_context* context, te_bytes packed, te_bytes tag, te_output* places) {
  return Call(context, [&]() -> Status {
    TE_ASSIGN_OR_RETURN(const Bytes bytes, BytesOf(packed, "packed"));
    TE_ASSIGN_OR_RETURN(const Bytes tag_bytes, BytesOf(tag, "tag"));
    TE_ASSIGN_OR_RETURN(const Output output, Output::To(places, "places"));
    TE_ASSIGN_OR_RETURN(const std::vector<Bytes> strings, Unpack(bytes, tag_bytes));
    WritePlaces(strings, bytes, output);
    return {};
  });
}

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

void te_conditional_free(te_conditional* model) { delete model; }

te_status te_conditional_compress(te_context* context, const te_conditional* model,
                                  const te_tensor* y, const te_conditions* conditions,
                                  te_output* stream) {
  return Call(context, [&]() -> Status {
    Operands operands;
    TE_ASSIGN_OR_RETURN(operands.latents, LatentsOf(model, conditions));
    TE_ASSIGN_OR_RETURN(operands.values, ViewOf(y, "y", {operands.latents->scale->type}));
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
    TE_ASSIGN_OR_RETURN(operands.latents, LatentsOf(model, conditions));
    TE_ASSIGN_OR_RETURN(const Bytes bytes, BytesOf(stream, "stream"));
    TE_ASSIGN_OR_RETURN(const Output output, Output::To(y_hat, "y_hat"));
    TE_ASSIGN_OR_RETURN(const BatchDecoder item,
                        OpenItem(bytes, shape, max_elements, conditions->bare));
    const DType type = operands.latents->scale->type;
    operands.values = View::Dense(type, output.Allocate(type, item.shape()), item.shape());
    return WithOrigins(item.Decode({model->tables}, operands, context->executor));
  });
}
