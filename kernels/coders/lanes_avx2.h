// What the AVX2 loops of the stream coder share. Only *_avx2.cc files include this.
//
// Look-ups here are broadcast loads and blends. The gather instruction is slower on AMD CPUs, and
// far slower on Intel ones whose microcode guards it against Downfall.

#ifndef TF_ENTROPY_KERNELS_CODERS_LANES_AVX2_H_
#define TF_ENTROPY_KERNELS_CODERS_LANES_AVX2_H_

#include <immintrin.h>

#include <cstdint>
#include <type_traits>

#include "kernels/base/platform.h"

namespace tf_entropy {
namespace {

using Vector = __m256i;

TE_INLINE Vector All(int32_t value) { return _mm256_set1_epi32(value); }
TE_INLINE Vector Load(const void* from) {
  return _mm256_loadu_si256(static_cast<const Vector*>(from));
}
TE_INLINE __m128i LoadHalf(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}
TE_INLINE void Store(void* to, Vector value) {
  _mm256_storeu_si256(static_cast<Vector*>(to), value);
}
TE_INLINE unsigned MaskOf(Vector lanes) { return _mm256_movemask_ps(_mm256_castsi256_ps(lanes)); }
TE_INLINE Vector IsZero(Vector value) { return _mm256_cmpeq_epi32(value, _mm256_setzero_si256()); }

// from[at[0]] to from[at[7]]. Indexes are read from memory: that is cheaper than extracting them.
template <typename Index>
TE_INLINE Vector Gather(const uint32_t* from, const Index* at) {
  const Vector a = _mm256_blend_epi32(All(from[at[0]]), All(from[at[1]]), 0x02);
  const Vector b = _mm256_blend_epi32(All(from[at[2]]), All(from[at[3]]), 0x08);
  const Vector c = _mm256_blend_epi32(All(from[at[4]]), All(from[at[5]]), 0x20);
  const Vector d = _mm256_blend_epi32(All(from[at[6]]), All(from[at[7]]), 0x80);
  return _mm256_blend_epi32(_mm256_blend_epi32(a, b, 0x0C), _mm256_blend_epi32(c, d, 0xC0), 0xF0);
}

struct Pairs {
  Vector first, second;
};

// The two halves of the eight bytes at address_of(lane), for each lane.
template <typename AddressOf>
TE_INLINE Pairs GatherPairs(AddressOf address_of) {
  const auto pair = [&](int lane) TE_INLINE_LAMBDA {
    return _mm256_broadcastq_epi64(
        _mm_loadl_epi64(reinterpret_cast<const __m128i*>(address_of(lane))));
  };
  const auto four = [&](int lane) TE_INLINE_LAMBDA {
    return _mm256_castsi256_ps(
        _mm256_blend_epi32(_mm256_blend_epi32(pair(lane), pair(lane + 1), 0x0C),
                           _mm256_blend_epi32(pair(lane + 4), pair(lane + 5), 0xC0), 0xF0));
  };
  const __m256 a = four(0), b = four(2);
  return {_mm256_castps_si256(_mm256_shuffle_ps(a, b, 0x88)),
          _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0xDD))};
}

}  // namespace
}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_LANES_AVX2_H_
