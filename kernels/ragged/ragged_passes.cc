#include "kernels/ragged/ragged_passes_impl.h"

namespace tf_entropy {

TE_INSTANTIATE_RAGGED_PASSES(Isa::kPlain);

}  // namespace tf_entropy
