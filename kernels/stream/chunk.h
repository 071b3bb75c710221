// One chunk: a check, a head, and then its keys, coded or stored (docs/spec/streams.md).

#ifndef TF_ENTROPY_KERNELS_STREAM_CHUNK_H_
#define TF_ENTROPY_KERNELS_STREAM_CHUNK_H_

#include <cstdint>
#include <memory>
#include <string>

#include "kernels/base/cache.h"
#include "kernels/stream/header.h"
#include "kernels/stream/operands.h"

namespace tf_entropy {

// The check ties a chunk to its stream, its place and its indexes, but not to other chunks.
struct ChunkId {
  uint32_t header_check;
  int64_t number;
};

// The prepared codebooks of streams that carry their own.
class CodebookCache : public Cache<Codebook> {
 public:
  explicit CodebookCache(int64_t most_bytes)
      : Cache(most_bytes, [](const Codebook& codebook) { return codebook.memory(); }) {}
};

// rANS encodes backwards, so chunks are written from the last to the first, each before the one
// that follows it. The room is that of the worst case, but only the pages in use are ever touched.
class ChunkRun {
 public:
  ChunkRun() = default;
  explicit ChunkRun(int64_t room)
      : memory_(new uint8_t[room]), first_(memory_.get() + room), end_(first_) {}

  Bytes bytes() const { return {first_, end_ - first_}; }

 private:
  friend class ChunkCoder;

  std::unique_ptr<uint8_t[]> memory_;
  uint8_t *first_ = nullptr, *end_ = nullptr;
};

// Codes the chunks of one stream: those of any version are decoded, and only the newest encoded.
// Operands have the chunk's shape.
class ChunkCoder {
 public:
  // `tables` must be null unless the stream was given some. `cache` may be null.
  static Result<ChunkCoder> ForStream(const Header& header, SharedTables tables,
                                      CodebookCache* cache);

  // `codebook` is null if the header has no codebook.
  ChunkCoder(const Header& header, KeyFormat format, std::shared_ptr<const Codebook> codebook)
      : version_(header.version),
        header_check_(header.check),
        format_(std::move(format)),
        codebook_(std::move(codebook)) {}

  // With room for this many chunks of up to this many values each.
  ChunkRun NewRun(int64_t chunks, int64_t values) const;

  Status Encode(int64_t number, const Operands& operands, ChunkRun& run) const;
  // Verifies the chunk too. On failure the values are nonsense.
  Status Decode(int64_t number, Bytes chunk, const Operands& operands) const;

  // The most that a chunk of the current version takes: its size when it is stored.
  static int64_t StoredSize(const KeyFormat& format, int64_t values);

 private:
  Result<int> LanesFor(OperandBlocks& blocks) const;
  // Both return the first byte of the message, and add to the digest of the blocks' checksums. The
  // first returns null if coding would save nothing.
  Result<uint8_t*> Code(OperandBlocks& blocks, uint8_t* end, uint32_t& digest) const;
  Result<uint8_t*> Store(OperandBlocks& blocks, uint8_t* end, uint32_t& digest) const;

  int version_;
  uint32_t header_check_;
  KeyFormat format_;
  std::shared_ptr<const Codebook> codebook_;
};

// A chunk's first four bytes, or 0 if it has none.
inline uint32_t CheckOf(Bytes chunk) { return ByteReader(chunk).Fixed(4); }

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_CHUNK_H_
