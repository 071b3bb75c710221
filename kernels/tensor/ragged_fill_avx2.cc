#ifdef __x86_64__

#include "kernels/tensor/ragged_fill_impl.h"

namespace tf_entropy {

TE_DEFINE_FILL(FillAvx2);

}  // namespace tf_entropy

#endif  // __x86_64__
