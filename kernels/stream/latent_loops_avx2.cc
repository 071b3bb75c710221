#include "kernels/base/platform.h"

#if TE_X86
#include "kernels/stream/latent_loops_impl.h"

namespace tf_entropy {

const LatentLoops kAvx2LatentLoops = kLatentLoops;

}  // namespace tf_entropy
#endif
