// What each function of the C API does around its work: checks pointers, turns arguments into those
// of kernels/, and turns errors and exceptions into a status and a message.

#ifndef TF_ENTROPY_LITE_C_CALL_H_
#define TF_ENTROPY_LITE_C_CALL_H_

#if defined(_WIN32)
#define TE_API __declspec(dllexport)
#else
#define TE_API __attribute__((visibility("default")))
#endif

#include <memory>
#include <string>

#include "kernels/base/cpu.h"
#include "kernels/base/executor.h"
#include "kernels/base/spares.h"
#include "kernels/coders/table_set.h"
#include "lite/c/thread_pool.h"
#include "lite/include/tf_entropy.h"

struct te_context {
  explicit te_context(int threads);

  tf_entropy::lite::ThreadPool pool;
  tf_entropy::Spares spares;
  const tf_entropy::Executor executor;
  bool (*should_stop)(void*) = nullptr;
  void* user = nullptr;  // For `should_stop`.
  std::string error;
  const char* message = "";  // `error`, or a literal where there may be no memory for that.
};

struct te_tables {
  tf_entropy::SharedTables set;
  std::string stored;
};

namespace tf_entropy::lite {

// Thrown by an Output, since the allocators that kernels/ takes cannot fail otherwise.
struct OutputTooSmall {
  size_t needed, capacity;
};
struct OutputMisaligned {};

// Thrown between tasks, once `should_stop` says so.
struct Interrupted {};

te_status Report(te_context& context, const Status& status);
te_status ReportException(te_context& context) noexcept;

// Runs `body`, which returns a Status.
template <typename Body>
te_status Call(te_context* context, const Body& body) noexcept {
  if (context == nullptr) return TE_INVALID_ARGUMENT;
  context->message = "";
  try {
    const ScopedIeeeArithmetic ieee;
    const Status status = body();
    return status.ok() ? TE_OK : Report(*context, status);
  } catch (...) {
    return ReportException(*context);
  }
}

inline Status Required(const void* pointer, const char* name) {
  return pointer != nullptr ? Status() : InvalidArgument(name, " is NULL");
}

// Runs `make`, which returns a Result<Object>, and hands the caller the object or NULL.
template <typename Object, typename Make>
te_status CallToMake(te_context* context, Object** object, const char* name, const Make& make) {
  if (object != nullptr) *object = nullptr;
  return Call(context, [&]() -> Status {
    TE_RETURN_IF_ERROR(Required(object, name));
    TE_ASSIGN_OR_RETURN(Object made, make());
    *object = new Object(std::move(made));
    return {};
  });
}

template <typename Options>
Options OrDefaults(const Options* options) {
  return options != nullptr ? *options : Options{};
}

}  // namespace tf_entropy::lite

#endif  // TF_ENTROPY_LITE_C_CALL_H_
