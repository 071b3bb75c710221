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

TE_INLINE Vector Put(Vector state, Vector start, Vector count, Vector precision, uint8_t*& words) {
  const Vector top = _mm256_srlv_epi32(state, _mm256_sub_epi32(All(32), precision));
  state = Shed(state, _mm256_cmpgt_epi32(count, top), words);
  const Vector quotient = EstimateQuotient(state, count);
  const Vector remainder = _mm256_sub_epi32(state, _mm256_mullo_epi32(quotient, count));
  const Vector others = _mm256_sub_epi32(_mm256_sllv_epi32(All(1), precision), count);
  const Vector correction = _mm256_andnot_si256(_mm256_cmpgt_epi32(count, remainder), others);
  return _mm256_add_epi32(_mm256_add_epi32(_mm256_sllv_epi32(quotient, precision), start),
                          _mm256_add_epi32(remainder, correction));
}

// EncodeRun::LookUp for bytes, of which there is a multiple of 32.
class ByteEntries {
 public:
  TE_INLINE ByteEntries(const EncodeLookup& lookup, bool needed)
      : lookup_(lookup), table_(lookup.tables[0]) {
    for (uint32_t i = 0; needed && table_.width < 16 && i < 4 * (table_.width + 1); ++i)
      planes_[i % 4][i / 4] = lookup.entries[i / 4] >> (i % 4 * 8);
  }

  TE_INLINE void LookUp(const uint8_t* values, int size, uint32_t* entries) const {
    if (table_.width >= 16) {
      for (int i = 0; i < size; i += 8) Store(entries + i, Gather(lookup_.by_byte, values + i));
      return;
    }
    for (int i = 0; i < size; i += 32) {
      // Interleaving works within each half, so this order comes out as the right one.
      const Vector ordered =
          _mm256_permutevar8x32_epi32(Load(values + i), _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
      const Vector symbols =
          _mm256_min_epu8(_mm256_sub_epi8(ordered, _mm256_set1_epi8(table_.offset)),
                          _mm256_set1_epi8(table_.width));
      Vector bytes[4];
      TE_UNROLL(4)
      for (int j = 0; j < 4; ++j) bytes[j] = _mm256_shuffle_epi8(BothHalves(planes_[j]), symbols);
      const auto store = [&](int at, Vector starts, Vector counts) TE_INLINE_LAMBDA {
        Store(entries + at, _mm256_unpacklo_epi16(starts, counts));
        Store(entries + at + 8, _mm256_unpackhi_epi16(starts, counts));
      };
      store(i, _mm256_unpacklo_epi8(bytes[0], bytes[1]), _mm256_unpacklo_epi8(bytes[2], bytes[3]));
      store(i + 16, _mm256_unpackhi_epi8(bytes[0], bytes[1]),
            _mm256_unpackhi_epi8(bytes[2], bytes[3]));
    }
  }

 private:
  const EncodeLookup& lookup_;
  const EncodeTable table_;
  uint8_t planes_[4][16] = {};  // Each byte of the entries of a narrow table.
};

// Value is int32_t, or uint8_t without indexes.
template <int kVectors, bool kIndexed, typename Value>
uint8_t* Encode(const EncodeLookup lookup, const LaneBlock block, const Value* values,
                uint8_t* words) {
  EncodeRun run;
  const ByteEntries of_bytes(lookup, sizeof(Value) == 1);
  const Vector lone_precision = All(lookup.tables[0].precision);
  States<kVectors> states(block.states);
  for (int end = block.count; end > 0; end -= EncodeRun::kSize) {
    const int size = end < EncodeRun::kSize ? end : EncodeRun::kSize, begin = end - size;
    if constexpr (sizeof(Value) == 1) {
      of_bytes.LookUp(values + begin, size, run.entries);
    } else {
      run.LookUp<kIndexed>(lookup, block, values, begin, size);
    }
    Vector least_start = All(-1);
    for (int i = size - 8 * kVectors; i >= 0; i -= 8 * kVectors) {
      if (kIndexed) FetchUpcoming<kVectors>(block, block.count - 8 * kVectors - begin - i);
      uint8_t* escaped = block.escaped + static_cast<unsigned>(begin + i) / 8;
      TE_UNROLL(8)
      for (int v = kVectors - 1; v >= 0; --v) {
        const Vector entry = Load(run.entries + i + 8 * v);
        const Vector start = _mm256_and_si256(entry, All(0xFFFF));
        const Vector precision = kIndexed ? Load(run.precisions + i + 8 * v) : lone_precision;
        if (!kIndexed && v % (8 / sizeof(Value)) == 0)
          PrefetchToL2(block.upcoming[0], sizeof(Value) * (block.count - 8 - begin - i - 8 * v));
        if (sizeof(Value) == 4) escaped[v] = MaskOf(IsZero(start));
        least_start = _mm256_min_epu32(least_start, start);
        states[v] = Put(states[v], start, _mm256_srli_epi32(entry, 16), precision, words);
      }
    }
    // Bytes are seldom escaped, so theirs are marked afterwards.
    for (int i = 0; sizeof(Value) == 1 && MaskOf(IsZero(least_start)) != 0 && i < size; i += 8)
      block.escaped[(begin + i) / 8] = MaskOf(IsZero(Load(run.entries + i) & All(0xFFFF)));
  }
  return words;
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
      block, [&](auto vectors) { return Encode<vectors(), false>(lookup, block, values, words); });
}

uint8_t* PutRawAvx2(const RawPass& pass, const LaneBlock& block, const uint32_t* keys,
                    uint8_t* words) {
  return WithVectors(block,
                     [&](auto vectors) { return EncodeRaw<vectors()>(pass, block, keys, words); });
}

}  // namespace tf_entropy
#endif
