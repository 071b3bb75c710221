#include "kernels/formats/v1/container.h"

#include <algorithm>

#include "kernels/base/byte_io.h"
#include "kernels/base/checksum.h"

namespace tf_entropy {
namespace {

// Ends a stream too, since NumPy's fixed-width strings drop trailing zeros.
constexpr uint8_t kMagic = 0xE5;
constexpr int kTypeBits = 7, kCarriesTables = 8, kHasChunkShape = 16;
// A checksum, a message's head and one state.
constexpr int64_t kSmallestChunk = 9;

int IndexWidth(uint64_t largest) { return (71 - __builtin_clzll(largest | 1)) / 8; }

Dims ReadDims(ByteReader& reader, int rank) {
  Dims dims(rank);
  for (int64_t& size : dims) size = reader.Varint();
  return dims;
}

Status WrongLength() { return DataLoss("the stream is cut short, too long or damaged"); }

}  // namespace

std::string WriteHeader(DType type, const ChunkGrid& grid, const TableSet& tables,
                        bool carry_tables) {
  const bool chunked = grid.chunk_shape() != WholeChunk(grid.shape());
  std::string out = {static_cast<char>(kMagic), kStreamVersion};
  AppendFixed(out,
              static_cast<int>(type) | kCarriesTables * carry_tables | kHasChunkShape * chunked, 1);
  AppendFixed(out, grid.shape().size(), 1);
  for (int64_t size : grid.shape()) AppendVarint(out, size);
  if (chunked) {
    for (int64_t size : grid.chunk_shape()) AppendVarint(out, size);
  }
  if (carry_tables) {
    AppendVarint(out, tables.serialized().size());
    out += AsText(tables.serialized());
  } else {
    AppendFixed(out, tables.fingerprint(), 4);
  }
  // Bytes that end in their own CRC add nothing to an outer one, so the fingerprint counts twice.
  const uint32_t fingerprint = tables.fingerprint();
  AppendFixed(out, Crc32c(&fingerprint, 4, Crc32c(out.data(), out.size())), 4);
  return out;
}

StreamWriter::StreamWriter(Bytes header, const std::vector<int64_t>& chunk_ends,
                           std::vector<Bytes> runs)
    : header_(header), runs_(std::move(runs)) {
  if (chunk_ends.size() > 1) {
    const int width = IndexWidth(chunk_ends.back());
    AppendFixed(index_, width, 1);
    for (int64_t end : chunk_ends) AppendFixed(index_, end, width);
  }
  starts_.push_back(header.size() + index_.size());
  for (Bytes run : runs_) starts_.push_back(starts_.back() + run.size());
}

void StreamWriter::WriteTo(char* out, const Executor& executor) const {
  std::copy(index_.begin(), index_.end(), std::copy(header_.begin(), header_.end(), out));
  out[size() - 1] = static_cast<char>(kMagic);
  const int64_t runs = runs_.size();
  executor.ForRanges(runs, runs / (1 + (size() >> 19)), [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) AsText(runs_[i]).copy(out + starts_[i], runs_[i].size());
  });
}

Result<StreamReader> StreamReader::Open(Bytes stream) {
  if (stream.empty()) return DataLoss("the stream is empty");
  if (stream[0] != kMagic) return DataLoss("the stream is damaged, or is not from te.encode");
  ByteReader reader(stream.subspan(1));
  const int version = reader.Fixed(1);
  if (reader.ok() && version != kStreamVersion) {
    return DataLoss("the stream has format version ", version, ", but this tf-entropy reads ",
                    kStreamVersion, ": it is damaged, or needs a newer tf-entropy");
  }
  const int flags = reader.Fixed(1);
  Dims shape = ReadDims(reader, reader.Fixed(1));
  const Dims whole = WholeChunk(shape);
  Dims chunk_shape = flags & kHasChunkShape ? ReadDims(reader, shape.size()) : whole;
  const Bytes tables = reader.Take(flags & kCarriesTables ? reader.Varint() : 4);
  const uint32_t fingerprint = FingerprintOf(tables), checksum = reader.Fixed(4);
  if (!reader.ok()) return WrongLength();
  const Bytes header = stream.subspan(0, stream.size() - reader.rest().size());
  if (checksum != Crc32c(&fingerprint, 4, Crc32c(header.data(), header.size() - 4))) {
    return DataLoss("the stream is damaged: its header's checksum does not match");
  }
  const auto fits = [](int64_t chunk, int64_t size) { return chunk >= 1 && chunk <= size; };
  if (flags >= 2 * kHasChunkShape || tables.size() < 4 || !CheckedNumElements(shape, "").ok() ||
      !std::equal(chunk_shape.begin(), chunk_shape.end(), whole.begin(), fits)) {
    return DataLoss("the stream's header is malformed, or claims an impossible shape");
  }
  StreamReader result(ChunkGrid(std::move(shape), std::move(chunk_shape)));
  result.type_ = static_cast<DType>(flags & kTypeBits);
  result.header_ = header;
  result.fingerprint_ = fingerprint;
  if (flags & kCarriesTables) result.carried_tables_ = tables;
  TE_RETURN_IF_ERROR(result.ReadIndex(reader.rest()));
  return result;
}

Status StreamReader::ReadIndex(Bytes rest) {
  if (rest.empty() || rest.back() != kMagic) return WrongLength();
  rest = rest.subspan(0, rest.size() - 1);
  const int64_t count = grid_.size();
  if (count > rest.size() / kSmallestChunk || (count == 0 && !rest.empty())) return WrongLength();
  chunks_ = rest;
  if (count <= 1) return {};
  index_width_ = rest[0];
  if (index_width_ < 1 || index_width_ > 8) return WrongLength();
  index_ = rest.subspan(1, count * index_width_);
  chunks_ = rest.subspan(1 + index_.size());
  const uint64_t size = chunks_.size();
  return ChunkEnd(count - 1) == size && index_width_ == IndexWidth(size) ? Status() : WrongLength();
}

uint64_t StreamReader::ChunkEnd(int64_t number) const {
  return ByteReader(index_.subspan(number * index_width_)).Fixed(index_width_);
}

Result<std::shared_ptr<const TableSet>> StreamReader::Tables(
    std::shared_ptr<const TableSet> given) const {
  if (given != nullptr) {
    if (given->fingerprint() == fingerprint_) return given;
    if (!carried_tables_.empty()) {
      return InvalidArgument("the stream carries its own tables, which differ; leave tables out");
    }
    return InvalidArgument("tables are not the ones that the stream was encoded with");
  }
  if (!carried_tables_.empty()) return TableCache::Carried().Get(carried_tables_);
  return InvalidArgument("tables is missing: pass the ones that the stream was encoded with");
}

Result<Bytes> StreamReader::Chunk(int64_t number) const {
  if (index_.empty()) return chunks_;
  const uint64_t begin = number == 0 ? 0 : ChunkEnd(number - 1), end = ChunkEnd(number);
  if (begin > end || end > static_cast<uint64_t>(chunks_.size())) {
    return DataLoss("the stream's chunk index is damaged");
  }
  return chunks_.subspan(begin, end - begin);
}

}  // namespace tf_entropy
