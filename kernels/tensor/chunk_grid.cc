#include "kernels/tensor/chunk_grid.h"

#include <algorithm>

namespace tf_entropy {
namespace {

int64_t DivideUp(int64_t a, int64_t b) { return a / b + (a % b != 0); }

// A chunk costs about 100 bytes, which is 0.1% of a million values at the lowest usual rates. An
// even number of chunks keeps two cores busy to the end.
constexpr int64_t kDefaultChunkValues = 1 << 20;

}  // namespace

Dims DefaultChunkShape(const Dims& shape, bool short_codes) {
  Dims chunk = WholeChunk(shape);
  const int64_t count = NumElements(shape);
  if (count < kDefaultChunkValues / 2) return chunk;
  constexpr int64_t kChunksToSpare = 16;
  const bool doubles = short_codes && count >= kChunksToSpare * kDefaultChunkValues;
  int64_t wanted = 2 * DivideUp(count, (doubles ? 4 : 2) * kDefaultChunkValues);
  for (size_t axis = 0; axis < shape.size() && wanted > 1; ++axis) {
    chunk[axis] = DivideUp(shape[axis], wanted);
    wanted = DivideUp(wanted, shape[axis]);
  }
  return chunk;
}

ChunkGrid::ChunkGrid(Dims shape, Dims chunk_shape)
    : shape_(std::move(shape)), chunk_shape_(std::move(chunk_shape)), counts_(shape_.size()) {
  std::transform(shape_.begin(), shape_.end(), chunk_shape_.begin(), counts_.begin(), DivideUp);
}

Box ChunkGrid::BoxOf(int64_t number) const {
  Box box{shape_, shape_};
  for (size_t axis = shape_.size(); axis-- > 0; number /= counts_[axis]) {
    box.origin[axis] = number % counts_[axis] * chunk_shape_[axis];
    box.shape[axis] = std::min(chunk_shape_[axis], shape_[axis] - box.origin[axis]);
  }
  return box;
}

int64_t ChunkGrid::ChunksPerTask() const {
  constexpr int64_t kValuesPerTask = 1 << 16, kMostChunksPerTask = 256;
  return std::clamp<int64_t>(kValuesPerTask / NumElements(chunk_shape_), 1, kMostChunksPerTask);
}

Dims WholeChunk(const Dims& shape) {
  Dims chunk = shape;
  std::replace(chunk.begin(), chunk.end(), 0, 1);
  return chunk;
}

Result<Dims> ResolveChunkShape(const Dims& shape, const Dims& requested) {
  if (requested.empty()) return DefaultChunkShape(shape, /*short_codes=*/false);
  if (requested.size() != shape.size()) {
    return InvalidArgument("chunk_shape ", FormatDims(requested),
                           " needs one entry for each axis of an item of shape ",
                           FormatDims(shape));
  }
  Dims chunk = WholeChunk(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (requested[axis] == -1 || (requested[axis] == 0 && shape[axis] == 0)) continue;
    if (requested[axis] < 1) {
      return InvalidArgument("chunk_shape[", axis, "] is ", requested[axis],
                             "; it must be positive, or left open for the whole axis");
    }
    chunk[axis] = std::min(chunk[axis], requested[axis]);
  }
  return chunk;
}

}  // namespace tf_entropy
