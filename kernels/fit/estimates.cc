#include "kernels/fit/estimates.h"

namespace tf_entropy {

constexpr std::array<double, 1024> kSmallTimesLog2 = [] {
  std::array<double, 1024> products = {};
  for (int i = 2; i < 1024; ++i) {
    const int exponent = FloorLog2(2 * i * i) / 2;
    products[i] = i * (exponent + Log2NearOne(1.0 * i / (1 << exponent)));
  }
  return products;
}();

}  // namespace tf_entropy
