#ifdef __x86_64__

#include "kernels/models/mixture_passes_impl.h"

namespace tf_entropy {

const MixturePasses kAvx2MixturePasses = simd::kMixturePasses;

}  // namespace tf_entropy

#endif  // __x86_64__
