// Counts how often each key occurs in a tensor, or in a sample of it.

#ifndef TF_ENTROPY_KERNELS_MODELS_CENSUS_H_
#define TF_ENTROPY_KERNELS_MODELS_CENSUS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/models/keys.h"

namespace tf_entropy {

struct Census {
  struct Row {
    int64_t key, count;
  };

  bool exact() const { return counted == population; }

  std::vector<Row> rows;  // By rising key.
  int64_t counted;
  int64_t population;
};

// In both, `values` is not empty, and has the type of a format that is not for tables.

// Small tensors are counted whole. Larger ones are cut into equal stretches, and each gives a few
// values from a scattered place, so that neither sorting nor a period can bias the sample.
Census CountSample(const View& values, const KeyFormat& format);

// Gives up as soon as there are more than `most_keys` different ones.
std::optional<Census> CountAll(const View& values, const KeyFormat& format, int64_t most_keys);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_MODELS_CENSUS_H_
