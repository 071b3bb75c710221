// What the range coder's ops share with the compatibility ops.

#ifndef TF_ENTROPY_TF_OPS_CODERS_CODER_SUPPORT_H_
#define TF_ENTROPY_TF_OPS_CODERS_CODER_SUPPORT_H_

#include <algorithm>
#include <memory>

#include "kernels/coders/range_cdf.h"
#include "kernels/coders/range_coder.h"
#include "tf_ops/base/op_support.h"

namespace tf_entropy {

// A tstring has no shrink_to_fit, but halves its capacity, in place, whenever it is shortened.
inline void ReleaseSpareRoom(tstring* text) {
  const size_t size = text->size();
  for (size_t room = text->capacity(); room > 2 * size + 64; room /= 2) {
    text->push_back(0);
    text->resize_uninitialized(size);
  }
}

// Appends the code of `values` values to `text`. A long new stream gets a byte a value until the
// sink is destroyed: pages never written cost nothing, while each doubling can leave a copy behind.
inline ByteSink SinkInto(tstring& text, int64_t values) {
  const auto append = [&text](Bytes bytes) {
    if (bytes.empty()) return;
    const size_t size = text.size() + bytes.size();
    if (size > text.capacity()) ReserveString(text, std::max(size, 2 * text.capacity()));
    text.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  };
  constexpr int64_t kLongStream = 1 << 16;
  if (!text.empty() || values < kLongStream) return append;
  ReserveString(text, values);
  return [append, trim = std::shared_ptr<tstring>(&text, ReleaseSpareRoom)](Bytes bytes) {
    append(bytes);
  };
}

inline Result<Dims> CheckedShape(const Tensor& tensor) {
  TE_ASSIGN_OR_RETURN(Dims dims, IntegerVector(tensor, "shape"));
  TE_RETURN_IF_ERROR(CheckedNumElements(dims, "shape").status());
  return dims;
}

// Reads the input `shape`.
inline Result<Dims> ShapeArgument(OpKernelContext* context) {
  return CheckedShape(Input(context, "shape"));
}

// As much of that input's value as is known when tracing.
inline Result<PartialShape> ShapeArgument(InferenceContext* context) {
  TE_RETURN_IF_ERROR(CheckInputRank(context, "shape", 1));
  if (const Tensor* known = InputValue(context, "shape")) {
    TE_ASSIGN_OR_RETURN(Dims dims, CheckedShape(*known));
    return PartialShape(dims);
  }
  return ShapeFromInputValue(context, InputNumber(context, "shape"));
}

template <typename Context>
Result<CdfRules> CdfRulesOf(Context* context) {
  TE_ASSIGN_OR_RETURN(const int64_t precision, AttrOf<int64_t>(context, "precision"));
  TE_ASSIGN_OR_RETURN(const int64_t debug_level, AttrOf<int64_t>(context, "debug_level"));
  return CdfRules::Create(precision, debug_level);
}

// Reads settings in a constructor. A failure fails the construction.
template <typename T>
T OrFail(OpKernelConstruction* context, const Result<T>& settings) {
  if (settings.ok()) return *settings;
  context->CtxFailure(ToTf(settings.status()));
  return {};
}

}  // namespace tf_entropy

#endif  // TF_ENTROPY_TF_OPS_CODERS_CODER_SUPPORT_H_
