// Look-ups here are broadcast loads and blends. The gather instruction is slower on AMD CPUs, and
// far slower on Intel ones whose microcode guards it against Downfall.

#include "kernels/coders/rans_lanes.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define TE_INLINE inline __attribute__((always_inline))

namespace tf_entropy {
namespace {

using Vector = __m256i;

// Byte shuffles, for each mask of the lanes that move a word.
struct Shuffles {
  constexpr Shuffles() {
    for (int mask = 0; mask < 256; ++mask) {
      for (int8_t& byte : spread[mask]) byte = -1;
      const int first_written = 8 - __builtin_popcount(mask);
      for (int lane = 0, word = 0; lane < 8; ++lane) {
        if ((mask >> lane & 1) == 0) continue;
        for (int byte = 0; byte < 2; ++byte) {
          spread[mask][4 * lane + byte] = 2 * word + byte;
          collect[mask][2 * (first_written + word) + byte] = 2 * lane + byte;
        }
        ++word;
      }
    }
  }
  alignas(32) int8_t spread[256][32] = {};
  alignas(16) int8_t collect[256][16] = {};
};
constexpr Shuffles kShuffles;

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

// A vector's lanes in memory: loading them back is cheaper than extracting them one by one.
struct Spilled {
  TE_INLINE explicit Spilled(Vector value) {
    Store(lane, value);
    asm("" : "+m"(lane));
  }
  alignas(32) uint32_t lane[8];
};

template <typename Index>
TE_INLINE Vector Gather(const uint32_t* from, const Index* at) {
  const Vector a = _mm256_blend_epi32(All(from[at[0]]), All(from[at[1]]), 0x02);
  const Vector b = _mm256_blend_epi32(All(from[at[2]]), All(from[at[3]]), 0x08);
  const Vector c = _mm256_blend_epi32(All(from[at[4]]), All(from[at[5]]), 0x20);
  const Vector d = _mm256_blend_epi32(All(from[at[6]]), All(from[at[7]]), 0x80);
  return _mm256_blend_epi32(_mm256_blend_epi32(a, b, 0x0C), _mm256_blend_epi32(c, d, 0xC0), 0xF0);
}

template <int kVectors>
TE_INLINE void FetchUpcoming(const LaneBlock& block, int i) {
  for (const char* upcoming : block.upcoming) {
    __builtin_prefetch(upcoming + 4 * i, 0, 2);
    if (kVectors == 4) __builtin_prefetch(upcoming + 4 * i + 64, 0, 2);
  }
}

struct EncodeTables {
  Vector offset, width, first_entry, precision;
};

TE_INLINE EncodeTables GatherTables(const EncodeTable* tables, const uint16_t* at) {
  Vector rows[4];
#pragma GCC unroll 4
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

// The quotient or one less. The numerator is `state | 1`, which fits a signed conversion once
// halved; the reciprocal is 2^-21 low, more than four roundings can add, and the quotient is below
// 2^20, so the estimate is short by less than one.
TE_INLINE Vector EstimateQuotient(Vector state, Vector count) {
  const __m256 reciprocal = _mm256_div_ps(_mm256_set1_ps(2 - 0x1p-20f), _mm256_cvtepi32_ps(count));
  const __m256 half = _mm256_cvtepi32_ps(_mm256_srli_epi32(state, 1));
  return _mm256_cvttps_epi32(_mm256_mul_ps(_mm256_add_ps(half, _mm256_set1_ps(0.5f)), reciprocal));
}

TE_INLINE Vector Put(Vector state, Vector start, Vector count, Vector precision, uint8_t*& words) {
  const Vector top = _mm256_srlv_epi32(state, _mm256_sub_epi32(All(32), precision));
  const Vector stays = _mm256_cmpgt_epi32(count, top);
  const unsigned writers = MaskOf(stays) ^ 0xFF;
  const Vector low = _mm256_and_si256(state, All(0xFFFF));
  const __m128i low_words =
      _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
  _mm_storeu_si128(reinterpret_cast<__m128i*>(words - 16),
                   _mm_shuffle_epi8(low_words, LoadHalf(kShuffles.collect[writers])));
  words -= 2 * _mm_popcnt_u64(writers);
  state = _mm256_srlv_epi32(state, _mm256_andnot_si256(stays, All(16)));

  const Vector quotient = EstimateQuotient(state, count);
  const Vector remainder = _mm256_sub_epi32(state, _mm256_mullo_epi32(quotient, count));
  const Vector others = _mm256_sub_epi32(_mm256_sllv_epi32(All(1), precision), count);
  const Vector correction = _mm256_andnot_si256(_mm256_cmpgt_epi32(count, remainder), others);
  return _mm256_add_epi32(_mm256_add_epi32(_mm256_sllv_epi32(quotient, precision), start),
                          _mm256_add_epi32(remainder, correction));
}

// Look-ups and arithmetic take turns on short runs. In one loop their chain of latencies would be
// too long for the CPU to overlap.
template <int kVectors, bool kIndexed>
uint8_t* Encode(const EncodeLookup lookup, const LaneBlock block, const int32_t* values,
                uint8_t* words) {
  constexpr int kRun = 256;
  alignas(32) uint32_t entries[kRun], precisions[kRun];
  const EncodeTable& lone = lookup.tables[0];
  EncodeTables tables = {All(lone.offset), All(lone.width), All(0), All(lone.precision)};
  Vector states[kVectors];
  for (int v = 0; v < kVectors; ++v) states[v] = Load(block.states + 8 * v);
  for (int end = block.count; end > 0; end -= kRun) {
    const int size = end < kRun ? end : kRun, begin = end - size;
    for (int i = 0; i < size; i += 8) {
      if (kIndexed) tables = GatherTables(lookup.tables, block.indexes + begin + i);
      const Vector symbol = _mm256_sub_epi32(Load(values + begin + i), tables.offset);
      Store(entries + i,
            _mm256_add_epi32(_mm256_min_epu32(symbol, tables.width), tables.first_entry));
      if (kIndexed) Store(precisions + i, tables.precision);
    }
    for (int i = 0; i < size; i += 8) Store(entries + i, Gather(lookup.entries, entries + i));
    for (int i = size - 8 * kVectors; i >= 0; i -= 8 * kVectors) {
      FetchUpcoming<kVectors>(block, block.count - 8 * kVectors - begin - i);
      uint8_t* escaped = block.escaped + static_cast<unsigned>(begin + i) / 8;
#pragma GCC unroll 4
      for (int v = kVectors - 1; v >= 0; --v) {
        const Vector entry = Load(entries + i + 8 * v);
        const Vector start = _mm256_and_si256(entry, All(0xFFFF));
        const Vector precision = kIndexed ? Load(precisions + i + 8 * v) : tables.precision;
        escaped[v] = MaskOf(IsZero(start));
        states[v] = Put(states[v], start, _mm256_srli_epi32(entry, 16), precision, words);
      }
    }
  }
  for (int v = 0; v < kVectors; ++v) Store(block.states + 8 * v, states[v]);
  return words;
}

TE_INLINE Vector Refill(Vector state, const uint8_t*& words) {
  const Vector low = IsZero(_mm256_srli_epi32(state, 16));
  const unsigned readers = MaskOf(low);
  const Vector fresh = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(LoadHalf(words)),
                                           Load(kShuffles.spread[readers]));
  words += 2 * _mm_popcnt_u64(readers);
  return _mm256_or_si256(_mm256_sllv_epi32(state, _mm256_and_si256(low, All(16))), fresh);
}

template <typename Slot>
TE_INLINE Vector FourEntries(const DecodeEntry* entries, const Slot* slots, const uint32_t* at) {
  const auto entry = [&](int lane) {
    return _mm256_broadcastq_epi64(
        _mm_loadl_epi64(reinterpret_cast<const __m128i*>(entries + slots[at[lane]])));
  };
  return _mm256_blend_epi32(_mm256_blend_epi32(entry(0), entry(1), 0x0C),
                            _mm256_blend_epi32(entry(4), entry(5), 0xC0), 0xF0);
}

template <int kVectors, bool kIndexed, typename Slot>
const uint8_t* Decode(const DecodeLookup lookup, const Slot* slots, const LaneBlock block,
                      int32_t* values, const uint8_t* words) {
  // The output holds each value's table until the value replaces it.
  for (int i = 0; kIndexed && i < block.count; i += 8) {
    Store(values + i, Gather(lookup.tables, block.indexes + i));
  }
  const Vector lone_table = All(lookup.tables[0]);
  Vector states[kVectors];
  for (int v = 0; v < kVectors; ++v) states[v] = Load(block.states + 8 * v);
  uint8_t* escaped = block.escaped;
  for (int i = 0; i < block.count; i += 8 * kVectors, escaped += kVectors) {
    FetchUpcoming<kVectors>(block, i);
    Vector quotient[kVectors];
    alignas(32) uint32_t places[8 * kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const Vector table = kIndexed ? Load(values + i + 8 * v) : lone_table;
      const Vector precision = _mm256_and_si256(table, All(31));
      quotient[v] = _mm256_srlv_epi32(states[v], precision);
      states[v] = _mm256_andnot_si256(_mm256_sllv_epi32(All(-1), precision), states[v]);
      Store(places + 8 * v, _mm256_add_epi32(table, states[v]));
    }
    asm("" : "+m"(places));
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const __m256 a = _mm256_castsi256_ps(FourEntries(lookup.entries, slots, places + 8 * v));
      const __m256 b = _mm256_castsi256_ps(FourEntries(lookup.entries, slots, places + 8 * v + 2));
      const Vector entry = _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0x88));
      const Vector start = _mm256_and_si256(entry, All(0xFFFF));
      Store(values + i + 8 * v, _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0xDD)));
      escaped[v] = MaskOf(IsZero(start));
      const Vector scaled = _mm256_mullo_epi32(quotient[v], _mm256_srli_epi32(entry, 16));
      states[v] = Refill(_mm256_add_epi32(scaled, _mm256_sub_epi32(states[v], start)), words);
    }
  }
  for (int v = 0; v < kVectors; ++v) Store(block.states + 8 * v, states[v]);
  return words;
}

