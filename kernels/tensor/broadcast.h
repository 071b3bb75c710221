// Broadcasting one shape to another by NumPy's rule: axes align at the end, and each axis of the
// source equals the target's or is 1.

#ifndef TF_ENTROPY_KERNELS_TENSOR_BROADCAST_H_
#define TF_ENTROPY_KERNELS_TENSOR_BROADCAST_H_

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "kernels/base/status.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy {

// Passes whatever unknown ranks and dimensions could still make right.
Status CheckBroadcast(const PartialShape& source, std::string_view source_name,
                      const PartialShape& target, std::string_view target_name);

// The same, in the words that errors about the operands of a stream have had since the first
// release.
Status CheckOperandShape(const PartialShape& source, std::string_view source_name,
                         const PartialShape& target, std::string_view target_name);

// The shape that both broadcast to, if there is one. Dimensions may be unknown.
std::optional<Dims> BroadcastShapes(const Dims& a, const Dims& b);

// Walks the target in row-major order and says which source element goes with each. Neighbouring
// axes that both broadcast, or both don't, are merged, so runs are as long as they can be.
//
//   for (BroadcastWalk walk(source, target); walk.Next();)
//     for (int64_t i = 0; i < walk.size(); ++i)
//       out[walk.target() + i] = in[walk.source() + i * walk.step()];
class BroadcastWalk {
 public:
  // The shapes must be fully known and pass CheckBroadcast.
  BroadcastWalk(const Dims& source, const Dims& target)
      : BroadcastWalk(source, target, 0, NumElements(target)) {}

  // Visits only the target's elements from `begin` up to `end`.
  BroadcastWalk(const Dims& source, const Dims& target, int64_t begin, int64_t end);

  // Moves to the next run, the first on the first call. False when none is left.
  bool Next() {
    target_ += size_;
    if (target_ >= end_) return false;
    if (size_ > 0) StartNextRow();
    size_ = std::min(row_size_ - column_, end_ - target_);
    return true;
  }

  // Where the run starts in each flattened tensor, and its length.
  int64_t target() const { return target_; }
  int64_t source() const { return row_source_ + column_ * step_; }
  int64_t size() const { return size_; }

  // 0 if a run repeats one source element, 1 if it takes consecutive ones. The same for all runs.
  int64_t step() const { return step_; }

 private:
  struct Counter {
    int64_t size;
    int64_t source_stride;
    int64_t position;
  };

  void StartNextRow() {
    column_ = 0;
    for (Counter& axis : outer_axes_) {
      row_source_ += axis.source_stride;
      if (++axis.position < axis.size) return;
      row_source_ -= axis.size * axis.source_stride;
      axis.position = 0;
    }
  }

  // Innermost first. A row is the merged axis inside them all.
  SmallVector<Counter, 2> outer_axes_;
  int64_t row_size_ = 1;
  int64_t step_ = 0;
  int64_t row_source_ = 0;
  int64_t column_ = 0;
  int64_t target_;
  int64_t size_ = 0;
  int64_t end_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TENSOR_BROADCAST_H_
