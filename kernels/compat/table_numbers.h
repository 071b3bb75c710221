// How the indexed entropy models pick a table from one or more real indexes.

#ifndef TF_ENTROPY_KERNELS_COMPAT_TABLE_NUMBERS_H_
#define TF_ENTROPY_KERNELS_COMPAT_TABLE_NUMBERS_H_

#include <cstdint>

#include "kernels/base/span.h"
#include "kernels/base/status.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy::compat {

// That of `indexes` without its last axis, which must have one entry for each of `ranges`.
Result<PartialShape> TableNumbersShape(PartialShape indexes, Span<const int32_t> ranges);

// Each index is clamped to its range and rounded down, and is then a digit of the table's number,
// the first being the highest. The shapes must have been checked. For float and double.
template <typename T>
Status TableNumbers(Span<const T> indexes, Span<const int32_t> ranges, Span<int32_t> numbers);

}  // namespace tf_entropy::compat

#endif  // TF_ENTROPY_KERNELS_COMPAT_TABLE_NUMBERS_H_
