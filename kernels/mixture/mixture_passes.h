// The vector loops that turn mixtures into integer distributions. Every bit of their results is
// part of the stream format in docs/spec/stepwise.md: never change one.
//
// No table is ever made. The counts below a bin's edge are a sum over the components, which never
// falls as the edge rises. So the encoder evaluates two edges a value, and the decoder searches.

#ifndef TF_ENTROPY_KERNELS_MIXTURE_MIXTURE_PASSES_H_
#define TF_ENTROPY_KERNELS_MIXTURE_MIXTURE_PASSES_H_

#include <cstdint>

namespace tf_entropy {

inline constexpr int32_t kMixtureTotal = 1 << 30;
inline constexpr int kMaxMixtureLanes = 32;

// Each block deals its coded values to the lanes afresh, so this is part of the format.
inline constexpr int kMixtureBlockSize = 256;

// The loops read and write whole vectors, of at most this many values.
inline constexpr int kMixturePadding = 16;

template <typename T>
using MixtureColumn = T[kMixtureBlockSize + kMixturePadding];

// A symmetric distribution. Its mass above z >= 0 is 1/2 * offset / (excess + offset), where
// excess = (1 + z * P(z))^32 - 1.
struct TailCurve {
  // Of P, highest first. As all are positive, the rounded mass never rises, which decoding needs.
  float coefficients[4];
  float largest_z;      // Past it, no count is left.
  float offset;         // A power of two.
  float window_scales;  // How far from its `loc` a component has bins.
};

// The first three have the shape [values, components], with the values padded to whole vectors.
struct MixtureRows {
  const float* scale;
  const float* loc;
  const float* weights;
  const float* step;  // One a value, or null.
  float min_scale, max_scale;
  bool bounded;
  float low, high;  // Of the values, if they are bounded.
};

// One component of each value in a block.
struct alignas(64) ComponentColumns {
  MixtureColumn<float> loc;  // From the value's centre.
  MixtureColumn<float> inverse_scale;
  MixtureColumn<float> radius;     // How far from `loc` the window must extend.
  MixtureColumn<float> numerator;  // Half the count, times the tail's offset.
  MixtureColumn<int32_t> count;
};

// The distributions of consecutive values. Each has a window of unit bins, of which the first and
// the last also stand for everything beyond them. No window passes a bound.
struct alignas(64) MixtureBlock {
  MixtureColumn<uint32_t> first_value;  // That of bin 0, modulo 2^32.
  MixtureColumn<float> first_edge;      // The lower edge of bin 0, from the value's centre.
  MixtureColumn<int32_t> last_bin;
  MixtureColumn<int32_t> guess;  // Where the heaviest component lies. No part of the format.
  MixtureColumn<int32_t> lowest, highest;  // The bounds in steps, if there are any.
  ComponentColumns* components;
  int component_count;
  TailCurve tail;
  MixtureRows rows;  // What the block was made from.
};

// For each value, its bin and that bin's counts, from `start` up to `end`.
struct alignas(64) MixtureBins {
  MixtureColumn<int32_t> bin, start, end;
};

struct MixturePasses {
  // Rounds whole vectors of y / step, ties to even. False if a value does not fit.
  bool (*round)(const float* y, const float* step, int size, int32_t* values);
  // Fills the block. False if a parameter is not finite, or a weight or a step is unfit.
  bool (*prepare)(const MixtureRows& rows, int size, MixtureBlock& block);
  void (*find_values)(const MixtureBlock& block, const int32_t* values, int size,
                      MixtureBins& bins);
  // Finds the bins that hold the counts targets[0] to targets[size - 1], for the values from
  // `begin` on. `size` is at most kMaxMixtureLanes, and `targets` that long.
  void (*find_counts)(const MixtureBlock& block, const int32_t* targets, int begin, int size,
                      MixtureBins& bins);
};

extern const MixturePasses kPlainMixturePasses;
extern const MixturePasses kAvx2MixturePasses;
extern const MixturePasses kAvx512MixturePasses;

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_MIXTURE_MIXTURE_PASSES_H_
