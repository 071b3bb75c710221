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

// A scale's mark is its place on the ladder in 128ths of a rung, doubled, plus 1 if it lies so near
// the lower edge of that 128th that drift could carry it across.
inline constexpr int kMarkBits = 7;

// Between the bits of float32 scales.
struct LadderSpan {
  int32_t low, high;
  int32_t margin;  // How near that is. A decoder's is 0.
};

// A prime, so that a channel's values spread over all of them; and that many in whole vectors.
inline constexpr int kSketchColumns = 251, kSketchRoom = 256;
inline constexpr int kSketchSums = 8;

// The first three return whether all the numbers that it read inside `where` were sound.
struct LatentLoops {
  bool (*find_marks)(const LatentBlock&, const void* scale, bool double_scale, LadderSpan,
                     uint16_t* marks);
  bool (*round)(const LatentBlock&, const void* y, int32_t* symbols);
  bool (*restore)(const LatentBlock&, const int32_t* symbols, void* y_hat);

  // A bit for each of the 32 shifts, from -16 up, that would put a rung's edge near a mark.
  uint32_t (*unsafe_shifts)(const uint16_t* marks, int count);
  // Replaces each mark by its index, which is at most `last`.
  void (*to_indexes)(uint16_t* marks, int count, int shift, int last);

  // Numbers that move as y_hat does, in steps, when `loc` or `step` does. They are 0 without those.
  void (*find_offsets)(const LatentBlock&, const int32_t* symbols, uint32_t* offsets);
  // Adds each row of offsets to `sums`, negated where its list of signs is all ones. It reads and
  // writes kSketchRoom of each.
  void (*add_signed)(const uint32_t* offsets, const uint32_t* const* signs, int rows,
                     uint32_t* sums);
  // Writes kSketchSums sums of the columns, each times (its next weight * factor) >> 20. Weights
  // fit 16 bits, and the factor 28.
  void (*weigh)(const uint32_t* columns, int count, const int32_t* weights, int32_t factor,
                uint32_t* sums);
};

// No power of two, or an error of one could vanish from a sum that wraps.
inline constexpr float kOffsetsPerStep = 1000.37f;

extern const LatentLoops kPlainLatentLoops, kAvx2LatentLoops, kAvx512LatentLoops;
const LatentLoops& ActiveLatentLoops();

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_LATENT_LOOPS_H_
