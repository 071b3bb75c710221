#include "kernels/stream/latents.h"

#include <cmath>
#include <limits>
#include <vector>

#include "kernels/base/byte_io.h"
#include "kernels/base/cache.h"
#include "kernels/base/half.h"
#include "kernels/tables/factorized_prior.h"
#include "kernels/tables/table.h"
#include "tests/support/testing.h"

namespace tf_entropy {
namespace {

using testing::Hash;
using testing::Random;
using testing::Threads;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

template <typename Real>
View ViewOf(const std::vector<Real>& values, const Dims& shape) {
  return View::Dense(sizeof(Real) == 4 ? DType::kFloat32 : DType::kFloat64, values.data(), shape);
}

template <typename Real>
View Flat(const std::vector<Real>& values) {
  return ViewOf(values, {static_cast<int64_t>(values.size())});
}

TEST(ScalesGoToTheNearestOfTheLadder) {
  std::vector<float> steps;
  for (float step = 0.11f; step < 272; step = BitCast<float>(BitCast<int32_t>(step) + (1 << 20))) {
    steps.push_back(step);
  }
  Random random(1);
  std::vector<float> scales = {0, -0.0f, -3, 1e-42f, 3e38f, 0.11f, 256};
  while (scales.size() < 70001) {
    scales.push_back(BitCast<float>(static_cast<int32_t>(random.Between(0x3D000000, 0x44000000))));
  }
  const std::vector<double> wide(scales.begin(), scales.end());
  const ScaleLadder ladder = *ScaleLadder::Between(0.11f, 256);
  std::vector<uint8_t> found(scales.size()), found_wide(scales.size());
  for (int threads : {1, 3}) {
    EXPECT_OK(FindScaleIndexes(Flat(scales), ladder, found.data(), Threads(threads)));
    EXPECT_OK(FindScaleIndexes(Flat(wide), ladder, found_wide.data(), Threads(threads)));
    EXPECT(found == found_wide);
    EXPECT_EQ(Hash(found), 7989281175919553002u);
  }
  for (size_t i = 0; i < scales.size(); ++i) {
    const double ratio = std::fmin(std::fmax(scales[i], 0.11f), 256) / steps.at(found[i]);
    EXPECT(ratio > 1 / 1.0626 && ratio < 1.0626);
  }
}

TEST(LadderRefusesBadRangesAndScales) {
  for (auto [low, high] : {std::pair{0.0f, 1.0f}, {2, 1}, {1, 2e6f}, {kNaN, 1}, {1, kNaN}}) {
    EXPECT_ERROR(ScaleLadder::Between(low, high), "scale_range");
  }
  const ScaleLadder widest = *ScaleLadder::Between(1e-3f, 1e6f);
  std::vector<uint8_t> steps(600);
  EXPECT_OK(FindScaleIndexes(Flat(std::vector{1e300}), widest, steps.data(), {}));
  EXPECT_EQ(steps[0], 239);
  for (int place : {0, 255, 599}) {
    for (float bad : {kNaN, kInfinity, -kInfinity}) {
      std::vector<float> scales(600, 1);
      scales[place] = bad;
      EXPECT_ERROR(FindScaleIndexes(Flat(scales), widest, steps.data(), {}),
                   Concat("scale[", place, "]"));
    }
  }
}

template <typename Real>
void ExpectRoundingLikeLibm() {
  Random random(2);
  const Dims dims = {3, 1753, 13};
  std::vector<Real> y(NumElements(dims)), loc(y.size()), y_hat(y.size());
  for (Real& value : y)
    value = std::ldexp(random.Between(-(1 << 24), 1 << 24), random.Between(-26, 6));
  for (Real& value : loc) value = random.Between(-40, 40) / 4.0;
  std::vector<int32_t> symbols(y.size());
  struct Case {
    Dims dims;
    int64_t repeats, period;
  };
  for (const Case& each :
       {Case{dims, 1, 1 << 30}, {{}, 1, 1}, {{13}, 1, 13}, {{1753, 1}, 13, 1753}}) {
    const View locs = ViewOf(loc, each.dims);
    EXPECT_OK(RoundLatents(ViewOf(y, dims), locs, symbols.data(), Threads(3)));
    EXPECT_OK(RestoreLatents(symbols.data(), locs, ViewOf(y_hat, dims), Threads(2)));
    for (size_t i = 0; i < y.size(); ++i) {
      const Real its_loc = loc[i / each.repeats % each.period];
      EXPECT_EQ(static_cast<double>(symbols[i]), std::nearbyint(y[i] - its_loc));
      EXPECT_EQ(y_hat[i], std::nearbyint(y[i] - its_loc) + its_loc);
    }
  }
}

TEST(RoundingAgreesWithLibm) {
  ExpectRoundingLikeLibm<float>();
  ExpectRoundingLikeLibm<double>();
}

TEST(RoundingNamesTheFirstBadValue) {
  std::vector<int32_t> symbols(11);
  std::vector<float> y_hat(11);
  const std::vector<float> zeros(11);
  for (int place = 0; place < 11; ++place) {
    const auto with = [&](float bad) {
      std::vector<float> values = zeros;
      values.back() = values[place] = bad;
      return values;
    };
    const auto round = [&](const std::vector<float>& y, const std::vector<float>& loc) {
      return RoundLatents(Flat(y), Flat(loc), symbols.data(), {});
    };
    EXPECT_ERROR(round(with(kNaN), zeros), Concat("y[", place, "] is NaN"));
    EXPECT_ERROR(round(zeros, with(-kInfinity)), Concat("loc[", place, "] is -inf"));
    EXPECT_ERROR(round(with(0x1p31f), zeros), "must fit int32");
    EXPECT_ERROR(round(with(3e38f), with(-3e38f)), "must fit int32");
    EXPECT_OK(round(with(-0x1p31f), zeros));
    EXPECT_EQ(symbols[place], std::numeric_limits<int32_t>::min());
    EXPECT_ERROR(RestoreLatents(symbols.data(), Flat(with(kNaN)), Flat(y_hat), {}),
                 Concat("loc[", place, "] is NaN"));
  }
}

FactorizedPrior RandomPrior(std::vector<int32_t> filters, int channels, uint64_t seed) {
  Random random(seed);
  FactorizedPrior prior{filters, std::vector<double>(channels * *WeightsPerChannel(filters))};
  for (double& weight : prior.weights) weight = 4 * random.Uniform() - 2.5;
  return prior;
}

TEST(PriorTablesAreFrozen) {
  testing::ForEachIsa([] {
    for (int threads : {1, 3}) {
      EXPECT_EQ(Hash(*PriorTables(RandomPrior({3, 3, 3}, 12, 3), Threads(threads))),
                119138724621150840u);
      EXPECT_EQ(Hash(*PriorTables(RandomPrior({5, 2}, 4, 4), Threads(threads))),
                7303792372628881044u);
    }
  });
}

TEST(PriorWithoutHiddenLayersIsLogistic) {
  const double slope = std::log1p(std::exp(-1.0));
  const Table table = (*ParseTables(AsBytes(*PriorTables({{}, {7.5, -1}}, {}))))[0];
  EXPECT(table.owners.size() > 40);
  for (const auto [value, count] : table.owners) {
    const double mass =
        (std::tanh(slope * (value + 0.5) / 2) - std::tanh(slope * (value - 0.5) / 2)) / 2;
    EXPECT(std::abs(count - std::ldexp(mass, table.precision)) < 2);
  }
}

TEST(PriorTablesTakeAnyFiniteWeights) {
  for (double extreme : {-3e38, -30.0, 0.0, 30.0, 3e38}) {
    const Result<std::string> tables = PriorTables({{2}, std::vector<double>(9, extreme)}, {});
    EXPECT_OK(tables);
    EXPECT_EQ(ParseTables(AsBytes(*tables))->size(), 2u);
  }
  EXPECT_ERROR(PriorTables({{}, {0, 1, kNaN, 1}}, {}), "channel 1 is NaN");
  EXPECT_ERROR(PriorTables({{1, 1}, std::vector<double>(8, 1e300)}, {}), "overflow");
  EXPECT_ERROR(PriorTables({{}, {0, 1, 2}}, {}), "rows of 2");
  EXPECT_ERROR(PriorTables({{33}, {}}, {}), "from 1 to 32");
}

TEST(CacheKeepsWhatWasUsedLast) {
  Cache<std::string> cache(1000, [](const std::string& value) -> int64_t { return value.size(); });
  const auto get = [&](const std::string& key) {
    return *cache.Get(key, [&]() -> Result<Cache<std::string>::Shared> {
      return std::make_shared<const std::string>(key + std::string(100, '!'));
    });
  };
  const auto first = get("first");
  EXPECT(get("first") == first);
  Threads(3).ForEach(80,
                     [&](int64_t i, int) { EXPECT_EQ(get(Concat(i))->find(Concat(i, "!")), 0u); });
  EXPECT(get("first") != first && *get("first") == *first);
}

}  // namespace
}  // namespace tf_entropy
