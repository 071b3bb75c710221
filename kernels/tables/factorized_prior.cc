#include "kernels/tables/factorized_prior.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/base/checksum.h"
#include "kernels/base/ieee_math.h"
#include "kernels/tables/build_tables.h"

namespace tf_entropy {
namespace {

constexpr int kMaxHiddenLayers = 8;
constexpr int kMaxFilters = 32;

// No table gives a slot to anything rarer.
constexpr double kNegligibleTail = 0x1p-19;
// Stands for a mass that rounding wiped out, so that the median's neighbours keep their slots.
constexpr double kLeastMass = 0x1p-200;

double Softplus(double x) { return std::max(x, 0.0) + ieee::Log1p(ieee::Exp(-std::abs(x))); }
double Tanh(double x) { return std::copysign(1 - 2 / (ieee::Exp(2 * std::abs(x)) + 1), x); }

// One channel's network.
class Network {
 public:
  Network(const std::vector<int32_t>& filters, Span<const double> row)
      : filters_(filters), weights_(row.begin(), row.end()) {
    double* next = weights_.data();
    int inputs = 1;
    for (int outputs : filters_) {
      next = std::transform(next, next + outputs * inputs, next, Softplus) + outputs;
      next = std::transform(next, next + outputs, next, Tanh);
      inputs = outputs;
    }
    std::transform(next, next + inputs, next, Softplus);
  }

  double operator()(double x) const {
    std::array<double, kMaxFilters> in = {x}, out = {};
    const double* next = weights_.data();
    int inputs = 1;
    const auto next_product = [&] {
      double sum = 0;
      for (int i = 0; i < inputs; ++i) sum += *next++ * in[i];
      return sum;
    };
    for (int outputs : filters_) {
      for (int i = 0; i < outputs; ++i) out[i] = next_product();
      for (int i = 0; i < outputs; ++i) {
        const double biased = out[i] + next[i];
        in[i] = biased + next[outputs + i] * Tanh(biased);
      }
      next += 2 * outputs;
      inputs = outputs;
    }
    return next_product();
  }

 private:
  const std::vector<int32_t>& filters_;
  std::vector<double> weights_;
};

// The mass beyond 1/2, 3/2, ... from the median in `direction`, until it is negligible. Covers the
// median's neighbour at least, and `most_distance` values at most.
std::vector<double> Tails(const Network& logit, double direction, int64_t most_distance) {
  const double at_median = logit(0);
  std::vector<double> tails;
  for (int64_t distance = 0; distance <= most_distance; ++distance) {
    const double outwards = direction * (logit(direction * (distance + 0.5)) - at_median);
    tails.push_back(1 / (1 + ieee::Exp(outwards)));
    if (distance > 0 && !(tails.back() >= kNegligibleTail)) break;
  }
  return tails;
}

Result<Histogram> ChannelHistogram(const FactorizedPrior& prior, int64_t channel, int64_t row_size,
                                   int64_t most_distance) {
  const Span<const double> row(&prior.weights[channel * row_size], row_size);
  for (double weight : row) {
    if (std::isfinite(weight)) continue;
    return InvalidArgument("a weight of the prior's channel ", channel, " is ", weight,
                           "; weights must be finite");
  }
  const Network logit(prior.filters, row.subspan(1));
  const std::vector<double> below = Tails(logit, -1, most_distance),
                            above = Tails(logit, 1, most_distance);
  Histogram histogram;
  histogram.offset = 1 - static_cast<int32_t>(below.size());
  for (size_t i = below.size() - 1; i > 0; --i)
    histogram.weights.push_back(below[i - 1] - below[i]);
  histogram.weights.push_back(1 - below[0] - above[0]);
  for (size_t i = 1; i < above.size(); ++i) histogram.weights.push_back(above[i - 1] - above[i]);
  for (double& mass : histogram.weights) {
    if (std::isnan(mass)) {
      return InvalidArgument("the weights of the prior's channel ", channel, " overflow float64");
    }
    mass = std::max(mass, kLeastMass);
  }
  histogram.tail = below.back() + above.back();
  histogram.keeps_neighbours_of_zero = true;
  return histogram;
}

Histogram MediansChecksum(const FactorizedPrior& prior, int64_t row_size) {
  uint32_t checksum = 0;
  for (size_t i = 0; i < prior.weights.size(); i += row_size) {
    const double median = prior.weights[i] + 0.0;  // Makes the two zeros one.
    checksum = Crc32c(&median, sizeof(median), checksum);
  }
  Histogram histogram;
  histogram.offset = checksum >> 1;
  histogram.weights = {1};
  return histogram;
}

}  // namespace

Result<int64_t> WeightsPerChannel(const std::vector<int32_t>& filters) {
  if (filters.size() > kMaxHiddenLayers) {
    return InvalidArgument("filters has ", filters.size(), " widths; the limit is ",
                           kMaxHiddenLayers);
  }
  int64_t count = 1, inputs = 1;
  for (int32_t outputs : filters) {
    if (outputs < 1 || outputs > kMaxFilters) {
      return InvalidArgument("filters has the width ", outputs, "; each must be from 1 to ",
                             kMaxFilters);
    }
    count += outputs * (inputs + 2);
    inputs = outputs;
  }
  return count + inputs;
}

Result<std::string> PriorTables(const FactorizedPrior& prior, const Executor& executor) {
  TE_ASSIGN_OR_RETURN(const int64_t row_size, WeightsPerChannel(prior.filters));
  const int64_t channels = prior.weights.size() / row_size;
  if (channels == 0 || prior.weights.size() % row_size != 0) {
    return InvalidArgument("weights must hold one or more rows of ", row_size, " values");
  }
  // Each table keeps to its share of the limit on their total width.
  const int64_t most_distance = (std::min(kMaxTableWidth, kMaxTotalWidth / (channels + 1)) - 1) / 2;
  const auto histogram = [&](int64_t i) -> Result<Histogram> {
    if (i == channels) return MediansChecksum(prior, row_size);
    return ChannelHistogram(prior, i, row_size, most_distance);
  };
  return BuildTables(channels + 1, histogram, executor);
}

}  // namespace tf_entropy
