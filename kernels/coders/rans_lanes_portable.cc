#include <algorithm>
#include <cstring>

#include "kernels/coders/rans_lanes.h"

namespace tf_entropy {
namespace {

void MarkEscape(uint8_t* escaped, int i) { escaped[i / 8] |= 1 << i % 8; }

template <typename Slot>
const uint8_t* Decode(const DecodeLookup lookup, const Slot* slots, const LaneBlock block,
                      int first, int32_t* values, const uint8_t* words) {
  for (int i = first; i < block.count; ++i) {
    uint32_t& state = block.states[i & (block.lanes - 1)];
    const uint32_t table = lookup.tables[block.indexes ? block.indexes[i] : 0];
    const uint32_t precision = table & 31;
    const uint32_t slot = state & ((1u << precision) - 1);
    const DecodeEntry entry = lookup.entries[slots[table + slot]];
    const uint32_t next = entry.count * (state >> precision) + slot - entry.start;
    // Whether a word is read is unpredictable, so this has no branch.
    const uint32_t reads = next < kLowestState;
    uint16_t word;
    std::memcpy(&word, words, 2);
    state = next << (16 * reads) | (word & -reads);
    words += 2 * reads;
    values[i] = entry.value;
    if (__builtin_expect(entry.start == 0, false)) MarkEscape(block.escaped, i);
  }
  return words;
}

// Short messages, such as the rows of an embedding, have two lanes, whose states fit registers.
// Decodes whole pairs, so leaves the last value of an odd count.
const uint8_t* DecodePackedPairs(const DecodeLookup lookup, const LaneBlock block, int32_t* values,
                                 const uint8_t* words) {
  const uint32_t precision = lookup.tables[0] & 31, slot_mask = (1u << precision) - 1;
  const auto take = [&](uint32_t state, int i) {
    const uint32_t entry = lookup.packed[state & slot_mask];
    const uint32_t next = (entry & 0xFFF) * (state >> precision) + (entry >> 12 & 0xFFF);
    uint16_t word;
    std::memcpy(&word, words, 2);
    const uint32_t reads = -uint32_t{next < kLowestState};
    words += reads & 2;
    values[i] = lookup.packed_base + (entry >> 24);
    if (__builtin_expect(entry >> 24 == 0, false)) MarkEscape(block.escaped, i);
    return next ^ ((next ^ (next << 16 | word)) & reads);
  };
  uint32_t even = block.states[0], odd = block.states[1];
  for (int i = 0; i + 1 < block.count; i += 2) {
    even = take(even, i);
    odd = take(odd, i + 1);
  }
  block.states[0] = even;
  block.states[1] = odd;
  return words;
}

}  // namespace

uint8_t* EncodeLanesPortable(const EncodeLookup& shared_lookup, const LaneBlock& shared_block,
                             int first, const int32_t* values, uint8_t* words) {
  // Copies, which the compiler knows that byte stores cannot change.
  const EncodeLookup lookup = shared_lookup;
  const LaneBlock block = shared_block;
  for (int i = block.count - 1; i >= first; --i) {
    uint32_t& state = block.states[i & (block.lanes - 1)];
    const EncodeTable table = lookup.tables[block.indexes ? block.indexes[i] : 0];
    const uint32_t symbol = std::min(static_cast<uint32_t>(values[i]) - table.offset, table.width);
    const uint32_t entry = lookup.entries[table.first_entry + symbol];
    const uint32_t start = entry & 0xFFFF, count = entry >> 16;
    const uint32_t before = state;
    const uint32_t writes = before >> (32 - table.precision) >= count;
    std::memcpy(words - 2, &before, 2);
    words -= 2 * writes;
    const uint32_t kept = before >> (16 * writes);
    state = (kept / count << table.precision) + kept % count + start;
    if (__builtin_expect(start == 0, false)) MarkEscape(block.escaped, i);
  }
  return words;
}

const uint8_t* DecodeLanesPortable(const DecodeLookup& lookup, const LaneBlock& block, int first,
                                   int32_t* values, const uint8_t* words) {
  if (lookup.packed && block.lanes == 2 && first == 0) {
    words = DecodePackedPairs(lookup, block, values, words);
    first = block.count & -2;
  }
  return lookup.narrow_slots ? Decode(lookup, lookup.narrow_slots, block, first, values, words)
                             : Decode(lookup, lookup.wide_slots, block, first, values, words);
}

}  // namespace tf_entropy
