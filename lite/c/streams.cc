#include <algorithm>
#include <vector>

#include "kernels/stream/pack.h"
#include "lite/c/arguments.h"

using namespace tf_entropy;
using namespace tf_entropy::lite;

namespace {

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
      return output.AllocateView(type, shape);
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
