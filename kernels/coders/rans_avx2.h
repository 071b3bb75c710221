// What the AVX2 encoder and decoder share. Only their two files include this.

#ifndef TF_ENTROPY_KERNELS_CODERS_RANS_AVX2_H_
#define TF_ENTROPY_KERNELS_CODERS_RANS_AVX2_H_

#include "kernels/base/vector_loop.h"
#include "kernels/coders/lanes_avx2.h"

namespace tf_entropy {
namespace {

// The states, for a loop to keep in registers.
template <int kVectors>
struct States {
  TE_INLINE explicit States(uint32_t* home) : home(home) {
    TE_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) vectors[v] = Load(home + 8 * v);
  }
  TE_INLINE ~States() {
    TE_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) Store(home + 8 * v, vectors[v]);
  }
  TE_INLINE Vector& operator[](int v) { return vectors[v]; }

  uint32_t* home;
  Vector vectors[kVectors];
};

template <int kVectors>
TE_INLINE void FetchUpcoming(const LaneBlock& block, int i) {
  TE_UNROLL(3)
  for (const char* upcoming : block.upcoming) {
    TE_UNROLL(4)
    for (int v = 0; v < kVectors; v += 2) PrefetchToL2(upcoming, 4 * i + 32 * v);
  }
}

TE_INLINE Vector BothHalves(const void* from) {
  return _mm256_broadcastsi128_si256(LoadHalf(from));
}

// A variable shift by 32 or more gives 0.
struct RawBits {
  TE_INLINE RawBits(const RawPass& pass, int i) {
    const Vector field = Load(pass.fields + i);
    const Vector low = _mm256_and_si256(field, All(0xFF));
    const Vector high = _mm256_and_si256(_mm256_srli_epi32(field, 8), All(0xFF));
    from = _mm256_add_epi32(_mm256_max_epi32(low, All(pass.floor)), All(pass.skipped));
    count = _mm256_min_epi32(_mm256_subs_epu16(high, from), All(16));
    above = _mm256_sllv_epi32(All(-1), count);
  }
  Vector from, count, above;
};

// Calls loop(the number of vectors that hold the lanes, as a constant).
template <typename Loop>
auto WithVectors(const LaneBlock& block, Loop loop) {
  if (block.lanes == 8) return loop(std::integral_constant<int, 1>());
  if (block.lanes == 16) return loop(std::integral_constant<int, 2>());
  if (block.lanes == 32) return loop(std::integral_constant<int, 4>());
  return loop(std::integral_constant<int, 8>());
}

}  // namespace
}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_RANS_AVX2_H_
