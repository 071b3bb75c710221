#include "kernels/base/cpu.h"
#include "kernels/fit/key_loops_impl.h"

namespace tf_entropy {

const PlanLoops kPlainPlanLoops = simd::kPlanLoops;

const PlanLoops& ActivePlanLoops() {
  return TE_BY_X86(kPlainPlanLoops, kAvx2PlanLoops, kAvx512PlanLoops);
}

const KeyLoops& KeyLoopsOf(int size) { return ActivePlanLoops().keys[FloorLog2(size)]; }

int64_t PlainSize(int64_t count, int bits) {
  int64_t size = count * (bits / 8);
  for (const int width : {4, 2, 1}) size += (count * (bits & width) + 7) / 8;
  return size;
}

}  // namespace tf_entropy
