#include "kernels/base/vector.h"

#if TE_X86

#include <immintrin.h>

namespace tf_entropy::simd {
namespace {

constexpr int kTileVectors = 2;  // A tile's sums take 12 of the 16 registers.

TE_INLINE Vector<float> Fma(Vector<float> a, Vector<float> b, Vector<float> c) {
  return _mm256_fmadd_ps(a, b, c);
}
TE_INLINE Vector<double> Fma(Vector<double> a, Vector<double> b, Vector<double> c) {
  return _mm256_fmadd_pd(a, b, c);
}
TE_INLINE Vector<float> Sqrt(Vector<float> x) { return _mm256_sqrt_ps(x); }
TE_INLINE Vector<double> Sqrt(Vector<double> x) { return _mm256_sqrt_pd(x); }

}  // namespace
}  // namespace tf_entropy::simd

#include "kernels/portable/loops_impl.h"

namespace tf_entropy::portable {

const Loops kAvx2Loops = simd::kLoops;

}  // namespace tf_entropy::portable

#endif  // TE_X86
