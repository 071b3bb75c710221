// The loops for vectors of four lanes and no gathers: NEON's and WebAssembly's.

#include "kernels/coders/rans_lanes.h"

#if TE_ARM || defined(__wasm_simd128__)
#if TE_ARM
#include <arm_neon.h>
#else
#include <wasm_simd128.h>
#endif

#include "kernels/base/vector.h"

namespace tf_entropy {
namespace {

using simd::Load, simd::Min, simd::Max, simd::Store;
using Lanes = simd::Vector<uint32_t>;
using SignedLanes = simd::Vector<int32_t>;  // Also the outcome of a comparison.

// What the two do differently. Shifts are by 0 to 16 bits, and a shuffle gives 0 for 0xFF.
#if TE_ARM
unsigned MaskOf(SignedLanes holds) { return vaddvq_s32(holds & SignedLanes{1, 2, 4, 8}); }

Lanes Shuffle(Lanes bytes, const uint8_t* places) {
  return BitCast<Lanes>(vqtbl1q_u8(BitCast<uint8x16_t>(bytes), vld1q_u8(places)));
}

Lanes ShiftLeft(Lanes x, Lanes bits) { return x << bits; }
Lanes ShiftRight(Lanes x, Lanes bits) { return x >> bits; }
Lanes LowBits(Lanes x, Lanes bits) { return x & ((1 << bits) - 1); }
#else
unsigned MaskOf(SignedLanes holds) { return wasm_i32x4_bitmask(holds); }

Lanes Shuffle(Lanes bytes, const uint8_t* places) {
  return BitCast<Lanes>(wasm_i8x16_swizzle(BitCast<v128_t>(bytes), wasm_v128_load(places)));
}

// WebAssembly shifts all lanes by one count, so these multiply. A power of two is made as a float,
// and adding 2^23 to that leaves it in the low bits.
Lanes PowerOfTwo(Lanes bits) {
  const auto sum = BitCast<simd::Vector<float> >((bits + 127) << 23) + 0x1p23f;
  return BitCast<Lanes>(sum) - BitCast<uint32_t>(0x1p23f);
}

Lanes ShiftLeft(Lanes x, Lanes bits) { return x * PowerOfTwo(bits); }
Lanes ShiftRight(Lanes x, Lanes bits) {
  return ShiftLeft(x >> 16, 16 - bits) + (ShiftLeft(x & 0xFFFF, 16 - bits) >> 16);
}
Lanes LowBits(Lanes x, Lanes bits) { return x & (PowerOfTwo(bits) - 1); }
#endif

// Byte shuffles, for each mask of the four lanes that move a word.
struct Shuffles {
  constexpr Shuffles() {
    for (int mask = 0; mask < 16; ++mask) {
      for (uint8_t& byte : spread[mask]) byte = 0xFF;
      bytes[mask] = 2 * PopCount(mask);
      for (int lane = 0, next = 0; lane < 4; ++lane) {
        for (int byte = 0; byte < 2 && ((mask >> lane) & 1); ++byte, ++next) {
          spread[mask][4 * lane + byte] = next;
          collect[mask][8 - bytes[mask] + next] = 4 * lane + byte;
        }
      }
    }
  }
  uint8_t spread[16][16] = {};
  uint8_t collect[16][16] = {};  // Into the lower half.
  uint8_t bytes[16] = {};
};
constexpr Shuffles kShuffles;

void MarkEscapes(uint8_t* escaped, int i, Lanes start) {
  if (const unsigned escapes = MaskOf(start == 0); TE_UNLIKELY(escapes != 0)) {
    escaped[i / 8] |= escapes << (i % 8);
  }
}

// `at` is a vector, or points to four numbers.
template <typename Places>
Lanes Gather(const uint32_t* from, Places at) {
  return Lanes{from[at[0]], from[at[1]], from[at[2]], from[at[3]]};
}

// The EncodeTable of each lane.
struct Tables {
  Tables(const EncodeTable* tables, const uint16_t* at) {
    const auto a = BitCast<Lanes>(tables[at[0]]), b = BitCast<Lanes>(tables[at[1]]);
    const auto c = BitCast<Lanes>(tables[at[2]]), d = BitCast<Lanes>(tables[at[3]]);
    const Lanes ab_low = {a[0], b[0], a[1], b[1]}, ab_high = {a[2], b[2], a[3], b[3]};
    const Lanes cd_low = {c[0], d[0], c[1], d[1]}, cd_high = {c[2], d[2], c[3], d[3]};
    offset = Lanes{ab_low[0], ab_low[1], cd_low[0], cd_low[1]};
    width = Lanes{ab_low[2], ab_low[3], cd_low[2], cd_low[3]};
    first_entry = Lanes{ab_high[0], ab_high[1], cd_high[0], cd_high[1]};
    precision = Lanes{ab_high[2], ab_high[3], cd_high[2], cd_high[3]};
  }
  Lanes offset, width, first_entry, precision;
};

// The quotient or one less: the reciprocal is 2^-21 low, more than three roundings can add, and the
// quotient is below 2^20.
Lanes EstimateQuotient(Lanes state, Lanes count) {
  const auto reciprocal = (1 - 0x1p-21f) / simd::Convert<float>(BitCast<SignedLanes>(count));
  return BitCast<Lanes>(simd::Convert<int32_t>(simd::Convert<float>(state) * reciprocal));
}

// Sheds a word from each state whose top `bits` bits reach `count`.
Lanes Shed(Lanes state, Lanes count, Lanes bits, uint8_t*& words) {
  const SignedLanes writes = (ShiftLeft(state >> 16, bits) >> 16) >= count;
  const unsigned writers = MaskOf(writes);
  const Lanes collected = Shuffle(state, kShuffles.collect[writers]);
  std::memcpy(words - 8, &collected, 8);
  words -= kShuffles.bytes[writers];
  return writes ? state >> 16 : state;
}

Lanes Put(Lanes state, Lanes entry, Lanes precision, uint8_t*& words) {
  const Lanes count = entry >> 16;
  state = Shed(state, count, precision, words);
  const Lanes quotient = EstimateQuotient(state, count);
  const Lanes remainder = state - (quotient * count);
  const Lanes others = ShiftLeft(simd::Splat(1u), precision) - count;
  const Lanes correction = BitCast<Lanes>(remainder >= count) & others;
  return ShiftLeft(quotient, precision) + (entry & 0xFFFF) + remainder + correction;
}

Lanes Refill(Lanes state, const uint8_t*& words) {
  const SignedLanes reads = (state >> 16) == 0;
  const unsigned readers = MaskOf(reads);
  const Lanes fresh = Shuffle(BitCast<Lanes>(Load(words)), kShuffles.spread[readers]);
  words += kShuffles.bytes[readers];
  return (reads ? state << 16 : state) | fresh;
}

Lanes TwoEntries(const DecodeEntry& a, const DecodeEntry& b) {
  return BitCast<Lanes>(simd::Vector<uint64_t>{BitCast<uint64_t>(a), BitCast<uint64_t>(b)});
}

template <typename Slot>
const uint8_t* Decode(const DecodeLookup lookup, const Slot* slots, const LaneBlock block,
                      int32_t* values, const uint8_t* words) {
  Lanes table = simd::Splat(lookup.tables[0]);
  for (int i = 0; i < block.count; i += 4) {
    if (block.indexes) table = Gather(lookup.tables, block.indexes + i);
    uint32_t* states = block.states + (i & (block.lanes - 1));
    const Lanes state = Load(states), precision = table & 31;
    const Lanes slot = LowBits(state, precision), place = table + slot;
    const Lanes a = TwoEntries(lookup.entries[slots[place[0]]], lookup.entries[slots[place[1]]]);
    const Lanes b = TwoEntries(lookup.entries[slots[place[2]]], lookup.entries[slots[place[3]]]);
    const Lanes entry = {a[0], a[2], b[0], b[2]}, start = entry & 0xFFFF;
    Store(Lanes{a[1], a[3], b[1], b[3]}, values + i);
    MarkEscapes(block.escaped, i, start);
    Store(Refill((ShiftRight(state, precision) * (entry >> 16)) + (slot - start), words), states);
  }
  return words;
}

const uint8_t* DecodePacked(const DecodeLookup lookup, const LaneBlock block, int32_t* values,
                            const uint8_t* words) {
  const uint32_t precision = lookup.tables[0] & 31;
  for (int i = 0; i < block.count; i += 4) {
    uint32_t* states = block.states + (i & (block.lanes - 1));
    const Lanes state = Load(states);
    const Lanes entry = Gather(lookup.packed, state & ((1u << precision) - 1));
    Store((entry >> 24) + lookup.symbol_base, values + i);
    MarkEscapes(block.escaped, i, entry >> 24);
    Store(Refill(((state >> precision) * (entry & 0xFFF)) + ((entry >> 12) & 0xFFF), words),
          states);
  }
  return words;
}

uint8_t* PutAll(const EncodeLookup& shared_lookup, const LaneBlock& shared_block,
                const int32_t* values, uint8_t* words) {
  // Copies, which the compiler knows that byte stores cannot change.
  const EncodeLookup lookup = shared_lookup;
  const LaneBlock block = shared_block;
  constexpr uint16_t kFirstTable[4] = {};
  Tables tables(lookup.tables, kFirstTable);
  for (int i = block.count - 4; i >= 0; i -= 4) {
    if (block.indexes) tables = Tables(lookup.tables, block.indexes + i);
    const Lanes symbol = BitCast<Lanes>(Load(values + i)) - tables.offset;
    const Lanes entry = Gather(lookup.entries, tables.first_entry + Min(symbol, tables.width));
    MarkEscapes(block.escaped, i, entry & 0xFFFF);
    uint32_t* states = block.states + (i & (block.lanes - 1));
    Store(Put(Load(states), entry, tables.precision, words), states);
  }
  return words;
}

const uint8_t* TakeAll(const DecodeLookup& lookup, const LaneBlock& block, int32_t* values,
                       const uint8_t* words) {
  if (lookup.packed) return DecodePacked(lookup, block, values, words);
  return lookup.narrow_slots ? Decode(lookup, lookup.narrow_slots, block, values, words)
                             : Decode(lookup, lookup.wide_slots, block, values, words);
}

struct RawBits {
  RawBits(const RawPass& pass, int i) {
    const auto field = BitCast<SignedLanes>(Load(pass.fields + i));
    const SignedLanes from = Max(field & 0xFF, simd::Splat(pass.floor)) + pass.skipped;
    count = BitCast<Lanes>(Min(Max(((field >> 8) & 0xFF) - from, SignedLanes{}), simd::Splat(16)));
    shift = BitCast<Lanes>(from & 15);
    upper = (from & 16) != 0;
  }

