#include "kernels/stream/int_view.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <type_traits>

#include "kernels/base/vector_loop.h"

namespace tf_entropy {
namespace {

template <typename From>
bool InRange(From value, int64_t low, int64_t high) {
  if constexpr (std::is_same_v<From, uint64_t>) {
    return value <= static_cast<uint64_t>(high);
  } else {
    return value >= low && value <= high;
  }
}

// Converts all, and returns the first that is outside [low, high], or null.
template <typename From, typename To>
[[gnu::noinline]] const From* Convert(const From* __restrict from, int count, To* __restrict to,
                                      int64_t low, int64_t high) {
  using Limits = std::numeric_limits<From>;
  using Unsigned = std::make_unsigned_t<From>;
  if (InRange(Limits::min(), low, high) && InRange(Limits::max(), low, high)) {
    VectorLoop(count, [&](int64_t i) { to[i] = static_cast<To>(from[i]); });
    return nullptr;
  }
  // The sign bit of one of the two differences is set just for a value outside a range that covers
  // at most half of the type.
  const Unsigned first = InRange(Limits::min(), low, high) ? Limits::min() : low;
  const Unsigned last = InRange(Limits::max(), low, high) ? Limits::max() : high;
  Unsigned signs = 0;
  VectorLoop(count, [&](int64_t i) {
    const Unsigned value = from[i];
    signs |= (value - first) | (last - value);
    to[i] = static_cast<To>(from[i]);
  });
  if (signs >> (8 * sizeof(From) - 1) == 0) return nullptr;
  const From* outside =
      std::find_if(from, from + count, [&](From value) { return !InRange(value, low, high); });
  return outside == from + count ? nullptr : outside;
}

template <typename To>
To PeekAs(IntType type, const void* element) {
  return VisitType(type, [&](auto zero) {
    return static_cast<To>(*static_cast<const decltype(zero)*>(element));
  });
}

constexpr int64_t kInt32Min = std::numeric_limits<int32_t>::min();
constexpr int64_t kInt32Max = std::numeric_limits<int32_t>::max();

}  // namespace

const char* NameOf(IntType type) {
  constexpr const char* kNames[] = {"int8",  "uint8",  "int16", "uint16",
                                    "int32", "uint32", "int64", "uint64"};
  return kNames[static_cast<int>(type)];
}

IntView IntView::Dense(IntType type, const void* data, Dims shape) {
  Dims strides(shape.size());
  uint64_t stride = NumElements(shape) > 0;  // Zero if empty, so that no offset is ever added.
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) strides[axis] = stride;
  return {type, static_cast<char*>(const_cast<void*>(data)), std::move(shape), std::move(strides)};
}

IntView IntView::Crop(const Box& box) const {
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset += box.origin[axis] * strides[axis];
  return {type, data + offset * SizeOf(type), box.shape, strides};
}

IntView IntView::Item(int batch_dims, int64_t flat_index) const {
  int64_t offset = 0;
  for (int axis = batch_dims; axis-- > 0; flat_index /= shape[axis]) {
    offset += flat_index % shape[axis] * strides[axis];
  }
  return {type, data + offset * SizeOf(type), Dims(shape.begin() + batch_dims, shape.end()),
          Dims(strides.begin() + batch_dims, strides.end())};
}

Result<IntView> IntView::BroadcastTo(const Dims& target) const {
  TE_RETURN_IF_ERROR(CheckIndexesShape(shape, target));
  IntView view{type, data, target, Dims(target.size())};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) view.strides[target.size() - shape.size() + axis] = strides[axis];
  }
  return view;
}

Status CheckIndexesShape(const Dims& indexes, const Dims& values) {
  const auto fits = [](int64_t from, int64_t to) {
    return from == 1 || from == to || from == kUnknownDim || to == kUnknownDim;
  };
  if (indexes.size() <= values.size() &&
      std::equal(indexes.rbegin(), indexes.rend(), values.rbegin(), fits)) {
    return {};
  }
  return InvalidArgument("indexes of shape ", FormatDims(indexes),
                         " cannot be broadcast to values of shape ", FormatDims(values));
}

FlatView::FlatView(const IntView& view)
    : type_(view.type), data_(view.data), size_(NumElements(view.shape)) {
  for (size_t i = view.shape.size(); size_ > 0 && i-- > 0;) {
    const Axis axis{view.shape[i], view.strides[i]};
    if (axis.size == 1) continue;
    Axis* inner = innermost_first_.empty() ? nullptr : &innermost_first_.back();
    if (inner != nullptr && inner->size * inner->stride == axis.stride) {
      inner->size *= axis.size;
    } else {
      innermost_first_.push_back(axis);
    }
  }
  if (innermost_first_.empty()) innermost_first_.push_back({1, 1});
  contiguous_ = innermost_first_.size() == 1 && innermost_first_[0].stride == 1;
}

