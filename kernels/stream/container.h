// What lies around a stream's chunks: the header, the digest, the chunk index and the final tag.

#ifndef TF_ENTROPY_KERNELS_STREAM_CONTAINER_H_
#define TF_ENTROPY_KERNELS_STREAM_CONTAINER_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "kernels/base/executor.h"
#include "kernels/base/recent.h"
#include "kernels/stream/header.h"

namespace tf_entropy {

// Returns room for a string of bytes, or throws std::bad_alloc. Called once.
using StringAllocator = std::function<char*(int64_t size)>;

// Writes all of a stream but its chunks, which take `size` bytes, and returns where they go. A lone
// chunk has no index.
char* WriteAroundChunks(std::string_view header, std::string_view index, int64_t size,
                        const StringAllocator& allocate);

struct StreamParts {
  // Adds the next piece. Keeps a view of it.
  void AddRun(Bytes run);
  void Write(const StringAllocator& allocate, const Executor& executor) const;

  Bytes header;
  // The sum of the DigestTerm of each chunk's check. It ties the chunks to each other. Each check
  // is stored XORed with it, so that a chunk of another version fails even when it is read alone.
  uint32_t digest = 0;
  Dims chunk_sizes = {};
  SmallVector<uint32_t, 1> checks = {};
  // The chunks back to back, divided anywhere.
  SmallVector<Bytes, 1> runs = {};
};

struct StoredChunk {
  Bytes bytes;
  uint32_t check;  // What its first four bytes stand for.
};

// A chunk's first four bytes, or 0 if it has none.
inline uint32_t CheckOf(Bytes chunk) { return ByteReader(chunk).Fixed(4); }

// A view of a stream whose header is sound. Opening takes no time that grows with the chunks.
class StreamReader {
 public:
  // With `recent`, streams that start with the same header share one. It has views of the first.
  static Result<StreamReader> Open(Bytes stream, Recent<Header>* recent = nullptr);

  const Header& header() const { return *header_; }
  bool shares_header() const { return header_.use_count() > 1; }
  const ChunkGrid& grid() const { return header_->grid; }

  // Depends on the header and on every value. It is not yet verified. In version 1, a stream of
  // several chunks has none, and gives 0.
  uint32_t digest() const { return digest_; }

  // Not yet verified. `number` is below grid().size().
  Result<StoredChunk> Chunk(int64_t number) const;

  // Whether the chunks belong together. Call it once each has been verified.
  Status CheckDigest() const;

 private:
  explicit StreamReader(std::shared_ptr<const Header> header) : header_(std::move(header)) {}

  Status ReadIndex(Bytes stream);
  uint64_t ChunkEnd(int64_t number) const;

  std::shared_ptr<const Header> header_;
  uint32_t digest_ = 0;
  Bytes index_, chunks_;
  int index_width_ = 0;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_CONTAINER_H_
