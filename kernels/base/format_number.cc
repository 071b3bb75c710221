// The JavaScript module leaves this file out, and lets its host print numbers.

#include <charconv>
#include <cmath>

#include "kernels/base/status.h"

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

}  // namespace tf_entropy
