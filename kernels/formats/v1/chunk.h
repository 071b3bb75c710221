// The chunks of version 1. They are still written, but only to update a stream of that version.

#ifndef TF_ENTROPY_KERNELS_FORMATS_V1_CHUNK_H_
#define TF_ENTROPY_KERNELS_FORMATS_V1_CHUNK_H_

#include "kernels/formats/chunk.h"

namespace tf_entropy::v1 {

// Words and escapes.
inline constexpr int kMostBytesPerValue = 7;

// Writes downwards from `end`, and returns the chunk's first byte.
Result<uint8_t*> EncodeChunk(ChunkId id, const TableSet& tables, OperandBlocks& blocks, int lanes,
                             uint8_t* end);

Status DecodeChunk(ChunkId id, const TableSet& tables, OperandBlocks& blocks, Bytes chunk);

}  // namespace tf_entropy::v1

#endif  // TF_ENTROPY_KERNELS_FORMATS_V1_CHUNK_H_
