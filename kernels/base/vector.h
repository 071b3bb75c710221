// Vectors as wide as the including file's instruction set allows, for loops that are written once
// and compiled for each. Everything has internal linkage, so the linker cannot mix the copies.

#ifndef TF_ENTROPY_KERNELS_BASE_VECTOR_H_
#define TF_ENTROPY_KERNELS_BASE_VECTOR_H_

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "kernels/base/platform.h"

#if TE_VECTOR_BYTES == 64
TE_ALLOW_UNDEFINED_VECTORS
#endif
#if TE_VECTOR_BYTES > 16
#include <immintrin.h>
#endif

namespace tf_entropy::simd {
namespace {

constexpr int kVectorBytes = TE_VECTOR_BYTES;

template <typename T>
constexpr int kElements = kVectorBytes / sizeof(T);

template <typename T, int kCount = kElements<T>>
using Vector = typename VectorOf<T, kCount>::Type;

template <typename V>
constexpr int kElementsOf = sizeof(V) / sizeof(V{}[0]);

template <typename V, typename ElementAt, size_t... kElement>
TE_INLINE V Each(ElementAt element_at, std::index_sequence<kElement...>) {
  return V{element_at(kElement)...};
}

// element_at(0), element_at(1) and so on.
template <typename T, int kCount = kElements<T>, typename ElementAt>
TE_INLINE Vector<T, kCount> Each(ElementAt element_at) {
  return Each<Vector<T, kCount>>([&](int i) { return static_cast<T>(element_at(i)); },
                                 std::make_index_sequence<kCount>());
}

template <typename T>
Vector<T> ElementNumbers() {
  return Each<T>([](int i) { return i; });
}

template <typename T, int kCount = kElements<T>>
Vector<T, kCount> Load(const T* from) {
  Vector<T, kCount> vector;
  std::memcpy(&vector, from, sizeof(vector));
  return vector;
}

// Reads only `count` values, fewer than a vector holds. The other elements are 0.
template <typename T>
Vector<T> LoadFirst(const T* from, int count) {
#if TE_VECTOR_BYTES == 64
  const uint64_t bytes = (uint64_t{1} << (count * sizeof(T))) - 1;
  return reinterpret_cast<Vector<T>>(_mm512_maskz_loadu_epi8(bytes, from));
#elif TE_VECTOR_BYTES == 32
  if constexpr (sizeof(T) >= 4) {
    const auto wanted = ElementNumbers<int32_t>() < count * int{sizeof(T) / 4};
    return reinterpret_cast<Vector<T>>(_mm256_maskload_ps(reinterpret_cast<const float*>(from),
                                                          reinterpret_cast<__m256i>(wanted)));
  }
#endif
  T values[kElements<T>] = {};
  std::memcpy(values, from, count * sizeof(T));
  return Load(values);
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

// Converts each element as static_cast would.
template <typename To, typename V>
auto Convert(V vector) {
  using Converted = Vector<To, kElementsOf<V>>;
#if TE_VECTOR_BYTES == 32
  // GCC would widen these in two halves.
  if constexpr (std::is_same_v<To, double> && std::is_same_v<V, Vector<float, 4>>) {
    return reinterpret_cast<Converted>(_mm256_cvtps_pd(vector));
  } else if constexpr (std::is_same_v<To, double> && std::is_same_v<V, Vector<int32_t, 4>>) {
    return reinterpret_cast<Converted>(_mm256_cvtepi32_pd(reinterpret_cast<__m128i>(vector)));
  } else if constexpr (std::is_same_v<To, int64_t> && std::is_same_v<V, Vector<int32_t, 4>>) {
    return reinterpret_cast<Converted>(_mm256_cvtepi32_epi64(reinterpret_cast<__m128i>(vector)));
  }
#endif
  return TE_CONVERT_VECTOR(vector, Converted);
}

template <typename V>
V Min(V a, V b) {
  return a < b ? a : b;
}

template <typename V>
V Max(V a, V b) {
  return a > b ? a : b;
}

// The same results, NaN and -0.0 included. Given a constant, GCC would compare and then blend.
#if TE_VECTOR_BYTES == 64
TE_INLINE Vector<float> Min(Vector<float> a, Vector<float> b) { return _mm512_min_ps(a, b); }
TE_INLINE Vector<float> Max(Vector<float> a, Vector<float> b) { return _mm512_max_ps(a, b); }
#elif TE_VECTOR_BYTES == 32
TE_INLINE Vector<float> Min(Vector<float> a, Vector<float> b) { return _mm256_min_ps(a, b); }
TE_INLINE Vector<float> Max(Vector<float> a, Vector<float> b) { return _mm256_max_ps(a, b); }
#endif

template <int kWhich, typename V>
TE_INLINE auto Half(V vector) {
  Vector<std::decay_t<decltype(vector[0])>, kElementsOf<V> / 2> halves[2];
  std::memcpy(halves, &vector, sizeof(vector));
  return halves[kWhich];
}

// Combines the elements in pairs. The order depends on the width, and so may a sum of floats.
template <typename V, typename Combine>
TE_INLINE auto Reduce(V vector, Combine combine) {
  if constexpr (kElementsOf<V> == 2) {
    return combine(vector[0], vector[1]);
  } else {
    return Reduce(combine(Half<0>(vector), Half<1>(vector)), combine);
  }
}

// Adds in the type Total, which is at most twice as wide as a element.
template <typename Total, typename V>
TE_INLINE Total Sum(V vector) {
  const auto add = [](auto a, auto b) { return a + b; };
  if constexpr (kElementsOf<V> > kElements<Total>) {
    return Reduce(Convert<Total>(Half<0>(vector)) + Convert<Total>(Half<1>(vector)), add);
  } else {
    return Reduce(Convert<Total>(vector), add);
  }
}

template <typename V>
TE_INLINE auto Largest(V vector) {
  return Reduce(vector, [](auto a, auto b) { return Max(a, b); });
}

// In each group of 2 * kHalf integers, the upper half get the last of the lower, which get zeros.
template <int kHalf, typename V, size_t... kElement>
TE_INLINE V Carries(V vector, std::index_sequence<kElement...>) {
  const V lasts = {vector[kElement / (2 * kHalf) * 2 * kHalf + kHalf - 1]...};
  return lasts & V{static_cast<std::decay_t<decltype(vector[0])>>(kElement & kHalf ? -1 : 0)...};
}

// Each element plus all those below it. Most of the shuffles stay within 16 bytes, which is quick.
template <int kHalf = 1, typename V>
TE_INLINE V RunningSums(V vector) {
  if constexpr (kHalf == kElementsOf<V>) {
    return vector;
  } else {
    constexpr auto kEachElement = std::make_index_sequence<kElementsOf<V>>();
    return RunningSums<2 * kHalf>(vector + Carries<kHalf>(vector, kEachElement));
  }
}

// A bit for each element of a whole vector in which a comparison of 32-bit values held.
TE_INLINE uint32_t ElementBits(Vector<int32_t> mask) {
#if TE_VECTOR_BYTES == 64
  return _mm512_movepi32_mask(reinterpret_cast<__m512i>(mask));
#elif TE_VECTOR_BYTES == 32
  return _mm256_movemask_ps(reinterpret_cast<__m256>(mask));
#else
  return Sum<int32_t>(mask & Vector<int32_t>{1, 2, 4, 8});
#endif
}

// Whether a comparison held in any element.
template <typename V>
TE_INLINE bool Any(V mask) {
  if constexpr (kVectorBytes > 16 && sizeof(mask[0]) >= 4) {
    return ElementBits(reinterpret_cast<Vector<int32_t>>(mask)) != 0;
  } else {
    return Reduce(reinterpret_cast<Vector<uint64_t>>(mask), [](auto a, auto b) { return a | b; });
  }
}

}  // namespace
}  // namespace tf_entropy::simd

#endif  // TF_ENTROPY_KERNELS_BASE_VECTOR_H_
