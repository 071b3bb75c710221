#ifndef TF_ENTROPY_KERNELS_TENSOR_VIEW_H_
#define TF_ENTROPY_KERNELS_TENSOR_VIEW_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "kernels/base/status.h"
#include "kernels/tensor/dims.h"
#include "kernels/tensor/dtype.h"

namespace tf_entropy {

struct Box {
  Dims origin;
  Dims shape;
};

// Someone else's tensor, input or output, in any layout. Element (i, j, ...) lies
// i * strides[0] + j * strides[1] + ... elements from `data`, and is aligned for its type.
struct View {
  // Row-major.
  static View Dense(DType type, const void* data, Dims shape);

  int64_t size() const { return NumElements(shape); }
  // Whether the elements lie side by side, in row-major order.
  bool contiguous() const {
    uint64_t dense = 1;
    bool matches = true;
    for (size_t axis = shape.size(); axis-- > 0; dense *= shape[axis])
      matches &= shape[axis] == 1 || static_cast<uint64_t>(strides[axis]) == dense;
    return matches || dense == 0;
  }
  // The same bits as another type of that size.
  View As(DType other) const { return {other, data, shape, strides}; }

  View Crop(const Box& box) const;
  // By NumPy's rule. The shapes must pass CheckBroadcast.
  View BroadcastTo(const Dims& target) const;
  // The same, with an error that calls this view `name` and the target `target_name`.
  Result<View> BroadcastTo(const Dims& target, std::string_view name,
                           std::string_view target_name) const;

  DType type = DType::kInt32;
  char* data = nullptr;
  Dims shape;
  Dims strides;  // Zero along an axis that is broadcast, and negative along one that is reversed.
};

using OptionalView = std::optional<View>;

// Those of a row-major tensor. All are zero if it is empty, so that no offset is ever added.
Dims DenseStrides(const Dims& shape);

struct Axis {
  int64_t size, stride;
};
using Axes = SmallVector<Axis, 3>;

// The fewest axes, innermost first and at least one, that visit the same elements in the same
// order.
Axes MergedAxes(const View& view);

// Of a dense tensor. Throws std::bad_alloc if no memory could hold it.
size_t SizeInBytes(DType type, Span<const int64_t> shape);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TENSOR_VIEW_H_
