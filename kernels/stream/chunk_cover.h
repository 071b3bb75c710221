// Which chunks a slice touches, and which of its elements lie in each.

#ifndef TF_ENTROPY_KERNELS_STREAM_CHUNK_COVER_H_
#define TF_ENTROPY_KERNELS_STREAM_CHUNK_COVER_H_

#include <cstdint>
#include <vector>

#include "kernels/tensor/chunk_grid.h"
#include "kernels/tensor/strided_copy.h"

namespace tf_entropy {

// The elements that a slice and one chunk share.
struct Overlap {
  int64_t chunk;
  Box box;       // The chunk's.
  Box in_slice;  // Within the slice's dense shape.
  Dims first_in_chunk, steps;

  // The shared elements, of a view of the whole chunk.
  View Within(const View& chunk) const;
};

class ChunkCover {
 public:
  // The slice is fully known. Keeps a reference to `grid`.
  ChunkCover(const ChunkGrid& grid, const ResolvedSlice& slice);

  // How many chunks are touched, and how many values they hold.
  int64_t size() const { return size_; }
  int64_t values() const { return values_; }

  // In rising order of chunk.
  Overlap operator[](int64_t i) const;

 private:
  // Along one axis: `count` elements from `first_in_slice` on lie in the chunk at `coordinate`.
  struct Piece {
    int64_t coordinate, first_in_chunk, first_in_slice, count;
  };

  const ChunkGrid& grid_;
  Dims strides_;
  std::vector<std::vector<Piece>> pieces_;
  int64_t size_ = 0, values_ = 0;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_CHUNK_COVER_H_
