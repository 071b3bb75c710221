#include "kernels/tensor/selection_avx512.h"

#include "kernels/base/platform.h"

#if TE_X86
#include "kernels/base/vector.h"

namespace tf_entropy {
namespace {

TE_INLINE __mmask32 Next32(const uint8_t* mask) {
  const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(mask));
  return _mm256_test_epi8_mask(bytes, bytes);
}

TE_INLINE __mmask16 Next16(const uint8_t* mask) {
  const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(mask));
  return _mm_test_epi8_mask(bytes, bytes);
}

}  // namespace

int FindPlacesAvx512(const uint8_t* mask, int count, uint16_t* places) {
  auto numbers = simd::ElementNumbers<uint16_t>();
  int size = 0;
  for (int i = 0; i < count; i += 32, numbers += 32) {
    const __mmask32 keeps = Next32(mask + i);
    _mm512_storeu_si512(places + size,
                        _mm512_maskz_compress_epi16(keeps, reinterpret_cast<__m512i>(numbers)));
    size += PopCount(keeps);
  }
  return size;
}

void GatherAvx512(const uint8_t* mask, int count, const uint16_t* all, uint16_t* kept) {
  for (int i = 0; i < count; i += 32) {
    const __mmask32 keeps = Next32(mask + i);
    _mm512_storeu_si512(kept, _mm512_maskz_compress_epi16(keeps, _mm512_loadu_si512(all + i)));
    kept += PopCount(keeps);
  }
}

void GatherAvx512(const uint8_t* mask, int count, const int32_t* all, int32_t* kept) {
  for (int i = 0; i < count; i += 16) {
    const __mmask16 keeps = Next16(mask + i);
    _mm512_storeu_si512(kept, _mm512_maskz_compress_epi32(keeps, _mm512_loadu_si512(all + i)));
    kept += PopCount(keeps);
  }
}

void ScatterAvx512(const uint8_t* mask, int count, const int32_t* kept, int32_t* all) {
  for (int i = 0; i < count; i += 16) {
    const __mmask16 keeps = Next16(mask + i);
    _mm512_storeu_si512(all + i, _mm512_maskz_expand_epi32(keeps, _mm512_loadu_si512(kept)));
    kept += PopCount(keeps);
  }
}

}  // namespace tf_entropy
#endif
