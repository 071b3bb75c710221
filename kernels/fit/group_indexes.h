// Lets the indexes that the user gave share tables, where their values differ only in scale. A
// table for each of many is slow to fit, and its look-ups outgrow the cache. Nothing here is a
// stored format.

#ifndef TF_ENTROPY_KERNELS_FIT_GROUP_INDEXES_H_
#define TF_ENTROPY_KERNELS_FIT_GROUP_INDEXES_H_

#include "kernels/fit/choose_context.h"

namespace tf_entropy {

// With fewer values, trying takes about as long as it could save.
inline constexpr int64_t kFewestToGroup = 1 << 14;

// Gives the plan a split and the classes of the indexes, and returns their tables. Does nothing if
// each index is better off with its own. `survey` is of the residuals, which must be smooth.
Result<std::optional<FittedBins>> GroupIndexes(const Subject& subject, const View& residuals,
                                               const Survey& survey, Plan& plan);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_GROUP_INDEXES_H_
