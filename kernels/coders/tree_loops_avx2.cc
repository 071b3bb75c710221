#include "kernels/base/platform.h"

#if TE_X86
#include <immintrin.h>

#include "kernels/coders/tree_shuffles_impl.h"

namespace tf_entropy {
namespace {

struct Bytes {
  static TE_INLINE Sixteen Shuffle(Sixteen from, Sixteen places) {
    return BitCast<Sixteen>(_mm_shuffle_epi8(BitCast<__m128i>(from), BitCast<__m128i>(places)));
  }
  static TE_INLINE unsigned TopBits(Sixteen bytes) {
    return _mm_movemask_epi8(BitCast<__m128i>(bytes));
  }
};

struct Steps : ShuffleSteps<Bytes> {
  // The saturating sum sets the top bit of every place that lies outside these sixteen entries.
  static TE_INLINE void LookUp(const uint8_t* table, int size, uint8_t* symbols) {
    auto* const vectors = reinterpret_cast<__m256i*>(symbols);
    __m256i places[2] = {_mm256_loadu_si256(vectors), _mm256_loadu_si256(vectors + 1)},
            found[2] = {};
    for (int begin = 0; begin < size; begin += 16) {
      const __m256i entries =
          _mm256_broadcastsi128_si256(BitCast<__m128i>(LoadSixteen(table + begin)));
      TE_UNROLL(2)
      for (int v = 0; v < 2; ++v) {
        found[v] |=
            _mm256_shuffle_epi8(entries, _mm256_adds_epu8(places[v], _mm256_set1_epi8(0x70)));
        places[v] = _mm256_sub_epi8(places[v], _mm256_set1_epi8(16));
      }
    }
    _mm256_storeu_si256(vectors, found[0]);
    _mm256_storeu_si256(vectors + 1, found[1]);
  }
};

}  // namespace

const TreeLoops kAvx2TreeLoops = kTreeLoops<Steps>;

}  // namespace tf_entropy
#endif
