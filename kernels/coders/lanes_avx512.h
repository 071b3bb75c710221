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

// Sixteen of the 32 numbers of 16 bits, as numbers of 32.
template <int kHalf>
TE_INLINE Wide Widened(Wide numbers) {
  return _mm512_cvtepu16_epi32(kHalf == 0 ? _mm512_castsi512_si256(numbers)
                                          : _mm512_extracti64x4_epi64(numbers, 1));
}

// The states, for a loop to keep in registers.
template <int kLanes>
struct States {
  TE_INLINE explicit States(uint32_t* home) : home(home) {
    TE_UNROLL(4)
    for (int v = 0; v < kLanes / 16; ++v) vectors[v] = LoadWide(home + 16 * v);
  }
  TE_INLINE ~States() {
    TE_UNROLL(4)
    for (int v = 0; v < kLanes / 16; ++v) Store(home + 16 * v, vectors[v]);
  }
  TE_INLINE Wide& operator[](int v) { return vectors[v]; }

  uint32_t* home;
  Wide vectors[kLanes / 16];
};

template <int kLanes>
TE_INLINE void FetchUpcoming(const LaneBlock& block, int tensors, int i) {
  TE_UNROLL(3)
  for (int tensor = 0; tensor < tensors; ++tensor) {
    TE_UNROLL(4)
    for (int lane = 0; lane < kLanes; lane += 16)
      PrefetchToL2(block.upcoming[tensor], 4 * (i + lane));
  }
}

// From a sample of the indexes. A value outside takes about as long as four do in the general loop.
TE_INLINE bool MostlyInCenters(const TableCenters& centers, const LaneBlock& block) {
  constexpr int kStride = 49, kMostOutside = 256 / 8;
  int outside = 0, sampled = 0;
  for (int i = 0; i < block.count; i += kStride, ++sampled) {
    const int table = block.indexes[i];
    outside += centers.outside[table < centers.kNoCenter ? table : centers.kNoCenter];
  }
  return outside <= kMostOutside * sampled;
}

// The centers of the tables of 32 lanes, and a binary search among their entries.
struct Centers {
  TE_INLINE Centers(const TableCenters& centers, const uint16_t* indexes) {
    const Wide table = _mm512_min_epu16(LoadWide(indexes), All16(TableCenters::kNoCenter));
    const auto row = [&](const void* from) TE_INLINE_LAMBDA {
      return _mm512_permutexvar_epi16(table, LoadWide(from));
    };
    precision = row(centers.precision);
    value = row(centers.first_value);
    TE_UNROLL(9)
    for (int k = 0; k <= TableCenters::kEntries; ++k) before[k] = row(centers.before[k]);
  }

  // is_later(half) says which lanes' entries lie that many places on, or more. Afterwards `value`,
  // before[0] and count() are those of each lane's entry.
  template <typename IsLater>
  TE_INLINE void Search(IsLater is_later) {
    TE_UNROLL(3)
    for (int half = TableCenters::kEntries / 2; half > 0; half /= 2) {
      const __mmask32 later = is_later(half);
      value = _mm512_mask_add_epi16(value, later, value, All16(half));
      TE_UNROLL(5)
      for (int k = 0; k <= half; ++k) {
        before[k] = _mm512_mask_mov_epi16(before[k], later, before[half + k]);
      }
    }
  }
  TE_INLINE Wide count() const { return _mm512_sub_epi16(before[1], before[0]); }

  Wide precision, value, before[TableCenters::kEntries + 1];
};

// A variable shift by 32 or more gives 0.
struct RawBits {
  TE_INLINE RawBits(const RawPass& pass, int i) {
    const Wide field = LoadWide(pass.fields + i);
    const Wide low = _mm512_and_si512(field, All32(0xFF));
    const Wide high = _mm512_and_si512(_mm512_srli_epi32(field, 8), All32(0xFF));
    from = _mm512_add_epi32(_mm512_max_epi32(low, All32(pass.floor)), All32(pass.skipped));
    count = _mm512_min_epi32(_mm512_subs_epu16(high, from), All32(16));
  }

  TE_INLINE Wide LowBits(Wide of) const {
    return _mm512_andnot_si512(_mm512_sllv_epi32(All32(-1), count), of);
  }
  TE_INLINE __mmask16 Sheds(Wide state) const {
    return _mm512_cmpgt_epu32_mask(state, _mm512_srlv_epi32(All32(-1), count));
  }
  TE_INLINE Wide Put(Wide state, Wide keys) const {
    return _mm512_or_si512(_mm512_sllv_epi32(state, count), LowBits(_mm512_srlv_epi32(keys, from)));
  }

  Wide from, count;
};

}  // namespace
}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_LANES_AVX512_H_
