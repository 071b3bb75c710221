// One chunk: a checksum, then a rANS message.

#ifndef TF_ENTROPY_KERNELS_FORMATS_V1_CHUNK_H_
#define TF_ENTROPY_KERNELS_FORMATS_V1_CHUNK_H_

#include <cstdint>
#include <string>

#include "kernels/coders/table_set.h"
#include "kernels/tensor/blocks.h"

namespace tf_entropy {

// The checksum ties a chunk to its stream, its place and its indexes, but not to other chunks.
struct ChunkId {
  uint32_t header_checksum;
  int64_t number;
};

// In both, `indexes` has the shape of `values`, and may be absent if there is one table.

// Appends the chunk to `out`.
Status EncodeChunk(ChunkId id, const TableSet& tables, const View& values,
                   const OptionalView& indexes, std::string& out);

// Verifies the chunk too. On failure `values` holds nonsense.
Status DecodeChunk(ChunkId id, const TableSet& tables, Bytes chunk, const OptionalView& indexes,
                   const View& values);

inline OptionalView Crop(const OptionalView& view, const Box& box) {
  return view ? OptionalView(view->Crop(box)) : std::nullopt;
}

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FORMATS_V1_CHUNK_H_
