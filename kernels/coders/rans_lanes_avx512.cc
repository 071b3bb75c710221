// Loops for 32 and 64 lanes. Fewer, and tables that no register can hold, are left to AVX2: there
// wider vectors would only wait for memory.

#include "kernels/coders/rans_lanes.h"

#if TE_X86
#include <cstring>

#include "kernels/coders/lanes_avx512.h"

namespace tf_entropy {
namespace {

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

// The states of 32 lanes, each as two 16-bit halves.
struct Halves {
  TE_INLINE void Load(const uint32_t* states) {
    alignas(64) uint16_t halves[2][32];
    for (int lane = 0; lane < 32; ++lane) {
      halves[0][lane] = states[lane];
      halves[1][lane] = states[lane] >> 16;
    }
    low = LoadWide(halves[0]);
    high = LoadWide(halves[1]);
  }

  TE_INLINE void Save(uint32_t* states) const {
    alignas(64) uint16_t halves[2][32];
    Store(halves[0], low);
    Store(halves[1], high);
    for (int lane = 0; lane < 32; ++lane) {
      states[lane] = halves[0][lane] | (uint32_t{halves[1][lane]} << 16);
    }
  }

  // The next state is high * (count << spare) + rest, where both that factor and the rest fit 16
  // bits. `spare` is 16 - precision, and `within` the slot's place among its symbol's.
  // Returns the lanes that must read a word.
  TE_INLINE __mmask32 Take(Wide within, Wide count, Wide precision, Wide spare) {
    const Wide factor = _mm512_sllv_epi16(count, spare);
    // This never saturates, but the compiler cannot reorder it into a longer chain.
    const Wide rest =
        _mm512_adds_epu16(_mm512_mullo_epi16(_mm512_srlv_epi16(low, precision), count), within);
    const Wide product = _mm512_mulhi_epu16(high, factor);
    low = _mm512_add_epi16(_mm512_mullo_epi16(high, factor), rest);
    high = _mm512_mask_sub_epi16(product, _mm512_cmplt_epu16_mask(low, rest), product, All16(-1));
    return _mm512_mask_cmpge_epu16_mask(_mm512_testn_epi16_mask(product, product), low, rest);
  }

  TE_INLINE void Refill(__mmask32 reads, const uint8_t*& words) {
    high = _mm512_mask_mov_epi16(high, reads, low);
    low = _mm512_mask_expand_epi16(low, reads, LoadWide(words));
    words += 2 * _mm_popcnt_u64(reads);
  }

