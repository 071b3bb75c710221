#ifndef TF_ENTROPY_KERNELS_FIT_CHOOSE_BINS_H_
#define TF_ENTROPY_KERNELS_FIT_CHOOSE_BINS_H_

#include <cstdint>

#include "kernels/fit/census.h"
#include "kernels/tables/bins.h"

namespace tf_entropy {

struct BinChoice {
  BinTable table;
  double bits;  // Expected for each value, with the table's own description.
};

// The bins that code the census's population in the fewest bits, or in nearly as few and faster.
// Nothing here is a stored format: a decoder takes any bins. The codebook has this many tables.
BinChoice ChooseBins(const Census& census, int key_bits, int64_t tables);

// The same among bins of one key each, for a census of a few thousand rows at most.
BinChoice ChooseSingleKeys(const Census& census);

// Whether counting every value could give much shorter codes than this choice from a sample.
bool WorthCountingAll(const Census& sample, int key_bits, const BinChoice& choice);
int64_t MostKeysToCount(int64_t population, const BinChoice& choice);

// How many low bits a larger sample can ignore: none, unless the pilot shows a smooth density.
int UsefulGrain(const Census& pilot, int key_bits);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_CHOOSE_BINS_H_
