#include "kernels/tables/pmf_passes_impl.h"

namespace tf_entropy {

const RowPasses kPlainRowPasses = simd::kRowPasses;

}  // namespace tf_entropy
