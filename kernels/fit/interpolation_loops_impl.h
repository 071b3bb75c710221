// The loops of key_loops.h that interpolate.

#ifndef TF_ENTROPY_KERNELS_FIT_INTERPOLATION_LOOPS_IMPL_H_
#define TF_ENTROPY_KERNELS_FIT_INTERPOLATION_LOOPS_IMPL_H_

#include <cstring>
#include <type_traits>

#include "kernels/base/vector.h"
#include "kernels/base/vector_loop.h"
#include "kernels/fit/split_loops_impl.h"

namespace tf_entropy::simd {
namespace {

template <typename Float>
double LargestMagnitude(const void* floats, int count) {
  using Bits = std::conditional_t<sizeof(Float) == 4, int32_t, int64_t>;
  constexpr Bits kMagnitude = static_cast<std::make_unsigned_t<Bits>>(-1) >> 1;
  Bits largest = 0;
  VectorLoop(count, [&](int64_t i) {
    largest = Max(largest, BitCast<Bits>(static_cast<const Float*>(floats)[i]) & kMagnitude);
  });
  return BitCast<Float>(largest);
}

// Both are exact but for the cut fraction, since the factor is a power of two.
template <typename Float>
void ToFixed(const void* floats, int count, double factor, int32_t* fixed) {
  Fill(fixed, count,
       [from = static_cast<const Float*>(floats), by = static_cast<Float>(factor)](
           int64_t i, auto) { return static_cast<int32_t>(from[i] * by); });
}

template <typename Float>
void ToFloats(const int32_t* fixed, int count, double factor, void* floats) {
  Fill(static_cast<Float*>(floats), count,
       [fixed, by = static_cast<Float>(factor)](int64_t i, auto) {
         return static_cast<Float>(fixed[i]) * by;
       });
}

// Calls copy(place in the whole, whether it is odd, place in that half, count) for every run. Where
// runs are single values, calls pairs(whole, even, odd, count) for each row instead.
template <typename Copy, typename Pairs>
TE_INLINE void ForHalves(Halving halving, Copy copy, Pairs pairs) {
  const auto [outer, size, inner] = halving;
  const int64_t paired = inner == 1 ? size / 2 : 0;
  int64_t whole = 0, places[2] = {};
  for (int64_t slab = 0; slab < outer; ++slab) {
    if (paired > 0) pairs(whole, places[0], places[1], paired);
    whole += 2 * paired, places[0] += paired, places[1] += paired;
    for (int64_t i = 2 * paired; i < size; ++i) {
      copy(whole, i % 2 == 1, places[i % 2], inner);
      whole += inner, places[i % 2] += inner;
    }
  }
}

TE_NOINLINE void SeparatePairs(const int32_t* TE_RESTRICT whole, int64_t count,
                               int32_t* TE_RESTRICT evens, int32_t* TE_RESTRICT odds) {
  VectorLoop(count, [&](int64_t i) { evens[i] = whole[2 * i], odds[i] = whole[2 * i + 1]; });
}

TE_NOINLINE void InterleavePairs(const int32_t* TE_RESTRICT evens, const int32_t* TE_RESTRICT odds,
                                 int64_t count, int32_t* TE_RESTRICT whole) {
  VectorLoop(count, [&](int64_t i) { whole[2 * i] = evens[i], whole[2 * i + 1] = odds[i]; });
}

void Separate(const int32_t* whole, Halving halving, int32_t* evens, int32_t* odds) {
  ForHalves(
      halving,
      [&](int64_t from, bool odd, int64_t to, int64_t count) {
        std::memcpy((odd ? odds : evens) + to, whole + from, 4 * count);
      },
      [&](int64_t from, int64_t even, int64_t odd, int64_t count) {
        SeparatePairs(whole + from, count, evens + even, odds + odd);
      });
}

void Interleave(const int32_t* evens, const int32_t* odds, Halving halving, int32_t* whole) {
  ForHalves(
      halving,
      [&](int64_t to, bool odd, int64_t from, int64_t count) {
        std::memcpy(whole + to, (odd ? odds : evens) + from, 4 * count);
      },
      [&](int64_t to, int64_t even, int64_t odd, int64_t count) {
        InterleavePairs(evens + even, odds + odd, count, whole + to);
      });
}

// Weighs the rows before, at, after and two after each of `evens`, in sixteenths.
template <int kBefore, int kAt, int kAfter, int kFurther>
TE_INLINE void Weigh(const int32_t* evens, int64_t inner, int64_t count, int32_t* odds) {
  const auto* from = reinterpret_cast<const uint32_t*>(evens);
  Upwards<uint32_t>(0, count, [&](int64_t i, auto n) {
    auto sum = Load<uint32_t, n()>(from + i) * kAt + 8;
    if (kBefore) sum += Load<uint32_t, n()>(from + i - inner) * static_cast<uint32_t>(kBefore);
    if (kAfter) sum += Load<uint32_t, n()>(from + i + inner) * kAfter;
    if (kFurther)
      sum += Load<uint32_t, n()>(from + i + 2 * inner) * static_cast<uint32_t>(kFurther);
    Store(BitCast<Vector<int32_t, n()>>(sum) >> 4, odds + i);
  });
}

// A cubic through the four nearest, and at the ends a curve through those that there are.
void Interpolate(const int32_t* evens, Halving halving, int32_t* odds) {
  const auto [outer, size, inner] = halving;
  const int64_t even_rows = (size + 1) / 2, odd_rows = size / 2, last = (even_rows - 1) * inner;
  for (int64_t slab = 0; slab < outer;
       ++slab, evens += even_rows * inner, odds += odd_rows * inner) {
    if (even_rows == 1) Weigh<0, 16, 0, 0>(evens, inner, inner, odds);
    if (even_rows == 2) Weigh<0, 8, 8, 0>(evens, inner, inner, odds);
    if (even_rows > 2) {
      Weigh<0, 6, 12, -2>(evens, inner, inner, odds);
      Weigh<-1, 9, 9, -1>(evens + inner, inner, last - 2 * inner, odds + inner);
      Weigh<-2, 12, 6, 0>(evens + last - inner, inner, inner, odds + last - inner);
    }
    if (even_rows > 1 && odd_rows == even_rows)
      Weigh<-8, 24, 0, 0>(evens + last, inner, inner, odds + last);
  }
}

// A quotient of integers that is not whole is too far from being so for a double to round it there.
void CountSteps(const int32_t* predictions, int64_t count, int radius, int32_t* values) {
  Fill(values, count, [=, step = 2.0 * radius + 1](int64_t i, int32_t value) {
    const int32_t distance = value - predictions[i];
    return static_cast<int32_t>((distance + (distance < 0 ? -radius : radius)) / step);
  });
}

void TakeSteps(const int32_t* steps, int64_t count, int radius, int32_t* predictions) {
  Fill(predictions, count, [=, step = 2u * radius + 1](int64_t i, int32_t prediction) {
    return prediction + steps[i] * step;
  });
}

}  // namespace
}  // namespace tf_entropy::simd

#endif  // TF_ENTROPY_KERNELS_FIT_INTERPOLATION_LOOPS_IMPL_H_
