#include "kernels/base/vector.h"

#if TE_X86

#include <immintrin.h>

namespace tf_entropy::simd {
namespace {

constexpr int kTileVectors = 4;  // A tile's sums take 24 of the 32 registers.

TE_INLINE Vector<float> Fma(Vector<float> a, Vector<float> b, Vector<float> c) {
  return _mm512_fmadd_ps(a, b, c);
}
TE_INLINE Vector<double> Fma(Vector<double> a, Vector<double> b, Vector<double> c) {
  return _mm512_fmadd_pd(a, b, c);
}
TE_INLINE Vector<float> Sqrt(Vector<float> x) { return _mm512_sqrt_ps(x); }
TE_INLINE Vector<double> Sqrt(Vector<double> x) { return _mm512_sqrt_pd(x); }

}  // namespace
}  // namespace tf_entropy::simd

#include "kernels/portable/loops_impl.h"

namespace tf_entropy::portable {

const Loops kAvx512Loops = simd::kLoops;

}  // namespace tf_entropy::portable

#endif  // TE_X86
