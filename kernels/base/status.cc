#include "kernels/base/status.h"

namespace tf_entropy {

Status::Status(Code code, std::string message, Cause cause) {
  if (code != kOk) error_ = std::make_shared<const Error>(Error{code, cause, std::move(message)});
}

const std::string& Status::message() const {
  static const std::string kNone;
  return ok() ? kNone : error_->message;
}

}  // namespace tf_entropy
