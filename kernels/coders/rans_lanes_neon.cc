#include "kernels/coders/rans_lanes.h"

#if TE_ARM
#include <arm_neon.h>

namespace tf_entropy {
namespace {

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
  uint8_t collect[16][8] = {};
  uint8_t bytes[16] = {};
};
constexpr Shuffles kShuffles;

unsigned MaskOf(uint32x4_t lanes) { return vaddvq_u32(lanes & uint32x4_t{1, 2, 4, 8}); }

void MarkEscapes(uint8_t* escaped, int i, uint32x4_t start) {
  escaped[i / 8] |= MaskOf(vceqzq_u32(start)) << (i % 8);
}

uint32x4_t Gather(const uint32_t* from, uint32x4_t at) {
  return uint32x4_t{from[at[0]], from[at[1]], from[at[2]], from[at[3]]};
}

// Offsets, widths, first entries and precisions.
uint32x4x4_t GatherTables(const EncodeTable* tables, const uint16_t* at) {
  const auto table = [&](int lane) { return reinterpret_cast<const uint32_t*>(tables + at[lane]); };
  uint32x4x4_t fields = vld4q_dup_u32(table(0));
  fields = vld4q_lane_u32(table(1), fields, 1);
  fields = vld4q_lane_u32(table(2), fields, 2);
  return vld4q_lane_u32(table(3), fields, 3);
}

// The quotient or one less: the reciprocal is 2^-21 low, more than three roundings can add, and the
// quotient is below 2^20.
uint32x4_t EstimateQuotient(uint32x4_t state, uint32x4_t count) {
  return vcvtq_u32_f32(vcvtq_f32_u32(state) * (vdupq_n_f32(1 - 0x1p-21f) / vcvtq_f32_u32(count)));
}

uint32x4_t Shed(uint32x4_t state, uint32x4_t writes, uint8_t*& words) {
  const unsigned writers = MaskOf(writes);
  vst1_u8(words - 8, vqtbl1_u8(vreinterpretq_u8_u32(state), vld1_u8(kShuffles.collect[writers])));
  words -= kShuffles.bytes[writers];
  return vbslq_u32(writes, state >> 16, state);
}

uint32x4_t Put(uint32x4_t state, uint32x4_t entry, uint32x4_t precision, uint8_t*& words) {
  const uint32x4_t count = entry >> 16;
  state = Shed(state, vcgeq_u32(state >> (32 - precision), count), words);
  const uint32x4_t quotient = EstimateQuotient(state, count);
  const uint32x4_t remainder = state - quotient * count;
  const uint32x4_t others = (vdupq_n_u32(1) << precision) - count;
  const uint32x4_t correction = vcgeq_u32(remainder, count) & others;
  return (quotient << precision) + (entry & 0xFFFF) + remainder + correction;
}

uint32x4_t Refill(uint32x4_t state, const uint8_t*& words) {
  const uint32x4_t reads = vceqzq_u32(state >> 16);
  const unsigned readers = MaskOf(reads);
  const uint8x16_t fresh = vqtbl1q_u8(vld1q_u8(words), vld1q_u8(kShuffles.spread[readers]));
  words += kShuffles.bytes[readers];
  return vbslq_u32(reads, (state << 16) | vreinterpretq_u32_u8(fresh), state);
}

template <typename Slot>
uint32x4_t TwoEntries(const DecodeEntry* entries, const Slot* slots, uint32_t a, uint32_t b) {
  return vcombine_u32(vld1_u32(reinterpret_cast<const uint32_t*>(entries + slots[a])),
                      vld1_u32(reinterpret_cast<const uint32_t*>(entries + slots[b])));
}

template <typename Slot>
const uint8_t* Decode(const DecodeLookup lookup, const Slot* slots, const LaneBlock block,
                      int32_t* values, const uint8_t* words) {
  uint32x4_t table = vdupq_n_u32(lookup.tables[0]);
  for (int i = 0; i < block.count; i += 4) {
    if (block.indexes) table = Gather(lookup.tables, vmovl_u16(vld1_u16(block.indexes + i)));
    uint32_t* states = block.states + (i & (block.lanes - 1));
    const uint32x4_t state = vld1q_u32(states), precision = table & 31;
    const uint32x4_t slot = state & ((vdupq_n_u32(1) << precision) - 1), place = table + slot;
    const uint32x4_t a = TwoEntries(lookup.entries, slots, place[0], place[1]);
    const uint32x4_t b = TwoEntries(lookup.entries, slots, place[2], place[3]);
    const uint32x4_t entry = vuzp1q_u32(a, b), start = entry & 0xFFFF;
    vst1q_s32(values + i, vreinterpretq_s32_u32(vuzp2q_u32(a, b)));
    MarkEscapes(block.escaped, i, start);
    vst1q_u32(states, Refill((state >> precision) * (entry >> 16) + slot - start, words));
  }
  return words;
}

const uint8_t* DecodePacked(const DecodeLookup lookup, const LaneBlock block, int32_t* values,
                            const uint8_t* words) {
  const uint32_t precision = lookup.tables[0] & 31;
  for (int i = 0; i < block.count; i += 4) {
    uint32_t* states = block.states + (i & (block.lanes - 1));
    const uint32x4_t state = vld1q_u32(states);
    const uint32x4_t entry = Gather(lookup.packed, state & ((1u << precision) - 1));
    vst1q_s32(values + i, vreinterpretq_s32_u32((entry >> 24) + lookup.symbol_base));
    MarkEscapes(block.escaped, i, entry >> 24);
    vst1q_u32(states,
              Refill((state >> precision) * (entry & 0xFFF) + ((entry >> 12) & 0xFFF), words));
  }
  return words;
}

uint8_t* PutAll(const EncodeLookup& shared_lookup, const LaneBlock& shared_block,
                const int32_t* values, uint8_t* words) {
  // Copies, which the compiler knows that byte stores cannot change.
  const EncodeLookup lookup = shared_lookup;
  const LaneBlock block = shared_block;
  uint32x4x4_t tables = vld4q_dup_u32(reinterpret_cast<const uint32_t*>(lookup.tables));
  for (int i = block.count - 4; i >= 0; i -= 4) {
    if (block.indexes) tables = GatherTables(lookup.tables, block.indexes + i);
    const auto [offset, width, first_entry, precision] = tables.val;
    const uint32x4_t symbol = vreinterpretq_u32_s32(vld1q_s32(values + i)) - offset;
    const uint32x4_t entry = Gather(lookup.entries, first_entry + vminq_u32(symbol, width));
    MarkEscapes(block.escaped, i, entry & 0xFFFF);
    uint32_t* states = block.states + (i & (block.lanes - 1));
    vst1q_u32(states, Put(vld1q_u32(states), entry, precision, words));
  }
  return words;
}

const uint8_t* TakeAll(const DecodeLookup& lookup, const LaneBlock& block, int32_t* values,
                       const uint8_t* words) {
  if (lookup.packed) return DecodePacked(lookup, block, values, words);
  return lookup.narrow_slots ? Decode(lookup, lookup.narrow_slots, block, values, words)
                             : Decode(lookup, lookup.wide_slots, block, values, words);
}

// vshlq shifts right by a negative count, and gives 0 past the width.
struct RawBits {
  RawBits(const RawPass& pass, int i) {
    const int32x4_t field = vreinterpretq_s32_u32(vld1q_u32(pass.fields + i));
    from = vmaxq_s32(field & 0xFF, vdupq_n_s32(pass.floor)) + pass.skipped;
    count = vminq_s32(vmaxq_s32(((field >> 8) & 0xFF) - from, vdupq_n_s32(0)), vdupq_n_s32(16));
    mask = vshlq_u32(vdupq_n_u32(1), count) - 1;
  }
  int32x4_t from, count;
  uint32x4_t mask;
};

uint8_t* PutRaw(const RawPass& shared_pass, const LaneBlock& shared_block, const uint32_t* keys,
                uint8_t* words) {
  const RawPass pass = shared_pass;
  const LaneBlock block = shared_block;
  for (int i = block.count - 4; i >= 0; i -= 4) {
    const RawBits bits(pass, i);
    uint32_t* states = block.states + (i & (block.lanes - 1));
    const uint32x4_t state = vld1q_u32(states), top = vshlq_u32(state, bits.count - 32);
    vst1q_u32(states, vshlq_u32(Shed(state, vtstq_u32(top, top), words), bits.count) |
                          (vshlq_u32(vld1q_u32(keys + i), -bits.from) & bits.mask));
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
    const uint32x4_t state = vld1q_u32(states);
    vst1q_u32(keys + i, vld1q_u32(keys + i) | vshlq_u32(state & bits.mask, bits.from));
    vst1q_u32(states, Refill(vshlq_u32(state, -bits.count), words));
  }
  return words;
}

}  // namespace

const LaneLoops kNeonLanes = {PutAll, TakeAll, PutRaw, TakeRaw};

}  // namespace tf_entropy
#endif
