// Reads and writes the elements that a subscript with arrays selects. The subscript must have been
// resolved with every shape and value known.

#ifndef TF_ENTROPY_KERNELS_INDEXING_ARRAY_COPY_H_
#define TF_ENTROPY_KERNELS_INDEXING_ARRAY_COPY_H_

#include <cstdint>

#include "kernels/base/executor.h"
#include "kernels/indexing/array_subscript.h"
#include "kernels/tensor/strided_copy.h"

namespace tf_entropy {

// `input` and `output` are row-major, as are the buffers and the value below.
void ReadPicks(const ResolvedPicks& picks, DType type, const void* input, void* output,
               const Executor& executor);

// Sets `output` to `input` with the value written to each pick in turn, so that the last of equal
// picks stays and sums have one order. They may be the same buffer, and then nothing else is
// touched. The value's shape must pass CheckAssignable.
void UpdatePicks(const ResolvedPicks& picks, const void* input, const View& value,
                 const Writer& writer, void* output, const Executor& executor);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_INDEXING_ARRAY_COPY_H_
