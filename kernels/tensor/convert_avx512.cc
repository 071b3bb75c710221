#include "kernels/base/platform.h"

#if TE_X86
#include "kernels/tensor/convert_impl.h"

namespace tf_entropy {

bool ConvertAvx512(DType from_type, const void* from, int count, DType to_type, void* to,
                   int64_t low, int64_t high) {
  return ConvertAny(from_type, from, count, to_type, to, low, high);
}

}  // namespace tf_entropy
#endif
