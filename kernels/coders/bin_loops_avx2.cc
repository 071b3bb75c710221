#include "kernels/coders/bin_loops.h"

#if TE_X86
#include "kernels/coders/lanes_avx2.h"

namespace tf_entropy {

uint32_t GuessBinsAvx2(const PackedBin* bins, const BinGuesses& guesses, const int32_t* keys,
                       int count, int32_t* symbols, uint32_t* fields, uint8_t* missed) {
  const Vector key_shift = All(guesses.key_shift), hash_shift = All(guesses.hash_shift);
  const Vector factor = All(guesses.factor);
  const uint16_t* const cells = guesses.cells;
  for (int i = 0; i < count; i += 8) {
    const Vector product = _mm256_mullo_epi32(_mm256_srav_epi32(Load(keys + i), key_shift), factor);
    Store(fields + i, _mm256_srlv_epi32(product, hash_shift));
  }
  Vector used = All(0);
  for (int i = 0; i < count; i += 8) {
    const auto [first, field] = GatherPairs(
        [&](int element) TE_INLINE_LAMBDA { return bins + cells[fields[i + element]]; });
    const Vector low = _mm256_and_si256(field, All(0xFF));
    const Vector high = _mm256_and_si256(_mm256_srli_epi32(field, 8), All(0xFF));
    const Vector raw_mask =
        _mm256_xor_si256(_mm256_sllv_epi32(All(-1), low), _mm256_sllv_epi32(All(-1), high));
    const Vector raw = _mm256_xor_si256(Load(keys + i), first);
    const Vector hit = IsZero(_mm256_andnot_si256(raw_mask, raw));
    used = _mm256_or_si256(used, _mm256_and_si256(raw, hit));
    *missed++ = ~MaskOf(hit);
    Store(symbols + i, _mm256_srli_epi32(field, 16));
    Store(fields + i, field);
  }
  uint32_t elements[8], all = 0;
  Store(elements, used);
  for (uint32_t element : elements) all |= element;
  return all;
}

void OpenBinsAvx2(const PackedBin* bins, int32_t* symbols, int count, uint32_t* fields) {
  const auto* numbers = reinterpret_cast<const uint32_t*>(symbols);
  for (int i = 0; i < count; i += 8) {
    const auto [first, field] =
        GatherPairs([&](int element) TE_INLINE_LAMBDA { return bins + numbers[i + element]; });
    Store(symbols + i, first);
    Store(fields + i, field);
  }
}

}  // namespace tf_entropy
#endif
