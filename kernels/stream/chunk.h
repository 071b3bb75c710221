// One chunk: a check, a head, and then its keys, coded or stored (docs/spec/streams.md).

#ifndef TF_ENTROPY_KERNELS_STREAM_CHUNK_H_
#define TF_ENTROPY_KERNELS_STREAM_CHUNK_H_

#include <cstdint>
#include <memory>
#include <string>

#include "kernels/stream/carried.h"
#include "kernels/stream/container.h"
#include "kernels/stream/operands.h"

namespace tf_entropy {

// The check ties a chunk to its header, its place, its indexes and its base.
struct ChunkId {
  uint32_t header_check;
  int64_t number;
};

struct DecodeOptions {
  SharedTables tables = nullptr;  // Null unless the stream was given some.
  CodebookCache* cache = nullptr;
  bool nested = false;  // The stream is a chunk of another, so none of its own chunks may be one.
  SharedGrid likely_grid = nullptr;  // The items of a batch share one.
};

// rANS encodes backwards, so chunks are written from the last to the first, each before the one
// that follows it.
class ChunkRun {
 public:
  // Writes downwards from `end`.
  explicit ChunkRun(uint8_t* end = nullptr) : first_(end), end_(end) {}

  Bytes bytes() const { return {first_, end_ - first_}; }

 private:
  friend class ChunkCoder;

  uint8_t *first_, *end_;
};

// Codes the chunks of one stream: those of any version are decoded, and only the newest encoded.
// Operands have the chunk's shape.
class ChunkCoder {
 public:
  static Result<ChunkCoder> ForStream(const Header& header, const DecodeOptions& options);

  // `format` is that of the values. `expected_bits`, for each of them, is 0 if it is not known.
  ChunkCoder(const Header& header, KeyFormat format, Carried carried, double expected_bits = 0);

  double expected_bits() const { return expected_bits_; }
  const SharedGrid& tolerance_grid() const { return format_.grid; }

  // Whether a decoder has the operands that the encoder had.
  Status CheckOperands(const OptionalView& indexes, const OptionalView& base) const;

  // What a run of this many chunks needs at worst, with up to this many values in each. It is even.
  int64_t RoomFor(int64_t chunks, int64_t values) const;

  // With a plan that codes residuals, those are the operands' values.
  Status Encode(int64_t number, const Operands& operands, ChunkRun& run) const;
  // From the values themselves, which the plan was not made for.
  Result<std::string> Recode(int64_t number, const Operands& operands) const;
  // Verifies the chunk too. On failure the values are nonsense.
  Status Decode(int64_t number, StoredChunk chunk, const Operands& operands) const;

  // The most that a chunk of the current version takes: its size when it is stored.
  static int64_t StoredSize(const KeyFormat& format, int64_t values);

 private:
  bool codes_residuals() const { return plan_ && plan_->codes_residuals(); }
  const KeyFormat& coded_format() const { return residual_format_ ? *residual_format_ : format_; }
  bool by_index() const { return plan_ && plan_->context.by_index; }
  // What the digest of the blocks' checksums starts from.
  Result<uint32_t> FirstDigest(const Operands& operands) const;
  // See SplitChunk.
  OptionalView PlacesOf(int64_t number, const Operands& operands) const;
  // The places' classes serve as indexes where there is no split.
  OperandBlocks BlocksOf(int64_t number, const Operands& operands) const;

  std::string WithGuard(std::string reversed_side_bytes, OperandBlocks& blocks) const;
  int LanesOfPlan(int64_t count) const;
  Result<int> LanesFor(OperandBlocks& blocks) const;
  // All three return the first byte of the message, or null if coding would save nothing. The last
  // two add to the digest of the blocks' checksums.
  uint8_t* CodeSplit(int64_t number, const Operands& operands, uint8_t* end) const;
  Result<uint8_t*> Code(OperandBlocks& blocks, uint8_t* end, uint32_t& digest) const;
  Result<uint8_t*> Store(OperandBlocks& blocks, uint8_t* end, uint32_t& digest) const;
  Result<std::string> Nest(int64_t number, const View& values) const;

  Status DecodeCoded(int64_t number, StoredChunk chunk, const Operands& operands) const;
  Status DecodePlanned(int64_t number, StoredChunk chunk, const Operands& operands) const;
  Status DecodeNested(int64_t number, StoredChunk chunk, const View& values) const;

  int version_;
  uint32_t header_check_;
  KeyFormat format_;
  std::shared_ptr<const Codebook> codebook_;
  double expected_bits_;
  bool guarded_;
  bool lone_;  // The stream has one chunk.
  bool nested_ = false;
  // Only with a plan.
  std::shared_ptr<const Plan> plan_;
  std::optional<KeyFormat> residual_format_;
  std::shared_ptr<const ChunkGrid> grid_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_CHUNK_H_
