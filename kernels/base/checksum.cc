#include "kernels/base/checksum.h"

#include <algorithm>
#include <cstring>

#include "kernels/base/checksum_avx2.h"
#include "kernels/base/cpu.h"
#include "kernels/base/vector.h"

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

uint32_t AdvanceByTables(uint32_t crc, const uint8_t* data, int64_t size) {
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

// The polynomial divides x^209 + x^144 + x^54 + x^39 + x^14 + 1, and so does it with x^16 for x.
// Dividing by that first takes five XORs for a whole vector, and leaves a short rest with the same
// CRC: each byte is taken out, and added to the bytes that lie these distances after it.
constexpr int kDistances[] = {2 * (209 - 144), 2 * (209 - 54), 2 * (209 - 39), 2 * (209 - 14),
                              2 * 209};
constexpr int kStep = simd::kVectorBytes, kRest = (2 * 209 + kStep - 1) / kStep * kStep;
constexpr int kShortestPiece = 2 * kRest, kLongestPiece = 8192;

// `size` is a multiple of kStep.
uint32_t AdvanceByDividing(uint32_t crc, const uint8_t* data, int size) {
  uint8_t room[kRest + kLongestPiece], rest[kRest];
  uint8_t* const quotient = room + kRest;
  const auto reduced = [&](int i) TE_INLINE_LAMBDA {
    auto bytes = simd::Load(data + i);
    TE_UNROLL(5)
    for (int distance : kDistances) bytes ^= simd::Load(quotient + i - distance);
    return bytes;
  };
  const int divided = size - kRest;
  std::memset(room, 0, kRest);
  std::memset(quotient + divided, 0, kRest);
  simd::Store(simd::Load(data) ^ BitCast<simd::Vector<uint8_t>>(simd::Vector<uint32_t>{crc}),
              quotient);
  for (int i = kStep; i < divided; i += kStep) simd::Store(reduced(i), quotient + i);
  for (int i = 0; i < kRest; i += kStep) simd::Store(reduced(divided + i), rest + i);
  return AdvanceByTables(0, rest, kRest);
}

uint32_t AdvancePlain(uint32_t crc, const uint8_t* data, int64_t size) {
  for (int piece; size >= kShortestPiece; data += piece, size -= piece) {
    piece = std::min<int64_t>(size, kLongestPiece) / kStep * kStep;
    crc = AdvanceByDividing(crc, data, piece);
  }
  return AdvanceByTables(crc, data, size);
}

}  // namespace

uint32_t Crc32c(const void* data, int64_t size, uint32_t previous) {
  const auto* bytes = static_cast<const uint8_t*>(data);
  return ~TE_IF_AVX2(AdvanceCrc32cAvx2, AdvancePlain)(~previous, bytes, size);
}

}  // namespace tf_entropy
