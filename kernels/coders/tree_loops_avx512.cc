#include "kernels/base/platform.h"

#if TE_X86
TE_ALLOW_UNDEFINED_VECTORS
#include <immintrin.h>

#include "kernels/coders/tree_loops_impl.h"

namespace tf_entropy {
namespace {

struct Steps {
  static TE_INLINE void LookUp(const uint8_t* table, int, uint8_t* symbols) {
    _mm512_storeu_si512(
        symbols, _mm512_permutex2var_epi8(_mm512_loadu_si512(table), _mm512_loadu_si512(symbols),
                                          _mm512_loadu_si512(table + 64)));
  }

  // These compress and expand in registers: the forms that touch memory are very slow on Zen 4.
  template <bool kFirst, bool kSecond>
  static TE_INLINE uint64_t Split(const uint8_t* ranks, uint8_t first_of_second, uint8_t*& first,
                                  uint8_t*& second) {
    const __m512i bytes = _mm512_loadu_si512(ranks);
    const uint64_t bits = _mm512_cmpgt_epi8_mask(bytes, _mm512_set1_epi8(first_of_second - 1));
    if (kFirst) _mm512_storeu_si512(first, _mm512_mask_compress_epi8(bytes, ~bits, bytes));
    if (kSecond) _mm512_storeu_si512(second, _mm512_mask_compress_epi8(bytes, bits, bytes));
    if (kFirst) first += 64 - PopCount(bits);
    if (kSecond) second += PopCount(bits);
    return bits;
  }

  static TE_INLINE void Merge(uint64_t bits, const uint8_t*& first, const uint8_t*& second,
                              uint8_t* merged) {
    __m512i bytes = _mm512_loadu_si512(first);
    bytes = _mm512_mask_expand_epi8(bytes, ~bits, bytes);
    _mm512_storeu_si512(merged, _mm512_mask_expand_epi8(bytes, bits, _mm512_loadu_si512(second)));
    first += 64 - PopCount(bits);
    second += PopCount(bits);
  }
};

}  // namespace

const TreeLoops kAvx512TreeLoops = kTreeLoops<Steps>;

}  // namespace tf_entropy
#endif
