#ifdef __x86_64__

#include "kernels/models/pmf_passes_impl.h"

namespace tf_entropy {

const RowPasses kAvx2RowPasses = simd::kRowPasses;

}  // namespace tf_entropy

#endif  // __x86_64__
