// The cells of a tolerance against their definition in docs/spec/streams.md.

#include "kernels/fit/tolerance.h"

#include <limits>
#include <vector>

#include "tests/support/testing.h"

namespace tf_entropy {
namespace {

template <typename Float, typename Key>
Key Reach(Key from, double tolerance) {
  const auto within = [&](Key magnitude) {
    const double far = BitCast<Float>(magnitude), near = BitCast<Float>(from), gap = far - near;
    return gap < tolerance || (gap == tolerance && far - gap <= near);
  };
  const Key largest = BitCast<Key>(std::numeric_limits<Float>::max());
  for (Key step = Key{1} << (8 * sizeof(Key) - 2), reach = from;; step /= 2) {
    if (step == 0) return reach;
    if (step <= largest - reach && within(reach + step)) reach += step;
  }
}

template <typename Float, typename Key>
void CheckCells(DType type, double tolerance, testing::Random& random) {
  constexpr Key kSign = std::numeric_limits<Key>::min(), kMost = std::numeric_limits<Key>::max();
  const ToleranceGrid grid(type, tolerance);
  const int fraction_bits = FractionBits(type);
  // Around the edges of each binade that has cells, and anywhere in it.
  std::vector<Key> floats = {0, 1, BitCast<Key>(std::numeric_limits<Float>::max()) - 1};
  const Key lowest = Reach<Float>(Key{0}, tolerance) >> fraction_bits;
  for (Key exponent = lowest; exponent < std::min(lowest + 60, kMost >> fraction_bits);
       ++exponent) {
    const Key start = exponent << fraction_bits, last = (Key{1} << fraction_bits) - 1;
    floats.insert(floats.end(), {start, start + last / 2, start + last - 1});
    for (int i = 0; i < 4; ++i) floats.push_back(start + random.Between(0, last - 1));
  }
  const auto coded = [&](std::vector<Key> keys) {
    return grid.ToCodes(keys.data(), keys.size(), keys.data()), keys;
  };
  const auto decoded = [&](std::vector<Key> keys) {
    EXPECT(grid.ToFloats(keys.data(), keys.size()));
    return keys;
  };
  const std::vector<Key> codes = coded(floats), centres = decoded(codes);
  for (size_t i = 0; i < floats.size(); ++i) {
    const Key code = codes[i], end = Reach<Float>(centres[i], tolerance);
    EXPECT(floats[i] <= end && centres[i] <= Reach<Float>(floats[i], tolerance));
    EXPECT(coded({end, end + 1, end | kSign}) == std::vector<Key>{code, code + 1, -code});
    const Key next = Reach<Float>(end + 1, tolerance);
    EXPECT(decoded({code + 1, -code - 1}) == std::vector<Key>{next, next | kSign});
    EXPECT(decoded(std::vector<Key>(37, code)) == std::vector<Key>(37, centres[i]));
  }
  EXPECT(decoded(coded({kMost, -1})) == std::vector<Key>{kMost, -1});
  Key beyond = kSign;
  EXPECT(!grid.ToFloats(&beyond, 1));
}

TEST(CellsFollowTheirDefinition) {
  testing::ForEachIsa([] {
    testing::Random random(0);
    for (const double scale : {1e-320, 1e-44, 1e-9, 0.015625, 1.0, 1e30, 1e300}) {
      for (const double tolerance : {scale, scale * (1 + random.Uniform())}) {
        CheckCells<float, int32_t>(DType::kFloat32, tolerance, random);
        CheckCells<double, int64_t>(DType::kFloat64, tolerance, random);
      }
    }
  });
}

}  // namespace
}  // namespace tf_entropy
