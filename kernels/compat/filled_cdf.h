// tensorflow-compression's PMF quantizer, which always makes the counts sum to 2^precision.

#ifndef TF_ENTROPY_KERNELS_COMPAT_FILLED_CDF_H_
#define TF_ENTROPY_KERNELS_COMPAT_FILLED_CDF_H_

#include <cstdint>

#include "kernels/base/executor.h"
#include "kernels/base/span.h"
#include "kernels/base/status.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy::compat {

// The shape of `pmf` with the last axis one longer. A row needs from 2 to 2^precision entries.
Result<PartialShape> FilledCdfShape(const PartialShape& pmf, int64_t precision);

// Rounds each mass times 2^precision to a count of at least 1, then moves the sum to 2^precision
// one count at a time, each where it does the code length most good. `dims` must have passed
// FilledCdfShape.
Status FillCdfs(Span<const float> pmf, const Dims& dims, int precision, Span<int32_t> cdf,
                const Executor& executor);

}  // namespace tf_entropy::compat

#endif  // TF_ENTROPY_KERNELS_COMPAT_FILLED_CDF_H_
