// How a step coder passes from op to op.

#ifndef TF_ENTROPY_TF_OPS_STEPWISE_CODER_HANDLE_H_
#define TF_ENTROPY_TF_OPS_STEPWISE_CODER_HANDLE_H_

#include <memory>
#include <mutex>

#include "kernels/stepwise/stepwise.h"
#include "tf_ops/base/op_support.h"

namespace tf_entropy {

using tensorflow::Variant;

// What a variant tensor holds. All handles of one coder share it, so a step copies nothing, and
// only the newest may use it.
template <typename Coder>
struct Handle {
  struct Shared {
    explicit Shared(Coder coder) : coder(std::move(coder)) {}
    Coder coder;
    std::mutex mutex;
    int64_t steps = 0;
  };

  static constexpr bool kEncodes = std::is_same_v<Coder, StepEncoder>;
  static constexpr const char* kArgument = kEncodes ? "encoder" : "decoder";

  // A coder cannot leave its process: a handle that was serialized is refused when it is used.
  std::string TypeName() const { return Concat("tf_entropy step ", kArgument); }
  void Encode(tensorflow::VariantTensorData*) const {}
  bool Decode(tensorflow::VariantTensorData) { return false; }

  std::shared_ptr<Shared> shared;
  int64_t steps = 0;
};

template <typename Coder>
Status SetHandle(OpKernelContext* context, Handle<Coder> handle) {
  TE_ASSIGN_OR_RETURN(Span<Variant> output, Output<Variant>(context, 0, {}));
  output[0] = std::move(handle);
  return {};
}

enum class Use { kLook, kStep };

// Calls `action` on the input coder. A step that succeeds puts the next handle in output 0.
template <typename Coder, typename Action>
Status WithCoder(OpKernelContext* context, Use use, const Action& action) {
  const char* const name = Handle<Coder>::kArgument;
  TE_RETURN_IF_ERROR(CheckRank(Input(context, name), 0, name));
  const auto* handle = Values<Variant>(Input(context, name))[0].get<Handle<Coder>>();
  if (handle == nullptr || handle->shared == nullptr) {
    return InvalidArgument(name, " is not a step ", name, " made in this process");
  }
  const std::lock_guard<std::mutex> lock(handle->shared->mutex);
  if (handle->steps != handle->shared->steps) {
    const char* const step = Handle<Coder>::kEncodes ? "put" : "get";
    return InvalidArgument("this ", name, " was already used: go on with the ", name, " that `",
                           step, "` returned");
  }
  TE_RETURN_IF_ERROR(action(handle->shared->coder));
  if (use == Use::kLook) return {};
  return SetHandle<Coder>(context, {handle->shared, ++handle->shared->steps});
}

}  // namespace tf_entropy

#endif  // TF_ENTROPY_TF_OPS_STEPWISE_CODER_HANDLE_H_
