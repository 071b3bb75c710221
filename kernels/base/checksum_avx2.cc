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

// The CRC instruction takes three cycles but starts every cycle, so three parts run side by side.
// Meanwhile the multiplier folds a fourth into 32 bytes with the same CRC.
template <int kTurns>
uint64_t AdvanceInParts(uint64_t crc, const uint8_t*& data, int64_t& size) {
  constexpr int kStep = 24, kFold = 32, kPart = kTurns * kStep, kFolded = kTurns * kFold;
  constexpr uint32_t kForLow = PowerOfX(8 * kFold + 31), kForHigh = PowerOfX(8 * kFold - 33);
  const __m128i factors = _mm_set_epi64x(kForHigh, kForLow);
  for (; size >= 3 * kPart + kFolded; data += 3 * kPart + kFolded, size -= 3 * kPart + kFolded) {
    uint64_t second = 0, third = 0, fourth = 0;
    __m128i folded[2] = {};
    const auto* next = reinterpret_cast<const __m128i*>(data + 3 * kPart);
    for (const uint8_t* words = data; words < data + kPart; words += kStep) {
      TE_UNROLL(3)
      for (int i = 0; i < kStep; i += 8) {
        crc = _mm_crc32_u64(crc, Word(words + i));
        second = _mm_crc32_u64(second, Word(words + kPart + i));
        third = _mm_crc32_u64(third, Word(words + 2 * kPart + i));
      }
      TE_UNROLL(2)
      for (__m128i& half : folded) {
        half = _mm_clmulepi64_si128(half, factors, 0) ^ _mm_clmulepi64_si128(half, factors, 0x11) ^
               _mm_loadu_si128(next++);
      }
    }
    TE_UNROLL(2)
    for (const __m128i half : folded)
      fourth = _mm_crc32_u64(_mm_crc32_u64(fourth, half[0]), half[1]);
    crc = Shifted<2 * kPart + kFolded>(crc) ^ Shifted<kPart + kFolded>(second) ^
          Shifted<kFolded>(third) ^ fourth;
  }
  return crc;
}

}  // namespace

uint32_t AdvanceCrc32cAvx2(uint32_t crc, const uint8_t* data, int64_t size) {
  crc = AdvanceInParts<78>(crc, data, size);  // Nearly all of a block's indexes.
  crc = AdvanceInParts<5>(crc, data, size);
  for (; size >= 8; data += 8, size -= 8) crc = _mm_crc32_u64(crc, Word(data));
  for (; size > 0; --size) crc = _mm_crc32_u8(crc, *data++);
  return crc;
}

}  // namespace tf_entropy
#endif
