#ifndef TF_ENTROPY_KERNELS_PORTABLE_OFFSETS_H_
#define TF_ENTROPY_KERNELS_PORTABLE_OFFSETS_H_

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "kernels/tensor/view.h"

namespace tf_entropy::portable {

struct Range {
  int64_t begin, size;
};

// Some axes of a tensor, taken as one: where each of their elements lies, in row-major order.
class Offsets {
 public:
  // Adds an axis inside those so far.
  Offsets& Append(int64_t size, int64_t stride) {
    count_ *= size;
    if (size == 1) return *this;
    if (inner_.size == 1 || inner_.stride == size * stride) {
      inner_ = {inner_.size * size, stride};
    } else {
      outer_.insert(outer_.begin(), inner_);
      inner_ = {size, stride};
    }
    return *this;
  }

  int64_t count() const { return count_; }
  const Axis& inner() const { return inner_; }
  bool consecutive() const { return outer_.empty() && inner_.stride == 1; }

  int64_t operator[](int64_t index) const {
    if (outer_.empty()) return index * inner_.stride;
    int64_t offset = (index % inner_.size) * inner_.stride;
    index /= inner_.size;
    for (const Axis& axis : outer_) {
      offset += (index % axis.size) * axis.stride;
      index /= axis.size;
    }
    return offset;
  }

  // Calls each(done, offset, size) for the parts of `range` that lie along the inner axis, with
  // `done` elements of the range before each.
  template <typename Each>
  void ForEachRun(Range range, Each each) const {
    const Axis next = outer_.empty() ? Axis{1, 0} : outer_[0];
    // The two inner axes step; the rest are found by division once per plane.
    for (int64_t done = 0; done < range.size;) {
      const int64_t index = range.begin + done;
      int64_t column = index % inner_.size, row = (*this)[index - column];
      int64_t rows = next.size - index / inner_.size % next.size;
      for (; rows > 0 && done < range.size; --rows, row += next.stride, column = 0) {
        const int64_t size = std::min(range.size - done, inner_.size - column);
        each(done, row + column * inner_.stride, size);
        done += size;
      }
    }
  }

  void List(Range range, int64_t* offsets) const {
    ForEachRun(range, [&](int64_t done, int64_t offset, int64_t size) {
      for (int64_t i = 0; i < size; ++i) offsets[done + i] = offset + i * inner_.stride;
    });
  }

 private:
  int64_t count_ = 1;
  Axis inner_ = {1, 1};
  Axes outer_;  // Innermost first.
};

inline int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Doubles what is written, since memcpy has vectors at every level of optimisation.
template <typename T>
void Fill(T value, int64_t count, T* to) {
  constexpr int64_t kDirect = 32;
  std::fill_n(to, std::min(count, kDirect), value);
  for (int64_t done = kDirect; done < count; done *= 2) {
    std::memcpy(to + done, to, std::min(done, count - done) * sizeof(T));
  }
}

// Calls function(T()) with the C++ type of a float32 or float64 view.
template <typename Function>
auto VisitReal(const View& view, Function function) {
  return view.type == DType::kFloat32 ? function(float()) : function(double());
}

template <typename T>
T* DataOf(const View& view) {
  return reinterpret_cast<T*>(view.data);
}

}  // namespace tf_entropy::portable

#endif  // TF_ENTROPY_KERNELS_PORTABLE_OFFSETS_H_
