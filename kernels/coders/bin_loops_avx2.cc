#include "kernels/coders/bin_loops.h"

#if TE_X86
#include "kernels/coders/lanes_avx2.h"

namespace tf_entropy {

namespace {

// Tries each key in bin_of(its place), and calls note(place, fields) for each vector of them.
template <typename BinOf, typename Note>
TE_INLINE uint32_t TryBins(const int32_t* keys, int count, uint8_t* missed, BinOf bin_of,
                           Note note) {
  Vector used = All(0);
  for (int i = 0; i < count; i += 8) {
    const auto [first, field] =
        GatherPairs([&](int element) TE_INLINE_LAMBDA { return bin_of(i + element); });
    const Vector low = _mm256_and_si256(field, All(0xFF));
    const Vector high = _mm256_and_si256(_mm256_srli_epi32(field, 8), All(0xFF));
    const Vector raw_mask =
        _mm256_xor_si256(_mm256_sllv_epi32(All(-1), low), _mm256_sllv_epi32(All(-1), high));
    const Vector raw = _mm256_xor_si256(Load(keys + i), first);
    const Vector hit = IsZero(_mm256_andnot_si256(raw_mask, raw));
    used = _mm256_or_si256(used, _mm256_and_si256(raw, hit));
    *missed++ = ~MaskOf(hit);
    note(i, field);
  }
  uint32_t elements[8], all = 0;
  Store(elements, used);
  for (uint32_t element : elements) all |= element;
  return all;
}

}  // namespace

uint32_t GuessBinsAvx2(const PackedBin* bins, const BinGuesses& guesses, const int32_t* keys,
                       int count, int32_t* symbols, uint32_t* fields, uint8_t* missed) {
  const Vector key_shift = All(guesses.key_shift), hash_shift = All(guesses.hash_shift);
  const Vector factor = All(guesses.factor);
  for (int i = 0; i < count; i += 8) {
    const Vector product = _mm256_mullo_epi32(_mm256_srav_epi32(Load(keys + i), key_shift), factor);
    Store(fields + i, _mm256_srlv_epi32(product, hash_shift));
  }
  return TryBins(
      keys, count, missed,
      [=, cells = guesses.cells](int i) TE_INLINE_LAMBDA { return bins + cells[fields[i]]; },
      [=](int i, Vector field) TE_INLINE_LAMBDA {
        Store(symbols + i, _mm256_srli_epi32(field, 16));
        Store(fields + i, field);
      });
}

uint32_t SearchBinsAvx2(const PackedBin* bins, int halvings, const int32_t* keys, int count,
                        int32_t* symbols, uint32_t* fields, uint8_t* missed) {
  constexpr int kRun = 256;
  alignas(32) uint32_t middles[kRun];
  for (int begin = 0; begin < count; begin += kRun) {
    const int end = begin + kRun < count ? begin + kRun : count;
    for (int turn = 0; turn < halvings; ++turn) {
      for (int i = begin; i < end; i += 8) {
        const Vector middle =
            _mm256_add_epi32(Load(symbols + i), _mm256_srli_epi32(Load(fields + i), 1));
        Store(middles + (i - begin), _mm256_add_epi32(middle, middle));
      }
      for (int i = begin; i < end; i += 8) {
        const Vector size = Load(fields + i), half = _mm256_srli_epi32(size, 1);
        const Vector before =
            _mm256_cmpgt_epi32(Gather(&bins->first, middles + (i - begin)), Load(keys + i));
        Store(symbols + i, _mm256_add_epi32(Load(symbols + i), _mm256_andnot_si256(before, half)));
        Store(fields + i, _mm256_sub_epi32(size, half));
      }
    }
  }
  return TryBins(
      keys, count, missed, [=](int i) TE_INLINE_LAMBDA { return bins + symbols[i]; },
      [=](int i, Vector field) TE_INLINE_LAMBDA { Store(fields + i, field); });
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
