#include "kernels/base/platform.h"

#if TE_X86
#include "kernels/models/pmf_passes_impl.h"

namespace tf_entropy {

const RowPasses kAvx512RowPasses = simd::kRowPasses;

}  // namespace tf_entropy
#endif
