#include <new>

#include "lite/c/call.h"

te_context::te_context(int threads)
    : pool(threads - 1),
      executor(
          threads, [this](std::function<void()> work) { pool.Schedule(std::move(work)); },
          [this] {
            if (should_stop != nullptr && should_stop(user)) throw tf_entropy::lite::Interrupted();
          },
          &spares) {}

namespace tf_entropy::lite {

te_status Report(te_context& context, const Status& status) {
  context.error = status.message();
  if (status.cause() == Status::kNotAStream) context.error += " (not from encode, or bare)";
  context.message = context.error.c_str();
  if (status.cause() == Status::kTablesDiffer) return TE_DATA_LOSS;
  switch (status.code()) {
    case Status::kDataLoss:
      return TE_DATA_LOSS;
    case Status::kResourceExhausted:
      return TE_OUT_OF_MEMORY;
    default:
      return TE_INVALID_ARGUMENT;
  }
}

te_status ReportException(te_context& context) noexcept {
  try {
    try {
      throw;
    } catch (const OutputTooSmall& room) {
      Report(context, InvalidArgument("the result takes ", room.needed,
                                      " bytes, but the output's capacity is ", room.capacity));
      return TE_OUTPUT_TOO_SMALL;
    } catch (const OutputMisaligned&) {
      return Report(context, InvalidArgument("the output's data is not aligned to its elements"));
    } catch (const Interrupted&) {
      context.message = "interrupted";
      return TE_INTERRUPTED;
    }
  } catch (...) {
    // kernels/ throws nothing itself, and the standard library only for want of resources.
    context.message = "out of memory";
    return TE_OUT_OF_MEMORY;
  }
}

}  // namespace tf_entropy::lite

te_context* te_context_new(int threads) {
  if (threads < 1 || threads > TE_MAX_THREADS) return nullptr;
  try {
    return new te_context(threads);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void te_context_free(te_context* context) { delete context; }

void te_context_set_interrupt(te_context* context, bool (*should_stop)(void*), void* user) {
  if (context == nullptr) return;
  context->should_stop = should_stop;
  context->user = user;
}

const char* te_context_message(const te_context* context) {
  return context != nullptr ? context->message : "context is NULL";
}

const char* te_version(void) { return TE_VERSION; }
