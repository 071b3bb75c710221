#include "kernels/stream/chunk_cover.h"

#include <algorithm>

namespace tf_entropy {

ChunkCover::ChunkCover(const ChunkGrid& grid, const ResolvedSlice& slice) : grid_(grid) {
  if (NumElements(slice.dense_shape) == 0) return;
  size_ = values_ = 1;
  for (size_t axis = 0; axis < slice.dense_shape.size(); ++axis) {
    const int64_t size = slice.dense_shape[axis], stride = *slice.strides[axis];
    const int64_t chunk = grid.chunk_shape()[axis];
    std::vector<Piece>& pieces = pieces_.emplace_back();
    int64_t extent = 0;
    for (int64_t done = 0; done < size; done += pieces.back().count) {
      const int64_t place = *slice.begin[axis] + done * stride, within = place % chunk;
      const int64_t more = stride > 0 ? (chunk - 1 - within) / stride : within / -stride;
      pieces.push_back({place / chunk, within, done, std::min(1 + more, size - done)});
      extent += std::min(chunk, grid.shape()[axis] - (place - within));
    }
    if (stride < 0) std::reverse(pieces.begin(), pieces.end());
    strides_.push_back(stride);
    size_ *= pieces.size();
    values_ *= extent;
  }
}

Overlap ChunkCover::operator[](int64_t i) const {
  const int rank = pieces_.size();
  const Piece* picked[kMaxRank];
  for (int axis = rank - 1; axis >= 0; --axis) {
    picked[axis] = &pieces_[axis][i % pieces_[axis].size()];
    i /= pieces_[axis].size();
  }
  int64_t chunk = 0;
  for (int axis = 0; axis < rank; ++axis) {
    chunk = chunk * grid_.counts()[axis] + picked[axis]->coordinate;
  }
  Overlap overlap{chunk, grid_.BoxOf(chunk), {Dims(rank), Dims(rank)}, Dims(rank), strides_};
  for (int axis = 0; axis < rank; ++axis) {
    overlap.in_slice.origin[axis] = picked[axis]->first_in_slice;
    overlap.in_slice.shape[axis] = picked[axis]->count;
    overlap.first_in_chunk[axis] = picked[axis]->first_in_chunk;
  }
  return overlap;
}

View Overlap::Within(const View& chunk) const {
  View view = chunk.Crop({first_in_chunk, in_slice.shape});
  for (size_t axis = 0; axis < steps.size(); ++axis) view.strides[axis] *= steps[axis];
  return view;
}

}  // namespace tf_entropy
