#include "kernels/base/platform.h"

#if TE_X86
#include "kernels/tables/pmf_passes_impl.h"

namespace tf_entropy {

const RowPasses kAvx512RowPasses = simd::kRowPasses;

}  // namespace tf_entropy
#endif
