#ifndef TF_ENTROPY_KERNELS_TENSOR_DIMS_H_
#define TF_ENTROPY_KERNELS_TENSOR_DIMS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kernels/base/small_vector.h"
#include "kernels/base/span.h"
#include "kernels/base/status.h"

namespace tf_entropy {

// A shape of known rank. In shape inference a dimension may be kUnknownDim.
using Dims = SmallVector<int64_t, 6>;
inline constexpr int64_t kUnknownDim = -1;

// A shape whose rank may be unknown too.
using PartialShape = std::optional<Dims>;

// TensorFlow's limit.
inline constexpr int kMaxRank = 254;

// "[2, ?, 3]"
std::string FormatDims(Span<const int64_t> dims);

// "[3, 17]": where element number `flat_index` lies. Empty for a scalar.
std::string FormatPlace(int64_t flat_index, Span<const int64_t> dims);

// The element count of a shape that is known to be valid.
inline int64_t NumElements(Span<const int64_t> dims) {
  uint64_t count = 1;  // Unsigned, since the product may wrap before it meets a zero.
  for (int64_t size : dims) count *= size;
  return count;
}

// The element count of a shape from outside, called `name` in errors. Fails on too high a rank, a
// negative dimension, or non-zero dimensions whose product overflows.
Result<int64_t> CheckedNumElements(Span<const int64_t> dims, std::string_view name);

// Whether `row_splits` rises from 0 to `total`, as that of a ragged tensor does.
Status CheckRowSplits(Span<const int64_t> row_splits, int64_t total);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TENSOR_DIMS_H_