  Lanes Of(Lanes key) const { return LowBits(ShiftRight(upper ? key >> 16 : key, shift), count); }
  Lanes InPlace(Lanes bits) const { return ShiftLeft(upper ? bits << 16 : bits, shift); }

  Lanes count, shift;
  SignedLanes upper;  // Whether the bits start in the key's upper half, where `shift` then counts.
};

// Raw bits are a symbol with one slot.
uint8_t* PutRaw(const RawPass& shared_pass, const LaneBlock& shared_block, const uint32_t* keys,
                uint8_t* words) {
  const RawPass pass = shared_pass;
  const LaneBlock block = shared_block;
  for (int i = block.count - 4; i >= 0; i -= 4) {
    const RawBits bits(pass, i);
    uint32_t* states = block.states + (i & (block.lanes - 1));
    const Lanes state = Shed(Load(states), simd::Splat(1u), bits.count, words);
    Store(ShiftLeft(state, bits.count) | bits.Of(Load(keys + i)), states);
  }
  return words;
}

const uint8_t* TakeRaw(const RawPass& shared_pass, const LaneBlock& shared_block, uint32_t* keys,
                       const uint8_t* words) {
  const RawPass pass = shared_pass;
  const LaneBlock block = shared_block;
  for (int i = 0; i < block.count; i += 4) {
    const RawBits bits(pass, i);
    uint32_t* states = block.states + (i & (block.lanes - 1));
    const Lanes state = Load(states);
    Store(Load(keys + i) | bits.InPlace(LowBits(state, bits.count)), keys + i);
    Store(Refill(ShiftRight(state, bits.count), words), states);
  }
  return words;
}

}  // namespace

const LaneLoops kSimd128Lanes = {PutAll, TakeAll, PutRaw, TakeRaw};

}  // namespace tf_entropy
#endif