char* FlatView::At(int64_t i) const {
  if (contiguous_) return data_ + i * SizeOf(type_);
  int64_t offset = 0;
  for (const Axis& axis : innermost_first_) {
    offset += i % axis.size * axis.stride;
    i /= axis.size;
  }
  return data_ + offset * SizeOf(type_);
}

const void* FlatView::Upcoming(int64_t begin, const void* otherwise) const {
  const bool worth_it = contiguous_ && SizeOf(type_) >= 4;
  return worth_it && begin >= 0 && begin + kBlockSize <= size_ ? At(begin) : otherwise;
}

template <typename Element>
void FlatView::CopyRunsOf(int64_t begin, int count, bool to_view) {
  const Axis inner = innermost_first_[0];
  const Axis outer = innermost_first_.size() > 1 ? innermost_first_[1] : Axis{1, 0};
  auto* staged = reinterpret_cast<Element*>(staged_);
  // The two inner axes step; the rest are found by division once per plane.
  for (int64_t column = begin % inner.size, done = 0; done < count;) {
    auto* row = reinterpret_cast<Element*>(At(begin + done - column));
    int64_t rows = outer.size - (begin + done) / inner.size % outer.size;
    for (int64_t offset = 0; rows-- > 0 && done < count; offset += outer.stride, column = 0) {
      const int64_t run = std::min(inner.size - column, count - done);
      Element* first = row + offset + column * inner.stride;
      if (inner.stride == 1 && run >= 8) {
        to_view ? std::copy_n(staged + done, run, first) : std::copy_n(first, run, staged + done);
      } else if (to_view) {
        for (int64_t i = 0; i < run; ++i) first[i * inner.stride] = staged[done + i];
      } else {
        for (int64_t i = 0; i < run; ++i) staged[done + i] = first[i * inner.stride];
      }
      done += run;
    }
  }
}

void FlatView::CopyRuns(int64_t begin, int count, bool to_view) {
  VisitType(type_, [&](auto zero) {
    CopyRunsOf<std::make_unsigned_t<decltype(zero)>>(begin, count, to_view);
  });
}

const void* FlatView::Stage(int64_t begin, int count) {
  if (contiguous_) return At(begin);
  CopyRuns(begin, count, /*to_view=*/false);
  return staged_;
}

Result<const int32_t*> ValueReader::Read(int64_t begin, int count) {
  const void* staged = Stage(begin, count);
  if (type_ == IntType::kInt32) return static_cast<const int32_t*>(staged);
  return VisitType(type_, [&](auto zero) -> Result<const int32_t*> {
    const auto* from = static_cast<const decltype(zero)*>(staged);
    const auto* outside = Convert(from, count, block_, kInt32Min, kInt32Max);
    if (outside) return InvalidArgument("values holds ", *outside, ", which does not fit int32");
    return block_;
  });
}

int32_t ValueReader::Peek(int64_t i) const { return PeekAs<int32_t>(type_, At(i)); }

Result<const uint16_t*> IndexReader::Read(int64_t begin, int count, int limit) {
  const void* staged = Stage(begin, count);
  return VisitType(type_, [&](auto zero) -> Result<const uint16_t*> {
    const auto* from = static_cast<const decltype(zero)*>(staged);
    const auto* outside = Convert(from, count, block_, 0, limit - 1);
    if (!outside) return block_;
    return InvalidArgument("indexes holds ", *outside, ", but tables are numbered 0 to ",
                           limit - 1);
  });
}

uint16_t IndexReader::Peek(int64_t i) const { return PeekAs<uint16_t>(type_, At(i)); }

int32_t* ValueWriter::Block(int64_t begin) {
  return direct() ? reinterpret_cast<int32_t*>(At(begin)) : block_;
}

Status ValueWriter::Commit(int64_t begin, int count) {
  if (direct()) return {};
  const int32_t* outside = VisitType(type_, [&](auto zero) {
    using To = decltype(zero);
    constexpr int64_t kHighest = std::min<uint64_t>(std::numeric_limits<To>::max(), kInt32Max);
    To* to = reinterpret_cast<To*>(contiguous_ ? At(begin) : staged_);
    return Convert(block_, count, to, std::numeric_limits<To>::min(), kHighest);
  });
  if (outside) {
    return InvalidArgument("dtype ", NameOf(type_), " is too narrow: the stream holds ", *outside);
  }
  if (!contiguous_) CopyRuns(begin, count, /*to_view=*/true);
  return {};
}

}  // namespace tf_entropy
