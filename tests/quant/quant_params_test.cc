#include <cmath>
#include <vector>

#include "kernels/quant/affine.h"
#include "kernels/quant/params.h"
#include "tests/support/testing.h"

namespace tf_entropy::quant {
namespace {

std::string Text(FixedPoint fixed) { return Concat(fixed.multiplier, " ", fixed.shift); }

std::string Bounds(const char* activation, Affine output, DType type) {
  const Result<Interval> range = ActivationRange(activation, output, type);
  return range.ok() ? Concat(range->min, " ", range->max) : range.status().message();
}

TEST(QuantFixedPoint) {
  EXPECT_EQ(Text(ToFixedPoint(0.25)), "1073741824 -1");
  EXPECT_EQ(Text(ToFixedPoint(3)), "1610612736 2");
  EXPECT_EQ(Text(ToFixedPoint(1 - 0x1p-31)), "2147483647 0");
  EXPECT_EQ(Text(ToFixedPoint(1 - 0x1p-32)), "1073741824 1");
  EXPECT_EQ(Text(ToFixedPoint(0x1p-32)), "1073741824 -31");
  EXPECT_EQ(Text(ToFixedPoint(0x1.fp-33)), "0 0");
  EXPECT_EQ(Text(ToFixedPoint(0)), "0 0");
}

TEST(QuantActivationRanges) {
  EXPECT_EQ(Bounds("none", {1, 3}, DType::kUint8), "0 255");
  EXPECT_EQ(Bounds("relu", {1, -3}, DType::kInt8), "-3 127");
  EXPECT_EQ(Bounds("relu6", {4, 10}, DType::kUint8), "10 12");
  EXPECT_EQ(Bounds("relu_n1_to_1", {2, 0}, DType::kInt16), "-1 1");
  EXPECT_EQ(Bounds("relu_n1_to_1", {1e-45f, 5}, DType::kInt16), "-32768 32767");
  EXPECT_EQ(Bounds("relu6", {1e-12f, 127}, DType::kInt8), "127 127");
  EXPECT_ERROR(ActivationRange("tanh", {1, 0}, DType::kInt8), "not tanh");
}

template <typename T>
void ExpectQuantizeRoundsHalvesAway(DType type, Affine affine) {
  const Interval range = RangeOf(type);
  std::vector<float> reals = {3e38f, -3e38f, 1e-45f, -0.0f};
  for (int step = -33000; step <= 33000; ++step) {
    const float half = (step + 0.5f) * affine.scale;
    reals.insert(reals.end(), {std::nextafter(half, -1e9f), half, std::nextafter(half, 1e9f)});
  }
  std::vector<T> integers(reals.size());
  EXPECT_OK(Quantize(reals, {}, affine, type, integers.data(), testing::Threads(2)));
  std::vector<float> back(reals.size());
  EXPECT_OK(Dequantize(integers.data(), type, affine, back, testing::Threads(2)));
  for (size_t i = 0; i < reals.size(); ++i) {
    const double level = std::round(reals[i] / affine.scale) + affine.zero_point;
    EXPECT_EQ(integers[i], std::fmin(std::fmax(level, range.min), range.max));
    EXPECT_EQ(back[i], affine.scale * (integers[i] - affine.zero_point));
  }
}

TEST(QuantRoundsHalvesAwayFromZero) {
  ExpectQuantizeRoundsHalvesAway<int16_t>(DType::kInt16, {1, 0});
  ExpectQuantizeRoundsHalvesAway<int8_t>(DType::kInt8, {0.1f, -7});
  ExpectQuantizeRoundsHalvesAway<uint8_t>(DType::kUint8, {0.25f, 200});
}

TEST(QuantNamesTheFirstValueThatIsNotFinite) {
  for (float bad : {NAN, INFINITY, -INFINITY}) {
    for (int place = 0; place < 11; ++place) {
      std::vector<float> reals(11);
      reals[place] = reals[10] = bad;
      int8_t integers[11];
      EXPECT_ERROR(Quantize(reals, {11}, {1, 0}, DType::kInt8, integers, {}),
                   Concat("x[", place, "] is ", bad));
    }
  }
}

// All that a layer derives from its float weights and ranges.
TEST(QuantDerivedIntegersAreGolden) {
  testing::Random random(5);
  std::vector<uint64_t> hashes;
  for (int trial = 0; trial < 40; ++trial) {
    const DType type = trial % 2 ? DType::kInt8 : DType::kInt16;
    const double size = std::ldexp(1.0, random.Between(-20, 20));
    const auto real = [&] { return static_cast<float>(size * (random.Uniform() - 0.5)); };
    const float low = -std::abs(real()), high = std::abs(real());
    const Affine input = *ChooseAffine(low, high, type), output = *ChooseAffine(0, high, type);
    std::vector<float> filters(2 * 3 * 5 * 5), bias(5), scales(5);
    for (float& value : filters) value = real();
    for (float& value : bias) value = real();
    std::vector<int8_t> integer_filters(filters.size());
    std::vector<int64_t> integer_bias(5);
    std::vector<int32_t> multipliers(5), shifts(5);
    EXPECT_OK(QuantizeConvWeights({filters, {2, 3, 5, 5}, trial % 4 < 2, bias}, input.scale, type,
                                  {integer_filters, integer_bias, scales}));
    EXPECT_OK(
        ComputeMultipliers({input.scale, scales, output.scale, {}}, type, multipliers, shifts));
    using testing::Hash;
    hashes.insert(hashes.end(), {Hash(&input, sizeof(input)), Hash(integer_filters),
                                 Hash(integer_bias), Hash(multipliers), Hash(shifts)});
  }
  EXPECT_EQ(testing::Hash(hashes), 14723273513912870675u);
}

}  // namespace
}  // namespace tf_entropy::quant
