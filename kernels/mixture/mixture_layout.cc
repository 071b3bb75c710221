#include "kernels/mixture/mixture_layout.h"

#include <algorithm>
#include <cstddef>

#include "kernels/base/byte_io.h"
#include "kernels/base/checksum.h"
#include "kernels/stream/envelope.h"

namespace tf_entropy {
namespace {

EnvelopeFormat FormatOf(MixtureKind kind) {
  return kind == MixtureKind::kGaussian ? EnvelopeFormat{0xE7, 2, "GaussianMixtureConditional"}
                                        : EnvelopeFormat{0xE8, 2, "LogisticMixtureConditional"};
}

// A lane costs about 2.5 bytes. One for this many bytes spends a third of a percent on lanes.
constexpr int64_t kBytesPerLane = 768;
// At the lowest rates, one for this many values spends 0.0003 bits a value. A chunk of this many
// also repays handing it to a thread.
constexpr int64_t kValuesPerLane = 1 << 16;

Status Malformed() { return DataLoss("has a malformed header"); }

}  // namespace

MixtureLayout MixtureLayout::Choose(int64_t count, double bytes) {
  const int64_t affordable = std::max<int64_t>(bytes / kBytesPerLane, count / kValuesPerLane);
  int lanes = 1;  // Doubled as long as two chunks can still be had.
  while (lanes < kMaxMixtureLanes && 4 * lanes <= affordable) lanes *= 2;
  int64_t chunks = std::min(affordable / lanes, count / kValuesPerLane + 2);
  chunks = std::max<int64_t>(chunks / 2 * 2, 1);  // An even number shares out better.
  const int64_t blocks = std::max<int64_t>(count - 1, 0) / (chunks * kMixtureBlockSize) + 1;
  return {blocks * kMixtureBlockSize, lanes};
}

void ChunkCheck::Add(const MixtureReader& reader, const int32_t* all_values,
                     const int32_t* coded_starts) {
  const CodedPositions& coded = reader.coded();
  values = Crc32c(all_values, coded.size * sizeof(int32_t), values);
  starts = Crc32c(coded_starts, coded.count * sizeof(int32_t), starts);
  steps = Crc32c(reader.steps(), coded.count * sizeof(float), steps);
}

uint32_t ContentCheck(Span<const ChunkCheck> chunks, bool with_steps) {
  uint32_t check = 0;
  for (const ChunkCheck& chunk : chunks) {
    check = Crc32c(&chunk, with_steps ? sizeof(chunk) : offsetof(ChunkCheck, steps), check);
  }
  return check;
}

std::string WriteMixtureStream(MixtureKind kind, const MixtureStream& stream) {
  std::string data = StartEnvelope(FormatOf(kind));
  AppendVarint(data, stream.shape.size());
  for (int64_t size : stream.shape) AppendVarint(data, size);
  AppendVarint(data, stream.layout.chunk_size);
  AppendVarint(data, stream.layout.lanes);
  int64_t code_size = 0;
  for (Bytes code : stream.codes) {
    AppendVarint(data, code.size());
    code_size += code.size();
  }
  data.reserve(data.size() + code_size + kSealSize);
  for (Bytes code : stream.codes) data += AsText(code);
  SealEnvelope(data, stream.content_check);
  return data;
}

Result<MixtureStream> ReadMixtureStream(MixtureKind kind, Bytes data) {
  TE_ASSIGN_OR_RETURN(const Envelope envelope, OpenEnvelope(FormatOf(kind), data));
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
  return MixtureStream{std::move(shape), layout, std::move(codes), envelope.content_check,
                       envelope.version >= 2};
}

}  // namespace tf_entropy
