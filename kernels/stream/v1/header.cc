#include "kernels/stream/v1/header.h"

#include "kernels/base/checksum.h"
#include "kernels/tables/table.h"

namespace tf_entropy::v1 {

Result<Header> ReadHeader(Bytes stream) {
  constexpr int kTypeMask = 7, kCarriesTables = 8, kHasChunkShape = 16;
  ByteReader reader(stream.subspan(2));
  const int flags = reader.Fixed(1);
  std::optional<ChunkGrid> grid = ReadGrid(reader, flags & kHasChunkShape);
  const Bytes tables = reader.Take(flags & kCarriesTables ? reader.Varint() : 4);
  const uint32_t fingerprint = FingerprintOf(tables), check = reader.Fixed(4);
  if (!reader.ok()) return WrongLength();
  const Bytes bytes = stream.subspan(0, stream.size() - reader.rest().size());
  // Bytes that end in their own CRC add nothing to an outer one, so the fingerprint counts twice.
  if (check != Crc32c(&fingerprint, 4, Crc32c(bytes.data(), bytes.size() - 4)))
    return WrongHeaderCheck();
  if (!grid || flags >= 2 * kHasChunkShape || tables.size() < 4) return MalformedHeader();
  const Header::CodebookKind codebook = flags & kCarriesTables ? Header::kCarried : Header::kGiven;
  return Header{1,
                static_cast<DType>(flags & kTypeMask),
                std::move(*grid),
                std::nullopt,
                codebook,
                fingerprint,
                tables,
                false,
                bytes,
                check};
}

}  // namespace tf_entropy::v1
