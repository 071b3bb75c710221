// Reads a subscript, given as tf.strided_slice takes it, in kernels and in shape functions.

#ifndef TF_ENTROPY_TF_OPS_INDEXING_SUBSCRIPT_H_
#define TF_ENTROPY_TF_OPS_INDEXING_SUBSCRIPT_H_

#include "kernels/tensor/strided_copy.h"
#include "kernels/tensor/strided_slice.h"
#include "tf_ops/base/op_support.h"

// Continues a REGISTER_OP with three inputs and their attrs.
#define TE_SUBSCRIPT_ARGUMENTS()      \
  Input("begin: Index")               \
      .Input("end: Index")            \
      .Input("strides: Index")        \
      .Attr("Index: {int32, int64}")  \
      .Attr("begin_mask: int = 0")    \
      .Attr("end_mask: int = 0")      \
      .Attr("ellipsis_mask: int = 0") \
      .Attr("new_axis_mask: int = 0") \
      .Attr("shrink_axis_mask: int = 0")

namespace tf_entropy {

// How `set` and `add` write, for the types that DType has.
Writer SetterOf(tensorflow::DataType type);
Writer AdderOf(tensorflow::DataType type);

inline constexpr const char* kSubscriptInputs[] = {"begin", "end", "strides"};

// From an OpKernelConstruction or an InferenceContext.
template <typename Context>
absl::Status ReadMasks(Context* context, SliceMasks& masks) {
  TF_RETURN_IF_ERROR(context->GetAttr("begin_mask", &masks.begin));
  TF_RETURN_IF_ERROR(context->GetAttr("end_mask", &masks.end));
  TF_RETURN_IF_ERROR(context->GetAttr("ellipsis_mask", &masks.ellipsis));
  TF_RETURN_IF_ERROR(context->GetAttr("new_axis_mask", &masks.new_axis));
  return context->GetAttr("shrink_axis_mask", &masks.shrink_axis);
}

inline Result<std::vector<Bound>> ReadBounds(const Tensor& tensor, const char* name) {
  TE_ASSIGN_OR_RETURN(const Dims values, IntegerVector(tensor, name));
  return std::vector<Bound>(values.begin(), values.end());
}

// A kernel whose inputs include a subscript.
class SliceOp : public Op {
 public:
  explicit SliceOp(OpKernelConstruction* context) : Op(context) {
    OP_REQUIRES_OK(context, ReadMasks(context, masks_));
  }

 protected:
  Result<Subscript> ReadSubscript(OpKernelContext* context) const {
    std::vector<Bound> bounds[3];
    for (int i = 0; i < 3; ++i) {
      TE_ASSIGN_OR_RETURN(bounds[i],
                          ReadBounds(Input(context, kSubscriptInputs[i]), kSubscriptInputs[i]));
    }
    return Subscript{std::move(bounds[0]), std::move(bounds[1]), std::move(bounds[2]), masks_};
  }

  Result<ResolvedSlice> Resolve(OpKernelContext* context, const Dims& shape) const {
    TE_ASSIGN_OR_RETURN(const Subscript subscript, ReadSubscript(context));
    return ResolveSlice(shape, subscript);
  }
  Result<ResolvedSlice> Resolve(OpKernelContext* context, int, const Dims& shape) const {
    return Resolve(context, shape);
  }

 private:
  SliceMasks masks_;
};

// The subscript as far as it is known: nothing, if its length is not.
inline Result<std::optional<Subscript>> InferSubscript(InferenceContext* context) {
  int64_t length = kUnknownDim;
  for (const char* name : kSubscriptInputs) {
    TE_RETURN_IF_ERROR(CheckInputRank(context, name, 1));
    if (const PartialShape dims = InputShape(context, name)) {
      length = std::max(length, dims->front());
    }
  }
  TE_RETURN_IF_ERROR(CheckSubscriptLength(length));
  if (length == kUnknownDim) return std::optional<Subscript>();

  std::vector<Bound> bounds[3];
  for (int i = 0; i < 3; ++i) {
    bounds[i].resize(length);
    if (const Tensor* known = InputValue(context, kSubscriptInputs[i])) {
      TE_ASSIGN_OR_RETURN(bounds[i], ReadBounds(*known, kSubscriptInputs[i]));
    }
  }
  Subscript subscript{bounds[0], bounds[1], bounds[2], {}};
  TE_RETURN_IF_ERROR(FromTf(ReadMasks(context, subscript.masks)));
  return std::optional(std::move(subscript));
}

// The shape of the slice of a tensor of `shape`.
inline Result<PartialShape> InferSlice(InferenceContext* context, const PartialShape& shape) {
  TE_ASSIGN_OR_RETURN(const std::optional<Subscript> subscript, InferSubscript(context));
  if (subscript) TE_RETURN_IF_ERROR(CheckSubscript(*subscript));
  if (!subscript || !shape) return PartialShape();
  TE_ASSIGN_OR_RETURN(const ResolvedSlice slice, ResolveSlice(*shape, *subscript));
  return PartialShape(slice.output_shape);
}

// Checks the input `value` against the slice's shape, if both are known.
inline Status InferAssignment(InferenceContext* context, const PartialShape& slice) {
  const PartialShape value = InputShape(context, "value");
  return slice && value ? CheckAssignable(*value, *slice) : Status();
}

// For callers that still number their inputs.
struct InferredSlice {
  Dims output_shape;
};
inline Result<std::optional<InferredSlice>> InferSlice(InferenceContext* context, int,
                                                       const PartialShape& shape) {
  TE_ASSIGN_OR_RETURN(const PartialShape slice, InferSlice(context, shape));
  return slice ? std::optional(InferredSlice{*slice}) : std::nullopt;
}
inline Status InferAssignment(InferenceContext* context, int,
                              const std::optional<InferredSlice>& slice) {
  return InferAssignment(context, slice ? PartialShape(slice->output_shape) : std::nullopt);
}

}  // namespace tf_entropy

#endif  // TF_ENTROPY_TF_OPS_INDEXING_SUBSCRIPT_H_
