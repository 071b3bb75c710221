#include "kernels/stream/random_access.h"
#include "kernels/stream/stream.h"
#include "lite/c/arguments.h"

using namespace tf_entropy;
using namespace tf_entropy::lite;

struct te_compressed {
  CompressedTensor tensor;
  DType type;
};

namespace {

Result<ResolvedSlice> SliceOf(const te_compressed* compressed, const te_range* ranges, int count) {
  TE_RETURN_IF_ERROR(Required(compressed, "compressed"));
  if (count < 0) return InvalidArgument("the count of ranges cannot be negative");
  if (count > 0) TE_RETURN_IF_ERROR(Required(ranges, "ranges"));
  TE_RETURN_IF_ERROR(CheckSubscriptLength(count));
  Subscript subscript;
  for (const te_range& range : Span<const te_range>(ranges, count)) {
    subscript.begin.push_back(range.start);
    subscript.end.push_back(range.stop);
    subscript.strides.push_back(range.step);
  }
  return ResolveSlice(compressed->tensor.shape(), subscript);
}

CompressedTensor::Allocator AllocatorOf(const Output& output, DType type) {
  return [output, type](const Dims& shape) { return output.Allocate(type, shape); };
}

}  // namespace

te_status te_compressed_open(te_context* context, te_bytes stream, const te_decode_options* given,
                             te_compressed** compressed) {
  return CallToMake(context, compressed, "compressed", [&]() -> Result<te_compressed> {
    const te_decode_options options = OrDefaults(given);
    if (options.bare) return InvalidArgument("a bare stream can only be decoded whole");
    TE_ASSIGN_OR_RETURN(const Bytes bytes, BytesOf(stream, "stream"));
    TE_ASSIGN_OR_RETURN(const OptionalView indexes, IndexesOf(options.indexes));
    TE_ASSIGN_OR_RETURN(const OptionalView base, BaseOf(options.base));
    TE_ASSIGN_OR_RETURN(const PartialShape shape, ShapeOf(options.shape, "shape"));
    TE_ASSIGN_OR_RETURN(const DType type, DecodedType(bytes, options));
    TE_ASSIGN_OR_RETURN(CompressedTensor tensor,
                        CompressedTensor::Open(bytes, {SetOf(options.tables)}, indexes, type,
                                               MaxElements(options.max_elements), base));
    TE_RETURN_IF_ERROR(CheckStreamShape(tensor.shape(), shape));
    return te_compressed{std::move(tensor), type};
  });
}

void te_compressed_free(te_compressed* compressed) { delete compressed; }

te_status te_compressed_slice(te_context* context, const te_compressed* compressed,
                              const te_range* ranges, int count, te_output* values) {
  return Call(context, [&]() -> Status {
    TE_ASSIGN_OR_RETURN(const ResolvedSlice slice, SliceOf(compressed, ranges, count));
    TE_ASSIGN_OR_RETURN(const Output output, Output::To(values, "values"));
    return compressed->tensor.Read(slice, AllocatorOf(output, compressed->type), context->executor);
  });
}

te_status te_compressed_gather(te_context* context, const te_compressed* compressed,
                               const te_tensor* rows, te_output* values) {
  return Call(context, [&]() -> Status {
    TE_RETURN_IF_ERROR(Required(compressed, "compressed"));
    TE_ASSIGN_OR_RETURN(const View view, IntegersOf(rows, "rows"));
    TE_ASSIGN_OR_RETURN(const Output output, Output::To(values, "values"));
    return compressed->tensor.Gather(DenseTensor(view).view(),
                                     AllocatorOf(output, compressed->type), context->executor);
  });
}

te_status te_compressed_set(te_context* context, const te_compressed* compressed,
                            const te_range* ranges, int count, const te_tensor* values,
                            te_output* stream) {
  return Call(context, [&]() -> Status {
    TE_ASSIGN_OR_RETURN(const ResolvedSlice slice, SliceOf(compressed, ranges, count));
    TE_ASSIGN_OR_RETURN(const View view, ViewOf(values, "values", {compressed->type}));
    const DenseTensor dense(view);
    TE_ASSIGN_OR_RETURN(const Dims shape, AlignValue(slice, dense.shape()));
    TE_ASSIGN_OR_RETURN(const Output output, Output::To(stream, "stream"));
    return compressed->tensor.Update(slice, dense.view().data, shape,
                                     Overwriting(SizeOf(view.type)), output.ForString(),
                                     context->executor);
  });
}
