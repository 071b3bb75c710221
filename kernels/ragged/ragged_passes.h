// The vector loops that count a ragged range's rows and write its values.

#ifndef TF_ENTROPY_KERNELS_RAGGED_RAGGED_PASSES_H_
#define TF_ENTROPY_KERNELS_RAGGED_RAGGED_PASSES_H_

#include <cstdint>

#include "kernels/base/cpu.h"

namespace tf_entropy {

// One value for each row or, with a stride of 0, one for all.
template <typename T>
struct PerRow {
  const T* data;
  int64_t stride;
};

template <typename T>
struct RangeRows {
  PerRow<T> starts, limits, deltas;
};

// Rows number `begin` to `end`, after rows that hold `total` values.
template <typename T, typename Split>
struct CountJob {
  RangeRows<T> rows;
  int64_t begin, end;
  uint64_t total;
  Split* row_ends;
};

// Values number `begin` to `end`, the first of which lies in `first_row`.
template <typename T, typename Split>
struct FillJob {
  PerRow<T> starts, deltas;
  const Split* splits;
  int64_t first_row, begin, end;
  T* values;
};

// Counts whole vectors of rows, and moves `begin` and `total` past them. Stops before a vector with
// a row that is invalid, very long or hard to count. T is int32_t or float.
template <Isa kIsa, typename T, typename Split>
void CountPlainRows(CountJob<T, Split>& job);

// T is float, double or an unsigned integer, whose wrapping serves the signed ones too.
template <Isa kIsa, typename T, typename Split>
void FillValues(const FillJob<T, Split>& job);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_RAGGED_RAGGED_PASSES_H_
