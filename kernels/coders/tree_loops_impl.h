// The loops of tree_loops.h, around the steps of one instruction set, which each take 64 bytes:
//
//   void LookUp(const uint8_t* table, int size, uint8_t* symbols);
//   uint64_t Split<kFirst, kSecond>(const uint8_t* ranks, uint8_t first_of_second,
//                                   uint8_t*& first, uint8_t*& second);
//   void Merge(uint64_t bits, const uint8_t*& first, const uint8_t*& second, uint8_t* merged);

#ifndef TF_ENTROPY_KERNELS_CODERS_TREE_LOOPS_IMPL_H_
#define TF_ENTROPY_KERNELS_CODERS_TREE_LOOPS_IMPL_H_

#include <cstring>

#include "kernels/base/platform.h"
#include "kernels/coders/tree_loops.h"

namespace tf_entropy {

namespace {

template <typename Steps>
void LookUpAll(const uint8_t* table, int size, uint8_t* symbols, int count) {
  for (int i = 0; i < count; i += 64) Steps::LookUp(table, size, symbols + i);
}

template <typename Steps, bool kFirst, bool kSecond>
int SplitAll(uint8_t* ranks, int count, uint8_t first_of_second, uint8_t* bitmap, uint8_t* second) {
  std::memset(ranks + count, 0, 64);  // These take the first branch, after all the real ones.
  uint8_t* first = ranks;
  int ones = 0;
  for (int i = 0; i < count; i += 64, bitmap += 8) {
    const uint64_t bits =
        Steps::template Split<kFirst, kSecond>(ranks + i, first_of_second, first, second);
    std::memcpy(bitmap, &bits, 8);
    ones += PopCount(bits);
  }
  return ones;
}

// Calls visit(i, the 64 bits from bit i on), and reads no byte past the bitmap.
template <typename Visit>
TE_INLINE void ForWords(const uint8_t* bitmap, int count, Visit visit) {
  int i = 0;
  for (uint64_t bits; i + 64 <= count; i += 64, bitmap += 8) {
    std::memcpy(&bits, bitmap, 8);
    visit(i, bits);
  }
  if (i == count) return;
  uint64_t bits = 0;
  for (int place = 0; i + place < count; place += 8) bits |= uint64_t{*bitmap++} << place;
  visit(i, bits);
}

template <typename Steps>
int CountOnes(const uint8_t* bitmap, int count) {
  int ones = 0;
  ForWords(bitmap, count, [&](int, uint64_t bits) TE_INLINE_LAMBDA { ones += PopCount(bits); });
  return ones;
}

template <typename Steps>
void MergeAll(const uint8_t* bitmap, int count, const uint8_t* first, const uint8_t* second,
              uint8_t* merged) {
  ForWords(bitmap, count, [&](int i, uint64_t bits) TE_INLINE_LAMBDA {
    Steps::Merge(bits, first, second, merged + i);
  });
}

template <typename Steps>
constexpr TreeLoops kTreeLoops = {LookUpAll<Steps>,
                                  {{SplitAll<Steps, false, false>, SplitAll<Steps, false, true>},
                                   {SplitAll<Steps, true, false>, SplitAll<Steps, true, true>}},
                                  CountOnes<Steps>,
                                  MergeAll<Steps>};

}  // namespace

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_TREE_LOOPS_IMPL_H_
