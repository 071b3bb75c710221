#include "kernels/base/platform.h"

#if TE_X86
#include "kernels/ragged/ragged_passes_impl.h"

namespace tf_entropy {

TE_INSTANTIATE_RAGGED_PASSES(Isa::kAvx512);

}  // namespace tf_entropy
#endif
