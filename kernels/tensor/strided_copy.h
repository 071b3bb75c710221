// Moves elements between views: the loops behind slicing.

#ifndef TF_ENTROPY_KERNELS_TENSOR_STRIDED_COPY_H_
#define TF_ENTROPY_KERNELS_TENSOR_STRIDED_COPY_H_

#include <cstdint>
#include <vector>

#include "kernels/base/executor.h"
#include "kernels/tensor/dims.h"
#include "kernels/tensor/strided_slice.h"
#include "kernels/tensor/view.h"

namespace tf_entropy {

// The elements of a fully known slice of `input`, with the slice's dense shape.
View SliceView(const View& input, const ResolvedSlice& slice);

struct LoopAxis {
  int64_t size, to_step, from_step;
};

// How elements of one type are written. `block` runs the two innermost loops.
struct Writer {
  int64_t element_size;
  void (*block)(void* to, const void* from, LoopAxis rows, LoopAxis columns);
  bool overwrites;
};

// For elements of 1, 2, 4, 8 or 16 bytes.
Writer Overwriting(int64_t element_size);

template <typename T>
Writer Adding();

// For integers of 1, 2, 4 or 8 bytes and either sign. They wrap.
Writer AddingIntegers(int64_t element_size);

// Writes each element of `from` to its place in `to`, which has the same shape, and whose elements
// must be distinct. The buffers must not overlap.
void WriteView(const View& to, const View& from, const Writer& writer,
               const Executor& executor = {});

// Sets `output` to the dense `input` with the value written to the slice. They may be the same
// buffer, and then nothing outside the slice is touched. `value` has the shape from AlignValue.
void UpdateSlice(const ResolvedSlice& slice, const void* input, const View& value,
                 const Writer& writer, void* output, const Executor& executor);

namespace internal {

template <typename T>
void AddRow(T* TE_RESTRICT to, const T* TE_RESTRICT from, LoopAxis columns) {
  constexpr int kGroup = 8;  // A fixed count is what compilers vectorize at -O2.
  int64_t i = 0;
  if (columns.to_step == 1 && columns.from_step == 1) {
    for (; i + kGroup <= columns.size; i += kGroup) {
      for (int k = 0; k < kGroup; ++k) to[i + k] += from[i + k];
    }
  } else if (columns.to_step == 1 && columns.from_step == 0) {
    for (; i + kGroup <= columns.size; i += kGroup) {
      for (int k = 0; k < kGroup; ++k) to[i + k] += *from;
    }
  }
  for (; i < columns.size; ++i) to[i * columns.to_step] += from[i * columns.from_step];
}

template <typename T>
void AddBlock(void* to, const void* from, LoopAxis rows, LoopAxis columns) {
  for (int64_t row = 0; row < rows.size; ++row) {
    AddRow(static_cast<T*>(to) + row * rows.to_step,
           static_cast<const T*>(from) + row * rows.from_step, columns);
  }
}

}  // namespace internal

template <typename T>
Writer Adding() {
  return {sizeof(T), internal::AddBlock<T>, false};
}

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TENSOR_STRIDED_COPY_H_
