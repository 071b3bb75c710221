#include "kernels/tables/sampled_prior.h"

#include <algorithm>
#include <cmath>

#include "kernels/base/ieee_math.h"
#include "kernels/base/platform.h"
#include "kernels/tables/build_tables.h"

namespace tf_entropy {
namespace {

// Past the sample at 0, the distances are the doubles from kNearest up whose low bits are zero.
constexpr double kNearest = 0x1p-16;
constexpr int kOctaves = 41;
constexpr int kBitsPerOctave = 6;
constexpr int kBitsBetweenSamples = 52 - kBitsPerOctave;
constexpr int64_t kSamples = 2 + (kOctaves << kBitsPerOctave);

// An eighth of a slot at the highest precision. Rarer values are escaped.
constexpr double kRarestKept = 0x1p-19;
// Samples past a tail this small are not read: far out, float32 formulas cancel or overflow.
constexpr double kLeastTail = 0x1p-22;
// How far rounding may take a sample above the one before it, or the first away from 1/2.
constexpr double kSlack = 1e-4;

// The mass beyond each sample point, up to and including the first that counts as zero.
Result<std::vector<double>> ReadTails(Span<const float> log_cdf) {
  if (log_cdf.size() != kSamples) {
    return InvalidArgument("log_cdf has ", log_cdf.size(), " samples, not ", kSamples);
  }
  if (std::isnan(log_cdf[0]) || std::abs(ieee::Exp(log_cdf[0]) - 0.5) > kSlack) {
    return InvalidArgument("log_cdf is ", log_cdf[0],
                           " at 0; a distribution that is symmetric about 0 has log(1/2) there");
  }
  const std::vector<float> points = PriorSamplePoints();
  std::vector<double> tails = {0.5};
  for (int64_t i = 1; i < kSamples && tails.back() > 0; ++i) {
    if (std::isnan(log_cdf[i])) return InvalidArgument("log_cdf is NaN at ", points[i]);
    const double tail = ieee::Exp(log_cdf[i]);
    if (tail > tails.back() + kSlack) {
      return InvalidArgument("log_cdf is ", log_cdf[i], " at ", points[i], ", but ", log_cdf[i - 1],
                             " at ", points[i - 1], "; it must rise towards 0");
    }
    tails.push_back(tail < kLeastTail ? 0 : std::min(tail, tails.back()));
  }
  return tails;
}

// The mass beyond a positive distance, linear between samples.
double TailAt(const std::vector<double>& tails, double distance) {
  int64_t before = 0;
  double share = distance / kNearest;
  if (distance >= kNearest) {
    constexpr int64_t kBetween = int64_t{1} << kBitsBetweenSamples;
    const int64_t position = BitCast<int64_t>(distance) - BitCast<int64_t>(kNearest);
    before = 1 + position / kBetween;
    share = static_cast<double>(position % kBetween) / kBetween;
  }
  if (before + 1 >= static_cast<int64_t>(tails.size())) return tails.back();
  return tails[before] + share * (tails[before + 1] - tails[before]);
}

Histogram HistogramAtScale(const std::vector<double>& tails, double scale) {
  // beyond[i] is the mass above i + 1/2. The density may have gaps, so a rare value ends nothing.
  std::vector<double> beyond = {TailAt(tails, 0.5 / scale)};
  int32_t largest = 1;
  for (int32_t value = 1; value <= kMaxTableWidth / 2; ++value) {
    beyond.push_back(TailAt(tails, (value + 0.5) / scale));
    if (beyond[value - 1] - beyond[value] >= kRarestKept) largest = value;
    if (beyond[value] < kRarestKept) break;
  }
  Histogram histogram;
  histogram.offset = -largest;
  for (int32_t value = -largest; value <= largest; ++value) {
    const int32_t distance = std::abs(value);
    const double mass = value == 0 ? 1 - 2 * beyond[0] : beyond[distance - 1] - beyond[distance];
    histogram.weights.push_back(std::max(mass, 0x1p-200));  // A weight of 0 would get no slot.
  }
  histogram.tail = 2 * beyond[largest];
  histogram.keeps_neighbours_of_zero = true;
  return histogram;
}

}  // namespace

std::vector<float> PriorSamplePoints() {
  std::vector<float> points = {0};
  for (int64_t i = 0; i + 1 < kSamples; ++i) {
    const auto distance = BitCast<double>(BitCast<int64_t>(kNearest) + (i << kBitsBetweenSamples));
    points.push_back(static_cast<float>(-distance));
  }
  return points;
}

Result<std::string> SampledPriorTables(Span<const float> log_cdf, Span<const float> scales,
                                       const Executor& executor) {
  TE_ASSIGN_OR_RETURN(const std::vector<double> tails, ReadTails(log_cdf));
  const auto histogram = [&](int64_t i) -> Result<Histogram> {
    return HistogramAtScale(tails, scales[i]);
  };
  return BuildTables(scales.size(), histogram, executor);
}

}  // namespace tf_entropy
