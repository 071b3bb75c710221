#include "kernels/base/status.h"

#include <charconv>
#include <cmath>

namespace tf_entropy {
namespace {

template <typename Float>
std::string ShortestDigits(Float value) {
  if (std::isnan(value)) return "NaN";
  char digits[32];
  return std::string(digits, std::to_chars(digits, digits + sizeof(digits), value).ptr);
}

}  // namespace

std::string FormatNumber(float value) { return ShortestDigits(value); }
std::string FormatNumber(double value) { return ShortestDigits(value); }

Status::Status(Code code, std::string message, Cause cause) {
  if (code != kOk) error_ = std::make_shared<const Error>(Error{code, cause, std::move(message)});
}

const std::string& Status::message() const {
  static const std::string kNone;
  return ok() ? kNone : error_->message;
}

}  // namespace tf_entropy
