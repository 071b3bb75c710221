// The one product behind matrix products, einsums and convolutions.

#ifndef TF_ENTROPY_KERNELS_PORTABLE_PRODUCT_H_
#define TF_ENTROPY_KERNELS_PORTABLE_PRODUCT_H_

#include <cstdint>
#include <functional>

#include "kernels/base/executor.h"
#include "kernels/portable/offsets.h"

namespace tf_entropy::portable {

// Element (row, column) of matrix `item` is data[items[item] + rows[row] + columns[column]].
template <typename T>
struct Matrices {
  T* data;
  Offsets items = {}, rows = {}, columns = {};
};

// Copies part of the left factor of an item to `to`, with its rows kBlockTerms apart. For a
// convolution that matrix exists nowhere else.
template <typename T>
using CopyLeft = std::function<void(int64_t item, Range rows, Range terms, T* to)>;

template <typename T>
CopyLeft<T> CopyFrom(const Matrices<T>& left);

// Has at least one term, and one output.
template <typename T>
void Multiply(const CopyLeft<T>& left, const Matrices<T>& right, const Matrices<T>& output,
              const Executor& executor);

}  // namespace tf_entropy::portable

#endif  // TF_ENTROPY_KERNELS_PORTABLE_PRODUCT_H_
