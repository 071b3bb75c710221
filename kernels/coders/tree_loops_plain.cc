#include "kernels/coders/tree_loops_impl.h"

namespace tf_entropy {
namespace {

struct Steps {
  static void LookUp(const uint8_t* table, int, uint8_t* symbols) {
    for (int i = 0; i < 64; ++i) symbols[i] = table[symbols[i] % 128];
  }

  template <bool kFirst, bool kSecond>
  static uint64_t Split(const uint8_t* ranks, uint8_t first_of_second, uint8_t*& first,
                        uint8_t*& second) {
    uint64_t bits = 0;
    for (int i = 0; i < 64; ++i) {
      const uint8_t rank = ranks[i];
      const bool one = rank >= first_of_second;
      bits |= uint64_t{one} << i;
      if (kFirst) *first = rank, first += !one;
      if (kSecond) *second = rank, second += one;
    }
    return bits;
  }

  static void Merge(uint64_t bits, const uint8_t*& first, const uint8_t*& second, uint8_t* merged) {
    for (int i = 0; i < 64; ++i, bits >>= 1) {
      const int one = bits & 1;
      merged[i] = *first ^ ((*first ^ *second) & -one);
      first += 1 - one;
      second += one;
    }
  }
};

}  // namespace

const TreeLoops kPlainTreeLoops = kTreeLoops<Steps>;

}  // namespace tf_entropy
