#ifndef TF_ENTROPY_KERNELS_TENSOR_CHUNK_GRID_H_
#define TF_ENTROPY_KERNELS_TENSOR_CHUNK_GRID_H_

#include <cstdint>

#include "kernels/tensor/view.h"

namespace tf_entropy {

// Tiles a tensor with chunks, numbered in row-major order. Those at the far edges may be smaller.
class ChunkGrid {
 public:
  // Each entry of `chunk_shape` is from 1 to the tensor's size, or 1 where that is 0.
  ChunkGrid(Dims shape, Dims chunk_shape);

  const Dims& shape() const { return shape_; }
  const Dims& chunk_shape() const { return chunk_shape_; }
  // Chunks along each axis, and in all.
  const Dims& counts() const { return counts_; }
  int64_t size() const { return NumElements(counts_); }

  Box BoxOf(int64_t number) const;

  // How many chunks make a task worth handing to a thread.
  int64_t ChunksPerTask() const;

 private:
  Dims shape_, chunk_shape_, counts_;
};

// The chunk shape of a tensor that is one chunk.
Dims WholeChunk(const Dims& shape);

// Clips the user's choice to the tensor, with -1 for a whole axis. If the choice is empty, picks
// contiguous chunks from the shape alone.
Result<Dims> ResolveChunkShape(const Dims& shape, const Dims& requested);

// With short codes the chunks' own bytes weigh more, so a large tensor gets half as many.
Dims DefaultChunkShape(const Dims& shape, bool short_codes);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TENSOR_CHUNK_GRID_H_
