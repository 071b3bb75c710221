// Tables in forms that fit vector registers. Looking up memory for each lane is what limits a
// decoder, so where one of these applies it is two or three times as fast.
//
// In all three, "before" is the last slot before an entry's own, and a symbol is as in
// DecodeLookup.

#ifndef TF_ENTROPY_KERNELS_CODERS_REGISTER_TABLES_H_
#define TF_ENTROPY_KERNELS_CODERS_REGISTER_TABLES_H_

#include <cstdint>

namespace tf_entropy {

class TableSet;

// For AVX2 and NEON: a lone table, as the operands of byte shuffles. A slot's entry is found in two
// rounds of three comparisons: first its group of four, then its place in the group.
struct SmallTable {
  static constexpr int kEntries = 16;

  // Each Fill returns whether the form suits the tables.
  bool Fill(const TableSet& tables);

  int16_t before_group[3];  // For groups 1, 2 and 3.
  // For places 1, 2 and 3 of each group: four low bytes, then four high ones.
  uint8_t before_place[3][16];
  uint8_t start_low[16], start_high[16], count_low[16], count_high[16];
  uint8_t symbol[16];
};

// For AVX-512: a lone table, as a binary tree whose leaves are pairs of entries. One permute of
// 16-bit lanes reads a level.
struct alignas(64) TableTree {
  static constexpr int kFewestLevels = 3, kMostLevels = 6, kEntries = 2 << kMostLevels;

  bool Fill(const TableSet& tables);

  int16_t before_right[kMostLevels][32];  // For the right half of each node.
  // The starts of each pair's entries, and of the next pair.
  uint16_t starts[3][kEntries / 2];
  uint8_t symbol[kEntries];
  int levels;
};

// For AVX-512: a few consecutive values around the likeliest of each of the first tables. At low
// rates nearly all latents are among them. Each row is permuted by the tables' numbers.
struct alignas(64) TableCenters {
  static constexpr int kEntries = 8;
  static constexpr int kNoCenter = 31;  // This empty one stands for all later tables too.

  bool Fill(const TableSet& tables);

  uint16_t before[kEntries + 1][32];  // The last row ends the last entry.
  int16_t first_value[32];
  uint16_t precision[32];
  uint16_t outside[32];  // The share of the slots that are elsewhere, out of 256.
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_REGISTER_TABLES_H_
