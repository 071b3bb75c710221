// The steps of tree_loops_impl.h for an instruction set with shuffles of 16 bytes. `Bytes` has:
//
//   Sixteen Shuffle(Sixteen from, Sixteen places);  // 0 for a place from 128 up
//   unsigned TopBits(Sixteen);

#ifndef TF_ENTROPY_KERNELS_CODERS_TREE_SHUFFLES_IMPL_H_
#define TF_ENTROPY_KERNELS_CODERS_TREE_SHUFFLES_IMPL_H_

#include <initializer_list>

#include "kernels/coders/tree_loops_impl.h"

namespace tf_entropy {

namespace {

using Sixteen = VectorOf<int8_t, 16>::Type;

// For each byte of a bitmap.
struct TreeShuffles {
  constexpr TreeShuffles() {
    for (int bits = 0; bits < 256; ++bits) {
      int zeros = 0, ones = 0;
      for (int i = 0; i < 8; ++i) {
        const bool one = (bits >> i) & 1;
        for (const int half : {0, 1}) split[half][bits][one ? 8 + ones : zeros] = 8 * half + i;
        merge_low[bits][i] = one ? ones : ~zeros;
        merge_high[bits][8 + i] = one ? ones : ~zeros - 8;
        ++(one ? ones : zeros);
      }
      for (int i = 8; i < 16; ++i) merge_low[bits][i] = ones;
    }
  }
  // Of either eight bytes, the first list's go to the lower half, and the second's to the upper.
  alignas(16) int8_t split[2][256][16] = {};
  // Added, these give places in the second list, and the complements of places in the first.
  alignas(16) int8_t merge_low[256][16] = {};
  alignas(16) int8_t merge_high[256][16] = {};
};
constexpr TreeShuffles kTreeShuffles;

TE_INLINE Sixteen LoadSixteen(const void* from) {
  Sixteen bytes;
  std::memcpy(&bytes, from, 16);
  return bytes;
}

template <typename Bytes>
struct ShuffleSteps {
  static TE_INLINE void LookUp(const uint8_t* table, int size, uint8_t* symbols) {
    Sixteen places[4], found[4] = {};
    std::memcpy(places, symbols, 64);
    for (int begin = 0; begin < size; begin += 16) {
      const Sixteen entries = LoadSixteen(table + begin);
      TE_UNROLL(4)
      for (int v = 0; v < 4; ++v) {
        found[v] |= Bytes::Shuffle(entries, places[v] | (places[v] > 15));
        places[v] -= 16;
      }
    }
    std::memcpy(symbols, found, 64);
  }

  template <bool kFirst, bool kSecond>
  static TE_INLINE uint64_t Split(const uint8_t* ranks, uint8_t first_of_second, uint8_t*& first,
                                  uint8_t*& second) {
    uint64_t all = 0;
    TE_UNROLL(4)
    for (int i = 0; i < 64; i += 16) {
      const Sixteen bytes = LoadSixteen(ranks + i);
      const unsigned both = Bytes::TopBits(bytes > static_cast<int8_t>(first_of_second - 1));
      all |= uint64_t{both} << i;
      TE_UNROLL(2)
      for (int half = 0; (kFirst || kSecond) && half < 16; half += 8) {
        const uint64_t bits = (both >> half) & 0xFF, ones = PopCount(bits);
        const Sixteen places = LoadSixteen(kTreeShuffles.split[half / 8][bits]);
        const auto lists = BitCast<VectorOf<uint64_t, 2>::Type>(Bytes::Shuffle(bytes, places));
        const uint64_t low = lists[0], high = lists[1];
        if (kFirst) std::memcpy(first + i + half, &low, 8), first -= ones;
        if (kSecond) std::memcpy(second, &high, 8), second += ones;
      }
    }
    first += 64;
    return all;
  }

  static TE_INLINE void Merge(uint64_t all, const uint8_t*& first, const uint8_t*& second,
                              uint8_t* merged) {
    TE_UNROLL(4)
    for (int i = 0; i < 64; i += 16) {
      const uint64_t bits = (all >> i) & 0xFFFF, ones = PopCount(bits);
      const Sixteen places = LoadSixteen(kTreeShuffles.merge_low[bits & 0xFF]) +
                             LoadSixteen(kTreeShuffles.merge_high[bits >> 8]);
      const Sixteen bytes = Bytes::Shuffle(LoadSixteen(first + i), ~places) |
                            Bytes::Shuffle(LoadSixteen(second), places);
      std::memcpy(merged + i, &bytes, 16);
      first -= ones;
      second += ones;
    }
    first += 64;
  }
};

}  // namespace

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_TREE_SHUFFLES_IMPL_H_
