#include "kernels/base/platform.h"

#if TE_X86

#include "kernels/mixture/mixture_passes_impl.h"

namespace tf_entropy {

const MixturePasses kAvx512MixturePasses = simd::kMixturePasses;

}  // namespace tf_entropy

#endif  // TE_X86
