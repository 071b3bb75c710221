// What a stream says of itself before its chunks (docs/spec/streams.md).

#ifndef TF_ENTROPY_KERNELS_STREAM_HEADER_H_
#define TF_ENTROPY_KERNELS_STREAM_HEADER_H_

#include <cstdint>
#include <optional>
#include <string>

#include "kernels/base/byte_io.h"
#include "kernels/tensor/chunk_grid.h"

namespace tf_entropy {

// Ends a stream too, since NumPy's fixed-width strings drop trailing zeros.
inline constexpr uint8_t kStreamTag = 0xE5;
// The one that new streams have.
inline constexpr int kStreamVersion = 3;

struct Header {
  // The values are stored.
  enum CodebookKind {
    kNone,     // Every chunk is stored as it is.
    kGiven,    // The decoder needs the tables that have `fingerprint`.
    kCarried,  // It is in `carried`.
    kPlanned,  // `carried` holds a plan, and then perhaps a codebook.
  };

  // In every version, this many bytes tell the type.
  static constexpr int kBytesUpToType = 3;

  // Its views are of `stream`.
  static Result<Header> Read(Bytes stream);

  // Writes the current version, and sets `check`.
  std::string Write();

  int version;
  DType type;
  ChunkGrid grid;
  std::optional<double> tolerance = {};
  CodebookKind codebook = kNone;
  uint32_t fingerprint = 0;
  Bytes carried = {};
  bool guarded = false;  // Each chunk has a Guard. Only with given tables.

  Bytes bytes = {};    // All of it, once it has been read.
  uint32_t check = 0;  // Each chunk's check continues from this one.
};

// For the readers of each version.

// The rank, the shape and perhaps the chunk shape. Null if they are impossible.
std::optional<ChunkGrid> ReadGrid(ByteReader& reader, bool has_chunk_shape);

Status WrongLength();
Status WrongHeaderCheck();
Status MalformedHeader();

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_HEADER_H_
