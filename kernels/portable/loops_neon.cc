#include "kernels/base/vector.h"

#if TE_ARM

#include <arm_neon.h>

namespace tf_entropy::simd {
namespace {

constexpr int kTileVectors = 4;  // A tile's sums take 24 of the 32 registers.

TE_INLINE Vector<float> Fma(Vector<float> a, Vector<float> b, Vector<float> c) {
  return vfmaq_f32(c, a, b);
}
TE_INLINE Vector<double> Fma(Vector<double> a, Vector<double> b, Vector<double> c) {
  return vfmaq_f64(c, a, b);
}
TE_INLINE Vector<float> Sqrt(Vector<float> x) { return vsqrtq_f32(x); }
TE_INLINE Vector<double> Sqrt(Vector<double> x) { return vsqrtq_f64(x); }

}  // namespace
}  // namespace tf_entropy::simd

#include "kernels/portable/loops_impl.h"

namespace tf_entropy::portable {

const Loops kNeonLoops = simd::kLoops;

}  // namespace tf_entropy::portable

#endif  // TE_ARM
