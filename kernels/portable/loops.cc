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

const Loops& ActiveLoops() { return TE_BY_ISA(kPlainLoops, kAvx2Loops, kAvx512Loops, kNeonLoops); }

}  // namespace tf_entropy::portable
