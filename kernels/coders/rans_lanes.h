// The inner loops of interleaved rANS, and the plain data that they work on.
//
// Value i belongs to lane i % lanes. A lane's state stays in [2^16, 2^32), and all lanes share one
// sequence of 16-bit words. Slots are ordered escape first, so only an escape has start 0.

#ifndef TF_ENTROPY_KERNELS_CODERS_RANS_LANES_H_
#define TF_ENTROPY_KERNELS_CODERS_RANS_LANES_H_

#include <cstdint>

namespace tf_entropy {

inline constexpr int kMaxLanes = 32;
inline constexpr uint32_t kLowestState = 1 << 16;
// Vector loops touch up to this many bytes beyond the words that they write or read.
inline constexpr int kWordSlack = 16;

struct alignas(16) EncodeTable {
  int32_t offset;
  uint32_t width;
  uint32_t first_entry;
  uint32_t precision;
};

struct EncodeLookup {
  const EncodeTable* tables;
  // start | count << 16, for each value of a table and then for its escape.
  const uint32_t* entries;
};

struct alignas(8) DecodeEntry {
  uint16_t start;
  uint16_t count;
  int32_t value;
};

struct DecodeLookup {
  // Where each table's slots begin. The low five bits of that place equal the table's precision.
  const uint32_t* tables;
  // The entry that owns each slot. One of the two is null.
  const uint16_t* narrow_slots;
  const uint32_t* wide_slots;
  const DecodeEntry* entries;
  // For a lone small table, else null: count | (slot - start) << 12 | symbol << 24 for each slot.
  // Symbol 0 is the escape; any other is the value `packed_base + symbol`.
  const uint32_t* packed;
  uint32_t packed_base;
};

struct LaneBlock {
  int count;
  int lanes;
  uint32_t* states;
  // Null when there is one table.
  const uint16_t* indexes;
  // Receives a bit per value, set for an escape. Zeroed by the caller.
  uint8_t* escaped;
  // Memory that the next block will read, to fetch meanwhile: four bytes for each value.
  const char* upcoming[2];
};

// Codes values last to first, writing words downwards from `words`. Returns the lowest one.
using EncodeLanes = uint8_t*(const EncodeLookup&, const LaneBlock&, const int32_t* values,
                             uint8_t* words);

// Reads at most one word per value, unchecked. Returns the next one.
using DecodeLanes = const uint8_t*(const DecodeLookup&, const LaneBlock&, int32_t* values,
                                   const uint8_t* words);

// These take any count and start at value `first`.
uint8_t* EncodeLanesPortable(const EncodeLookup& lookup, const LaneBlock& block, int first,
                             const int32_t* values, uint8_t* words);
const uint8_t* DecodeLanesPortable(const DecodeLookup& lookup, const LaneBlock& block, int first,
                                   int32_t* values, const uint8_t* words);

// These need at least eight lanes, and a count that is a multiple of the lanes.
EncodeLanes EncodeLanesAvx2, EncodeLanesNeon;
DecodeLanes DecodeLanesAvx2, DecodeLanesNeon;

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_RANS_LANES_H_
