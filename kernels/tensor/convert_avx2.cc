#if defined(__x86_64__)
#include "kernels/tensor/convert_impl.h"

namespace tf_entropy {

const Conversions kAvx2Conversions = kConversions;

}  // namespace tf_entropy
#endif
