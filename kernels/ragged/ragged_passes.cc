#include "kernels/ragged/ragged_passes_impl.h"

namespace tf_entropy {

TE_INSTANTIATE_RAGGED_PASSES(Isa::kPortable);

}  // namespace tf_entropy
