#ifndef TF_ENTROPY_KERNELS_BASE_STATUS_H_
#define TF_ENTROPY_KERNELS_BASE_STATUS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "kernels/base/platform.h"

namespace tf_entropy {

// A message names the argument and the cause, in no language's syntax.
class [[nodiscard]] Status {
 public:
  // The values are TensorFlow's.
  enum Code { kOk = 0, kInvalidArgument = 3, kResourceExhausted = 8, kDataLoss = 15 };

  // Errors whose remedy depends on how the coder was called, so each adapter adds its own advice.
  enum Cause {
    kOther,
    kNotAStream,        // The bytes do not even begin as one.
    kItemShapesDiffer,  // The streams of a batch cannot be stacked.
    kBadLatent,         // See ExplainLatents.
    kTablesDiffer,      // From those that the stream was encoded with.
    kOtherScales,       // Other scales than the encoder's, if only by drift, or damage.
    kChunkMismatch,     // Damage, or other indexes than the encoder's.
  };

  Status() = default;
  Status(Code code, std::string message, Cause cause = kOther);

  bool ok() const { return error_ == nullptr; }
  Code code() const { return ok() ? kOk : error_->code; }
  Cause cause() const { return ok() ? kOther : error_->cause; }
  const std::string& message() const;

  Status Because(Cause cause) const { return {code(), message(), cause}; }
  // The same error in other words.
  Status Reworded(std::string message) const { return {code(), std::move(message), cause()}; }

 private:
  struct Error {
    Code code;
    Cause cause;
    std::string message;
  };

  // Apart, so that passing on a success costs next to nothing.
  std::shared_ptr<const Error> error_;
};

// A value, or the error that stands in its place.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Status error) : status_(std::move(error)) {}

  bool ok() const { return status_.ok(); }
  const Status& status() const { return status_; }
  T& operator*() { return *value_; }
  const T& operator*() const { return *value_; }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }

 private:
  Status status_;
  std::optional<T> value_;
};

// Prints "NaN", "inf" or the shortest digits that identify the value.
std::string FormatNumber(float value);
std::string FormatNumber(double value);

template <typename... Pieces>
std::string Concat(const Pieces&... pieces) {
  std::string text;
  [[maybe_unused]] const auto append = [&text](const auto& piece) {
    using Piece = std::decay_t<decltype(piece)>;
    if constexpr (std::is_integral_v<Piece>) {
      text += std::to_string(piece);
    } else if constexpr (std::is_floating_point_v<Piece>) {
      text += FormatNumber(piece);
    } else {
      text += std::string_view(piece);
    }
  };
  (append(pieces), ...);
  return text;
}

// Cold and out of line, so that a check costs an inner loop one branch.
template <typename... Pieces>
TE_COLD Status InvalidArgument(const Pieces&... pieces) {
  return {Status::kInvalidArgument, Concat(pieces...)};
}

template <typename... Pieces>
TE_COLD Status DataLoss(const Pieces&... pieces) {
  return {Status::kDataLoss, Concat(pieces...)};
}

}  // namespace tf_entropy

#define TE_RETURN_IF_ERROR(...)                                                            \
  do {                                                                                     \
    if (::tf_entropy::Status te_status = (__VA_ARGS__); !te_status.ok()) return te_status; \
  } while (false)

#define TE_JOIN_EXPANDED(a, b) a##b
#define TE_JOIN(a, b) TE_JOIN_EXPANDED(a, b)

// TE_ASSIGN_OR_RETURN(Span<float> values, FunctionThatReturnsAResult());
#define TE_ASSIGN_OR_RETURN(declaration, ...) \
  TE_ASSIGN_OR_RETURN_VIA(TE_JOIN(te_result_, TE_UNIQUE_NUMBER), declaration, __VA_ARGS__)
#define TE_ASSIGN_OR_RETURN_VIA(result, declaration, ...) \
  auto result = (__VA_ARGS__);                            \
  if (!result.ok()) return result.status();               \
  declaration = std::move(*result)

#endif  // TF_ENTROPY_KERNELS_BASE_STATUS_H_
