#include "kernels/mixture/mixture_passes_impl.h"

namespace tf_entropy {

const MixturePasses kPlainMixturePasses = simd::kMixturePasses;

}  // namespace tf_entropy
