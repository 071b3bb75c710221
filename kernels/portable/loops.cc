#include <cmath>

#include "kernels/base/cpu.h"
#include "kernels/base/vector.h"

namespace tf_entropy::simd {
namespace {

constexpr int kTileVectors = 2;

// IEEE 754 defines both results exactly, so it does not matter who computes them.
template <typename V>
TE_NOINLINE V Fma(V a, V b, V c) {
  for (int lane = 0; lane < kLanesOf<V>; ++lane) {
    c[lane] = FusedMultiplyAdd(a[lane], b[lane], c[lane]);
  }
  return c;
}

template <typename V>
TE_NOINLINE V Sqrt(V x) {
  for (int lane = 0; lane < kLanesOf<V>; ++lane) x[lane] = std::sqrt(x[lane]);
  return x;
}

}  // namespace
}  // namespace tf_entropy::simd

#include "kernels/portable/loops_impl.h"

namespace tf_entropy::nn {

const Loops kPlainLoops = simd::kLoops;

const Loops& ActiveLoops() {
#if TE_X86
  if (ActiveIsa() == Isa::kAvx512) return kAvx512Loops;
  if (ActiveIsa() == Isa::kAvx2) return kAvx2Loops;
#elif TE_ARM
  if (ActiveIsa() == Isa::kNeon) return kNeonLoops;
#endif
  return kPlainLoops;
}

}  // namespace tf_entropy::nn
