#ifndef TF_ENTROPY_KERNELS_BASE_VECTOR_LOOP_H_
#define TF_ENTROPY_KERNELS_BASE_VECTOR_LOOP_H_

#include <cstdint>

#include "kernels/base/platform.h"

namespace tf_entropy {

// Calls each(i) for every i below `count`. At -O2, GCC vectorises only loops of a fixed length.
template <typename Each>
TE_INLINE void VectorLoop(int64_t count, Each each) {
  int64_t done = 0;
#ifndef __wasm__  // Its compiler needs no help, and each copy of a loop adds to the download.
  for (; done + 256 <= count; done += 256) {
    for (int i = 0; i < 256; ++i) each(done + i);
  }
  for (; done + 32 <= count; done += 32) {
    for (int i = 0; i < 32; ++i) each(done + i);
  }
  for (; done + 8 <= count; done += 8) {
    for (int i = 0; i < 8; ++i) each(done + i);
  }
#endif
  for (; done < count; ++done) each(done);
}

// Calls each of the stages on every number below kCount, each stage one number behind the one
// before. A CPU looks only so far ahead, and finds more to overlap if what follows an instruction
// does not wait for it.
template <int kCount, typename... Stages>
TE_INLINE void Staggered(Stages... stages) {
  TE_UNROLL(16)
  for (int turn = 1; turn < kCount + int{sizeof...(stages)}; ++turn) {
    int number = turn;
    ((--number >= 0 && number < kCount ? stages(number) : void()), ...);
  }
}

template <typename T>
struct MinAndMax {
  T min, max;
};

// Of at least one value.
template <typename T>
TE_INLINE MinAndMax<T> RangeOf(const T* values, int64_t count) {
  T min = values[0], max = min;
  VectorLoop(count, [&](int64_t i) {
    min = values[i] < min ? values[i] : min;
    max = values[i] > max ? values[i] : max;
  });
  return {min, max};
}

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_BASE_VECTOR_LOOP_H_
