#include "kernels/formats/mixture_layout.h"

#include <algorithm>

#include "kernels/base/byte_io.h"
#include "kernels/base/checksum.h"
#include "kernels/formats/envelope.h"
#include "kernels/models/mixture_passes.h"

namespace tf_entropy {
namespace {

constexpr EnvelopeFormat kFormat = {0xE7, 1, "GaussianMixtureConditional"};

Status Malformed() { return DataLoss("has a malformed header"); }

}  // namespace

MixtureLayout MixtureLayout::Choose(int64_t count, double bytes) {
  // A lane costs about 2.5 bytes. Spend a third of a percent on them, and at the lowest rates
  // 0.0003 bits a value.
  const int64_t affordable = std::max<int64_t>(bytes / 768, count >> 16);
  int lanes = 1;
  while (lanes < kMaxMixtureLanes && 4 * lanes <= affordable) lanes *= 2;
  int64_t chunks = std::min(affordable / lanes, (count >> 16) + 2);
  chunks = std::max<int64_t>(chunks / 2 * 2, 1);  // An even number shares out better.
  const int64_t blocks = std::max<int64_t>(count - 1, 0) / (chunks * kMixtureBlockSize) + 1;
  return {blocks * kMixtureBlockSize, lanes};
}

uint32_t ContentCheck(Span<const ChunkCheck> chunks) {
  return Crc32c(chunks.data(), chunks.size() * sizeof(ChunkCheck));
}

std::string WriteMixtureStream(const MixtureStream& stream) {
  std::string data = StartEnvelope(kFormat);
  AppendVarint(data, stream.shape.size());
  for (int64_t size : stream.shape) AppendVarint(data, size);
  AppendVarint(data, stream.layout.chunk_size);
  AppendVarint(data, stream.layout.lanes);
  int64_t code_size = 0;
  for (Bytes code : stream.codes) {
    AppendVarint(data, code.size());
    code_size += code.size();
  }
  data.reserve(data.size() + code_size + 9);
  for (Bytes code : stream.codes) data += AsText(code);
  SealEnvelope(data, stream.content_check);
  return data;
}

Result<MixtureStream> ReadMixtureStream(Bytes data) {
  TE_ASSIGN_OR_RETURN(const Envelope envelope, OpenEnvelope(kFormat, data));
  ByteReader reader(envelope.body);
  const int64_t rank = reader.Varint();
  if (rank >= kMaxRank) return Malformed();
  Dims shape(rank);
  for (int64_t& size : shape) size = reader.Varint();
  const Result<int64_t> count = CheckedNumElements(shape, "shape");
  const int64_t chunk_size = reader.Varint(), lanes = reader.Varint();
  if (!count.ok() || chunk_size == 0 || lanes == 0 || lanes > kMaxMixtureLanes ||
      (lanes & (lanes - 1)) != 0) {
    return Malformed();
  }
  const MixtureLayout layout = {chunk_size, static_cast<int>(lanes)};
  // A lane has a size and a code, of at least a byte each.
  if (layout.Chunks(*count) > reader.rest().size() / (2 * lanes)) return Malformed();
  std::vector<int64_t> sizes(layout.Chunks(*count) * lanes);
  for (int64_t& size : sizes) size = reader.Varint();
  std::vector<Bytes> codes;
  for (int64_t size : sizes) codes.push_back(reader.Take(size));
  if (!reader.ok() || !reader.rest().empty()) return Malformed();
  return MixtureStream{std::move(shape), layout, std::move(codes), envelope.content_check};
}

}  // namespace tf_entropy