template <int kVectors>
const uint8_t* DecodePacked(const DecodeLookup lookup, const LaneBlock block, int32_t* values,
                            const uint8_t* words) {
  const Vector precision = All(lookup.tables[0] & 31);
  const Vector slot_mask = All((1 << (lookup.tables[0] & 31)) - 1);
  const Vector base = All(lookup.packed_base);
  Vector states[kVectors];
  for (int v = 0; v < kVectors; ++v) states[v] = Load(block.states + 8 * v);
  uint8_t* escaped = block.escaped;
  for (int i = 0; i < block.count; i += 8 * kVectors, escaped += kVectors) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const Spilled slots(_mm256_and_si256(states[v], slot_mask));
      const Vector entry = Gather(lookup.packed, slots.lane);
      const Vector symbol = _mm256_srli_epi32(entry, 24);
      Store(values + i + 8 * v, _mm256_add_epi32(symbol, base));
      escaped[v] = MaskOf(IsZero(symbol));
      const Vector scaled = _mm256_mullo_epi32(_mm256_srlv_epi32(states[v], precision),
                                               _mm256_and_si256(entry, All(0xFFF)));
      const Vector within = _mm256_and_si256(_mm256_srli_epi32(entry, 12), All(0xFFF));
      states[v] = Refill(_mm256_add_epi32(scaled, within), words);
    }
  }
  for (int v = 0; v < kVectors; ++v) Store(block.states + 8 * v, states[v]);
  return words;
}

