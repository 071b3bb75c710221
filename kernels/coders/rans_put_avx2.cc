#include "kernels/coders/rans_lanes.h"

#if TE_X86
#include "kernels/coders/rans_avx2.h"

namespace tf_entropy {
namespace {

// For each mask of the eight lanes that shed a word, the byte shuffle that closes those up.
struct Shuffles {
  constexpr Shuffles() {
    for (int mask = 0; mask < 256; ++mask) {
      for (int byte = 0, place = 16 - 2 * PopCount(mask); byte < 16; ++byte) {
        if ((mask >> (byte / 2)) & 1) collect[mask][place++] = byte;
      }
    }
  }
  alignas(16) int8_t collect[256][16] = {};
};
constexpr Shuffles kShuffles;

// The quotient or one less. The numerator is `state | 1`, which fits a signed conversion once
// halved; the reciprocal is 2^-21 low, more than four roundings can add, and the quotient is below
// 2^20, so the estimate is short by less than one.
TE_INLINE Vector EstimateQuotient(Vector state, Vector count) {
  const __m256 reciprocal = _mm256_div_ps(_mm256_set1_ps(2 - 0x1p-20f), _mm256_cvtepi32_ps(count));
  const __m256 half = _mm256_cvtepi32_ps(_mm256_srli_epi32(state, 1));
  return _mm256_cvttps_epi32(_mm256_mul_ps(_mm256_add_ps(half, _mm256_set1_ps(0.5f)), reciprocal));
}

TE_INLINE Vector Shed(Vector state, Vector stays, uint8_t*& words) {
  const unsigned writers = MaskOf(stays) ^ 0xFF;
  const Vector low = _mm256_and_si256(state, All(0xFFFF));
  const __m128i low_words =
      _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
  _mm_storeu_si128(reinterpret_cast<__m128i*>(words - 16),
                   _mm_shuffle_epi8(low_words, LoadHalf(kShuffles.collect[writers])));
  words -= 2 * _mm_popcnt_u64(writers);
  return _mm256_srlv_epi32(state, _mm256_andnot_si256(stays, All(16)));
}

// For a state that has shed its word.
TE_INLINE Vector Put(Vector state, Vector quotient, Vector start, Vector count, Vector precision) {
  const Vector remainder = _mm256_sub_epi32(state, _mm256_mullo_epi32(quotient, count));
  const Vector others = _mm256_sub_epi32(_mm256_sllv_epi32(All(1), precision), count);
  const Vector correction = _mm256_andnot_si256(_mm256_cmpgt_epi32(count, remainder), others);
  return _mm256_add_epi32(_mm256_add_epi32(_mm256_sllv_epi32(quotient, precision), start),
                          _mm256_add_epi32(remainder, correction));
}

using Run = EncodeRun<1024>;

// Puts the values from `begin` to `end`. For the eight from i on, entries_at(i) and
// precisions_at(i) look them up. It calls fetch(i) for each turn of the lanes.
template <int kVectors, typename EntriesAt, typename PrecisionsAt, typename Fetch>
TE_INLINE uint8_t* PutRun(const LaneBlock& block, int begin, int end, EntriesAt entries_at,
                          PrecisionsAt precisions_at, Fetch fetch, uint8_t* words) {
  constexpr int kLanes = 8 * kVectors;
  // The stages count the vectors from the last.
  const auto lane = [](int v) { return kLanes - 8 - 8 * v; };
  Vector states[kVectors], entries[kVectors];
  TE_UNROLL(8)
  for (int v = 0; v < kVectors; ++v)
    states[v] = Load(block.states + lane(v)), entries[v] = entries_at(end - kLanes + lane(v));
  for (int i = end - kLanes; i >= begin; i -= kLanes) {
    // Many would take the registers from the stages.
    if constexpr (kVectors > 2) {
      TE_KEEP_IN_MEMORY(states);
      TE_KEEP_IN_MEMORY(entries);
    }
    fetch(i);
    const int next = i > begin ? i - kLanes : i;
    uint8_t* const escaped = block.escaped + static_cast<unsigned>(i) / 8;
    Vector shed[kVectors], quotients[kVectors];
    const auto count = [&](int v) TE_INLINE_LAMBDA { return _mm256_srli_epi32(entries[v], 16); };
    const auto make_room = [&](int v) TE_INLINE_LAMBDA {
      const Vector top =
          _mm256_srlv_epi32(states[v], _mm256_sub_epi32(All(32), precisions_at(i + lane(v))));
      shed[v] = Shed(states[v], _mm256_cmpgt_epi32(count(v), top), words);
    };
    const auto divide = [&](int v) TE_INLINE_LAMBDA {
      quotients[v] = EstimateQuotient(shed[v], count(v));
    };
    const auto put = [&](int v) TE_INLINE_LAMBDA {
      const Vector start = _mm256_and_si256(entries[v], All(0xFFFF));
      escaped[lane(v) / 8] = MaskOf(IsZero(start));
      states[v] = Put(shed[v], quotients[v], start, count(v), precisions_at(i + lane(v)));
      // The loads of a look-up overlap with the arithmetic around them.
      entries[v] = entries_at(next + lane(v));
    };
    Staggered<kVectors>(make_room, divide, put);
  }
  TE_UNROLL(8)
  for (int v = 0; v < kVectors; ++v) Store(block.states + lane(v), states[v]);
  return words;
}

template <int kVectors, bool kIndexed>
uint8_t* Encode(const EncodeLookup lookup, const LaneBlock block, const int32_t* values,
                uint8_t* words) {
  Run run;
  const Vector lone_precision = All(lookup.tables[0].precision);
  for (int end = block.count; end > 0; end -= Run::kSize) {
    const int begin = end < Run::kSize ? 0 : end - Run::kSize;
    run.FindPlaces<kIndexed>(lookup, block, values, begin, end - begin);
    words = PutRun<kVectors>(
        block, begin, end,
        [&](int i) TE_INLINE_LAMBDA { return Gather(lookup.entries, run.entries + (i - begin)); },
        [&](int i) TE_INLINE_LAMBDA {
          return kIndexed ? Load(run.precisions + (i - begin)) : lone_precision;
        },
        [&](int i)
            TE_INLINE_LAMBDA { FetchUpcoming<kVectors>(block, block.count - 8 * kVectors - i); },
        words);
  }
  return words;
}

// The entries of a table of under 16 values, by byte shuffles. `count` is a multiple of 32.
TE_INLINE void LookUpNarrow(const EncodeLookup& lookup, const uint8_t* values, int count,
                            uint32_t* entries) {
  const EncodeTable table = lookup.tables[0];
  uint8_t planes[4][16] = {};  // Each byte of the entries.
  for (uint32_t i = 0; i < 4 * (table.width + 1); ++i)
    planes[i % 4][i / 4] = lookup.entries[i / 4] >> (i % 4 * 8);
  for (int i = 0; i < count; i += 32) {
    // Interleaving works within each half, so this order comes out as the right one.
    const Vector ordered =
        _mm256_permutevar8x32_epi32(Load(values + i), _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
    const Vector symbols = _mm256_min_epu8(_mm256_sub_epi8(ordered, _mm256_set1_epi8(table.offset)),
                                           _mm256_set1_epi8(table.width));
    Vector bytes[4];
    TE_UNROLL(4)
    for (int j = 0; j < 4; ++j) bytes[j] = _mm256_shuffle_epi8(BothHalves(planes[j]), symbols);
    const auto store = [&](int at, Vector starts, Vector counts) TE_INLINE_LAMBDA {
      Store(entries + at, _mm256_unpacklo_epi16(starts, counts));
      Store(entries + at + 8, _mm256_unpackhi_epi16(starts, counts));
    };
    store(i, _mm256_unpacklo_epi8(bytes[0], bytes[1]), _mm256_unpacklo_epi8(bytes[2], bytes[3]));
    store(i + 16, _mm256_unpackhi_epi8(bytes[0], bytes[1]),
          _mm256_unpackhi_epi8(bytes[2], bytes[3]));
  }
}

template <int kVectors>
uint8_t* EncodeBytes(const EncodeLookup lookup, const LaneBlock block, const uint8_t* values,
                     uint8_t* words) {
  const Vector precision = All(lookup.tables[0].precision);
  const auto put = [&](auto entries_at) TE_INLINE_LAMBDA {
    return PutRun<kVectors>(
        block, 0, block.count, entries_at, [&](int) TE_INLINE_LAMBDA { return precision; },
        [&](int i)
            TE_INLINE_LAMBDA { PrefetchToL2(block.upcoming[0], block.count - 8 * kVectors - i); },
        words);
  };
  if (lookup.tables[0].width >= 16)
    return put([&](int i) TE_INLINE_LAMBDA { return Gather(lookup.by_byte, values + i); });
  alignas(32) uint32_t entries[LaneBlock::kMostValues];
  LookUpNarrow(lookup, values, block.count, entries);
  return put([&](int i) TE_INLINE_LAMBDA { return Load(entries + i); });
}

template <int kVectors>
uint8_t* EncodeRaw(const RawPass pass, const LaneBlock block, const uint32_t* keys,
                   uint8_t* words) {
  States<kVectors> states(block.states);
  for (int i = block.count - 8 * kVectors; i >= 0; i -= 8 * kVectors) {
    TE_UNROLL(8)
    for (int v = kVectors - 1; v >= 0; --v) {
      const RawBits bits(pass, i + 8 * v);
      const Vector top = _mm256_srlv_epi32(states[v], _mm256_sub_epi32(All(32), bits.count));
      const Vector raw =
          _mm256_andnot_si256(bits.above, _mm256_srlv_epi32(Load(keys + i + 8 * v), bits.from));
      states[v] =
          _mm256_or_si256(_mm256_sllv_epi32(Shed(states[v], IsZero(top), words), bits.count), raw);
    }
  }
  return words;
}

}  // namespace

uint8_t* PutAvx2(const EncodeLookup& lookup, const LaneBlock& block, const int32_t* values,
                 uint8_t* words) {
  return WithVectors(block, [&](auto vectors) {
    return block.indexes ? Encode<vectors(), true>(lookup, block, values, words)
                         : Encode<vectors(), false>(lookup, block, values, words);
  });
}

uint8_t* PutBytesAvx2(const EncodeLookup& lookup, const LaneBlock& block, const uint8_t* values,
                      uint8_t* words) {
  return WithVectors(
      block, [&](auto vectors) { return EncodeBytes<vectors()>(lookup, block, values, words); });
}

uint8_t* PutRawAvx2(const RawPass& pass, const LaneBlock& block, const uint32_t* keys,
                    uint8_t* words) {
  return WithVectors(block,
                     [&](auto vectors) { return EncodeRaw<vectors()>(pass, block, keys, words); });
}

}  // namespace tf_entropy
#endif
