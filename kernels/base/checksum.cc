#include "kernels/base/checksum.h"

#include <cstring>

#include "kernels/base/checksum_avx2.h"
#include "kernels/base/cpu.h"
#include "kernels/base/platform.h"

namespace tf_entropy {
namespace {

// after[n][b]: the register that byte b leaves after n more zero bytes.
struct SliceTables {
  constexpr SliceTables() {
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t crc = byte;
      for (auto& table : after) {
        for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) ? kCrc32cPolynomial : 0);
        table[byte] = crc;
      }
    }
  }
  uint32_t after[8][256] = {};
};

uint32_t AdvancePortable(uint32_t crc, const uint8_t* data, int64_t size) {
  static constexpr SliceTables kTables;
  for (; size >= 8; data += 8, size -= 8) {
    uint64_t word;
    std::memcpy(&word, data, sizeof(word));
    word ^= crc;
    crc = 0;
    TE_UNROLL(8)
    for (int i = 0; i < 8; ++i) crc ^= kTables.after[7 - i][(word >> (8 * i)) & 0xFF];
  }
  for (; size > 0; --size) crc = (crc >> 8) ^ kTables.after[0][(crc ^ *data++) & 0xFF];
  return crc;
}

}  // namespace

uint32_t Crc32c(const void* data, int64_t size, uint32_t previous) {
  const auto* bytes = static_cast<const uint8_t*>(data);
#if TE_X86
  if (UseAvx2()) return ~AdvanceCrc32cAvx2(~previous, bytes, size);
#endif
  return ~AdvancePortable(~previous, bytes, size);
}

}  // namespace tf_entropy
