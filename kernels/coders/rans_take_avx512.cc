#include "kernels/coders/rans_lanes.h"

#if TE_X86
#include <cstring>

#include "kernels/coders/lanes_avx512.h"

namespace tf_entropy {
namespace {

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

template <int kLevels>
TE_INLINE Wide SymbolsOf(const TableTree& tree, Wide entry_bytes) {
  const Wide first = LoadWide(tree.symbol);
  return kLevels < 6 ? _mm512_permutexvar_epi8(entry_bytes, first)
                     : _mm512_permutex2var_epi8(first, entry_bytes, LoadWide(tree.symbol + 64));
}

// Stores the values of a row of entries, and marks its escapes.
template <int kLevels, int kVectors>
TE_INLINE void StoreRow(const TableTree& tree, Wide base, const Wide (&entries)[kVectors],
                        uint8_t* escaped, int32_t* values) {
  TE_UNROLL(2)
  for (int v = 0; v < kVectors; ++v) {
    const uint32_t escapes = _mm512_testn_epi16_mask(entries[v], entries[v]);
    std::memcpy(escaped + 4 * v, &escapes, sizeof(escapes));
    // The high bytes pick entry 0, the escape, whose symbol is 0.
    const Wide symbols = SymbolsOf<kLevels>(tree, entries[v]);
    Store(values + 32 * v, _mm512_add_epi32(Widened<0>(symbols), base));
    Store(values + 32 * v + 16, _mm512_add_epi32(Widened<1>(symbols), base));
  }
}

template <int kLevels>
TE_INLINE void StoreRow(const TableTree& tree, Wide base, const Wide (&entries)[2],
                        uint8_t* escaped, uint8_t* values) {
  const Wide bytes = _mm512_permutexvar_epi64(_mm512_set_epi64(7, 5, 3, 1, 6, 4, 2, 0),
                                              _mm512_packus_epi16(entries[0], entries[1]));
  const uint64_t escapes = _mm512_testn_epi8_mask(bytes, bytes);
  std::memcpy(escaped, &escapes, sizeof(escapes));
  Store(values, _mm512_add_epi8(SymbolsOf<kLevels>(tree, bytes), base));
}

template <int kLanes, int kLevels, typename Value>
const uint8_t* DecodeTree(const DecodeLookup lookup, const LaneBlock block, Value* values,
                          const uint8_t* words) {
  constexpr int kVectors = kLanes / 32;
  const TableTree tree = *lookup.tree;  // A copy, which no store can change.
  const int bits = lookup.tables[0] & 31;
  const Wide precision = All16(bits), spare = All16(16 - bits), slot_mask = All16((1 << bits) - 1);
  const Wide base =
      sizeof(Value) == 1 ? _mm512_set1_epi8(lookup.symbol_base) : All32(lookup.symbol_base);
  const Wide root = All16(tree.before_right[0][0]);
  const auto start_of = [&](int row, Wide pair) TE_INLINE_LAMBDA {
    const uint16_t* starts = tree.starts[row];
    return kLevels < 6 ? _mm512_permutexvar_epi16(pair, LoadWide(starts))
                       : _mm512_permutex2var_epi16(LoadWide(starts), pair, LoadWide(starts + 32));
  };
  Halves states[kVectors];
  TE_UNROLL(2)
  for (int v = 0; v < kVectors; ++v) states[v].Load(block.states + 32 * v);
  for (int i = 0; i < block.count; i += kLanes) {
    FetchUpcoming<kLanes * sizeof(Value) / 4>(block, 1, i * sizeof(Value) / 4);
    Wide slots[kVectors], nodes[kVectors], entries[kVectors];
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
      const __mmask32 reads = states[v].Take(_mm512_sub_epi16(slots[v], start),
                                             _mm512_sub_epi16(end, start), precision, spare);
      states[v].Refill(reads, words);

      const Wide first = _mm512_add_epi16(nodes[v], nodes[v]);
      entries[v] = _mm512_mask_sub_epi16(first, second, first, All16(-1));
    }
    StoreRow<kLevels>(tree, base, entries, block.escaped + static_cast<unsigned>(i) / 8,
                      values + i);
  }
  TE_UNROLL(2)
  for (int v = 0; v < kVectors; ++v) states[v].Save(block.states + 32 * v);
  return words;
}

template <int kLanes, typename Value>
const uint8_t* DecodeAnyTree(const DecodeLookup& lookup, const LaneBlock& block, Value* values,
                             const uint8_t* words) {
  const int levels = lookup.tree->levels;
  const auto decode = levels == 3   ? DecodeTree<kLanes, 3, Value>
                      : levels == 4 ? DecodeTree<kLanes, 4, Value>
                      : levels == 5 ? DecodeTree<kLanes, 5, Value>
                                    : DecodeTree<kLanes, 6, Value>;
  return decode(lookup, block, values, words);
}

// For 32 lanes.
const uint8_t* DecodeCenters(const DecodeLookup lookup, const LaneBlock block, int32_t* values,
                             const uint8_t* words) {
  Halves states;
  states.Load(block.states);
  for (int i = 0; i < block.count; i += 32) {
    FetchUpcoming<32>(block, 3, i);
    Centers centers(*lookup.centers, block.indexes + i);
    const Wide precision = centers.precision, *before = centers.before;
    const Wide slot = _mm512_andnot_si512(_mm512_sllv_epi16(All16(-1), precision), states.low);
    uint32_t outside = ~_mm512_mask_cmple_epu16_mask(_mm512_cmpgt_epu16_mask(slot, before[0]), slot,
                                                     before[TableCenters::kEntries]);
    centers.Search([&](int half)
                       TE_INLINE_LAMBDA { return _mm512_cmpgt_epu16_mask(slot, before[half]); });
    const Wide value = centers.value;
    Store(values + i, _mm512_cvtepi16_epi32(_mm512_castsi512_si256(value)));
    Store(values + i + 16, _mm512_cvtepi16_epi32(_mm512_extracti64x4_epi64(value, 1)));
    alignas(64) uint16_t lows[32], highs[32];
    Store(lows, states.low);
    Store(highs, states.high);
    __mmask32 reads =
        states.Take(_mm512_sub_epi16(_mm512_add_epi16(slot, All16(-1)), before[0]), centers.count(),
                    precision, _mm512_sub_epi16(All16(16), precision));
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

TE_INLINE Wide Refill(Wide state, const uint8_t*& words) {
  const __mmask16 reads = _mm512_cmplt_epu32_mask(state, All32(kLowestState));
  const Wide fresh = _mm512_maskz_expand_epi32(reads, _mm512_cvtepu16_epi32(Load(words)));
  words += 2 * _mm_popcnt_u64(reads);
  return _mm512_or_si512(_mm512_mask_slli_epi32(state, reads, state, 16), fresh);
}

// For 32 lanes, and so few tables that at least their places fit registers.
const uint8_t* DecodeIndexed(const DecodeLookup lookup, const LaneBlock block, int32_t* values,
                             const uint8_t* words) {
  const Numbers<2> tables(lookup.table_count, [&](int i) { return lookup.tables[i]; });
  States<32> states(block.states);
  for (int i = 0; i < block.count; i += 32) {
    FetchUpcoming<32>(block, 3, i);
    Wide quotient[2];
    alignas(64) uint32_t places[32];
    TE_UNROLL(2)
    for (int v = 0; v < 2; ++v) {
      const Wide table = tables[_mm512_cvtepu16_epi32(Load(block.indexes + i + 16 * v))];
      const Wide precision = _mm512_and_si512(table, All32(31));
      quotient[v] = _mm512_srlv_epi32(states[v], precision);
      states[v] = _mm512_andnot_si512(_mm512_sllv_epi32(All32(-1), precision), states[v]);
      Store(places + 16 * v, _mm512_add_epi32(table, states[v]));
    }
    TE_KEEP_IN_MEMORY(places);
    TE_UNROLL(2)
    for (int v = 0; v < 2; ++v) {
      const auto eight_from = [&](int first) TE_INLINE_LAMBDA {
        return GatherPairs([&](int lane) TE_INLINE_LAMBDA {
          return lookup.entries + lookup.narrow_slots[places[16 * v + first + lane]];
        });
      };
      const Pairs lower = eight_from(0), upper = eight_from(8);
      Store(values + i + 16 * v, lower.second);
      Store(values + i + 16 * v + 8, upper.second);
      const Wide entry = _mm512_inserti64x4(_mm512_castsi256_si512(lower.first), upper.first, 1);
      const Wide start = _mm512_and_si512(entry, All32(0xFFFF));
      const uint16_t escapes = _mm512_testn_epi32_mask(start, start);
      std::memcpy(block.escaped + (static_cast<unsigned>(i) / 8 + 2 * v), &escapes,
                  sizeof(escapes));
      const Wide scaled = _mm512_mullo_epi32(quotient[v], _mm512_srli_epi32(entry, 16));
      states[v] = Refill(_mm512_add_epi32(scaled, _mm512_sub_epi32(states[v], start)), words);
    }
  }
  return words;
}

template <int kLanes>
const uint8_t* DecodeRaw(const RawPass& shared_pass, const LaneBlock& block, uint32_t* keys,
                         const uint8_t* words) {
  const RawPass pass = shared_pass;
  const int count = block.count;
  States<kLanes> states(block.states);
  for (int i = 0; i < count; i += kLanes) {
    TE_UNROLL(4)
    for (int v = 0; v < kLanes / 16; ++v) {
      const RawBits bits(pass, i + 16 * v);
      const Wide raw = _mm512_sllv_epi32(bits.LowBits(states[v]), bits.from);
      Store(keys + i + 16 * v, _mm512_or_si512(LoadWide(keys + i + 16 * v), raw));
      states[v] = Refill(_mm512_srlv_epi32(states[v], bits.count), words);
    }
  }
  return words;
}

const uint8_t* Take(const DecodeLookup& lookup, const LaneBlock& block, int32_t* values,
                    const uint8_t* words) {
  auto decode = kAvx2Lanes.take;
  if (lookup.tree) {
    decode = block.lanes == 32 ? DecodeAnyTree<32, int32_t> : DecodeAnyTree<64, int32_t>;
  } else if (block.lanes == 32 && block.indexes && lookup.narrow_slots) {
    if (MostlyInCenters(*lookup.centers, block)) return DecodeCenters(lookup, block, values, words);
    if (lookup.table_count <= Numbers<2>::kMost) return DecodeIndexed(lookup, block, values, words);
  }
  return decode(lookup, block, values, words);
}

const uint8_t* TakeBytes(const DecodeLookup& lookup, const LaneBlock& block, uint8_t* values,
                         const uint8_t* words) {
  return lookup.tree ? DecodeAnyTree<64, uint8_t>(lookup, block, values, words) : nullptr;
}

}  // namespace

const LaneLoops kAvx512Lanes[2] = {
    {PutAvx512, Take, PutRawAvx512, DecodeRaw<32>},
    {PutAvx512, Take, PutRawAvx512, DecodeRaw<64>, TakeBytes},
};

}  // namespace tf_entropy
#endif
