// The inner loops of prefix_tree.h. Each may touch 64 bytes past the end of a list.

#ifndef TF_ENTROPY_KERNELS_CODERS_TREE_LOOPS_H_
#define TF_ENTROPY_KERNELS_CODERS_TREE_LOOPS_H_

#include <cstdint>

namespace tf_entropy {

struct TreeLoops {
  // Replaces each symbol, which is below `size`, by its entry in a table of 128.
  void (*look_up)(const uint8_t* table, int size, uint8_t* symbols, int count);
  // Writes a bitmap of the ranks from `first_of_second` up, and returns their count. It moves them
  // to `second`, and closes up the others. [a][b] keeps the first list if a, and the second if b.
  int (*split[2][2])(uint8_t* ranks, int count, uint8_t first_of_second, uint8_t* bitmap,
                     uint8_t* second);
  int (*count_ones)(const uint8_t* bitmap, int count);
  void (*merge)(const uint8_t* bitmap, int count, const uint8_t* first, const uint8_t* second,
                uint8_t* merged);
};

extern const TreeLoops kPlainTreeLoops, kAvx2TreeLoops, kAvx512TreeLoops, kSimd128TreeLoops;

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_TREE_LOOPS_H_
