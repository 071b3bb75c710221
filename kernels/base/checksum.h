#ifndef TF_ENTROPY_KERNELS_BASE_CHECKSUM_H_
#define TF_ENTROPY_KERNELS_BASE_CHECKSUM_H_

#include <cstdint>

namespace tf_entropy {

// 2^64 over the golden ratio. Its multiples spread evenly, so it hashes keys and picks samples. The
// picks decide a chunk's lanes, and so stored bytes.
inline constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;

// CRC-32C (Castagnoli). To continue a checksum, pass it as `previous`.
uint32_t Crc32c(const void* data, int64_t size, uint32_t previous = 0);

// A CRC as it is stored. Bytes that end in their own plain CRC add nothing to an outer one, so this
// scrambles it, in a way that loses nothing.
inline uint32_t Seal(uint32_t crc) { return crc * 0x9E3779B1u; }

// What part `number` adds to the digest of a sequence of checks. Parts can be added in any order,
// or taken out again. Each step can be undone, so every change to one check shows, and the mixing
// keeps the same change to many checks from cancelling.
inline uint32_t DigestTerm(int64_t number, uint32_t check) {
  uint32_t term = check + Seal(static_cast<uint32_t>(number));
  term = Seal(term ^ (term >> 16));
  term = Seal(term ^ (term >> 16));
  return term ^ (term >> 16);
}

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_BASE_CHECKSUM_H_
