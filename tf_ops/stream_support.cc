#include "tf_ops/stream_support.h"

namespace tf_entropy {
namespace {

Status CheckAtMostOne(int64_t count, const char* name) {
  if (count <= 1) return {};
  return InvalidArgument(name, " takes one tensor or none, but has ", count);
}

Result<PartialShape> ItemShapeOf(const Tensor& tensor) {
  TE_ASSIGN_OR_RETURN(Dims shape, IntegerVector(tensor, "shape"));
  if (shape.size() > kMaxRank) return InvalidArgument("shape has more than ", kMaxRank, " axes");
  for (int64_t size : shape) {
    if (size < kUnknownDim) return InvalidArgument("shape holds the negative size ", size);
  }
  return PartialShape(shape);
}

}  // namespace

Result<std::shared_ptr<const TableSet>> OptionalTables(OpKernelContext* context) {
  TE_ASSIGN_OR_RETURN(const Tensor* tables, OptionalInput(context, "tables"));
  if (tables == nullptr) return std::shared_ptr<const TableSet>();
  TE_RETURN_IF_ERROR(CheckRank(*tables, 0, "tables"));
  return TableCache::Given().Get(BytesOf(Values<tstring>(*tables)[0]));
}

Result<OptionalView> OptionalIndexes(OpKernelContext* context) {
  TE_ASSIGN_OR_RETURN(const Tensor* indexes, OptionalInput(context, "indexes"));
  return indexes ? OptionalView(ViewOf(*indexes)) : std::nullopt;
}

Status OutputTables(OpKernelContext* context, const Result<std::string>& tables) {
  TE_RETURN_IF_ERROR(tables.status());
  TE_ASSIGN_OR_RETURN(Span<tstring> output, Output<tstring>(context, 0, {}));
  output[0] = *tables;
  return {};
}

Result<std::optional<int>> OptionalInput(InferenceContext* context, const char* name) {
  std::vector<ShapeHandle> list;
  TE_RETURN_IF_ERROR(FromTf(context->input(name, &list)));
  TE_RETURN_IF_ERROR(CheckAtMostOne(list.size(), name));
  if (list.empty()) return std::optional<int>();
  int index = 0;
  while (!context->input(index).SameHandle(list[0])) ++index;
  return std::optional<int>(index);
}

Result<PartialShape> OptionalInputShape(InferenceContext* context, const char* name) {
  TE_ASSIGN_OR_RETURN(const std::optional<int> index, OptionalInput(context, name));
  return index ? InputShape(context, *index) : std::nullopt;
}

Status CheckOptionalRank(InferenceContext* context, const char* name, int rank) {
  TE_ASSIGN_OR_RETURN(const std::optional<int> index, OptionalInput(context, name));
  return index ? CheckInputRank(context, *index, rank, name) : Status();
}

Result<PartialShape> OptionalItemShape(OpKernelContext* context) {
  TE_ASSIGN_OR_RETURN(const Tensor* shape, OptionalInput(context, "shape"));
  return shape ? ItemShapeOf(*shape) : PartialShape();
}

Result<PartialShape> OptionalItemShape(InferenceContext* context, int index) {
  TE_ASSIGN_OR_RETURN(const std::optional<int> given, OptionalInput(context, "shape"));
  if (!given) return PartialShape();
  TE_RETURN_IF_ERROR(CheckInputRank(context, index, 1, "shape"));
  if (const Tensor* known = context->input_tensor(index)) {
    TE_RETURN_IF_ERROR(ItemShapeOf(*known).status());
  }
  return ShapeFromInputValue(context, index);
}

}  // namespace tf_entropy
