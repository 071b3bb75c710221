#include "kernels/stream/header.h"

#include <algorithm>
#include <cmath>

#include "kernels/base/checksum.h"
#include "kernels/stream/v1/header.h"

namespace tf_entropy {
namespace {

// The fields of the flags. With given tables, the last says that the chunks have guards.
constexpr int kTypeMask = 0x0F, kHasChunkShape = 0x10, kCodebookShift = 5, kHasTolerance = 0x80;

Dims ReadDims(ByteReader& reader, int rank) {
  Dims dims(rank);
  for (int64_t& size : dims) size = reader.Varint();
  return dims;
}

}  // namespace

Status WrongLength() { return DataLoss("the stream is cut short, too long or damaged"); }
Status WrongHeaderCheck() {
  return DataLoss("the stream is damaged: its header's checksum does not match");
}
Status MalformedHeader() {
  return DataLoss("the stream's header is malformed, or claims an impossible shape");
}

std::optional<ChunkGrid> ReadGrid(ByteReader& reader, bool has_chunk_shape) {
  Dims shape = ReadDims(reader, reader.Fixed(1));
  const Dims whole = WholeChunk(shape);
  Dims chunk_shape = has_chunk_shape ? ReadDims(reader, shape.size()) : whole;
  const auto fits = [](int64_t chunk, int64_t size) { return chunk >= 1 && chunk <= size; };
  if (!CheckedNumElements(shape, "").ok() ||
      !std::equal(chunk_shape.begin(), chunk_shape.end(), whole.begin(), fits)) {
    return std::nullopt;
  }
  return ChunkGrid(std::move(shape), std::move(chunk_shape));
}

std::string Header::Write() {
  const bool chunked = grid.chunk_shape() != WholeChunk(grid.shape());
  const int flags = static_cast<int>(type) | (chunked ? kHasChunkShape : 0) |
                    (codebook << kCodebookShift) | (tolerance || guarded ? kHasTolerance : 0);
  std::string out = {static_cast<char>(kStreamTag), kStreamVersion, static_cast<char>(flags),
                     static_cast<char>(grid.shape().size())};
  for (int64_t size : grid.shape()) AppendVarint(out, size);
  if (chunked) {
    for (int64_t size : grid.chunk_shape()) AppendVarint(out, size);
  }
  if (tolerance) AppendFixed(out, BitCast<uint64_t>(*tolerance), 8);
  if (codebook == kGiven) AppendFixed(out, fingerprint, 4);
  if (codebook >= kCarried) {
    AppendVarint(out, carried.size());
    out += AsText(carried);
  }
  check = Seal(Crc32c(out.data(), out.size()));
  AppendFixed(out, check, 4);
  return out;
}

Result<Header> Header::Read(Bytes stream) {
  if (stream.empty()) return DataLoss("the stream is empty");
  if (stream[0] != kStreamTag) {
    return DataLoss("the stream is damaged, or is not from the stream encoder")
        .Because(Status::kNotAStream);
  }
  ByteReader reader(stream.subspan(1));
  const int version = reader.Fixed(1);
  if (version == 1) return v1::ReadHeader(stream);
  if (reader.ok() && (version < 2 || version > kStreamVersion)) {
    return DataLoss("the stream has format version ", version, ", but this tf-entropy reads up to ",
                    kStreamVersion, ": it is damaged, or needs a newer tf-entropy");
  }
  const int flags = reader.Fixed(1), codebook = (flags >> kCodebookShift) & 3;
  const auto type = static_cast<DType>(flags & kTypeMask);
  std::optional<ChunkGrid> grid = ReadGrid(reader, flags & kHasChunkShape);
  std::optional<double> tolerance;
  const bool guarded = flags & kHasTolerance && codebook == kGiven && version >= 3;
  if (flags & kHasTolerance && !guarded) tolerance = BitCast<double>(reader.Fixed(8));
  const uint32_t fingerprint = codebook == kGiven ? reader.Fixed(4) : 0;
  const bool carries = codebook == kCarried || (codebook == kPlanned && version >= 3);
  const Bytes carried = carries ? reader.Take(reader.Varint()) : Bytes();
  const uint32_t check = reader.Fixed(4);
  if (!reader.ok()) return WrongLength();
  const Bytes bytes = stream.subspan(0, stream.size() - reader.rest().size());
  if (check != Seal(Crc32c(bytes.data(), bytes.size() - 4))) return WrongHeaderCheck();
  const bool sound_tolerance =
      !tolerance || (IsFloat(type) && *tolerance > 0 && std::isfinite(*tolerance));
  if (!grid || type > DType::kFloat64 || (codebook == kPlanned && version < 3) ||
      !sound_tolerance || (codebook == kGiven && !IsInteger(type)) ||
      (guarded && type != DType::kInt32)) {
    return MalformedHeader();
  }
  return Header{
      version,     type,    std::move(*grid), tolerance, static_cast<CodebookKind>(codebook),
      fingerprint, carried, guarded,          bytes,     check};
}

}  // namespace tf_entropy
