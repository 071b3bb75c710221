#include "kernels/formats/v1/chunk.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "kernels/base/checksum.h"
#include "kernels/coders/rans.h"

namespace tf_entropy {
namespace {

// Reads a chunk's indexes in any order of blocks, and keeps each block's checksum.
class ChunkIndexes {
 public:
  ChunkIndexes(const TableSet& tables, const OptionalView& view) : limit_(tables.size()) {
    if (view) reader_.emplace(*view);
    if (view && limit_ > 1) checksums_.resize((reader_->size() + kBlockSize - 1) / kBlockSize);
  }

  Status CheckPresent() const {
    if (limit_ == 0) return InvalidArgument("tables holds no table");
    if (reader_ || limit_ == 1) return {};
    return InvalidArgument("indexes is missing, but there are ", limit_, " tables to pick from");
  }

  // Null when there is one table.
  Result<const uint16_t*> Read(int64_t begin, int count) {
    if (!reader_) return nullptr;
    TE_ASSIGN_OR_RETURN(const uint16_t* indexes, reader_->Read(begin, count, limit_));
    if (limit_ == 1) return nullptr;
    checksums_[begin / kBlockSize] = Crc32c(indexes, 2 * count);
    return indexes;
  }

  int Peek(int64_t i) const { return reader_ ? std::min<int>(reader_->Peek(i), limit_ - 1) : 0; }

  const void* Upcoming(int64_t begin, const void* otherwise) const {
    return reader_ ? reader_->Upcoming(begin, otherwise) : otherwise;
  }

  // Once every block has been read.
  uint32_t ChunkChecksum(ChunkId id, Bytes message) const {
    uint32_t crc = Crc32c(&id.number, 8, id.header_checksum);
    crc = Crc32c(message.data(), message.size(), crc);
    return Crc32c(checksums_.data(), 4 * checksums_.size(), crc);
  }

 private:
  const int limit_;
  std::optional<IndexReader> reader_;
  std::vector<uint32_t> checksums_;
};

// From a sample, at places spread by the golden ratio so that no channel is favoured.
int64_t EstimateBytes(const TableSet& tables, const ValueReader& values,
                      const ChunkIndexes& indexes) {
  const int64_t samples = std::min<int64_t>(values.size() / 8 + 1, 1024);
  int64_t cost = 0;
  for (int64_t sample = 0; sample < samples; ++sample) {
    const uint64_t fraction = sample * uint64_t{0x9E3779B97F4A7C15};
    const int64_t i = static_cast<__uint128_t>(fraction) * values.size() >> 64;
    cost += EstimateCost(tables, indexes.Peek(i), values.Peek(i));
  }
  return cost * values.size() / (samples * 256 * 8);
}

int BlockCount(int64_t begin, int64_t size) { return std::min<int64_t>(kBlockSize, size - begin); }

}  // namespace

Status EncodeChunk(ChunkId id, const TableSet& tables, const View& values,
                   const OptionalView& indexes, std::string& out) {
  ValueReader reader(values);
  ChunkIndexes chunk_indexes(tables, indexes);
  TE_RETURN_IF_ERROR(chunk_indexes.CheckPresent());
  const int64_t size = reader.size();
  RansEncoder encoder(tables, size,
                      ChooseLanes(size, EstimateBytes(tables, reader, chunk_indexes)));
  for (int64_t begin = (size - 1) / kBlockSize * kBlockSize; begin >= 0; begin -= kBlockSize) {
    const int count = BlockCount(begin, size);
    TE_ASSIGN_OR_RETURN(const int32_t* block, reader.Read(begin, count));
    TE_ASSIGN_OR_RETURN(const uint16_t* picks, chunk_indexes.Read(begin, count));
    const int64_t next = begin - kBlockSize;
    encoder.Prepend(
        {count, picks, {reader.Upcoming(next, block), chunk_indexes.Upcoming(next, block)}}, block);
  }
  const size_t start = out.size();
  out.append(4, 0);
  encoder.AppendMessageTo(out);
  const uint32_t checksum = chunk_indexes.ChunkChecksum(id, AsBytes(out).subspan(start + 4));
  std::memcpy(&out[start], &checksum, 4);
  return {};
}

Status DecodeChunk(ChunkId id, const TableSet& tables, Bytes chunk, const OptionalView& indexes,
                   const View& values) {
  const auto damaged = [&] {
    return DataLoss(
        "chunk ", id.number, " of the stream is damaged or cut short",
        tables.size() > 1 ? ", or indexes differs from the one it was encoded with" : "");
  };
  ValueWriter writer(values);
  ChunkIndexes chunk_indexes(tables, indexes);
  TE_RETURN_IF_ERROR(chunk_indexes.CheckPresent());
  ByteReader reader(chunk);
  const uint32_t checksum = reader.Fixed(4);
  RansDecoder decoder(tables);
  if (!decoder.Start(reader.rest())) return damaged();
  // Held back, since in a damaged chunk a value that does not fit is not the cause.
  Status fits;
  for (int64_t begin = 0; begin < writer.size(); begin += kBlockSize) {
    const int count = BlockCount(begin, writer.size());
    TE_ASSIGN_OR_RETURN(const uint16_t* picks, chunk_indexes.Read(begin, count));
    int32_t* block = writer.Block(begin);
    const int64_t next = begin + kBlockSize;
    const BlockInfo info = {
        count, picks, {writer.Upcoming(next, block), chunk_indexes.Upcoming(next, block)}};
    if (!decoder.Next(info, block)) return damaged();
    if (fits.ok()) fits = writer.Commit(begin, count);
  }
  if (!decoder.AtEnd() || checksum != chunk_indexes.ChunkChecksum(id, reader.rest())) {
    return damaged();
  }
  return fits;
}

}  // namespace tf_entropy
