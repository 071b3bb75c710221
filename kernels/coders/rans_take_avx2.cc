#include "kernels/coders/rans_lanes.h"

#if TE_X86
#include <cstring>

#include "kernels/coders/rans_avx2.h"

namespace tf_entropy {
namespace {

// Byte shuffles, for each mask of the eight lanes that take a word.
struct Shuffles {
  constexpr Shuffles() {
    for (int mask = 0; mask < 256; ++mask) {
      for (int8_t& byte : spread[mask]) byte = -1;
      for (int lane = 0, word = 0; lane < 8; ++lane) {
        if (((mask >> lane) & 1) == 0) continue;
        for (int byte = 0; byte < 2; ++byte) {
          spread[mask][4 * lane + byte] = spread_narrow[mask][2 * lane + byte] = 2 * word + byte;
        }
        ++word;
      }
    }
  }
  alignas(32) int8_t spread[256][32] = {};
  alignas(16) int8_t spread_narrow[256][16] = {};
};
constexpr Shuffles kShuffles;

TE_INLINE Vector Refill(Vector state, const uint8_t*& words) {
  const Vector low = IsZero(_mm256_srli_epi32(state, 16));
  const unsigned readers = MaskOf(low);
  const Vector fresh = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(LoadHalf(words)),
                                           Load(kShuffles.spread[readers]));
  words += 2 * _mm_popcnt_u64(readers);
  return _mm256_or_si256(_mm256_sllv_epi32(state, _mm256_and_si256(low, All(16))), fresh);
}

template <int kVectors, bool kIndexed, typename Slot>
const uint8_t* Decode(const DecodeLookup lookup, const Slot* slots, const LaneBlock block,
                      int32_t* values, const uint8_t* words) {
  // The output holds each value's table until the value replaces it.
  for (int i = 0; kIndexed && i < block.count; i += 8) {
    Store(values + i, lookup.table_count <= kFewTables
                          ? FewTables(LoadIndexes(block.indexes + i)).Pick(lookup.tables)
                          : Gather(lookup.tables, block.indexes + i));
  }
  const Vector lone_table = All(lookup.tables[0]);
  // These stay in memory, so that the stages have the registers.
  alignas(32) uint32_t quotients[kVectors][8], remainders[kVectors][8], places[kVectors][8];
  // Prepares the state for the values from `i` on.
  const auto keep = [&](int i, int v, Vector state) TE_INLINE_LAMBDA {
    const Vector table = kIndexed ? Load(values + i + 8 * v) : lone_table;
    const Vector precision = _mm256_and_si256(table, All(31));
    const Vector slot = _mm256_andnot_si256(_mm256_sllv_epi32(All(-1), precision), state);
    Store(places[v], _mm256_add_epi32(table, slot));
    Store(quotients[v], _mm256_srlv_epi32(state, precision)), Store(remainders[v], slot);
    Store(block.states + 8 * v, state);
  };
  for (int v = 0; v < kVectors; ++v) keep(0, v, Load(block.states + 8 * v));
  uint8_t* escaped = block.escaped;
  for (int i = 0; i < block.count; i += 8 * kVectors, escaped += kVectors) {
    FetchUpcoming<kVectors>(block, i);
    TE_KEEP_IN_MEMORY(places);
    TE_KEEP_IN_MEMORY(quotients);
    TE_KEEP_IN_MEMORY(remainders);
    const int next = i + 8 * kVectors < block.count ? i + 8 * kVectors : i;
    Vector entries[kVectors], taken[kVectors];
    const auto look_up = [&](int v) TE_INLINE_LAMBDA {
      const auto [entry, value] = GatherPairs(
          [&](int lane) TE_INLINE_LAMBDA { return lookup.entries + slots[places[v][lane]]; });
      Store(values + i + 8 * v, value);
      entries[v] = entry;
    };
    const auto take = [&](int v) TE_INLINE_LAMBDA {
      const Vector start = _mm256_and_si256(entries[v], All(0xFFFF));
      escaped[v] = MaskOf(IsZero(start));
      const Vector scaled =
          _mm256_mullo_epi32(Load(quotients[v]), _mm256_srli_epi32(entries[v], 16));
      taken[v] = _mm256_add_epi32(scaled, _mm256_sub_epi32(Load(remainders[v]), start));
    };
    Staggered<kVectors>(look_up, take,
                        [&](int v) TE_INLINE_LAMBDA { keep(next, v, Refill(taken[v], words)); });
  }
  return words;
}

// Writes the 32 values whose symbols are these bytes, and marks the escapes.
TE_INLINE void StoreBytes(Vector symbols, uint32_t base, uint8_t* values, uint8_t* escaped) {
  Store(values, _mm256_add_epi8(symbols, _mm256_set1_epi8(base)));
  const int escapes = _mm256_movemask_epi8(_mm256_cmpeq_epi8(symbols, _mm256_setzero_si256()));
  _mm_storeu_si32(escaped, _mm_cvtsi32_si128(escapes));
}

// Here and in DecodeSmall, Value is int32_t, or uint8_t if there are at least 32 lanes.
template <int kVectors, typename Value>
const uint8_t* DecodePacked(const DecodeLookup lookup, const LaneBlock block, Value* values,
                            const uint8_t* words) {
  const Vector precision = All(lookup.tables[0] & 31);
  const Vector slot_mask = All((1 << (lookup.tables[0] & 31)) - 1);
  const Vector base = All(lookup.symbol_base);
  // These stay in memory, so that the stages have the registers.
  alignas(32) uint32_t states[kVectors][8], slots[kVectors][8];
  const auto keep = [&](int v, Vector state) TE_INLINE_LAMBDA {
    Store(states[v], state), Store(slots[v], _mm256_and_si256(state, slot_mask));
  };
  for (int v = 0; v < kVectors; ++v) keep(v, Load(block.states + 8 * v));
  uint8_t* escaped = block.escaped;
  for (int i = 0; i < block.count; i += 8 * kVectors, escaped += kVectors) {
    TE_KEEP_IN_MEMORY(states);
    TE_KEEP_IN_MEMORY(slots);
    Vector entries[kVectors], symbols[kVectors], taken[kVectors];
    const auto look_up = [&](int v)
                             TE_INLINE_LAMBDA { entries[v] = Gather(lookup.packed, slots[v]); };
    const auto take = [&](int v) TE_INLINE_LAMBDA {
      const Vector entry = entries[v];
      symbols[v] = _mm256_srli_epi32(entry, 24);
      if constexpr (sizeof(Value) == 4) {
        Store(values + i + 8 * v, _mm256_add_epi32(symbols[v], base));
        escaped[v] = MaskOf(IsZero(symbols[v]));
      } else if (v % 2 == 1) {
        symbols[v] = _mm256_packus_epi32(symbols[v - 1], symbols[v]);
        if (v % 4 == 3) {
          const Vector bytes =
              _mm256_permutevar8x32_epi32(_mm256_packus_epi16(symbols[v - 2], symbols[v]),
                                          _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
          StoreBytes(bytes, lookup.symbol_base, values + i + 8 * (v - 3), escaped + v - 3);
        }
      }
      const Vector scaled = _mm256_mullo_epi32(_mm256_srlv_epi32(Load(states[v]), precision),
                                               _mm256_and_si256(entry, All(0xFFF)));
      const Vector within = _mm256_and_si256(_mm256_srli_epi32(entry, 12), All(0xFFF));
      taken[v] = _mm256_add_epi32(scaled, within);
    };
    Staggered<kVectors>(look_up, take,
                        [&](int v) TE_INLINE_LAMBDA { keep(v, Refill(taken[v], words)); });
  }
  std::memcpy(block.states, states, sizeof(states));
  return words;
}

// Reads no table from memory. Each state is held as two 16-bit halves, so a vector has 16 lanes.
template <int kVectors, typename Value>
const uint8_t* DecodeSmall(const DecodeLookup lookup, const LaneBlock block, Value* values,
                           const uint8_t* words) {
  const auto all = [](int value) TE_INLINE_LAMBDA { return _mm256_set1_epi16(value); };
  const SmallTable& table = *lookup.small;
  const int precision = lookup.tables[0] & 31;
  const Vector slot_mask = all((1 << precision) - 1), scale = all(1 << (16 - precision));
  const Vector base = All(lookup.symbol_base), zero = _mm256_setzero_si256();
  const Vector before_group[] = {all(table.before_group[0]), all(table.before_group[1]),
                                 all(table.before_group[2])};
  const Vector before_place[] = {BothHalves(table.before_place[0]),
                                 BothHalves(table.before_place[1]),
                                 BothHalves(table.before_place[2])};
  const Vector start_low = BothHalves(table.start_low), start_high = BothHalves(table.start_high);
  const Vector count_low = BothHalves(table.count_low), count_high = BothHalves(table.count_high);
  const Vector symbols = BothHalves(table.symbol);
  const Vector first_of_group = _mm256_set1_epi32(0x0C080400);

  alignas(32) uint16_t halves[2][16 * kVectors];
  for (int lane = 0; lane < 16 * kVectors; ++lane) {
    halves[0][lane] = block.states[lane];
    halves[1][lane] = block.states[lane] >> 16;
  }
  uint8_t* escaped = block.escaped;
  for (int i = 0; i < block.count; i += 16 * kVectors, escaped += 2 * kVectors) {
    // All the searches come first: they need no word, so the CPU overlaps them.
    Vector entries[kVectors];
    TE_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      // A comparison that holds is -1 in both bytes, so subtracting it counts in both.
      const Vector slot = _mm256_and_si256(Load(halves[0] + 16 * v), slot_mask);
      Vector group = all(0x0400);
      TE_UNROLL(3)
      for (const Vector before : before_group) {
        group = _mm256_sub_epi8(group, _mm256_cmpgt_epi16(slot, before));
      }
      entries[v] = _mm256_shuffle_epi8(first_of_group, group);
      TE_UNROLL(3)
      for (const Vector before : before_place) {
        const Vector passed = _mm256_cmpgt_epi16(slot, _mm256_shuffle_epi8(before, group));
        entries[v] = _mm256_sub_epi8(entries[v], passed);
      }
    }
    Vector lows[kVectors], highs[kVectors];
    TE_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const Vector low = Load(halves[0] + 16 * v), high = Load(halves[1] + 16 * v);
      // A shuffle gives 0 for an index with its top bit set.
      const Vector to_low = _mm256_or_si256(entries[v], all(-0x8000));
      const Vector to_high = _mm256_or_si256(entries[v], all(0x0080));
      const Vector start = _mm256_or_si256(_mm256_shuffle_epi8(start_low, to_low),
                                           _mm256_shuffle_epi8(start_high, to_high));
      const Vector count = _mm256_or_si256(_mm256_shuffle_epi8(count_low, to_low),
                                           _mm256_shuffle_epi8(count_high, to_high));
      entries[v] = _mm256_shuffle_epi8(symbols, to_low);
      // The next state is high * (count * scale) + rest, and both count * scale and rest fit 16
      // bits.
      const Vector scaled = _mm256_mullo_epi16(count, scale);
      const Vector rest =
          _mm256_add_epi16(_mm256_mullo_epi16(_mm256_mulhi_epu16(low, scale), count),
                           _mm256_sub_epi16(_mm256_and_si256(low, slot_mask), start));
      const Vector product = _mm256_mullo_epi16(high, scaled);
      lows[v] = _mm256_add_epi16(product, rest);
      const Vector no_carry = _mm256_cmpeq_epi16(lows[v], _mm256_adds_epu16(product, rest));
      highs[v] =
          _mm256_add_epi16(_mm256_sub_epi16(_mm256_mulhi_epu16(high, scaled), all(-1)), no_carry);
    }
    TE_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const Vector reads = _mm256_cmpeq_epi16(highs[v], zero);
      // Its bytes: the first eight lanes' readers and escapes, then the last eight's.
      const Vector escapes = sizeof(Value) == 4 ? _mm256_cmpeq_epi16(entries[v], zero) : zero;
      const uint32_t masks = _mm256_movemask_epi8(_mm256_packs_epi16(reads, escapes));
      const uint32_t first = masks & 0xFF, second = (masks >> 16) & 0xFF;
      const uint8_t* middle = words + 2 * _mm_popcnt_u64(first);
      const Vector fresh =
          _mm256_shuffle_epi8(_mm256_set_m128i(LoadHalf(middle), LoadHalf(words)),
                              _mm256_set_m128i(LoadHalf(kShuffles.spread_narrow[second]),
                                               LoadHalf(kShuffles.spread_narrow[first])));
      words = middle + 2 * _mm_popcnt_u64(second);
      Store(halves[0] + 16 * v, _mm256_blendv_epi8(lows[v], fresh, reads));
      Store(halves[1] + 16 * v, _mm256_blendv_epi8(highs[v], lows[v], reads));
      if constexpr (sizeof(Value) == 1) {
        if (v % 2 == 0) continue;
        const Vector bytes =
            _mm256_permute4x64_epi64(_mm256_packus_epi16(entries[v - 1], entries[v]), 0xD8);
        StoreBytes(bytes, lookup.symbol_base, values + i + 16 * (v - 1), escaped + 2 * (v - 1));
        continue;
      }
      if (TE_UNLIKELY(masks & 0xFF00FF00)) {
        escaped[2 * v] = masks >> 8;
        escaped[2 * v + 1] = masks >> 24;
      }
      const auto store = [&](int lane, __m128i half) TE_INLINE_LAMBDA {
        Store(values + i + 16 * v + lane, _mm256_add_epi32(_mm256_cvtepu16_epi32(half), base));
      };
      store(0, _mm256_castsi256_si128(entries[v]));
      store(8, _mm256_extracti128_si256(entries[v], 1));
    }
  }
  for (int lane = 0; lane < 16 * kVectors; ++lane) {
    block.states[lane] = halves[0][lane] | (uint32_t{halves[1][lane]} << 16);
  }
  return words;
}

