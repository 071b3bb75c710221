// Each function works on copies of its arguments, which the compiler knows that byte stores cannot
// change.

#include <algorithm>

#include "kernels/coders/rans_step.h"

namespace tf_entropy {
namespace {

void MarkEscape(uint8_t* escaped, int i) { escaped[i / 8] |= 1 << (i % 8); }

// Replaces the state of each value from `first` on by step(i, state), in the given order. Short
// messages, such as the rows of an embedding, have one or two lanes, whose states fit registers.
template <int kDirection, typename Step>
TE_INLINE void ForLanes(const LaneBlock& block, int first, Step step) {
  const int begin = kDirection > 0 ? first : block.count - 1;
  const int end = kDirection > 0 ? block.count : first - 1, last_lane = block.lanes - 1;
  if (block.lanes > 2) {
    for (int i = begin; i != end; i += kDirection) {
      block.states[i & last_lane] = step(i, block.states[i & last_lane]);
    }
    return;
  }
  uint32_t now = block.states[begin & last_lane], other = block.states[~begin & last_lane];
  for (int i = begin; i != end; i += kDirection) {
    now = step(i, now);
    if (last_lane == 1) std::swap(now, other);
  }
  block.states[~end & last_lane] = other;
  block.states[end & last_lane] = now;
}

// rans::Put, for a lane that waits on each result. The one division needs no state, and the
// quotient need not wait for the shedding. The reciprocal is 2^-40 too large: enough to outweigh
// its roundings, and too little to reach the next integer.
TE_INLINE uint32_t PutSoon(uint32_t state, uint32_t start, uint32_t count, int precision,
                           uint8_t*& words) {
  const auto reciprocal = static_cast<int64_t>((0x1p62 + 0x1p22) / count);
  const uint32_t quotient = MultiplyHigh(uint64_t{state} << 2, reciprocal);
  const bool sheds = (state >> (32 - precision)) >= count;
  const uint32_t others = (1u << precision) - count;
  return rans::Shed(state, sheds, words) + start + ((quotient >> (16 * sheds)) * others);
}

template <typename Slot>
const uint8_t* Take(const DecodeLookup lookup, const Slot* slots, const LaneBlock block, int first,
                    int32_t* values, const uint8_t* words) {
  ForLanes<+1>(block, first, [&](int i, uint32_t state) TE_INLINE_LAMBDA {
    const uint32_t table = lookup.tables[block.indexes ? block.indexes[i] : 0];
    const int precision = table & 31;
    const DecodeEntry entry = lookup.entries[slots[table + rans::Slot(state, precision)]];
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
  return lookup.narrow_slots ? Take(lookup, lookup.narrow_slots, block, first, values, words)
                             : Take(lookup, lookup.wide_slots, block, first, values, words);
}

// Raw bits are a symbol with one slot.
uint8_t* PutRawPlain(const RawPass& shared_pass, const LaneBlock& shared_block, int first,
                     const uint32_t* keys, uint8_t* words) {
  const RawPass pass = shared_pass;
  ForLanes<-1>(LaneBlock(shared_block), first, [&](int i, uint32_t state) TE_INLINE_LAMBDA {
    const RawBits bits(pass, i);
    state = rans::Shed(state, (uint64_t{state} >> (32 - bits.count)) != 0, words);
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
