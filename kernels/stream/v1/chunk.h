#ifndef TF_ENTROPY_KERNELS_STREAM_V1_CHUNK_H_
#define TF_ENTROPY_KERNELS_STREAM_V1_CHUNK_H_

#include "kernels/stream/chunk.h"

namespace tf_entropy::v1 {

Status DecodeChunk(ChunkId id, const TableSet& tables, OperandBlocks& blocks, Bytes chunk);

}  // namespace tf_entropy::v1

#endif  // TF_ENTROPY_KERNELS_STREAM_V1_CHUNK_H_
