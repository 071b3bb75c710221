// The dither of the universal entropy models, which encoder and decoder both draw.

#ifndef TF_ENTROPY_KERNELS_COMPAT_DITHER_H_
#define TF_ENTROPY_KERNELS_COMPAT_DITHER_H_

#include <cstdint>

#include "kernels/base/executor.h"
#include "kernels/base/span.h"
#include "kernels/base/status.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy::compat {

// `shape` must end with that of `tables`, and `level_offsets` must be a vector of some levels.
Status CheckDitherShapes(const PartialShape& shape, const PartialShape& tables,
                         const PartialShape& level_offsets);

// Draws each value's level, as tf.random.stateless_uniform does with the seed (1234, 1234). Gives
// it that level's offset, and the index `level * tables_per_level + table`, where `tables` repeats
// as often as needed. Offsets are only copied, so T is an unsigned integer of 16, 32 or 64 bits.
template <typename T>
void Dither(Span<const T> level_offsets, Span<const int32_t> tables, int32_t tables_per_level,
            Span<T> offsets, Span<int32_t> index, const Executor& executor);

}  // namespace tf_entropy::compat

#endif  // TF_ENTROPY_KERNELS_COMPAT_DITHER_H_
