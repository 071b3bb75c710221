#include "kernels/base/platform.h"

#if TE_X86
#include "kernels/fit/key_loops_impl.h"

namespace tf_entropy {

const PlanLoops kAvx2PlanLoops = simd::kPlanLoops;

}  // namespace tf_entropy
#endif
