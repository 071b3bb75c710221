// Finds a prefix tree for residuals, where one is nearly as short as tables.

#ifndef TF_ENTROPY_KERNELS_FIT_CHOOSE_TREE_H_
#define TF_ENTROPY_KERNELS_FIT_CHOOSE_TREE_H_

#include "kernels/fit/plan.h"
#include "kernels/tensor/view.h"

namespace tf_entropy {

// With fewer plain bits than this, a split alone is no quicker than bins.
inline constexpr int kFewestPlainBits = 4;

struct TreeChoice {
  Split split;
  TreeCode code;
  double bits;  // For each value, with the plain ones.
};

// Among the trees whose splits are near this one, and that take at most `share` more than tables
// would, the one with the most plain bits.
std::optional<TreeChoice> ChooseTree(const View& residuals, int64_t chunk_size, Split split,
                                     double share);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_CHOOSE_TREE_H_
