#ifndef TF_ENTROPY_KERNELS_BASE_CHECKSUM_H_
#define TF_ENTROPY_KERNELS_BASE_CHECKSUM_H_

#include <cstdint>

namespace tf_entropy {

// CRC-32C (Castagnoli). To continue a checksum, pass it as `previous`.
uint32_t Crc32c(const void* data, int64_t size, uint32_t previous = 0);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_BASE_CHECKSUM_H_
