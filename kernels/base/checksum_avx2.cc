#include "kernels/base/checksum_avx2.h"

#include "kernels/base/platform.h"

#if TE_X86
#include <immintrin.h>

#include <cstring>

namespace tf_entropy {
namespace {

uint64_t Word(const uint8_t* data) {
  uint64_t word;
  std::memcpy(&word, data, sizeof(word));
  return word;
}

// x^exponent modulo the polynomial, bit-reflected.
constexpr uint32_t PowerOfX(int exponent) {
  uint32_t power = 0x80000000;
  for (int i = 0; i < exponent; ++i) power = (power >> 1) ^ ((power & 1) ? kCrc32cPolynomial : 0);
  return power;
}

// The register after kBytes more zero bytes. The multiply and the CRC step supply 33 of the shifts.
template <int kBytes>
uint64_t Shifted(uint64_t crc) {
  constexpr uint32_t kFactor = PowerOfX(8 * kBytes - 33);
  const __m128i product =
      _mm_clmulepi64_si128(_mm_cvtsi64_si128(crc), _mm_cvtsi64_si128(kFactor), 0);
  return _mm_crc32_u64(0, _mm_cvtsi128_si64(product));
}

// The instruction takes three cycles but starts every cycle, so run three parts side by side.
template <int kPart>
uint64_t AdvanceInThrees(uint64_t crc, const uint8_t*& data, int64_t& size) {
  for (; size >= 3 * kPart; data += 3 * kPart, size -= 3 * kPart) {
    uint64_t second = 0, third = 0;
    TE_UNROLL(4)
    for (int i = 0; i < kPart; i += 8) {
      crc = _mm_crc32_u64(crc, Word(data + i));
      second = _mm_crc32_u64(second, Word(data + kPart + i));
      third = _mm_crc32_u64(third, Word(data + 2 * kPart + i));
    }
    crc = Shifted<2 * kPart>(crc) ^ Shifted<kPart>(second) ^ third;
  }
  return crc;
}

}  // namespace

uint32_t AdvanceCrc32cAvx2(uint32_t crc, const uint8_t* data, int64_t size) {
  crc = AdvanceInThrees<1344>(crc, data, size);
  crc = AdvanceInThrees<160>(crc, data, size);
  for (; size >= 8; data += 8, size -= 8) crc = _mm_crc32_u64(crc, Word(data));
  for (; size > 0; --size) crc = _mm_crc32_u8(crc, *data++);
  return crc;
}

}  // namespace tf_entropy
#endif
