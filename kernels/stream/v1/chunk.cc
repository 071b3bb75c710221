#include "kernels/stream/v1/chunk.h"

#include <vector>

#include "kernels/base/checksum.h"
#include "kernels/tables/escape.h"

namespace tf_entropy::v1 {
namespace {

constexpr int kMostLanes = 32;

// There is a checksum for each block if there are several tables, and otherwise none.
uint32_t ChunkCheck(ChunkId id, Bytes message, const std::vector<uint32_t>& block_checksums) {
  uint32_t crc = Crc32c(&id.number, 8, id.header_check);
  crc = Crc32c(message.data(), message.size(), crc);
  return Crc32c(block_checksums.data(), 4 * block_checksums.size(), crc);
}

}  // namespace

Status DecodeChunk(ChunkId id, const TableSet& tables, OperandBlocks& blocks, Bytes chunk) {
  ByteReader reader(chunk);
  const uint32_t check = reader.Fixed(4);
  const Bytes message = reader.rest();
  const int64_t head = reader.Varint();
  const int lanes = 1 << (head % 8);
  ByteReader escapes(reader.Take(head / 8));
  RansDecoder decoder(tables, blocks.size(), lanes, reader.rest());
  std::vector<uint32_t> checksums;
  bool sound = lanes <= kMostLanes;
  // Held back, since in a damaged chunk a value that does not fit is not the cause.
  Status fits;
  for (int64_t number = 0; number < blocks.blocks(); ++number) {
    TE_ASSIGN_OR_RETURN(const BlockInfo block, blocks.OpenForwards(number));
    if (tables.size() > 1) checksums.push_back(blocks.checksum());
    sound &= block.count == BlockCount(number * kBlockSize, blocks.size());  // It has no `where`.
    auto* values = static_cast<int32_t*>(blocks.Room());
    decoder.Take(block, values).ForEach([&](int i) {
      const TableSet::Summary& table = tables[block.TableOf(i)];
      const int64_t value = EscapedValue(escapes.Varint(), table.offset, table.width);
      values[i] = static_cast<int32_t>(value);
      sound &= values[i] == value;
    });
    if (!sound || decoder.failed() || !escapes.ok()) return blocks.Mismatch(id.number);
    if (fits.ok()) fits = blocks.Commit();
  }
  if (!decoder.AtEnd() || !escapes.rest().empty() || check != ChunkCheck(id, message, checksums)) {
    return blocks.Mismatch(id.number);
  }
  return fits;
}

}  // namespace tf_entropy::v1
