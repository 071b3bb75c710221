// The tables of EntropyBottleneck. Only its weights are saved, and decoders build the tables again,
// so every operation here is part of the stored format (docs/spec/streams.md).

#ifndef TF_ENTROPY_KERNELS_TABLES_FACTORIZED_PRIOR_H_
#define TF_ENTROPY_KERNELS_TABLES_FACTORIZED_PRIOR_H_

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/base/executor.h"
#include "kernels/base/status.h"

namespace tf_entropy {

// For each channel, an increasing network from a value to the logit of its distribution function.
struct FactorizedPrior {
  // The widths of the hidden layers.
  std::vector<int32_t> filters;
  // One row per channel. It holds the median, and for each layer in turn the matrix, output by
  // output, and then a hidden layer's biases and factors. Softplus and tanh are yet to be applied.
  std::vector<double> weights;
};

// The length of a row of weights. Fails on too many or too wide layers.
Result<int64_t> WeightsPerChannel(const std::vector<int32_t>& filters);

// Serialized tables, one per channel, for a value's rounded distance from the channel's median.
// One more holds a checksum of the medians, so that a stream is refused by a prior with others.
Result<std::string> PriorTables(const FactorizedPrior& prior, const Executor& executor);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TABLES_FACTORIZED_PRIOR_H_
