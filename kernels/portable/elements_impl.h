// What the other bodies need of a vector of floats: its bits, and a way through an array. The
// including file defines Fma and Sqrt.

#ifndef TF_ENTROPY_KERNELS_PORTABLE_ELEMENTS_IMPL_H_
#define TF_ENTROPY_KERNELS_PORTABLE_ELEMENTS_IMPL_H_

#include <limits>
#include <type_traits>

#include "kernels/base/vector.h"

namespace tf_entropy::simd {
namespace {

using Floats = Vector<float>;
using Doubles = Vector<double>;

template <typename V>
using Element = std::decay_t<decltype(V{}[0])>;
template <typename V>
constexpr bool kIsSingle = std::is_same_v<Element<V>, float>;
template <typename V>
using Word = std::conditional_t<kIsSingle<V>, uint32_t, uint64_t>;

template <typename V>
constexpr int kFractionBits = kIsSingle<V> ? 23 : 52;
template <typename V>
constexpr Word<V> kBias = kIsSingle<V> ? 127 : 1023;
template <typename V>
constexpr Word<V> kSignBit = Word<V>{1} << (8 * sizeof(Word<V>) - 1);
template <typename V>
constexpr Element<V> kInfinity = std::numeric_limits<Element<V>>::infinity();
// From here on, all floats are whole numbers.
template <typename V>
constexpr Element<V> kWhole = Word<V>{1} << kFractionBits<V>;

template <typename V>
TE_INLINE V All(double value) {
  return static_cast<Element<V>>(value) - V{};
}

template <typename V>
TE_INLINE auto BitsOf(V x) {
  return reinterpret_cast<Vector<Word<V>, kElementsOf<V>>>(x);
}

template <typename V>
TE_INLINE V Abs(V x) {
  return reinterpret_cast<V>(BitsOf(x) & ~kSignBit<V>);
}

template <typename V>
TE_INLINE V WithSignOf(V sign, V x) {
  return reinterpret_cast<V>(BitsOf(Abs(x)) | (BitsOf(sign) & kSignBit<V>));
}

template <typename V>
TE_INLINE auto HasSignBit(V x) {
  return (BitsOf(x) & kSignBit<V>) != 0;
}

template <typename V>
TE_INLINE V NotANumber() {
  return reinterpret_cast<V>(BitsOf(V{}) | (4 * kBias<V> + 3) << (kFractionBits<V> - 1));
}

// CPUs differ in the sign and the payload that they give a NaN, so every result passes through
// here.
template <typename V>
TE_INLINE V WithOneNan(V x) {
  return x == x ? x : NotANumber<V>();
}

// Keeps NaN.
template <typename V>
TE_INLINE V Clamp(V x, double low, double high) {
  return Min(All<V>(high), Max(All<V>(low), x));
}

// Calls each(i, size) for the pieces of `count` values: whole ones of kSize, and then the rest.
template <int kSize, typename Each>
TE_INLINE void ForEachPiece(int64_t count, Each each) {
  int64_t i = 0;
  for (; i + kSize <= count; i += kSize) each(i, kSize);
  if (i < count) each(i, static_cast<int>(count - i));
}

// `size` values, and `fill` in the other elements.
template <int kSize, typename T>
TE_INLINE Vector<T, kSize> LoadPiece(const T* from, int size, T fill = 0) {
  if (size == kSize) return Load<T, kSize>(from);
  if constexpr (kVectorBytes > 16 && sizeof(T) >= 4) {
    const Vector<T> all = ElementNumbers<Word<Vector<T>>>() < static_cast<uint32_t>(size)
                              ? LoadFirst(from, size)
                              : Splat(fill);
    if constexpr (kSize == kElements<T>) return all;
    if constexpr (kSize != kElements<T>) return Half<0>(all);
  }
  Vector<T, kSize> piece = fill - Vector<T, kSize>{};
  std::memcpy(&piece, from, size * sizeof(T));
  return piece;
}

// A store for each bit of `size`, since a call of memcpy would cost several times as much.
template <typename V>
TE_INLINE void StorePiece(V piece, int size, Element<V>* to) {
  constexpr int kHalf = kElementsOf<V> / 2;
  if (size == kElementsOf<V>) return Store(piece, to);
  if constexpr (kHalf == 1) {
    if (size != 0) *to = piece[0];
  } else {
    const bool past_half = size & kHalf;
    if (past_half) Store(Half<0>(piece), to);
    StorePiece(past_half ? Half<1>(piece) : Half<0>(piece), size & (kHalf - 1),
               to + (size & kHalf));
  }
}

template <typename V>
TE_INLINE auto Joined(V low, V high) {
  const V halves[] = {low, high};
  return Load<Element<V>, 2 * kElementsOf<V>>(reinterpret_cast<const Element<V>*>(halves));
}

}  // namespace
}  // namespace tf_entropy::simd

#endif  // TF_ENTROPY_KERNELS_PORTABLE_ELEMENTS_IMPL_H_
