// The loops of key_loops.h that subtract a base or a neighbour, and add it again.

#ifndef TF_ENTROPY_KERNELS_FIT_DIFFERENCE_LOOPS_IMPL_H_
#define TF_ENTROPY_KERNELS_FIT_DIFFERENCE_LOOPS_IMPL_H_

#include <cstring>
#include <type_traits>

#include "kernels/base/vector.h"
#include "kernels/base/vector_loop.h"
#include "kernels/fit/key_loops.h"

namespace tf_entropy::simd {
namespace {

template <typename T>
constexpr int kBits = 8 * sizeof(T);

// Calls each(i, count) from `begin` to `end`, where count() is a vector's elements, or at the
// end 1.
template <typename T, typename Each>
TE_INLINE void Upwards(int64_t begin, int64_t end, Each each) {
  TE_UNROLL(2)
  for (; begin + kElements<T> <= end; begin += kElements<T>)
    each(begin, std::integral_constant<int, kElements<T>>());
  for (; begin < end; ++begin) each(begin, std::integral_constant<int, 1>());
}

template <typename T, typename Each>
TE_INLINE void Downwards(int64_t begin, int64_t end, Each each) {
  TE_UNROLL(2)
  while (end - kElements<T> >= begin)
    each(end -= kElements<T>, std::integral_constant<int, kElements<T>>());
  while (end > begin) each(--end, std::integral_constant<int, 1>());
}

// All ones where the top bit is set.
template <typename T, int kCount>
TE_INLINE Vector<T, kCount> Negative(Vector<T, kCount> keys) {
  return BitCast<Vector<T, kCount>>(BitCast<Vector<std::make_signed_t<T>, kCount>>(keys) < 0);
}

template <typename T, int kCount>
TE_INLINE Vector<T, kCount> Ordered(Vector<T, kCount> keys, bool floats) {
  const T magnitude = floats ? static_cast<T>(-1) >> 1 : 0;
  return keys ^ (Negative<T, kCount>(keys) & magnitude);
}

template <typename T, int kCount>
TE_INLINE Vector<T, kCount> LoadOrdered(const void* keys, int64_t i, bool floats) {
  return Ordered<T, kCount>(Load<T, kCount>(static_cast<const T*>(keys) + i), floats);
}

template <typename T>
void Order(const void* keys, int64_t count, bool floats, void* ordered) {
  Upwards<T>(0, count, [&](int64_t i, auto n) {
    Store(LoadOrdered<T, n()>(keys, i, floats), static_cast<T*>(ordered) + i);
  });
}

template <typename T>
void SubtractBase(const void* keys, const void* base, int64_t count, bool floats, void* ordered) {
  Upwards<T>(0, count, [&](int64_t i, auto n) {
    Store(LoadOrdered<T, n()>(keys, i, floats) - LoadOrdered<T, n()>(base, i, floats),
          static_cast<T*>(ordered) + i);
  });
}

template <typename T>
void AddBase(const void* ordered, const void* base, int64_t count, bool floats, void* keys) {
  Upwards<T>(0, count, [&](int64_t i, auto n) {
    const auto sum = LoadOrdered<T, n()>(ordered, i, false) + LoadOrdered<T, n()>(base, i, floats);
    Store(Ordered<T, n()>(sum, floats), static_cast<T*>(keys) + i);
  });
}

// A span holds the keys that differ only along the axis and those after it. Spans that are too
// short to fill vectors are taken many at a time, with a mask that keeps them apart.
template <typename T>
class Spans {
 public:
  static constexpr int kShort = 128, kPiece = 2048;

  Spans(T* keys, int64_t count, int64_t span)
      : keys_(keys),
        count_(count),
        span_(span),
        piece_(span < kShort ? kPiece / span * span : span) {
    for (int i = 0, place = 0; span < kShort && i < piece_ && i < count; ++i) {
      places_[i] = place;
      place = place + 1 == span ? 0 : place + 1;
    }
  }

  // Calls each(keys, count) on pieces of whole spans.
  template <typename Each>
  TE_INLINE void ForPieces(Each each) const {
    for (int64_t i = 0; i < count_; i += piece_)
      each(keys_ + i, piece_ < count_ - i ? piece_ : count_ - i);
  }

  // Adds `sign` times the key `distance` back in its span, as that was before the call.
  template <int kSign>
  TE_INLINE void AddOld(T* keys, int64_t count, int64_t distance) const {
    const auto add = [keys, distance](int64_t i, auto n, auto mask) TE_INLINE_LAMBDA {
      const auto own = Load<T, n()>(keys + i), back = Load<T, n()>(keys + i - distance) & mask;
      Store(kSign > 0 ? own + back : own - back, keys + i);
    };
    if (span_ >= kShort)
      return Downwards<T>(distance, count,
                          [&](int64_t i, auto n) { add(i, n, static_cast<T>(-1)); });
    const auto last = static_cast<T>(distance - 1);
    Downwards<T>(distance, count, [&](int64_t i, auto n) {
      add(i, n, Negative<T, n()>(last - Load<T, n()>(places_ + i)));
    });
  }

 private:
  T* const keys_;
  const int64_t count_, span_, piece_;
  T places_[kPiece];
};

template <typename T>
void Difference(void* keys, int64_t count, int64_t stride, int64_t size) {
  const Spans<T> spans(static_cast<T*>(keys), count, stride * size);
  spans.ForPieces(
      [&](T* piece, int64_t length) { spans.template AddOld<-1>(piece, length, stride); });
}

template <typename T>
void AccumulateRows(T* keys, int64_t count, int64_t size) {
  for (T* row = keys; row < keys + count; row += size) {
    T sum = 0;
    int64_t i = 0;
    for (; i + kElements<T> <= size; i += kElements<T>) {
      const Vector<T> sums = RunningSums(Load(row + i));
      Store(sums + sum, row + i);
      sum += sums[kElements<T> - 1];
    }
    for (; i < size; ++i) row[i] = sum += row[i];
  }
}

// Adding each key to the one `distance` on leaves sums of twice that distance to be done. That goes
// on until the span is covered, or until a vector no longer waits for the one before it.
template <typename T>
void Accumulate(void* keys, int64_t count, int64_t stride, int64_t size) {
  const int64_t span = stride * size;
  if (sizeof(T) >= 4 && stride == 1 && size >= 2 * kElements<T>)
    return AccumulateRows(static_cast<T*>(keys), count, size);
  const int64_t far = span < Spans<T>::kShort ? span : 2 * kElements<T>;
  const Spans<T> spans(static_cast<T*>(keys), count, span);
  spans.ForPieces([&](T* piece, int64_t length) {
    int64_t distance = stride;
    for (; distance < far; distance *= 2) spans.template AddOld<+1>(piece, length, distance);
    if (distance >= span) return;
    Upwards<T>(distance, length, [&](int64_t i, auto n) {
      Store(Load<T, n()>(piece + i) + Load<T, n()>(piece + i - distance), piece + i);
    });
  });
}

}  // namespace
}  // namespace tf_entropy::simd

#endif  // TF_ENTROPY_KERNELS_FIT_DIFFERENCE_LOOPS_IMPL_H_
