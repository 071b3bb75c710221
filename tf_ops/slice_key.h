// Reads a key, given as tf.strided_slice takes it, in kernels and in shape functions.

#ifndef TF_ENTROPY_TF_OPS_SLICE_KEY_H_
#define TF_ENTROPY_TF_OPS_SLICE_KEY_H_

#include "kernels/tensor/strided_slice.h"
#include "tf_ops/op_support.h"

// Continues a REGISTER_OP with three inputs and their attrs.
#define TE_SLICE_KEY_ARGUMENTS()      \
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

inline constexpr const char* kKeyInputs[] = {"begin", "end", "strides"};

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

// A kernel whose inputs include a key.
class SliceOp : public Op {
 public:
  explicit SliceOp(OpKernelConstruction* context) : Op(context) {
    OP_REQUIRES_OK(context, ReadMasks(context, masks_));
  }

 protected:
  // `first` is the number of the input `begin`.
  Result<ResolvedSlice> Resolve(OpKernelContext* context, int first, const Dims& shape) const {
    std::vector<Bound> bounds[3];
    for (int i = 0; i < 3; ++i) {
      TE_ASSIGN_OR_RETURN(bounds[i], ReadBounds(context->input(first + i), kKeyInputs[i]));
    }
    return ResolveSlice(shape,
                        {std::move(bounds[0]), std::move(bounds[1]), std::move(bounds[2]), masks_});
  }

 private:
  SliceMasks masks_;
};

// The slice as far as it is known: nothing, if the rank or the key's length is not.
inline Result<std::optional<ResolvedSlice>> InferSlice(InferenceContext* context, int first,
                                                       const PartialShape& shape) {
  int64_t length = kUnknownDim;
  for (int i = 0; i < 3; ++i) {
    TE_RETURN_IF_ERROR(CheckInputRank(context, first + i, 1, kKeyInputs[i]));
    if (const PartialShape dims = InputShape(context, first + i)) {
      length = std::max(length, dims->front());
    }
  }
  TE_RETURN_IF_ERROR(CheckKeyLength(length));
  if (length == kUnknownDim) return std::optional<ResolvedSlice>();

  std::vector<Bound> bounds[3];
  for (int i = 0; i < 3; ++i) {
    bounds[i].resize(length);
    if (const Tensor* known = context->input_tensor(first + i)) {
      TE_ASSIGN_OR_RETURN(bounds[i], ReadBounds(*known, kKeyInputs[i]));
    }
  }
  SliceKey key{bounds[0], bounds[1], bounds[2], {}};
  TE_RETURN_IF_ERROR(FromTf(ReadMasks(context, key.masks)));
  TE_RETURN_IF_ERROR(CheckKey(key));
  if (!shape) return std::optional<ResolvedSlice>();
  TE_ASSIGN_OR_RETURN(ResolvedSlice slice, ResolveSlice(*shape, key));
  return std::optional(std::move(slice));
}

// Checks the input numbered `value` against the slice, if both are known.
inline Status InferAssignment(InferenceContext* context, int value,
                              const std::optional<ResolvedSlice>& slice) {
  const PartialShape shape = InputShape(context, value);
  return slice && shape ? AlignValue(*slice, *shape).status() : Status();
}

}  // namespace tf_entropy

#endif  // TF_ENTROPY_TF_OPS_SLICE_KEY_H_
