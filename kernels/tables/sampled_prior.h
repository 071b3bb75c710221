// Tables for any symmetric distribution, from samples of its distribution function. Decoders build
// them again, so every operation here is part of the stored format (docs/spec/streams.md).

#ifndef TF_ENTROPY_KERNELS_TABLES_SAMPLED_PRIOR_H_
#define TF_ENTROPY_KERNELS_TABLES_SAMPLED_PRIOR_H_

#include <string>
#include <vector>

#include "kernels/base/executor.h"
#include "kernels/base/span.h"
#include "kernels/base/status.h"

namespace tf_entropy {

// Where to sample the distribution at scale 1: at 0, and then from -2^-16 to -2^25 with 64 evenly
// spaced points to an octave. That reaches the end of the widest table at the least scale.
std::vector<float> PriorSamplePoints();

// Serialized tables, one per scale, for the distribution rounded to integers. `log_cdf` holds the
// log of its distribution function at each sample point. Fails unless that starts at 1/2 and falls.
Result<std::string> SampledPriorTables(Span<const float> log_cdf, Span<const float> scales,
                                       const Executor& executor);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TABLES_SAMPLED_PRIOR_H_
