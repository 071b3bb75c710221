// The vector loop that writes a ragged range's values.

#ifndef TF_ENTROPY_KERNELS_TENSOR_RAGGED_FILL_H_
#define TF_ENTROPY_KERNELS_TENSOR_RAGGED_FILL_H_

#include <cstdint>

namespace tf_entropy {

// One value for each row or, with a stride of 0, one for all.
template <typename T>
struct PerRow {
  const T* data;
  int64_t stride;
};

// Values number `begin` to `end`, the first of which lies in `first_row`.
template <typename T, typename Split>
struct FillJob {
  PerRow<T> starts, deltas;
  const Split* splits;
  int64_t first_row, begin, end;
  T* values;
};

// T is float, double or an unsigned integer, whose wrapping serves the signed ones too.
template <typename T, typename Split>
void FillPortable(const FillJob<T, Split>& job);
template <typename T, typename Split>
void FillAvx2(const FillJob<T, Split>& job);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TENSOR_RAGGED_FILL_H_
