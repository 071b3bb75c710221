#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>
#include <vector>

#include "kernels/base/half.h"
#include "kernels/base/ieee_math.h"
#include "kernels/tables/pmf_passes.h"
#include "kernels/tables/pmf_quantizer.h"
#include "tests/support/testing.h"

namespace tf_entropy {
namespace {

using testing::Random;
using Counts = std::vector<int32_t>;

template <typename T>
Result<Counts> CdfOf(const std::vector<T>& pmf, const Dims& dims, const QuantizeOptions& options,
                     const Executor& executor = {}) {
  TE_RETURN_IF_ERROR(CdfShape(dims, options).status());
  Counts cdf(pmf.size() + pmf.size() / dims.back());
  TE_RETURN_IF_ERROR(PmfToCdf<T>(pmf, dims, options, cdf, executor));
  return cdf;
}

template <typename T>
Counts CountsOf(const std::vector<T>& row, const QuantizeOptions& options) {
  Result<Counts> cdf = CdfOf(row, {static_cast<int64_t>(row.size())}, options);
  EXPECT_OK(cdf);
  std::adjacent_difference(cdf->begin(), cdf->end(), cdf->begin());
  return Counts(cdf->begin() + 1, cdf->end());
}

// The definition in pmf_quantizer.h, one seat at a time, from `counts` on if they are given.
template <typename T>
Counts GrantSeats(const std::vector<T>& row, const QuantizeOptions& options, Counts counts = {}) {
  const int total = 1 << options.precision, size = row.size();
  const int exponent = std::ilogb(*std::max_element(row.begin(), row.end()));
  std::priority_queue<std::pair<double, int>> seats;
  const auto offer = [&](int i) {
    const double weight = row[i];
    if (counts[i] == 0 || (!options.normalize && counts[i] >= std::rint(weight * total))) return;
    seats.emplace(std::ldexp(weight, -exponent) * ieee::Log1p(1.0 / counts[i]), -i);
  };
  for (int i = counts.size(); i < size; ++i) counts.push_back(row[i] > 0 || !options.keep_zeros);
  for (int i = 0; i < size; ++i) offer(i);
  for (int sum = std::accumulate(counts.begin(), counts.end(), 0); sum < total && !seats.empty();
       ++sum) {
    const int i = -seats.top().second;
    seats.pop();
    ++counts[i];
    offer(i);
  }
  return counts;
}

// Smooth, peaked, tied, nearly tied or sparse, and never all zeros. Uses no libm.
std::vector<double> RandomRow(Random& random, int64_t size) {
  const int kind = random.Between(0, 5);
  std::vector<double> row(size);
  for (double& weight : row) {
    const double u = random.Uniform();
    weight = kind == 0   ? u
             : kind == 1 ? ieee::Exp(-12 * u)
             : kind == 2 ? ieee::Exp(-120 * u)
             : kind == 3 ? static_cast<int>(4 * u)
             : kind == 4 ? 1 + static_cast<int>(3 * u) * 0x1p-45
                         : (u < 0.2) * u;
  }
  row[random.Between(0, size - 1)] += kind != 4;
  const double mass = random.Between(0, 1) ? 1 : 0.5 + 2 * random.Uniform();
  const double scale = mass / std::accumulate(row.begin(), row.end(), 0.0);
  for (double& weight : row) weight *= scale;
  return row;
}

QuantizeOptions RandomOptions(Random& random, int lowest, int highest) {
  return {random.Between(lowest, highest), random.Between(0, 1) == 1, random.Between(0, 1) == 1};
}

TEST(QuantizeGrantsTheDefinedSeats) {
  Random random(1);
  for (int trial = 0; trial < 1500; ++trial) {
    const QuantizeOptions options = RandomOptions(random, 1, 10);
    const auto row = RandomRow(random, random.Between(1, std::min(300, 1 << options.precision)));
    const std::vector<float> narrow(row.begin(), row.end());
    const Counts expected = GrantSeats(row, options), expected_narrow = GrantSeats(narrow, options);
    testing::ForEachIsa([&] {
      EXPECT(CountsOf(row, options) == expected);
      EXPECT(CountsOf(narrow, options) == expected_narrow);
    });
  }
}

// Every count lies near a step, on either side, where a rough total is often wrong.
TEST(QuantizeGrantsTheDefinedSeatsBesideTheirSteps) {
  Random random(5);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<double> row;
    for (int left = 256, count; left > 0; left -= count + random.Between(0, 1)) {
      count = random.Between(1, 4);
      row.push_back((1 + 0.004 * (random.Uniform() - 0.5)) / ieee::Log1p(1.0 / count));
    }
    const QuantizeOptions options = {8, true, false};
    const Counts expected = GrantSeats(row, options);
    testing::ForEachIsa([&] { EXPECT(CountsOf(row, options) == expected); });
  }
}

// Seats that were wrongly granted or refused would not come back the same way.
TEST(QuantizeGrantsTheDefinedSeatsAtHighPrecision) {
  Random random(2);
  for (int trial = 0; trial < 600; ++trial) {
    const QuantizeOptions options = RandomOptions(random, 11, 24);
    const auto row = RandomRow(random, random.Between(1, 100));
    testing::ForEachIsa([&] {
      const Counts counts = CountsOf(row, options);
      Counts lowered = counts;
      for (int32_t& count : lowered) count = std::max(count - 2, std::min(count, 1));
      EXPECT(GrantSeats(row, options, lowered) == counts);
    });
  }
}

TEST(QuantizeFindsTheShortestCode) {
  Random random(3);
  for (int trial = 0; trial < 100; ++trial) {
    const auto row = RandomRow(random, 4);
    const auto length = [&](const Counts& counts) {
      double bits = 0;
      for (int i = 0; i < 4; ++i) bits -= row[i] * std::log2(counts[i] / 16.0);
      return bits;
    };
    Counts counts(4);
    EXPECT_OK(QuantizeWeights(row, 4, false, counts));
    EXPECT_EQ(std::accumulate(counts.begin(), counts.end(), 0), 16);
    for (int a = 1; a < 16; ++a) {
      for (int b = 1; a + b < 16; ++b) {
        for (int c = 1; a + b + c < 16; ++c) {
          EXPECT(length(counts) <= length({a, b, c, 16 - a - b - c}) + 1e-12);
        }
      }
    }
  }
}

// The search is exact only if estimates err by well under the margin.
TEST(QuantizeEstimatesStepWhereTheGainsDo) {
  float shares[kRowPadding] = {1.37f}, caps[kRowPadding] = {0x1p24f};
  for (int32_t count = 1; count < 1 << 24; count += 1 + count / 512) {
    const double step = 1 / std::log1p(1.0 / count) / shares[0];
    EXPECT(kPlainRowPasses.total_at({shares, caps, 1}, step * (1 - kScaleMargin / 4)) <= count);
    EXPECT(kPlainRowPasses.total_at({shares, caps, 1}, step * (1 + kScaleMargin / 4)) > count);
  }
}

TEST(QuantizeIgnoresTheWeightsMagnitude) {
  const QuantizeOptions options = {12, true, true};
  const Counts expected = GrantSeats<double>({6, 0, 3, 1, 7}, options);
  testing::ForEachIsa([&] {
    for (const double unit : {0x1p-1074, 0x1p-1024, 0x1p-500, 0x1p1021}) {
      EXPECT(CountsOf<double>({6 * unit, -0.0, 3 * unit, unit, 7 * unit}, options) == expected);
    }
    for (const float unit : {0x1p-149f, 0x1p-128f, 0x1p125f}) {
      EXPECT(CountsOf<float>({6 * unit, 0, 3 * unit, unit, 7 * unit}, options) == expected);
    }
    EXPECT(CountsOf<double>({1e308, 5e-324, 0, 1e308}, {4, false, true}) == Counts{8, 1, 0, 7});
  });
}

TEST(QuantizeBreaksTiesTowardsTheLowerIndex) {
  for (const float weight : {0.f, 3.f}) {
    const Counts counts = CountsOf(std::vector<float>(100'000, weight), {24, true, false});
    for (int i = 0; i < 100'000; ++i) EXPECT_EQ(counts[i], 167 + (i < 77'216));
  }
}

TEST(QuantizeMatchesItsGoldenHash) {
  testing::ForEachIsa([] {
    for (const int threads : {1, 3}) {
      Random random(4);
      std::vector<uint64_t> hashes;
      for (int trial = 0; trial < 24; ++trial) {
        const QuantizeOptions options = RandomOptions(random, 9, 24);
        const Dims dims = {100, random.Between(1, 400)};
        std::vector<double> pmf;
        for (int row = 0; row < dims[0]; ++row) {
          for (const double weight : RandomRow(random, dims[1])) pmf.push_back(weight);
        }
        const Result<Counts> cdf = CdfOf(pmf, dims, options, testing::Threads(threads));
        EXPECT_OK(cdf);
        hashes.push_back(testing::Hash(*cdf));
      }
      EXPECT_EQ(testing::Hash(hashes), uint64_t{6105282506124608915});
    }
  });
}

TEST(QuantizeNamesWhatIsWrong) {
  testing::ForEachIsa([] {
    for (const float bad : {NAN, INFINITY, -INFINITY, -1e-45f}) {
      for (int place = 0; place < 11; ++place) {
        std::vector<float> pmf(22, 0.1f);
        pmf[11 + place] = bad;
        EXPECT_ERROR(CdfOf(pmf, {2, 11}, {8}), Concat("pmf[1, ", place, "] is ", bad));
      }
    }
  });
  EXPECT_ERROR(CdfOf<float>({1, 0, 1, 1, 1, 1}, {2, 3}, {1, true, true}), "pmf[1] has 3 non-zero");
  EXPECT_ERROR(CdfOf<float>({0, 0}, {2}, {4, true, true}), "all zeros");
  EXPECT_ERROR(CdfShape(Dims{257}, {8}), "257 symbols");
  EXPECT_ERROR(CdfShape(Dims{kMaxPmfSymbols + 1}, {8, true, true}), "limit");
  EXPECT_ERROR(CdfShape(Dims{3, 0}, {8}), "no symbols");
  EXPECT_ERROR(CdfShape(Dims{}, {8}), "scalar");
  EXPECT_ERROR(CdfShape(std::nullopt, {25}), "precision");
}

}  // namespace
}  // namespace tf_entropy
