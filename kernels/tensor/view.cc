#include "kernels/tensor/view.h"

#include <utility>

#include "kernels/tensor/broadcast.h"

namespace tf_entropy {

Dims DenseStrides(const Dims& shape) {
  Dims strides(shape.size());
  uint64_t stride = NumElements(shape) > 0;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) strides[axis] = stride;
  return strides;
}

View View::Dense(DType type, const void* data, Dims shape) {
  Dims strides = DenseStrides(shape);
  return {type, static_cast<char*>(const_cast<void*>(data)), std::move(shape), std::move(strides)};
}

View View::Crop(const Box& box) const {
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset += box.origin[axis] * strides[axis];
  return {type, data + offset * SizeOf(type), box.shape, strides};
}

View View::BroadcastTo(const Dims& target) const {
  View view{type, data, target, Dims(target.size())};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) view.strides[target.size() - shape.size() + axis] = strides[axis];
  }
  return view;
}

Result<View> View::BroadcastTo(const Dims& target, std::string_view name,
                               std::string_view target_name) const {
  if (shape == target) return *this;
  TE_RETURN_IF_ERROR(CheckOperandShape(shape, name, target, target_name));
  return BroadcastTo(target);
}

Axes MergedAxes(const View& view) {
  Axes axes;
  for (size_t i = view.size() > 0 ? view.shape.size() : 0; i-- > 0;) {
    const Axis axis{view.shape[i], view.strides[i]};
    if (axis.size == 1) continue;
    if (!axes.empty() && axes.back().size * axes.back().stride == axis.stride) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.push_back({1, 1});
  return axes;
}

size_t SizeInBytes(DType type, Span<const int64_t> shape) {
  ptrdiff_t size = 0;
  if (MultiplyOverflows(NumElements(shape), SizeOf(type), &size)) throw std::bad_alloc();
  return size;
}

}  // namespace tf_entropy
