// Vectors as wide as the including file's instruction set allows, for loops that are written once
// and compiled for each. Everything has internal linkage, so the linker cannot mix the copies.

#ifndef TF_ENTROPY_KERNELS_BASE_VECTOR_H_
#define TF_ENTROPY_KERNELS_BASE_VECTOR_H_

#include <cstdint>
#include <cstring>

#include "kernels/base/platform.h"

namespace tf_entropy::simd {
namespace {

constexpr int kVectorBytes = TE_VECTOR_BYTES;

template <typename T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <typename T, int kCount = kLanes<T>>
using Vector = typename VectorOf<T, kCount>::Type;

template <typename T>
Vector<T> Load(const T* from) {
  Vector<T> vector;
  std::memcpy(&vector, from, sizeof(vector));
  return vector;
}

template <typename V, typename T>
void Store(V vector, T* to) {
  static_assert(sizeof(vector[0]) == sizeof(T));
  std::memcpy(to, &vector, sizeof(vector));
}

template <typename T>
Vector<T> Splat(T value) {
  return value - Vector<T>{};
}

// Converts each lane as static_cast would.
template <typename To, typename V>
auto Convert(V vector) {
  return TE_CONVERT_VECTOR(vector, Vector<To, sizeof(vector) / sizeof(vector[0])>);
}

template <typename V>
V Min(V a, V b) {
  return a < b ? a : b;
}

template <typename V>
V Max(V a, V b) {
  return a > b ? a : b;
}

template <typename Total, typename V>
Total Sum(V vector) {
  Total total = 0;
  TE_UNROLL(8)
  for (unsigned lane = 0; lane < sizeof(vector) / sizeof(vector[0]); ++lane) total += vector[lane];
  return total;
}

// Whether a comparison held in any lane.
template <typename V>
bool Any(V mask) {
  const auto words = reinterpret_cast<Vector<uint64_t>>(mask);
  uint64_t any = 0;
  TE_UNROLL(4)
  for (int lane = 0; lane < kLanes<uint64_t>; ++lane) any |= words[lane];
  return any != 0;
}

}  // namespace
}  // namespace tf_entropy::simd

#endif  // TF_ENTROPY_KERNELS_BASE_VECTOR_H_
