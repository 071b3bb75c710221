#include "kernels/tables/sampled_prior.h"

#include <cmath>
#include <limits>
#include <vector>

#include "kernels/base/ieee_math.h"
#include "kernels/tables/table.h"
#include "tests/support/testing.h"

namespace tf_entropy {
namespace {

constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
const std::vector<float> kScales = {1e-3f, 0.11f, 1, 7.5f, 256, 1e6f};

template <typename Cdf>
std::vector<float> Sampled(Cdf cdf) {
  std::vector<float> samples;
  for (const double x : PriorSamplePoints()) {
    samples.push_back(cdf(x) > 0 ? ieee::Log(cdf(x)) : -INFINITY);
  }
  return samples;
}

// Student's t with two degrees of freedom.
double HeavyTailed(double x) {
  const double root = std::sqrt(2 + x * x);
  return 1 / (root * (root - x));
}

// Even between 1 and 2 away from the centre, with nothing nearer or farther.
double TwoBlocks(double x) { return std::fmin(std::fmax(x + 2, 0), 1) / 2; }

Table TableAt(float scale, const std::vector<float>& samples) {
  const std::string tables = *SampledPriorTables(samples, std::vector{scale}, {});
  const auto* bytes = reinterpret_cast<const uint8_t*>(tables.data());
  return (*ParseTables({bytes, static_cast<int64_t>(tables.size())})).at(0);
}

TEST(SampledPriorTablesFollowTheDistribution) {
  for (const auto cdf : {HeavyTailed, TwoBlocks}) {
    for (const float scale : {0.4f, 3.0f, 50.0f}) {
      const Table table = TableAt(scale, Sampled(cdf));
      double error = 0, covered = 0;
      for (const auto& [value, count] : table.owners) {
        const double distance = std::abs(value);
        const double far = cdf(-(distance + 0.5) / scale);
        const double mass = distance == 0 ? 1 - 2 * far : cdf(-(distance - 0.5) / scale) - far;
        error += std::abs(std::ldexp(count, -table.precision) - mass);
        covered += mass;
      }
      EXPECT(error < 0.04 && covered > 0.99);
    }
  }
}

TEST(SampledPriorTablesNeverChange) {
  for (const int threads : {1, 3}) {
    const auto tables =
        SampledPriorTables(Sampled(HeavyTailed), kScales, testing::Threads(threads));
    EXPECT_OK(tables);
    EXPECT_EQ(testing::Hash(*tables), 10450892876825642851u);
  }
}

TEST(SampledPriorRefusesWhatIsNoDistribution) {
  const auto with = [](size_t place, float sample) {
    std::vector<float> samples = Sampled(HeavyTailed);
    samples[place] = sample;
    return SampledPriorTables(samples, std::vector{1.0f}, {});
  };
  EXPECT_ERROR(with(0, 0.5f), "symmetric");
  EXPECT_ERROR(with(0, kNaN), "symmetric");
  EXPECT_ERROR(with(1025, kNaN), "NaN at -1");
  EXPECT_ERROR(with(1025, INFINITY), "must rise");
  EXPECT_OK(with(2600, kNaN));  // Where no mass is left.
  EXPECT_ERROR(SampledPriorTables(std::vector{0.0f}, kScales, {}), "has 1 samples");
}

}  // namespace
}  // namespace tf_entropy
