// NumPy's basic indexing, resolved against a shape. Shapes and bounds may be partly unknown, so
// the one rule serves shape inference and kernels.

#ifndef TF_ENTROPY_KERNELS_TENSOR_STRIDED_SLICE_H_
#define TF_ENTROPY_KERNELS_TENSOR_STRIDED_SLICE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/base/status.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy {

// Empty where the value is not known yet.
using Bound = std::optional<int64_t>;

// Bit i describes position i of the subscript, as in tf.strided_slice. Where bits meet, `ellipsis`
// overrides `new_axis`, which overrides `shrink_axis`, which overrides `begin` and `end`.
struct SliceMasks {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t ellipsis = 0;
  int64_t new_axis = 0;
  int64_t shrink_axis = 0;
};

// One bit of a mask for each.
inline constexpr int kMaxSubscriptLength = 64;

// A subscript as written: one entry for each integer, slice, ellipsis or new axis.
struct Subscript {
  std::vector<Bound> begin, end, strides;
  SliceMasks masks;
};

inline bool HasBit(int64_t mask, int position) {
  return (static_cast<uint64_t>(mask) >> position) & 1;
}

enum class SubscriptEntry { kEllipsis, kNewAxis, kIndex, kRange };

SubscriptEntry EntryAt(const SliceMasks& masks, int position);
int CountEntries(const Subscript& subscript, SubscriptEntry entry);

// In a map between positions and axes, stands where there is no counterpart.
inline constexpr int kNoAxis = -1;

struct ResolvedSlice {
  Dims input_shape;

  // For each input axis, the slice takes begin, begin + stride, ... and stops short of end, which
  // may be -1. An axis that gives at most one element has stride 1, and an empty one begins at 0.
  // All are known if the shape and the subscript are.
  std::vector<Bound> begin, end, strides;

  Dims dense_shape;   // One size for each input axis; 1 where an integer picks an element.
  Dims output_shape;  // With those axes removed and the new ones inserted.

  // An ellipsis maps to no axis, while each axis that it spans maps to it.
  std::vector<int> subscript_to_input, subscript_to_output;
  std::vector<int> input_to_subscript, input_to_output;
  std::vector<int> output_to_subscript, output_to_input;

  // Each is set only if it holds whatever the unknowns turn out to be.
  bool is_identity = true;           // Every element, in order.
  bool has_unit_strides = true;      // A box, in order.
  bool cuts_first_axis_only = true;  // Consecutive whole rows.
};

// Fails where NumPy does, as soon as the cause is known.
Result<ResolvedSlice> ResolveSlice(const Dims& shape, const Subscript& subscript);

// The checks of ResolveSlice that need no shape.
Status CheckSubscript(const Subscript& subscript);
Status CheckSubscriptLength(int64_t length);

// Those that do. `count` is the number of axes that the subscript indexes.
Status CheckIndex(int64_t index, int64_t dim, int axis);
Status CheckIndexCount(int count, const Dims& shape);

// A value must broadcast to the slice, though it may have more leading axes of size 1.
Status CheckAssignable(const Dims& value_shape, const Dims& slice_shape);

// Checks that, and returns the value's size along each input axis: 1 where it repeats.
Result<Dims> AlignValue(const ResolvedSlice& slice, const Dims& value_shape);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TENSOR_STRIDED_SLICE_H_
