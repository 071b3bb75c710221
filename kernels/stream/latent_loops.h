// The inner loops of latents.h.

#ifndef TF_ENTROPY_KERNELS_STREAM_LATENT_LOOPS_H_
#define TF_ENTROPY_KERNELS_STREAM_LATENT_LOOPS_H_

#include <cstdint>

#include "kernels/base/platform.h"

namespace tf_entropy {

struct LatentBlock {
  int count;
  bool doubles;  // The type of y, `loc` and `step`.
  // Each may be null.
  const void *loc, *step;
  const uint8_t* where;
};

// Each returns whether all the numbers that it read inside `where` were sound.
struct LatentLoops {
  bool (*find_indexes)(const LatentBlock&, const void* scale, bool double_scale, int32_t low_bits,
                       int32_t high_bits, int step_bits, uint16_t* indexes);
  bool (*round)(const LatentBlock&, const void* y, int32_t* symbols);
  bool (*restore)(const LatentBlock&, const int32_t* symbols, void* y_hat);
};

extern const LatentLoops kPlainLatentLoops, kAvx2LatentLoops, kAvx512LatentLoops;

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_LATENT_LOOPS_H_
