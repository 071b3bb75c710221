// Counts how often each key occurs in a tensor, or in a sample of it.

#ifndef TF_ENTROPY_KERNELS_FIT_CENSUS_H_
#define TF_ENTROPY_KERNELS_FIT_CENSUS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/fit/keys.h"

namespace tf_entropy {

struct Census {
  struct Row {
    int64_t key, count;
  };

  bool exact() const { return counted == population && grain == 0; }

  std::vector<Row> rows;  // By rising key.
  int64_t counted;
  int64_t population;
  // Keys that differ only in this many low bits share a row, whose key has the bits of them all.
  int grain = 0;
};

// In all three, `values` is not empty, and has the type of a format that is not for tables.
//
// Samples come from scattered places, so that neither sorting nor a period can bias the result.

// A few thousand values, or a small tensor whole, with a grain if its keys are spread out.
Census CountPilot(const View& values, const KeyFormat& format);

// Enough values to fit a table to, or nothing if the pilot has as many. A coarse grain makes few
// rows, which are so quick to count that the sample can be far larger.
std::optional<Census> CountSample(const View& values, const KeyFormat& format, int grain);

// Gives up as soon as there are more than `most_keys` different ones.
std::optional<Census> CountAll(const View& values, const KeyFormat& format, int64_t most_keys);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_CENSUS_H_
