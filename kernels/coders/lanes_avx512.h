// What the AVX-512 loops of the stream coder share. Only *_avx512.cc files include this.

#ifndef TF_ENTROPY_KERNELS_CODERS_LANES_AVX512_H_
#define TF_ENTROPY_KERNELS_CODERS_LANES_AVX512_H_

#include "kernels/base/platform.h"

TE_ALLOW_UNDEFINED_VECTORS
#include "kernels/coders/lanes_avx2.h"

namespace tf_entropy {
namespace {

using Wide = __m512i;

TE_INLINE Wide All32(int32_t value) { return _mm512_set1_epi32(value); }
TE_INLINE Wide All16(int value) { return _mm512_set1_epi16(static_cast<int16_t>(value)); }
TE_INLINE Wide LoadWide(const void* from) { return _mm512_loadu_si512(from); }
TE_INLINE void Store(void* to, Wide value) { _mm512_storeu_si512(to, value); }

// Up to 32 << kDoublings numbers of 32 bits, to be picked by permutes.
template <int kDoublings>
class Numbers {
 public:
  static constexpr int kMost = 32 << kDoublings;

  template <typename NumberAt>
  TE_INLINE Numbers(int count, NumberAt number_at) {
    alignas(64) uint32_t all[kMost] = {};
    for (int i = 0; i < count; ++i) all[i] = number_at(i);
    TE_UNROLL(8)
    for (int v = 0; v < kMost / 16; ++v) vectors_[v] = LoadWide(all + 16 * v);
  }

  TE_INLINE Wide operator[](Wide at) const { return Pick<kDoublings>(vectors_, at); }

 private:
  template <int kLeft>
  TE_INLINE static Wide Pick(const Wide* from, Wide at) {
    if constexpr (kLeft == 0) {
      return _mm512_permutex2var_epi32(from[0], at, from[1]);
    } else {
      return _mm512_mask_blend_epi32(_mm512_test_epi32_mask(at, All32(16 << kLeft)),
                                     Pick<kLeft - 1>(from, at),
                                     Pick<kLeft - 1>(from + (1 << kLeft), at));
    }
  }

  Wide vectors_[kMost / 16];
};

}  // namespace
}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_LANES_AVX512_H_
