#include "kernels/tensor/blocks.h"

#include <algorithm>
#include <type_traits>

#include "kernels/base/cpu.h"
#include "kernels/tensor/convert_impl.h"

namespace tf_entropy {
namespace {

const Conversions& ActiveConversions() {
#if defined(__x86_64__)
  if (UseAvx2()) return kAvx2Conversions;
#endif
  return kConversions;
}

// For an error: the first of these values that is outside [low, high], as text.
std::string FirstOutside(DType type, const void* values, int count, int64_t low, int64_t high) {
  return VisitInteger(type, [&](auto zero) {
    const auto* first = static_cast<const decltype(zero)*>(values);
    return Concat(*std::find_if(first, first + count - 1,
                                [&](auto value) { return !InRange(value, low, high); }));
  });
}

template <typename To>
To PeekAs(DType type, const void* element) {
  return VisitInteger(type, [&](auto zero) {
    return static_cast<To>(*static_cast<const decltype(zero)*>(element));
  });
}

}  // namespace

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

FlatView::FlatView(const View& view)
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
  VisitInteger(type_, [&](auto zero) {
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
  if (type_ == DType::kInt32) return static_cast<const int32_t*>(staged);
  if (ActiveConversions().to_values(type_, staged, count, block_)) return block_;
  return InvalidArgument("values holds ", FirstOutside(type_, staged, count, INT32_MIN, INT32_MAX),
                         ", which does not fit int32");
}

int32_t ValueReader::Peek(int64_t i) const { return PeekAs<int32_t>(type_, At(i)); }

Result<const uint16_t*> IndexReader::Read(int64_t begin, int count, int limit) {
  const void* staged = Stage(begin, count);
  if (ActiveConversions().to_indexes(type_, staged, count, limit, block_)) return block_;
  return InvalidArgument("indexes holds ", FirstOutside(type_, staged, count, 0, limit - 1),
                         ", but tables are numbered 0 to ", limit - 1);
}

uint16_t IndexReader::Peek(int64_t i) const { return PeekAs<uint16_t>(type_, At(i)); }

int32_t* ValueWriter::Block(int64_t begin) {
  return direct() ? reinterpret_cast<int32_t*>(At(begin)) : block_;
}

Status ValueWriter::Commit(int64_t begin, int count) {
  if (direct()) return {};
  if (!ActiveConversions().from_values(block_, count, type_, contiguous_ ? At(begin) : staged_)) {
    const std::string outside = VisitInteger(type_, [&](auto zero) {
      using To = decltype(zero);
      return FirstOutside(DType::kInt32, block_, count, kLowest<To>, kHighestValue<To>);
    });
    return InvalidArgument("dtype ", NameOf(type_), " is too narrow: the stream holds ", outside);
  }
  if (!contiguous_) CopyRuns(begin, count, /*to_view=*/true);
  return {};
}

}  // namespace tf_entropy
