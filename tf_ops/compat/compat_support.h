// What the files of compatibility ops share.

#ifndef TF_ENTROPY_TF_OPS_COMPAT_COMPAT_SUPPORT_H_
#define TF_ENTROPY_TF_OPS_COMPAT_COMPAT_SUPPORT_H_

#include "kernels/compat/coder_batch.h"
#include "kernels/compat/run_length.h"
#include "tf_ops/coders/coder_support.h"

namespace tf_entropy::compat {

inline EncoderBatch::SinkOfCoder SinksInto(Tensor& streams, int64_t values) {
  return [texts = MutableValues<tstring>(streams), values](int64_t coder) {
    return SinkInto(texts[coder], values / texts.size());
  };
}

inline Result<PartialShape> DecodedShape(PartialShape handle, const PartialShape& shape) {
  if (!handle || !shape) return PartialShape();
  handle->insert(handle->end(), shape->begin(), shape->end());
  if (handle->size() > kMaxRank) {
    return InvalidArgument("decoded would have ", handle->size(), " axes; the limit is ", kMaxRank);
  }
  return handle;
}

inline Result<std::vector<LookupTable>> TablesOf(const Tensor& lookup) {
  return ParseLookup(Values<int32_t>(lookup), DimsOf(lookup));
}

// A coder takes about 128 bytes, so this many take 2 GiB before any value is coded.
inline Status CheckCoderCount(int64_t count, std::string_view name) {
  constexpr int64_t kMaxCoders = 1 << 24;
  if (count <= kMaxCoders) return {};
  return InvalidArgument(name, " asks for ", count, " streams; a handle's limit is ", kMaxCoders);
}

// The Gamma ops have no attrs, and use the default code.
template <bool kHasAttrs, typename Context>
Result<RunLengthCode> RunLengthCodeOf(Context* context) {
  if (!kHasAttrs) return RunLengthCode();
  TE_ASSIGN_OR_RETURN(const int64_t run_length_code, AttrOf<int64_t>(context, "run_length_code"));
  TE_ASSIGN_OR_RETURN(const int64_t magnitude_code, AttrOf<int64_t>(context, "magnitude_code"));
  bool for_non_zeros = false;
  TE_RETURN_IF_ERROR(FromTf(context->GetAttr("use_run_length_for_non_zeros", &for_non_zeros)));
  return RunLengthCode::Create(run_length_code, magnitude_code, for_non_zeros);
}

}  // namespace tf_entropy::compat

#endif  // TF_ENTROPY_TF_OPS_COMPAT_COMPAT_SUPPORT_H_