  Wide low, high;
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

template <int kLanes, bool kIndexed>
uint8_t* Encode(const EncodeLookup lookup, const LaneBlock block, const int32_t* values,
                uint8_t* words) {
  EncodeRun run;
  const Wide lone_precision = All32(lookup.tables[0].precision);
  States<kLanes> states(block.states);
  for (int end = block.count; end > 0; end -= EncodeRun::kSize) {
    const int size = end < EncodeRun::kSize ? end : EncodeRun::kSize, begin = end - size;
    run.LookUp<kIndexed>(lookup, block, values, begin, size);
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

template <int kLanes, int kLevels>
const uint8_t* DecodeTree(const DecodeLookup lookup, const LaneBlock block, int32_t* values,
                          const uint8_t* words) {
  constexpr int kVectors = kLanes / 32;
  const TableTree& tree = *lookup.tree;
  const int bits = lookup.tables[0] & 31;
  const Wide precision = All16(bits), spare = All16(16 - bits), slot_mask = All16((1 << bits) - 1);
  const Wide base = All32(lookup.symbol_base), root = All16(tree.before_right[0][0]);
  const auto start_of = [&](int row, Wide pair) TE_INLINE_LAMBDA {
    const uint16_t* starts = tree.starts[row];
    return kLevels < 6 ? _mm512_permutexvar_epi16(pair, LoadWide(starts))
                       : _mm512_permutex2var_epi16(LoadWide(starts), pair, LoadWide(starts + 32));
  };
  Halves states[kVectors];
  TE_UNROLL(2)
  for (int v = 0; v < kVectors; ++v) states[v].Load(block.states + 32 * v);
  for (int i = 0; i < block.count; i += kLanes) {
    FetchUpcoming<kLanes>(block, 1, i);
    Wide slots[kVectors], nodes[kVectors];
    TE_UNROLL(2)
    for (int v = 0; v < kVectors; ++v) {
      // A slot lies to the right if the difference is negative, so its sign is the next bit.
      slots[v] = _mm512_and_si512(states[v].low, slot_mask);
      nodes[v] = _mm512_srli_epi16(_mm512_sub_epi16(root, slots[v]), 15);
    }
    TE_UNROLL(5)
    for (int level = 1; level < kLevels; ++level) {
      TE_UNROLL(2)
      for (int v = 0; v < kVectors; ++v) {
        const Wide before = _mm512_permutexvar_epi16(nodes[v], LoadWide(tree.before_right[level]));
        nodes[v] = _mm512_shldi_epi16(nodes[v], _mm512_sub_epi16(before, slots[v]), 1);
      }
    }
    TE_UNROLL(2)
    for (int v = 0; v < kVectors; ++v) {
      const Wide middle = start_of(1, nodes[v]);
      const __mmask32 second = _mm512_cmpge_epu16_mask(slots[v], middle);
      const Wide start = _mm512_mask_mov_epi16(start_of(0, nodes[v]), second, middle);
      const Wide end = _mm512_mask_mov_epi16(middle, second, start_of(2, nodes[v]));
      const __mmask32 reads = states[v].Take(_mm512_sub_epi16(slots[v], start), _mm512_sub_epi16(end, start), precision,
                     spare);
      states[v].Refill(reads, words);

      const Wide first = _mm512_add_epi16(nodes[v], nodes[v]);
      const Wide entry = _mm512_mask_sub_epi16(first, second, first, All16(-1));
      // The high bytes pick entry 0, the escape, whose symbol is 0.
      const Wide symbol = kLevels < 6 ? _mm512_permutexvar_epi8(entry, LoadWide(tree.symbol))
                                      : _mm512_permutex2var_epi8(LoadWide(tree.symbol), entry,
                                                                 LoadWide(tree.symbol + 64));
      const uint32_t escaped = _mm512_testn_epi16_mask(entry, entry);
      std::memcpy(block.escaped + (static_cast<unsigned>(i) / 8 + 4 * v), &escaped, 4);
      int32_t* to = values + i + 32 * v;
      Store(to, _mm512_add_epi32(_mm512_cvtepu16_epi32(_mm512_castsi512_si256(symbol)), base));
      Store(to + 16,
            _mm512_add_epi32(_mm512_cvtepu16_epi32(_mm512_extracti64x4_epi64(symbol, 1)), base));
    }
  }
  TE_UNROLL(2)
  for (int v = 0; v < kVectors; ++v) states[v].Save(block.states + 32 * v);
  return words;
}

// From a sample of the indexes. A value outside takes about as long as four do in the general loop.
bool MostlyInCenters(const TableCenters& centers, const LaneBlock& block) {
  constexpr int kStride = 49, kMostOutside = 256 / 8;
  int outside = 0, sampled = 0;
  for (int i = 0; i < block.count; i += kStride, ++sampled) {
    const int table = block.indexes[i];
    outside += centers.outside[table < centers.kNoCenter ? table : centers.kNoCenter];
  }
  return outside <= kMostOutside * sampled;
}

// For 32 lanes.
const uint8_t* DecodeCenters(const DecodeLookup lookup, const LaneBlock block, int32_t* values,
                             const uint8_t* words) {
  const TableCenters& centers = *lookup.centers;
  Halves states;
  states.Load(block.states);
  for (int i = 0; i < block.count; i += 32) {
    FetchUpcoming<32>(block, 3, i);
    const Wide table = _mm512_min_epu16(LoadWide(block.indexes + i), All16(centers.kNoCenter));
    const auto row = [&](const void* from) TE_INLINE_LAMBDA {
      return _mm512_permutexvar_epi16(table, LoadWide(from));
    };
    const Wide precision = row(centers.precision);
    const Wide slot = _mm512_andnot_si512(_mm512_sllv_epi16(All16(-1), precision), states.low);
    Wide value = row(centers.first_value), before[centers.kEntries + 1];
    TE_UNROLL(9)
    for (int k = 0; k <= centers.kEntries; ++k) before[k] = row(centers.before[k]);
    uint32_t outside = ~_mm512_mask_cmple_epu16_mask(_mm512_cmpgt_epu16_mask(slot, before[0]), slot,
                                                     before[centers.kEntries]);
    // A binary search, which moves the half that holds the slot to the front.
    TE_UNROLL(3)
    for (int half = centers.kEntries / 2; half > 0; half /= 2) {
      const __mmask32 later = _mm512_cmpgt_epu16_mask(slot, before[half]);
      value = _mm512_mask_add_epi16(value, later, value, All16(half));
      TE_UNROLL(5)
      for (int k = 0; k <= half; ++k)
        before[k] = _mm512_mask_mov_epi16(before[k], later, before[half + k]);
    }
    Store(values + i, _mm512_cvtepi16_epi32(_mm512_castsi512_si256(value)));
    Store(values + i + 16, _mm512_cvtepi16_epi32(_mm512_extracti64x4_epi64(value, 1)));
    alignas(64) uint16_t lows[32], highs[32];
    Store(lows, states.low);
    Store(highs, states.high);
    __mmask32 reads = states.Take(_mm512_sub_epi16(_mm512_add_epi16(slot, All16(-1)), before[0]),
                _mm512_sub_epi16(before[1], before[0]), precision,
                _mm512_sub_epi16(All16(16), precision));
    for (; TE_UNLIKELY(outside != 0); outside &= outside - 1) {
      const int lane = CountTrailingZeros(outside);
      const uint32_t slots = lookup.tables[block.indexes[i + lane]], bits = slots & 31;
      const uint32_t own_slot = _bzhi_u32(lows[lane], bits);
      const DecodeEntry entry = lookup.entries[lookup.narrow_slots[slots + own_slot]];
      const uint32_t quotient = (lows[lane] | (uint32_t{highs[lane]} << 16)) >> bits;
      const uint32_t state = entry.count * quotient + (own_slot - entry.start);
      states.low = _mm512_mask_mov_epi16(states.low, 1u << lane, All16(state));
      states.high = _mm512_mask_mov_epi16(states.high, 1u << lane, All16(state >> 16));
      reads = _mm512_testn_epi16_mask(states.high, states.high);
      values[i + lane] = entry.value;
      if (entry.start == 0) block.escaped[(i + lane) / 8] |= 1 << (lane % 8);
    }
    states.Refill(reads, words);
  }
  states.Save(block.states);
  return words;
}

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

template <int kLanes>
const uint8_t* DecodeRaw(const RawPass pass, const LaneBlock block, uint32_t* keys,
                         const uint8_t* words) {
  States<kLanes> states(block.states);
  for (int i = 0; i < block.count; i += kLanes) {
    TE_UNROLL(4)
    for (int v = 0; v < kLanes / 16; ++v) {
      const RawBits bits(pass, i + 16 * v);
      const Wide raw = _mm512_sllv_epi32(bits.LowBits(states[v]), bits.from);
      Store(keys + i + 16 * v, _mm512_or_si512(LoadWide(keys + i + 16 * v), raw));
      const Wide state = _mm512_srlv_epi32(states[v], bits.count);
      const __mmask16 reads = _mm512_cmplt_epu32_mask(state, All32(kLowestState));
      const Wide fresh = _mm512_maskz_expand_epi32(reads, _mm512_cvtepu16_epi32(Load(words)));
      states[v] = _mm512_or_si512(_mm512_mask_slli_epi32(state, reads, state, 16), fresh);
      words += 2 * _mm_popcnt_u64(reads);
    }
  }
  return words;
}

template <int kLanes>
constexpr LaneLoops kLoops = {
    [](const EncodeLookup& lookup, const LaneBlock& block, const int32_t* values, uint8_t* words) {
      const uint32_t width = lookup.tables[0].width;
      const auto encode = block.indexes               ? Encode<kLanes, true>
                          : width < Numbers<0>::kMost ? EncodeNarrow<kLanes, 0>
                          : width < Numbers<2>::kMost ? EncodeNarrow<kLanes, 2>
                                                      : Encode<kLanes, false>;
      return encode(lookup, block, values, words);
    },
    [](const DecodeLookup& lookup, const LaneBlock& block, int32_t* values, const uint8_t* words) {
      if (lookup.tree) {
        static constexpr decltype(&DecodeTree<kLanes, 3>) kOfLevels[] = {
            DecodeTree<kLanes, 3>, DecodeTree<kLanes, 4>, DecodeTree<kLanes, 5>,
            DecodeTree<kLanes, 6>};
        return kOfLevels[lookup.tree->levels - TableTree::kFewestLevels](lookup, block, values,
                                                                         words);
      }
      if (kLanes == 32 && lookup.centers && MostlyInCenters(*lookup.centers, block)) {
        return DecodeCenters(lookup, block, values, words);
      }
      return kAvx2Lanes.take(lookup, block, values, words);
    },
    [](const RawPass& pass, const LaneBlock& block, const uint32_t* keys, uint8_t* words) {
      return EncodeRaw<kLanes>(pass, block, keys, words);
    },
    [](const RawPass& pass, const LaneBlock& block, uint32_t* keys, const uint8_t* words) {
      return DecodeRaw<kLanes>(pass, block, keys, words);
    },
};

}  // namespace

const LaneLoops kAvx512Lanes[2] = {kLoops<32>, kLoops<64>};

}  // namespace tf_entropy
#endif
