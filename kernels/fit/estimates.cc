#include "kernels/fit/estimates.h"

#include <array>

namespace tf_entropy {

double TimesLog2(int64_t count) {
  static const auto kSmall = [] {
    std::array<double, 256> products = {};
    for (int i = 2; i < 256; ++i) products[i] = i * Log2(i);
    return products;
  }();
  return count < 256 ? kSmall[count] : count * Log2(count);
}

}  // namespace tf_entropy
