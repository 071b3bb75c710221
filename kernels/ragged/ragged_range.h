// Rows of evenly spaced values. Value i of a row is start + i * delta: exact for integers, one
// fused multiply-add for float64, and computed in float64 and then rounded for narrower floats. A
// row ends before the first value that reaches its limit.

#ifndef TF_ENTROPY_KERNELS_RAGGED_RAGGED_RANGE_H_
#define TF_ENTROPY_KERNELS_RAGGED_RAGGED_RANGE_H_

#include <cstdint>

#include "kernels/base/executor.h"
#include "kernels/base/span.h"
#include "kernels/base/status.h"
#include "kernels/ragged/ragged_passes.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy {

// The number of rows, which may be kUnknownDim. Scalars broadcast and vectors must agree.
Result<int64_t> RangeRowCount(const PartialShape& starts, const PartialShape& limits,
                              const PartialShape& deltas);

// T is a float type, a signed integer, uint8_t or uint16_t. Split is int32_t or int64_t.

// Writes where each row starts and, last, the total. Fails on a zero delta, a NaN, an infinite
// start or limit, or a total that does not fit Split.
template <typename T, typename Split>
Status CountRows(const RangeRows<T>& rows, Span<Split> splits, const Executor& executor);

template <typename T, typename Split>
void FillRows(const RangeRows<T>& rows, Span<const Split> splits, Span<T> values,
              const Executor& executor);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_RAGGED_RAGGED_RANGE_H_
