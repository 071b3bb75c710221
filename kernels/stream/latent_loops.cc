#include "kernels/base/cpu.h"
#include "kernels/stream/latent_loops_impl.h"

namespace tf_entropy {

const LatentLoops kPlainLatentLoops = kLatentLoops;

const LatentLoops& ActiveLatentLoops() {
  return TE_BY_X86(kPlainLatentLoops, kAvx2LatentLoops, kAvx512LatentLoops);
}

}  // namespace tf_entropy
