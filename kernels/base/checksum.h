#ifndef TF_ENTROPY_KERNELS_BASE_CHECKSUM_H_
#define TF_ENTROPY_KERNELS_BASE_CHECKSUM_H_

#include <cstdint>

namespace tf_entropy {

// CRC-32C (Castagnoli). To continue a checksum, pass it as `previous`.
uint32_t Crc32c(const void* data, int64_t size, uint32_t previous = 0);

// A CRC as it is stored. Bytes that end in their own plain CRC add nothing to an outer one, so this
// scrambles it, in a way that loses nothing.
inline uint32_t Seal(uint32_t crc) { return crc * 0x9E3779B1u; }

// What part `number` adds to the digest of a sequence of checks. Parts can be added in any order,
// or taken out again, and an odd weight keeps every change to one check visible.
inline uint32_t DigestTerm(int64_t number, uint32_t check) {
  return static_cast<uint32_t>(2 * number + 1) * check;
}

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_BASE_CHECKSUM_H_
