#include "kernels/tensor/strided_slice.h"

#include <algorithm>
#include <cstdlib>

namespace tf_entropy {
namespace {

// What the slice takes of one input axis.
struct Cut {
  Bound begin, end, stride;
  int64_t size = kUnknownDim;
  bool whole = false;
};

Cut Consecutive(int64_t begin, int64_t size, int64_t dim) {
  return {begin, begin + size, 1, size, size == dim};
}

Cut WholeAxis(int64_t dim) {
  return dim == kUnknownDim ? Cut{0, {}, 1, kUnknownDim, true} : Consecutive(0, dim, dim);
}

Result<Cut> CutIndex(Bound index, int64_t dim, int axis) {
  if (dim == 0 && !index) return InvalidArgument("any index is out of range for empty axis ", axis);
  if (!index || dim == kUnknownDim) return Cut{{}, {}, 1, 1, dim == 1};
  TE_RETURN_IF_ERROR(CheckIndex(*index, dim, axis));
  return Consecutive(*index < 0 ? *index + dim : *index, 1, dim);
}

Cut CutRange(const Subscript& subscript, int position, int64_t dim) {
  const bool open_begin = HasBit(subscript.masks.begin, position);
  const bool open_end = HasBit(subscript.masks.end, position);
  const Bound stride = subscript.strides[position];
  if (dim == 0 || (dim == 1 && open_begin && open_end)) return WholeAxis(dim);
  if (!stride) return {};

  // An open bound is one that lies past that end of any axis.
  const bool forward = *stride > 0;
  const Bound begin = open_begin ? Bound(forward ? 0 : -1) : subscript.begin[position];
  const Bound end = open_end ? Bound(forward ? INT64_MAX : INT64_MIN) : subscript.end[position];
  if (dim == kUnknownDim && stride == 1 && begin == 0 && end == INT64_MAX) return WholeAxis(dim);
  if (!begin || !end) return {{}, {}, stride};
  if (dim == kUnknownDim) {
    const bool from_same_end = (*begin < 0) == (*end < 0);
    const bool empty = from_same_end && (forward ? *begin >= *end : *begin <= *end);
    return empty ? Consecutive(0, 0, dim) : Cut{{}, {}, stride};
  }

  const auto clip = [&](int64_t bound) {
    const int64_t lowest = forward ? 0 : -1;
    return std::clamp(bound < 0 ? bound + dim : bound, lowest, lowest + dim);
  };
  const int64_t first = clip(*begin), limit = clip(*end);
  const int64_t distance = forward ? limit - first : first - limit;
  if (distance <= 0) return Consecutive(0, 0, dim);
  const int64_t size = 1 + std::abs((distance - 1) / *stride);
  if (size == 1) return Consecutive(first, 1, dim);
  return {first, limit, stride, size, size == dim && forward};
}

void AddOutputAxis(ResolvedSlice& slice, int64_t size, int position, int input_axis) {
  slice.output_shape.push_back(size);
  slice.output_to_subscript.push_back(position);
  slice.output_to_input.push_back(input_axis);
}

void AddInputAxis(ResolvedSlice& slice, const Cut& cut, int position, bool kept) {
  const int axis = slice.dense_shape.size();
  slice.begin.push_back(cut.begin);
  slice.end.push_back(cut.end);
  slice.strides.push_back(cut.stride);
  slice.dense_shape.push_back(cut.size);
  slice.input_to_subscript.push_back(position);
  slice.input_to_output.push_back(kept ? static_cast<int>(slice.output_shape.size()) : kNoAxis);
  if (kept) AddOutputAxis(slice, cut.size, position, axis);
  slice.is_identity &= cut.whole;
  slice.has_unit_strides &= cut.stride == 1;
  slice.cuts_first_axis_only &= axis == 0 ? cut.stride == 1 : cut.whole;
}

}  // namespace

SubscriptEntry EntryAt(const SliceMasks& masks, int position) {
  if (HasBit(masks.ellipsis, position)) return SubscriptEntry::kEllipsis;
  if (HasBit(masks.new_axis, position)) return SubscriptEntry::kNewAxis;
  return HasBit(masks.shrink_axis, position) ? SubscriptEntry::kIndex : SubscriptEntry::kRange;
}

int CountEntries(const Subscript& subscript, SubscriptEntry entry) {
  int count = 0;
  for (size_t i = 0; i < subscript.begin.size(); ++i) count += EntryAt(subscript.masks, i) == entry;
  return count;
}

Status CheckIndex(int64_t index, int64_t dim, int axis) {
  if (dim == kUnknownDim || (index >= -dim && index < dim)) return {};
  return InvalidArgument("index ", index, " is out of range for axis ", axis, " of size ", dim);
}

Status CheckIndexCount(int count, const Dims& shape) {
  if (count <= static_cast<int>(shape.size())) return {};
  return InvalidArgument("too many indexes: the key has ", count, " for shape ", FormatDims(shape));
}

Status CheckSubscriptLength(int64_t length) {
  if (length <= kMaxSubscriptLength) return {};
  return InvalidArgument("the key has ", length, " entries; the limit is ", kMaxSubscriptLength);
}

Status CheckSubscript(const Subscript& subscript) {
  const size_t length = subscript.begin.size();
  if (subscript.end.size() != length || subscript.strides.size() != length) {
    return InvalidArgument("begin, end and strides must be equally long, but have ", length, ", ",
                           subscript.end.size(), " and ", subscript.strides.size(), " entries");
  }
  TE_RETURN_IF_ERROR(CheckSubscriptLength(length));
  if (CountEntries(subscript, SubscriptEntry::kEllipsis) > 1) {
    return InvalidArgument("a key can have only one ellipsis");
  }
  for (size_t i = 0; i < length; ++i) {
    const SubscriptEntry entry = EntryAt(subscript.masks, i);
    if ((entry == SubscriptEntry::kRange || entry == SubscriptEntry::kIndex) &&
        subscript.strides[i] == 0) {
      return InvalidArgument("strides[", i, "] is 0; a slice's step cannot be zero");
    }
  }
  return {};
}

Result<ResolvedSlice> ResolveSlice(const Dims& shape, const Subscript& subscript) {
  TE_RETURN_IF_ERROR(CheckSubscript(subscript));
  const int rank = shape.size();
  const int indexed = CountEntries(subscript, SubscriptEntry::kIndex) +
                      CountEntries(subscript, SubscriptEntry::kRange);
  TE_RETURN_IF_ERROR(CheckIndexCount(indexed, shape));

  ResolvedSlice slice;
  slice.input_shape = shape;
  int axis = 0;
  const auto take_whole_axes = [&](int count, int position) {
    for (; count > 0; --count) AddInputAxis(slice, WholeAxis(shape[axis++]), position, true);
  };
  for (int position = 0; position < static_cast<int>(subscript.begin.size()); ++position) {
    const SubscriptEntry entry = EntryAt(subscript.masks, position);
    const bool has_input = entry == SubscriptEntry::kIndex || entry == SubscriptEntry::kRange;
    const bool has_output = entry == SubscriptEntry::kNewAxis || entry == SubscriptEntry::kRange;
    slice.subscript_to_input.push_back(has_input ? axis : kNoAxis);
    slice.subscript_to_output.push_back(has_output ? static_cast<int>(slice.output_shape.size())
                                                   : kNoAxis);
    if (entry == SubscriptEntry::kEllipsis) {
      take_whole_axes(rank - indexed, position);
    } else if (entry == SubscriptEntry::kNewAxis) {
      AddOutputAxis(slice, 1, position, kNoAxis);
    } else if (entry == SubscriptEntry::kRange) {
      AddInputAxis(slice, CutRange(subscript, position, shape[axis++]), position, true);
    } else {
      TE_ASSIGN_OR_RETURN(const Cut cut, CutIndex(subscript.begin[position], shape[axis], axis));
      AddInputAxis(slice, cut, position, false);
      ++axis;
    }
  }
  take_whole_axes(rank - axis, kNoAxis);
  if (slice.output_shape.size() > kMaxRank) {
    return InvalidArgument("the slice has ", slice.output_shape.size(), " axes; the limit is ",
                           kMaxRank);
  }
  return slice;
}

Status CheckAssignable(const Dims& value_shape, const Dims& slice_shape) {
  int axis = static_cast<int>(slice_shape.size()) - static_cast<int>(value_shape.size());
  for (const int64_t size : value_shape) {
    const int64_t wanted = axis < 0 ? 1 : slice_shape[axis];
    if (size != 1 && size != wanted && size != kUnknownDim && wanted != kUnknownDim) {
      return InvalidArgument("value of shape ", FormatDims(value_shape),
                             " cannot be broadcast to the slice's shape ", FormatDims(slice_shape));
    }
    ++axis;
  }
  return {};
}

Result<Dims> AlignValue(const ResolvedSlice& slice, const Dims& value_shape) {
  TE_RETURN_IF_ERROR(CheckAssignable(value_shape, slice.output_shape));
  Dims aligned(slice.dense_shape.size(), 1);
  int axis = static_cast<int>(slice.output_shape.size()) - static_cast<int>(value_shape.size());
  for (const int64_t size : value_shape) {
    if (axis >= 0 && slice.output_to_input[axis] != kNoAxis) {
      aligned[slice.output_to_input[axis]] = size;
    }
    ++axis;
  }
  return aligned;
}

}  // namespace tf_entropy
