#include <cmath>

#include "kernels/base/cpu.h"
#include "kernels/base/vector.h"

namespace tf_entropy::simd {
namespace {

constexpr int kTileVectors = 2;

// IEEE 754 defines both results exactly, so it does not matter who computes them.
template <typename V>
TE_NOINLINE V Fma(V a, V b, V c) {
  for (int element = 0; element < kElementsOf<V>; ++element) {
    c[element] = FusedMultiplyAdd(a[element], b[element], c[element]);
  }
  return c;
}

template <typename V>
TE_NOINLINE V Sqrt(V x) {
  for (int element = 0; element < kElementsOf<V>; ++element) x[element] = std::sqrt(x[element]);
  return x;
}

}  // namespace
}  // namespace tf_entropy::simd

#include "kernels/portable/loops_impl.h"

namespace tf_entropy::portable {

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

}  // namespace tf_entropy::portable
