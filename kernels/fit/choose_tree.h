// Finds a prefix tree for residuals, where one is nearly as short as tables.

#ifndef TF_ENTROPY_KERNELS_FIT_CHOOSE_TREE_H_
#define TF_ENTROPY_KERNELS_FIT_CHOOSE_TREE_H_

#include "kernels/fit/plan.h"
#include "kernels/tensor/view.h"

namespace tf_entropy {

// With fewer plain bits than this, a split alone is no quicker than bins.
inline constexpr int kFewestPlainBits = 4;

// A chunk this short affords so few lanes that any tree is quicker.
inline constexpr int64_t kShortChunk = 1 << 14;

struct TreeChoice {
  Split split;
  TreeCode code;
  double bits;  // For each value, with the plain ones.
};

// Among the trees whose splits are near this one, and that take at most `share` more than tables
// would, the one with the most plain bits.
std::optional<TreeChoice> ChooseTree(const View& residuals, int64_t chunk_size, Split split,
                                     double share);

// How often each symbol of a split occurs, from `first` up, and then how many others do.
struct SymbolCounts {
  uint32_t first;
  Span<const int> counts;
  Split split;
};

// A tree of this split or a coarser one that takes at most `spare_bits` more than bins would. Null
// too if a finer split might be better. All the residuals have been counted.
std::optional<TreeChoice> ChooseShortTree(const SymbolCounts& finest, const View& residuals,
                                          int64_t chunk_size, double spare_bits);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_CHOOSE_TREE_H_
