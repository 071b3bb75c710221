#include "kernels/tensor/ragged_fill_impl.h"

namespace tf_entropy {

TE_DEFINE_FILL(FillPortable);

}  // namespace tf_entropy
