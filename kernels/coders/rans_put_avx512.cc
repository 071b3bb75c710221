#include "kernels/coders/rans_lanes.h"

#if TE_X86
#include <cstring>

#include "kernels/coders/lanes_avx512.h"

namespace tf_entropy {
namespace {

using Run = EncodeRun<256>;

// Moves the low words of the lanes that shed, in two vectors of states, to the stream.
TE_INLINE void Shed(Wide& first, __mmask16 first_sheds, Wide& second, __mmask16 second_sheds,
                    uint8_t*& words) {
  const Wide even_words = _mm512_set_epi32(
      0x3E003C, 0x3A0038, 0x360034, 0x320030, 0x2E002C, 0x2A0028, 0x260024, 0x220020, 0x1E001C,
      0x1A0018, 0x160014, 0x120010, 0x0E000C, 0x0A0008, 0x060004, 0x020000);
  const __mmask32 sheds = _mm512_kunpackw(second_sheds, first_sheds);
  const Wide shed =
      _mm512_maskz_compress_epi16(sheds, _mm512_permutex2var_epi16(first, even_words, second));
  const uint64_t count = _mm_popcnt_u64(sheds);
  words -= 2 * count;
  _mm512_mask_storeu_epi16(words, _bzhi_u32(UINT32_MAX, count), shed);
  first = _mm512_mask_srli_epi32(first, first_sheds, first, 16);
  second = _mm512_mask_srli_epi32(second, second_sheds, second, 16);
}

// What it takes to put 16 symbols.
struct Symbols {
  TE_INLINE Symbols(Wide entry, Wide precision)
      : start(_mm512_and_si512(entry, All32(0xFFFF))),
        count(_mm512_srli_epi32(entry, 16)),
        precision(precision) {}

  TE_INLINE __mmask16 escaped() const { return _mm512_testn_epi32_mask(start, start); }

  TE_INLINE __mmask16 Sheds(Wide state) const {
    return _mm512_cmpge_epu32_mask(_mm512_srlv_epi32(state, _mm512_sub_epi32(All32(32), precision)),
                                   count);
  }

  // The estimate is the quotient or one less: the reciprocal is 2^-21 low, more than three
  // roundings can add, and the quotient is below 2^20.
  TE_INLINE Wide Put(Wide state) const {
    const __m512 reciprocal =
        _mm512_div_ps(_mm512_set1_ps(1 - 0x1p-21f), _mm512_cvtepi32_ps(count));
    const Wide quotient = _mm512_cvttps_epi32(_mm512_mul_ps(_mm512_cvtepu32_ps(state), reciprocal));
    const Wide remainder = _mm512_sub_epi32(state, _mm512_mullo_epi32(quotient, count));
    const Wide others = _mm512_sub_epi32(_mm512_sllv_epi32(All32(1), precision), count);
    const Wide next = _mm512_add_epi32(
        _mm512_add_epi32(_mm512_sllv_epi32(quotient, precision), start), remainder);
    return _mm512_mask_add_epi32(next, _mm512_cmpge_epu32_mask(remainder, count), next, others);
  }