template <int kVectors>
uint8_t* EncodeAny(const EncodeLookup& lookup, const LaneBlock& block, const int32_t* values,
                   uint8_t* words) {
  return block.indexes ? Encode<kVectors, true>(lookup, block, values, words)
                       : Encode<kVectors, false>(lookup, block, values, words);
}

template <int kVectors>
const uint8_t* DecodeAny(const DecodeLookup& lookup, const LaneBlock& block, int32_t* values,
                         const uint8_t* words) {
  if (lookup.packed) return DecodePacked<kVectors>(lookup, block, values, words);
  // One table never has enough entries to need wide slots.
  if (lookup.wide_slots) {
    return Decode<kVectors, true>(lookup, lookup.wide_slots, block, values, words);
  }
  return block.indexes ? Decode<kVectors, true>(lookup, lookup.narrow_slots, block, values, words)
                       : Decode<kVectors, false>(lookup, lookup.narrow_slots, block, values, words);
}

}  // namespace

uint8_t* EncodeLanesAvx2(const EncodeLookup& lookup, const LaneBlock& block, const int32_t* values,
                         uint8_t* words) {
  const auto encode = block.lanes == 32   ? EncodeAny<4>
                      : block.lanes == 16 ? EncodeAny<2>
                                          : EncodeAny<1>;
  return encode(lookup, block, values, words);
}

const uint8_t* DecodeLanesAvx2(const DecodeLookup& lookup, const LaneBlock& block, int32_t* values,
                               const uint8_t* words) {
  const auto decode = block.lanes == 32   ? DecodeAny<4>
                      : block.lanes == 16 ? DecodeAny<2>
                                          : DecodeAny<1>;
  return decode(lookup, block, values, words);
}

}  // namespace tf_entropy
#endif
