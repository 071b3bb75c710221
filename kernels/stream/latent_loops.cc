#include "kernels/stream/latent_loops_impl.h"

namespace tf_entropy {

const LatentLoops kPlainLatentLoops = kLatentLoops;

}  // namespace tf_entropy
