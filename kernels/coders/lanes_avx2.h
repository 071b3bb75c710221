// What the x86 loops of the stream coder share. Only *_avx2.cc and *_avx512.cc files include this.
//
// Look-ups here are broadcast loads and blends. The gather instruction is slower on AMD CPUs, and
// far slower on Intel ones whose microcode guards it against Downfall.

#ifndef TF_ENTROPY_KERNELS_CODERS_LANES_AVX2_H_
#define TF_ENTROPY_KERNELS_CODERS_LANES_AVX2_H_

#include <immintrin.h>

#include <cstdint>
#include <type_traits>

#include "kernels/coders/rans_lanes.h"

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
TE_INLINE Vector LoadIndexes(const uint16_t* from) { return _mm256_cvtepu16_epi32(LoadHalf(from)); }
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

// Picks among kFewTables numbers with no look-up in memory.
class FewTables {
 public:
  TE_INLINE explicit FewTables(Vector index) : index_(index) {}

  TE_INLINE Vector Pick(const uint32_t* from) const {
    const auto half = [&](int first) TE_INLINE_LAMBDA {
      return _mm256_castsi256_ps(_mm256_permutevar8x32_epi32(Load(from + first), index_));
    };
    return _mm256_castps_si256(
        _mm256_blendv_ps(half(0), half(8), _mm256_castsi256_ps(_mm256_slli_epi32(index_, 28))));
  }

 private:
  const Vector index_;
};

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

struct EncodeTables {
  Vector offset, width, first_entry, precision;
};

TE_INLINE EncodeTables GatherTables(const EncodeTable* tables, const uint16_t* at) {
  Vector rows[4];
  TE_UNROLL(4)
  for (int i = 0; i < 4; ++i) {
    rows[i] = _mm256_set_m128i(LoadHalf(tables + at[i + 4]), LoadHalf(tables + at[i]));
  }
  const Vector a = _mm256_unpacklo_epi32(rows[0], rows[1]);
  const Vector b = _mm256_unpacklo_epi32(rows[2], rows[3]);
  const Vector c = _mm256_unpackhi_epi32(rows[0], rows[1]);
  const Vector d = _mm256_unpackhi_epi32(rows[2], rows[3]);
  return {_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b), _mm256_unpacklo_epi64(c, d),
          _mm256_unpackhi_epi64(c, d)};
}

// What an encoder finds for a run of values before it starts on their arithmetic. In one loop the
// chain of latencies would be too long for the CPU to overlap.
template <int kValues>
struct EncodeRun {
  static constexpr int kSize = kValues;

  // Leaves in `entries` only where each lies in the look-up.
  template <bool kIndexed>
  TE_INLINE void FindPlaces(const EncodeLookup& lookup, const LaneBlock& block,
                            const int32_t* values, int begin, int size) {
    const EncodeTable& lone = lookup.tables[0];
    const Vector offset = All(lone.offset), width = All(lone.width), stride = All(lone.width + 1);
    const auto find_places = [&](auto tables_at) TE_INLINE_LAMBDA {
      for (int i = 0; i < size; i += 8) {
        const EncodeTables tables = tables_at(block.indexes + (kIndexed ? begin + i : 0));
        const Vector symbol = _mm256_sub_epi32(Load(values + begin + i), tables.offset);
        Store(entries + i,
              _mm256_add_epi32(_mm256_min_epu32(symbol, tables.width), tables.first_entry));
        if (kIndexed) Store(precisions + i, tables.precision);
      }
    };
    if (!kIndexed) {
      find_places([&](auto) TE_INLINE_LAMBDA { return EncodeTables{offset, width, {}, {}}; });
    } else if (lookup.even == nullptr) {
      find_places([&](auto at) TE_INLINE_LAMBDA { return GatherTables(lookup.tables, at); });
    } else {
      const EvenTables even = *lookup.even;
      find_places([&](auto at) TE_INLINE_LAMBDA {
        const Vector index = LoadIndexes(at);
        const Vector eight = FewTables(_mm256_srli_epi32(index, 3)).Pick(even.precisions);
        const Vector own = _mm256_srlv_epi32(eight, _mm256_slli_epi32(index & All(7), 2));
        return EncodeTables{offset, width, _mm256_madd_epi16(index, stride),
                            _mm256_add_epi32(own & All(15), All(1))};
      });
    }
  }

  template <bool kIndexed>
  TE_INLINE void LookUp(const EncodeLookup& lookup, const LaneBlock& block, const int32_t* values,
                        int begin, int size) {
    FindPlaces<kIndexed>(lookup, block, values, begin, size);
    for (int i = 0; i < size; i += 8) Store(entries + i, Gather(lookup.entries, entries + i));
  }

  alignas(64) uint32_t entries[kSize];
  alignas(64) uint32_t precisions[kSize];  // Only if there are indexes.
};

}  // namespace
}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_LANES_AVX2_H_