  Wide start, count, precision;
};

// Puts a value in each lane, from value `i` on. symbols_at(i) gives 16 of them.
template <int kLanes, typename SymbolsAt>
TE_INLINE void PutRow(States<kLanes>& states, const LaneBlock& block, int i, SymbolsAt symbols_at,
                      uint8_t*& words) {
  TE_UNROLL(2)
  for (int v = kLanes / 16 - 2; v >= 0; v -= 2) {
    const Symbols first = symbols_at(i + 16 * v), second = symbols_at(i + 16 * v + 16);
    const uint16_t escaped[] = {first.escaped(), second.escaped()};
    std::memcpy(block.escaped + (static_cast<unsigned>(i) / 8 + 2 * v), &escaped[0], 2);
    std::memcpy(block.escaped + (static_cast<unsigned>(i) / 8 + 2 * v + 2), &escaped[1], 2);
    Shed(states[v], first.Sheds(states[v]), states[v + 1], second.Sheds(states[v + 1]), words);
    states[v] = first.Put(states[v]);
    states[v + 1] = second.Put(states[v + 1]);
  }
}

// As Run::LookUp, but from memory only for the values that lie outside the centers.
TE_INLINE void LookUpInCenters(const EncodeLookup& lookup, const uint16_t* indexes,
                               const int32_t* values, int size, Run& run) {
  for (int i = 0; i < size; i += 32) {
    // No center reaches the ends of int16, where this saturates.
    const Wide value = _mm512_permutexvar_epi64(
        _mm512_set_epi64(7, 5, 3, 1, 6, 4, 2, 0),
        _mm512_packs_epi32(LoadWide(values + i), LoadWide(values + i + 16)));
    Centers centers(*lookup.centers, indexes + i);
    centers.Search([&](int half) TE_INLINE_LAMBDA {
      return _mm512_cmpge_epi16_mask(value, _mm512_add_epi16(centers.value, All16(half)));
    });
    const Wide start = _mm512_sub_epi16(centers.before[0], All16(-1)), count = centers.count();
    Store(run.entries + i,
          _mm512_or_si512(Widened<0>(start), _mm512_slli_epi32(Widened<0>(count), 16)));
    Store(run.entries + i + 16,
          _mm512_or_si512(Widened<1>(start), _mm512_slli_epi32(Widened<1>(count), 16)));
    Store(run.precisions + i, Widened<0>(centers.precision));
    Store(run.precisions + i + 16, Widened<1>(centers.precision));
    uint32_t outside =
        ~_mm512_mask_cmpeq_epi16_mask(_mm512_test_epi16_mask(count, count), value, centers.value);
    for (; TE_UNLIKELY(outside != 0); outside &= outside - 1) {
      const int at = i + CountTrailingZeros(outside);
      const EncodeTable& table = lookup.tables[indexes[at]];
      const uint32_t symbol = static_cast<uint32_t>(values[at]) - table.offset;
      run.entries[at] =
          lookup.entries[table.first_entry + (symbol < table.width ? symbol : table.width)];
      run.precisions[at] = table.precision;
    }
  }
}

template <int kLanes, bool kIndexed>
uint8_t* Encode(const EncodeLookup lookup, const LaneBlock block, const int32_t* values,
                uint8_t* words) {
  const bool in_centers = kIndexed && MostlyInCenters(*lookup.centers, block);
  Run run;
  const Wide lone_precision = All32(lookup.tables[0].precision);
  States<kLanes> states(block.states);
  for (int end = block.count; end > 0; end -= Run::kSize) {
    const int size = end < Run::kSize ? end : Run::kSize, begin = end - size;
    if (in_centers) {
      LookUpInCenters(lookup, block.indexes + begin, values + begin, size, run);
    } else {
      run.LookUp<kIndexed>(lookup, block, values, begin, size);
    }
    const auto symbols_at = [&](int i) TE_INLINE_LAMBDA {
      return Symbols(LoadWide(run.entries + (i - begin)),
                     kIndexed ? LoadWide(run.precisions + (i - begin)) : lone_precision);
    };
    for (int i = end - kLanes; i >= begin; i -= kLanes) {
      FetchUpcoming<kLanes>(block, kIndexed ? 3 : 1, block.count - kLanes - i);
      PutRow(states, block, i, symbols_at, words);
    }
  }
  return words;
}

// For a lone table whose entries fit registers.
template <int kLanes, int kDoublings>
uint8_t* EncodeNarrow(const EncodeLookup lookup, const LaneBlock block, const int32_t* values,
                      uint8_t* words) {
  const EncodeTable& table = lookup.tables[0];
  const Numbers<kDoublings> entries(table.width + 1, [&](int i) { return lookup.entries[i]; });
  const Wide offset = All32(table.offset), width = All32(table.width);
  const Wide precision = All32(table.precision);
  const auto symbols_at = [&](int i) TE_INLINE_LAMBDA {
    const Wide symbol = _mm512_sub_epi32(LoadWide(values + i), offset);
    return Symbols(entries[_mm512_min_epu32(symbol, width)], precision);
  };
  States<kLanes> states(block.states);
  for (int i = block.count - kLanes; i >= 0; i -= kLanes) {
    FetchUpcoming<kLanes>(block, 1, block.count - kLanes - i);
    PutRow(states, block, i, symbols_at, words);
  }
  return words;
}

template <int kLanes>
uint8_t* EncodeRaw(const RawPass pass, const LaneBlock block, const uint32_t* keys,
                   uint8_t* words) {
  States<kLanes> states(block.states);
  for (int i = block.count - kLanes; i >= 0; i -= kLanes) {
    TE_UNROLL(2)
    for (int v = kLanes / 16 - 2; v >= 0; v -= 2) {
      const RawBits first(pass, i + 16 * v), second(pass, i + 16 * v + 16);
      Shed(states[v], first.Sheds(states[v]), states[v + 1], second.Sheds(states[v + 1]), words);
      states[v] = first.Put(states[v], LoadWide(keys + i + 16 * v));
      states[v + 1] = second.Put(states[v + 1], LoadWide(keys + i + 16 * v + 16));
    }
  }
  return words;
}

}  // namespace

uint8_t* PutAvx512(const EncodeLookup& lookup, const LaneBlock& block, const int32_t* values,
                   uint8_t* words) {
  const auto put = [&](auto lanes) {
    const uint32_t width = lookup.tables[0].width;
    const auto encode = block.indexes               ? Encode<lanes(), true>
                        : width < Numbers<0>::kMost ? EncodeNarrow<lanes(), 0>
                        : width < Numbers<2>::kMost ? EncodeNarrow<lanes(), 2>
                                                    : Encode<lanes(), false>;
    return encode(lookup, block, values, words);
  };
  return block.lanes == 32 ? put(std::integral_constant<int, 32>())
                           : put(std::integral_constant<int, 64>());
}

uint8_t* PutRawAvx512(const RawPass& pass, const LaneBlock& block, const uint32_t* keys,
                      uint8_t* words) {
  return (block.lanes == 32 ? EncodeRaw<32> : EncodeRaw<64>)(pass, block, keys, words);
}

}  // namespace tf_entropy
#endif
