#ifndef TF_ENTROPY_KERNELS_PORTABLE_EINSUM_H_
#define TF_ENTROPY_KERNELS_PORTABLE_EINSUM_H_

#include <string_view>

#include "kernels/base/executor.h"
#include "kernels/tensor/view.h"

namespace tf_entropy::portable {

// An equation has two operands and an output, as in "...mk,...kn->...mn". The axes that "..."
// stands for broadcast, and must be in the output. Shapes may be partly unknown.
Result<PartialShape> EinsumShape(std::string_view equation, const PartialShape& a,
                                 const PartialShape& b);

// The views are all float32 or all float64, and `y` is dense and has the shape above. Terms are
// added in the row-major order of the summed labels, as they first appear in the equation.
Status Einsum(std::string_view equation, const View& a, const View& b, const View& y,
              const Executor& executor);

}  // namespace tf_entropy::portable

#endif  // TF_ENTROPY_KERNELS_PORTABLE_EINSUM_H_
