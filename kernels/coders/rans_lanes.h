// The inner loops of interleaved rANS, and the plain data that they work on. rans.h has the idea.

#ifndef TF_ENTROPY_KERNELS_CODERS_RANS_LANES_H_
#define TF_ENTROPY_KERNELS_CODERS_RANS_LANES_H_

#include <cstdint>
#include <type_traits>

#include "kernels/base/platform.h"
#include "kernels/coders/register_tables.h"

namespace tf_entropy {

inline constexpr int kMaxLanes = 64;
inline constexpr uint32_t kLowestState = 1 << 16;
// Vector loops touch up to this many bytes beyond the words that they write or read.
inline constexpr int kWordSlack = 32;

struct alignas(16) EncodeTable {
  int32_t offset;
  uint32_t width;
  uint32_t first_entry;
  uint32_t precision;
};

// Up to this many tables have their places in registers. That list is padded to this size.
inline constexpr int kFewTables = 16;

// Tables that are padded to one offset and width, so that a value's entry needs no EncodeTable.
struct EvenTables {
  static constexpr int kMost = 8 * kFewTables;

  uint32_t precisions[kMost / 8];  // Four bits for each, less one.
};

struct EncodeLookup {
  const EncodeTable* tables;
  // start | (count << 16), for each value of a table and then for its escape.
  const uint32_t* entries;
  const TableCenters* centers;  // Null for a lone table.
  const EvenTables* even;       // Null if they are not.
  // The entry for the low byte of each value. Null unless a lone table has byte symbols.
  const uint32_t* by_byte;
};

// The slots of one value. The escape's come first, so it alone has start 0.
struct alignas(8) DecodeEntry {
  uint16_t start;
  uint16_t count;
  int32_t value;
};

// A table's slots fall into this many equal stretches.
inline constexpr int kStretchBits = 7;

struct DecodeLookup {
  // Where each table's slots begin. The low five bits of that place equal the table's precision.
  const uint32_t* tables;
  int table_count;
  // The entry that owns each slot. One of the two is null, and with `packed` both are.
  const uint16_t* narrow_slots;
  const uint32_t* wide_slots;
  const DecodeEntry* entries;
  // May be null. For each table, the entry in the middle of each stretch. That is most slots' own,
  // and is found in one step that stays in the cache.
  const DecodeEntry* guesses;
  // Each is null unless the tables allow it. For a lone table, symbol 0 is the escape, and any
  // other is the value `symbol_base + symbol`. `packed` has count | ((slot - start) << 12) |
  // (symbol << 24) for each slot.
  const uint32_t* packed;
  const SmallTable* small;
  const TableTree* tree;
  const TableCenters* centers;
  uint32_t symbol_base;
};

// Value i belongs to lane i % lanes.
struct LaneBlock {
  static constexpr int kMostValues = 4096;

  int count;
  int lanes;
  uint32_t* states;
  // Null when there is one table.
  const uint16_t* indexes;
  // Receives a bit per value, set for an escape. Zeroed by the caller.
  uint8_t* escaped;
  // Memory that the next block will read, to fetch meanwhile: four bytes for each value.
  const char* upcoming[3];
};

// Says which bits of each key one pass takes through the lanes as they are: from
// max(low, floor) + skipped on, at most 16, and none from `high` up.
struct RawPass {
  const uint32_t* fields;  // low | (high << 8). The upper half is ignored.
  int floor;
  int skipped;
};

// Encoders go from the last value to the first, write words downwards from `words`, and return the
// lowest. Decoders read at most one word per value, unchecked, and return the next.
//
// The plain loops start at value `first`. The others need at least eight lanes, and a count
// that is a positive multiple of the lanes.
struct LaneLoops {
  uint8_t* (*put)(const EncodeLookup&, const LaneBlock&, const int32_t* values, uint8_t* words);
  const uint8_t* (*take)(const DecodeLookup&, const LaneBlock&, int32_t* values,
                         const uint8_t* words);
  uint8_t* (*put_raw)(const RawPass&, const LaneBlock&, const uint32_t* keys, uint8_t* words);
  // Sets the bits in `keys`, where they must be zero.
  const uint8_t* (*take_raw)(const RawPass&, const LaneBlock&, uint32_t* keys,
                             const uint8_t* words);
  // May be null. Gives the low byte of each value, or returns null if it has no loop for the
  // tables.
  const uint8_t* (*take_bytes)(const DecodeLookup&, const LaneBlock&, uint8_t* values,
                               const uint8_t* words) = nullptr;
  // May be null. Takes only the low byte of each value, and needs `by_byte`.
  uint8_t* (*put_bytes)(const EncodeLookup&, const LaneBlock&, const uint8_t* values,
                        uint8_t* words) = nullptr;
};

extern const LaneLoops kAvx2Lanes, kSimd128Lanes;
// For 32 lanes, and for 64. With fewer, wider vectors would only wait.
extern const LaneLoops kAvx512Lanes[2];
std::remove_pointer_t<decltype(LaneLoops::put)> PutAvx2, PutAvx512;
std::remove_pointer_t<decltype(LaneLoops::put_raw)> PutRawAvx2, PutRawAvx512;
std::remove_pointer_t<decltype(LaneLoops::put_bytes)> PutBytesAvx2;

uint8_t* PutPlain(const EncodeLookup& lookup, const LaneBlock& block, int first,
                  const int32_t* values, uint8_t* words);
const uint8_t* TakePlain(const DecodeLookup& lookup, const LaneBlock& block, int first,
                         int32_t* values, const uint8_t* words);
uint8_t* PutRawPlain(const RawPass& pass, const LaneBlock& block, int first, const uint32_t* keys,
                     uint8_t* words);
const uint8_t* TakeRawPlain(const RawPass& pass, const LaneBlock& block, int first, uint32_t* keys,
                            const uint8_t* words);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_RANS_LANES_H_
