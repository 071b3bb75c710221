#include "kernels/ragged/ragged_range.h"

#include <cmath>
#include <limits>
#include <vector>

#include "kernels/base/half.h"
#include "tests/support/testing.h"

namespace tf_entropy {
namespace {

using testing::Random;

template <typename T>
struct Inputs {
  std::vector<T> starts, limits, deltas;

  // A lone start or delta serves all of several rows.
  RangeRows<T> rows() const {
    const auto each = [&](const std::vector<T>& input) {
      return PerRow<T>{input.data(), input.size() == limits.size()};
    };
    return {each(starts), each(limits), each(deltas)};
  }
};

template <typename T, typename Split = int64_t>
Result<int64_t> Total(const Inputs<T>& inputs) {
  std::vector<Split> splits(inputs.limits.size() + 1);
  TE_RETURN_IF_ERROR(CountRows<T, Split>(inputs.rows(), splits, testing::Threads(2)));
  return int64_t{splits.back()};
}

// Steps along one row until it reaches its limit.
template <typename T>
void AppendRow(T start, T limit, T delta, std::vector<T>& values) {
  using Wide = std::conditional_t<std::is_integral_v<T>, __int128, double>;
  for (int64_t i = 0;; ++i) {
    Wide value = Wide{start} + i * Wide{delta};
    if constexpr (std::is_same_v<T, float>) value = static_cast<float>(value);
    if constexpr (std::is_same_v<T, double>) value = std::fma(i, delta, start);
    if (delta > 0 ? value >= limit : value <= limit) return;
    values.push_back(static_cast<T>(value));
  }
}

template <typename T, typename Split>
void ExpectRowsMatchStepping(const Inputs<T>& inputs) {
  std::vector<T> expected;
  std::vector<Split> expected_splits = {0};
  for (size_t row = 0; row < inputs.limits.size(); ++row) {
    AppendRow(inputs.starts[row % inputs.starts.size()], inputs.limits[row],
              inputs.deltas[row % inputs.deltas.size()], expected);
    expected_splits.push_back(expected.size());
  }
  testing::ForEachIsa([&] {
    for (const int threads : {1, 3}) {
      std::vector<Split> splits(expected_splits.size());
      EXPECT_OK(CountRows<T, Split>(inputs.rows(), splits, testing::Threads(threads)));
      EXPECT(splits == expected_splits);
      std::vector<T> values(expected.size());
      FillRows<T, Split>(inputs.rows(), splits, values, testing::Threads(threads));
      EXPECT(values == expected);
    }
  });
}

// Rows that span the type's whole range, and enough of them to make several tasks.
template <typename T>
Inputs<T> RandomRows(Random& random, int count) {
  Inputs<T> inputs;
  for (int row = 0; row < count; ++row) {
    T start, limit, delta;
    if constexpr (std::is_integral_v<T>) {
      start = random.Next(), limit = random.Next();
      delta = static_cast<T>(random.Next()) / random.Between(1, 16);
      if (delta == 0 || row % 4 == 0) delta = 1, limit = start ^ random.Between(0, 31);
    } else {
      start = (random.Uniform() - 0.5) * (row % 3 ? 10 : 1e8);
      delta = random.Between(1, 30) * (row % 2 ? 0.1 : -0.1);
      limit = start + delta * random.Between(-4, 20);
    }
    inputs.starts.push_back(start);
    inputs.limits.push_back(limit);
    inputs.deltas.push_back(delta);
  }
  return inputs;
}

template <typename T>
void ExpectRandomRowsMatchStepping() {
  Random random(sizeof(T));
  ExpectRowsMatchStepping<T, int64_t>(RandomRows<T>(random, 17'000));
  for (int count = 0; count < 12; ++count) {
    ExpectRowsMatchStepping<T, int32_t>(RandomRows<T>(random, count));
  }
}

TEST(RaggedRangeMatchesStepping) {
  ExpectRandomRowsMatchStepping<int8_t>();
  ExpectRandomRowsMatchStepping<uint16_t>();
  ExpectRandomRowsMatchStepping<int32_t>();
  ExpectRandomRowsMatchStepping<int64_t>();
  ExpectRandomRowsMatchStepping<float>();
  ExpectRandomRowsMatchStepping<double>();
}

TEST(RaggedRangeSharesAStartAndADelta) {
  Random random(9);
  const auto limits_near = [&](auto start, int count) {
    std::vector<decltype(start)> limits(count);
    for (auto& limit : limits) limit = start + random.Between(-16, 90) / 4.0;
    return limits;
  };
  for (const float start : {0.f, -7.f, 0.3f, 0x1p23f - 20, -0x1p23f + 2, 0x1p24f - 9}) {
    const std::vector<float> limits = limits_near(start, start == 0 ? 17'000 : 200);
    for (const float delta : {1.f, 0.7f}) {
      ExpectRowsMatchStepping<float, int64_t>({{start}, limits, {delta}});
    }
    std::vector<float> starts = limits_near(start, limits.size());
    for (size_t row = 0; row < starts.size() - 50; ++row) starts[row] = std::floor(starts[row]);
    ExpectRowsMatchStepping<float, int32_t>({starts, limits, {1}});
  }
  ExpectRowsMatchStepping<int32_t, int64_t>({{-3}, limits_near(-3, 17'000), {1}});
  ExpectRowsMatchStepping<int8_t, int32_t>({{5}, limits_near(int8_t{5}, 200), {2}});
  ExpectRowsMatchStepping<double, int32_t>({{5}, limits_near(5.0, 200), {-0.1}});
  std::vector<float> limits(64, 3);
  limits[37] = NAN;
  EXPECT_ERROR(Total<float>({{0}, limits, {1}}), "limits[37] is NaN");
}

TEST(RaggedRangeSplitsLongRowsAcrossTasks) {
  ExpectRowsMatchStepping<int32_t, int64_t>({{0, 7, 9, 0}, {65536, 7, -400'000, 5}, {1, 1, -3, 2}});
  ExpectRowsMatchStepping<float, int32_t>({{0.3f, 1e8f}, {2e4f, 1e8f + 8}, {0.1f, 1e-3f}});
}

TEST(RaggedRangeSpansWholeTypes) {
  constexpr int64_t kMin = std::numeric_limits<int64_t>::min(), kMax = ~kMin;
  ExpectRowsMatchStepping<int64_t, int64_t>({{kMin, kMax}, {kMax, kMin}, {kMax, kMin}});
  ExpectRowsMatchStepping<double, int64_t>({{-1.7e308, 0}, {1.7e308, 2e-323}, {1e307, 5e-324}});
  ExpectRowsMatchStepping<float, int64_t>({{-3e38f, 0}, {3e38f, 1e-44f}, {2e38f, 1e-45f}});
}

TEST(RaggedRangeNamesWhatIsWrong) {
  EXPECT_ERROR(Total<int32_t>({{0, 0}, {1, 1}, {1, 0}}), "deltas[1] is 0");
  EXPECT_ERROR(Total<float>({{NAN}, {1}, {1}}), "starts[0] is NaN");
  EXPECT_ERROR(Total<float>({{0}, {INFINITY}, {1}}), "limits[0] is inf");
  EXPECT_ERROR(Total<double>({{1}, {1}, {NAN}}), "deltas[0] is NaN");
  EXPECT_ERROR(Total<double>({{0}, {1e300}, {1e-300}}), "more values");
  EXPECT_ERROR(Total<int64_t>({{INT64_MIN}, {INT64_MAX}, {1}}), "more values");
  // No one task's rows overflow.
  const std::vector<int32_t> zeros(40'000, 0), limits(40'000, 60'000), ones(40'000, 1);
  EXPECT_ERROR((Total<int32_t, int32_t>({zeros, limits, ones})), "int32");
  EXPECT_EQ(*Total<int32_t>({zeros, limits, ones}), int64_t{2'400'000'000});
}

TEST(RaggedRangeCountsRowsFromPartialShapes) {
  EXPECT_EQ(*RangeRowCount(Dims{}, Dims{}, Dims{}), 1);
  EXPECT_EQ(*RangeRowCount(Dims{}, std::nullopt, Dims{}), kUnknownDim);
  EXPECT_EQ(*RangeRowCount(Dims{kUnknownDim}, std::nullopt, Dims{0}), 0);
  EXPECT_ERROR(RangeRowCount(Dims{1}, Dims{}, Dims{3}), "starts has length 1 but deltas has");
  EXPECT_ERROR(RangeRowCount(Dims{}, Dims{2, 2}, Dims{}), "limits must be a scalar or a vector");
}

// Every finite value survives, and every midpoint goes to its even neighbour.
template <typename Narrow>
void ExpectRoundsToNearestEven() {
  for (uint16_t bits = 0; bits + 1u < Narrow::kInfinity; ++bits) {
    const double value = static_cast<float>(Narrow{bits});
    const double middle = (value + static_cast<float>(Narrow{uint16_t(bits + 1)})) / 2;
    EXPECT_EQ(Narrow::Round(-value).bits, bits | 0x8000);
    EXPECT_EQ(Narrow::Round(middle).bits, bits + bits % 2);
    EXPECT_EQ(Narrow::Round(middle * (1 - 0x1p-52)).bits, bits);
    EXPECT_EQ(Narrow::Round(middle * (1 + 0x1p-52)).bits, bits + 1);
  }
  for (const double huge : {1e39, 1e300, double{INFINITY}}) {
    EXPECT(static_cast<float>(Narrow::Round(huge)) == INFINITY);
  }
  EXPECT(std::isnan(static_cast<float>(Narrow{Narrow::kInfinity + 1})));
}

TEST(NarrowFloatsRoundToNearestEven) {
  EXPECT_EQ(static_cast<float>(Float16{0x7BFF}), 65504.f);
  EXPECT_EQ(static_cast<float>(BFloat16{0xC049}), -3.140625f);
  ExpectRoundsToNearestEven<Float16>();
  ExpectRoundsToNearestEven<BFloat16>();
}

}  // namespace
}  // namespace tf_entropy
