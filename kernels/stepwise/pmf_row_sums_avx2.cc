#include "kernels/stepwise/pmf_row_sums_avx2.h"

#include "kernels/base/platform.h"

#if TE_X86
#include <immintrin.h>

namespace tf_entropy {
namespace {

__m256d Load(const float* masses) { return _mm256_cvtps_pd(_mm_loadu_ps(masses)); }
__m256d Load(const double* masses) { return _mm256_loadu_pd(masses); }

// Elements whose sign bit is set if one of kPartialSums masses is below zero. Minus zero is not.
__m256 Negatives(const float* masses) {
  const __m256 least = _mm256_min_ps(_mm256_loadu_ps(masses), _mm256_loadu_ps(masses + 8));
  return _mm256_cmp_ps(least, _mm256_setzero_ps(), _CMP_LT_OQ);
}

__m256 Negatives(const double* masses) {
  const __m256d least = _mm256_min_pd(_mm256_min_pd(Load(masses), Load(masses + 4)),
                                      _mm256_min_pd(Load(masses + 8), Load(masses + 12)));
  return _mm256_castpd_ps(_mm256_cmp_pd(least, _mm256_setzero_pd(), _CMP_LT_OQ));
}

}  // namespace

template <typename T>
bool SumMassesAvx2(const T* masses, int64_t size, double* sums) {
  __m256d a = _mm256_setzero_pd(), b = a, c = a, d = a;
  __m256 negatives = _mm256_setzero_ps();
  for (const T* end = masses + size; masses < end; masses += kPartialSums) {
    a = _mm256_add_pd(a, Load(masses));
    b = _mm256_add_pd(b, Load(masses + 4));
    c = _mm256_add_pd(c, Load(masses + 8));
    d = _mm256_add_pd(d, Load(masses + 12));
    negatives = _mm256_or_ps(negatives, Negatives(masses));
  }
  _mm256_storeu_pd(sums, a);
  _mm256_storeu_pd(sums + 4, b);
  _mm256_storeu_pd(sums + 8, c);
  _mm256_storeu_pd(sums + 12, d);
  return _mm256_movemask_ps(negatives) != 0;
}

template <typename T>
uint32_t SumScaledAvx2(const T* masses, int64_t size, double scale) {
  const __m256d factor = _mm256_set1_pd(scale);
  const auto scaled = [factor](const T* four) {
    return _mm256_cvttpd_epi32(_mm256_mul_pd(Load(four), factor));
  };
  __m128i sum = _mm_setzero_si128();
  for (const T* end = masses + size; masses < end; masses += kPartialSums) {
    sum = _mm_add_epi32(sum, _mm_add_epi32(scaled(masses), scaled(masses + 4)));
    sum = _mm_add_epi32(sum, _mm_add_epi32(scaled(masses + 8), scaled(masses + 12)));
  }
  sum = _mm_add_epi32(sum, _mm_unpackhi_epi64(sum, sum));
  return _mm_cvtsi128_si32(sum) + _mm_extract_epi32(sum, 1);
}

template bool SumMassesAvx2(const float*, int64_t, double*);
template bool SumMassesAvx2(const double*, int64_t, double*);
template uint32_t SumScaledAvx2(const float*, int64_t, double);
template uint32_t SumScaledAvx2(const double*, int64_t, double);

}  // namespace tf_entropy
#endif
