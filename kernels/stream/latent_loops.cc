#include "kernels/stream/latent_loops_impl.h"

namespace tf_entropy {

const LatentLoops kPortableLatentLoops = kLatentLoops;

}  // namespace tf_entropy
