// The inner loops between keys and bins, for int32 keys.

#ifndef TF_ENTROPY_KERNELS_CODERS_BIN_LOOPS_H_
#define TF_ENTROPY_KERNELS_CODERS_BIN_LOOPS_H_

#include <cstdint>

#include "kernels/base/platform.h"

namespace tf_entropy {

struct alignas(8) PackedBin {
  uint32_t first;  // The low half, if keys have 64 bits.
  uint32_t field;  // low | (high << 8) | (the bin's place in its table << 16)
};

// A hash table that guesses a key's bin: cells[((key >> key_shift) * factor) >> hash_shift].
struct BinGuesses {
  const uint16_t* cells;
  int key_shift;
  uint64_t factor;
  int hash_shift;
};

// In the AVX2 loops, `count` is a multiple of eight.

// For one table. Writes the guessed bins and their fields, and a bit for each key that is not in
// its guess. Returns the union of the other keys' raw bits.
uint32_t GuessBinsAvx2(const PackedBin* bins, const BinGuesses& guesses, const int32_t* keys,
                       int count, int32_t* symbols, uint32_t* fields, uint8_t* missed);

// The same, by searching: at first each symbol is the first bin of its key's table, and each field
// the number of that table's bins. This many halvings leave one.
uint32_t SearchBinsAvx2(const PackedBin* bins, int halvings, const int32_t* keys, int count,
                        int32_t* symbols, uint32_t* fields, uint8_t* missed);

// Replace each symbol by its bin's first key. The second needs a multiple of sixteen, and few bins.
void OpenBinsAvx2(const PackedBin* bins, int32_t* symbols, int count, uint32_t* fields);
inline constexpr int kMostBinsInRegisters = 128;
void OpenBinsAvx512(const PackedBin* bins, int bin_count, int32_t* symbols, int count,
                    uint32_t* fields);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_BIN_LOOPS_H_
