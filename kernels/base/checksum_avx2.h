#ifndef TF_ENTROPY_KERNELS_BASE_CHECKSUM_AVX2_H_
#define TF_ENTROPY_KERNELS_BASE_CHECKSUM_AVX2_H_

#include <cstdint>

namespace tf_entropy {

// Castagnoli's, bit-reflected: the one that x86 and Arm have instructions for.
inline constexpr uint32_t kCrc32cPolynomial = 0x82F63B78;

// Advances the bare CRC register with the CPU's own instruction.
uint32_t AdvanceCrc32cAvx2(uint32_t crc, const uint8_t* data, int64_t size);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_BASE_CHECKSUM_AVX2_H_
