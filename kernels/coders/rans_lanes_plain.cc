// Each function works on copies of its arguments, which the compiler knows that byte stores cannot
// change.

#include <algorithm>

#include "kernels/coders/rans_step.h"

namespace tf_entropy {
namespace {

void MarkEscape(uint8_t* escaped, int i) { escaped[i >> 3] |= 1 << (i & 7); }

// Replaces the state of each value from `first` on by step(i, state), in the given order. Short
// messages, such as the rows of an embedding, have one lane, whose state stays in a register.
template <int kDirection, typename Step>
TE_INLINE void ForLanes(const LaneBlock& block, int first, Step step) {
  const int begin = kDirection > 0 ? first : block.count - 1;
  const int end = kDirection > 0 ? block.count : first - 1, last_lane = block.lanes - 1;
  if (block.lanes == 1) {
    uint32_t state = block.states[0];
    for (int i = begin; i != end; i += kDirection) state = step(i, state);
    block.states[0] = state;
    return;
  }
  for (int i = begin; i != end; i += kDirection)
    block.states[i & last_lane] = step(i, block.states[i & last_lane]);
}

// rans::Put, for a lane that waits on each result. The one division needs no state. Its rounding up
// is too little to reach the next quotient, or to overflow the product.
TE_INLINE uint32_t PutSoon(uint32_t state, uint32_t start, uint32_t count, int precision,
                           uint8_t*& words) {
  const uint32_t of_16_bits = count << (16 - precision);
  const uint64_t reciprocal = static_cast<int64_t>(0x1p48 / of_16_bits) + 1;
  state = rans::Shed(state, state >> 16 >= of_16_bits, words);
  const uint32_t quotient = (state * reciprocal) >> (32 + precision);
  return state + start + quotient * ((1u << precision) - count);
}

template <bool kGuesses, typename Slot>
const uint8_t* Take(const DecodeLookup lookup, const Slot* slots, const LaneBlock block, int first,
                    int32_t* values, const uint8_t* words) {
  ForLanes<+1>(block, first, [&](int i, uint32_t state) TE_INLINE_LAMBDA {
    const uint32_t index = kGuesses || block.indexes ? block.indexes[i] : 0,
                   table = lookup.tables[index];
    const int precision = table & 31;
    const uint32_t slot = rans::Slot(state, precision);
    const DecodeEntry* found =
        kGuesses ? lookup.guesses + (index << kStretchBits) +
                       rans::Slot(state >> (precision - kStretchBits), kStretchBits)
                 : nullptr;
    if (!kGuesses || TE_UNLIKELY(slot - found->start >= found->count))
      found = lookup.entries + slots[table + slot];
    const DecodeEntry entry = *found;
    values[i] = entry.value;
    if (TE_UNLIKELY(entry.start == 0)) MarkEscape(block.escaped, i);
    return rans::Take(state, entry.start, entry.count, precision, words);
  });
  return words;
}

const uint8_t* TakePacked(const DecodeLookup lookup, const LaneBlock block, int first,
                          int32_t* values, const uint8_t* words) {
  const int precision = lookup.tables[0] & 31;
  ForLanes<+1>(block, first, [&](int i, uint32_t state) TE_INLINE_LAMBDA {
    const uint32_t entry = lookup.packed[rans::Slot(state, precision)];
    values[i] = lookup.symbol_base + (entry >> 24);
    if (TE_UNLIKELY((entry >> 24) == 0)) MarkEscape(block.escaped, i);
    return rans::Refill((entry & 0xFFF) * (state >> precision) + ((entry >> 12) & 0xFFF), words);
  });
  return words;
}

struct RawBits {
  RawBits(const RawPass& pass, int i) {
    const int low = pass.fields[i] & 0xFF, high = (pass.fields[i] >> 8) & 0xFF;
    const int from = std::max(low, pass.floor) + pass.skipped;
    count = std::clamp(high - from, 0, 16);
    shift = from % 32;  // With no bits to take, any shift will do.
  }
  int count, shift;
};

}  // namespace

uint8_t* PutPlain(const EncodeLookup& shared_lookup, const LaneBlock& shared_block, int first,
                  const int32_t* values, uint8_t* words) {
  const EncodeLookup lookup = shared_lookup;
  const LaneBlock block = shared_block;
  ForLanes<-1>(block, first, [&](int i, uint32_t state) TE_INLINE_LAMBDA {
    const EncodeTable table = lookup.tables[block.indexes ? block.indexes[i] : 0];
    const uint32_t symbol = std::min(static_cast<uint32_t>(values[i]) - table.offset, table.width);
    const uint32_t entry = lookup.entries[table.first_entry + symbol], start = entry & 0xFFFF;
    if (TE_UNLIKELY(start == 0)) MarkEscape(block.escaped, i);
    return PutSoon(state, start, entry >> 16, table.precision, words);
  });
  return words;
}

const uint8_t* TakePlain(const DecodeLookup& lookup, const LaneBlock& block, int first,
                         int32_t* values, const uint8_t* words) {
  if (lookup.packed) return TakePacked(lookup, block, first, values, words);
  const auto take = [&](const auto* slots) {
    return lookup.guesses && block.indexes && block.lanes <= 2
               ? Take<true>(lookup, slots, block, first, values, words)
               : Take<false>(lookup, slots, block, first, values, words);
  };
  return lookup.narrow_slots ? take(lookup.narrow_slots) : take(lookup.wide_slots);
}

// Raw bits are a symbol with one slot.
uint8_t* PutRawPlain(const RawPass& shared_pass, const LaneBlock& shared_block, int first,
                     const uint32_t* keys, uint8_t* words) {
  const RawPass pass = shared_pass;
  ForLanes<-1>(LaneBlock(shared_block), first, [&](int i, uint32_t state) TE_INLINE_LAMBDA {
    const RawBits bits(pass, i);
    state = rans::Shed(state, state > UINT32_MAX >> bits.count, words);
    return (state << bits.count) | rans::Slot(keys[i] >> bits.shift, bits.count);
  });
  return words;
}

const uint8_t* TakeRawPlain(const RawPass& shared_pass, const LaneBlock& shared_block, int first,
                            uint32_t* keys, const uint8_t* words) {
  const RawPass pass = shared_pass;
  ForLanes<+1>(LaneBlock(shared_block), first, [&](int i, uint32_t state) TE_INLINE_LAMBDA {
    const RawBits bits(pass, i);
    keys[i] |= rans::Slot(state, bits.count) << bits.shift;
    return rans::Refill(state >> bits.count, words);
  });
  return words;
}

}  // namespace tf_entropy