template <int kVectors>
const uint8_t* DecodeRaw(const RawPass pass, const LaneBlock block, uint32_t* keys,
                         const uint8_t* words) {
  States<kVectors> states(block.states);
  for (int i = 0; i < block.count; i += 8 * kVectors) {
    TE_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) {
      const RawBits bits(pass, i + 8 * v);
      const Vector raw = _mm256_sllv_epi32(_mm256_andnot_si256(bits.above, states[v]), bits.from);
      Store(keys + i + 8 * v, _mm256_or_si256(Load(keys + i + 8 * v), raw));
      states[v] = Refill(_mm256_srlv_epi32(states[v], bits.count), words);
    }
  }
  return words;
}

const uint8_t* TakeAll(const DecodeLookup& lookup, const LaneBlock& block, int32_t* values,
                       const uint8_t* words) {
  return WithVectors(block, [&](auto vectors) {
    constexpr int kVectors = vectors();
    if constexpr (kVectors >= 2) {
      if (lookup.small) return DecodeSmall<kVectors / 2>(lookup, block, values, words);
    }
    if (lookup.packed) return DecodePacked<kVectors>(lookup, block, values, words);
    // One table never has enough entries to need wide slots.
    if (lookup.wide_slots) {
      return Decode<kVectors, true>(lookup, lookup.wide_slots, block, values, words);
    }
    return block.indexes
               ? Decode<kVectors, true>(lookup, lookup.narrow_slots, block, values, words)
               : Decode<kVectors, false>(lookup, lookup.narrow_slots, block, values, words);
  });
}

const uint8_t* TakeBytes(const DecodeLookup& lookup, const LaneBlock& block, uint8_t* values,
                         const uint8_t* words) {
  return WithVectors(block, [&](auto vectors) -> const uint8_t* {
    if constexpr (constexpr int kVectors = vectors(); kVectors >= 4) {
      if (lookup.small) return DecodeSmall<kVectors / 2>(lookup, block, values, words);
      if (lookup.packed) return DecodePacked<kVectors>(lookup, block, values, words);
    }
    return nullptr;
  });
}

const uint8_t* TakeRaw(const RawPass& pass, const LaneBlock& block, uint32_t* keys,
                       const uint8_t* words) {
  return WithVectors(block,
                     [&](auto vectors) { return DecodeRaw<vectors()>(pass, block, keys, words); });
}

}  // namespace

const LaneLoops kAvx2Lanes = {PutAvx2, TakeAll, PutRawAvx2, TakeRaw, TakeBytes, PutBytesAvx2};

}  // namespace tf_entropy
#endif
