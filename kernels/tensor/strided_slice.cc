#include "kernels/tensor/strided_slice.h"

#include <algorithm>
#include <cstdlib>

namespace tf_entropy {
namespace {

enum class Entry { kEllipsis, kNewAxis, kIndex, kRange };

bool HasBit(int64_t mask, int position) { return static_cast<uint64_t>(mask) >> position & 1; }

Entry EntryAt(const SliceMasks& masks, int position) {
  if (HasBit(masks.ellipsis, position)) return Entry::kEllipsis;
  if (HasBit(masks.new_axis, position)) return Entry::kNewAxis;
  return HasBit(masks.shrink_axis, position) ? Entry::kIndex : Entry::kRange;
}

int CountEntries(const SliceKey& key, Entry entry) {
  int count = 0;
  for (size_t i = 0; i < key.begin.size(); ++i) count += EntryAt(key.masks, i) == entry;
  return count;
}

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
  if (*index < -dim || *index >= dim) {
    return InvalidArgument("index ", *index, " is out of range for axis ", axis, " of size ", dim);
  }
  return Consecutive(*index < 0 ? *index + dim : *index, 1, dim);
}

Cut CutRange(const SliceKey& key, int position, int64_t dim) {
  const bool open_begin = HasBit(key.masks.begin, position);
  const bool open_end = HasBit(key.masks.end, position);
  const Bound stride = key.strides[position];
  if (dim == 0 || (dim == 1 && open_begin && open_end)) return WholeAxis(dim);
  if (!stride) return {};

  // An open bound is one that lies past that end of any axis.
  const bool forward = *stride > 0;
  const Bound begin = open_begin ? Bound(forward ? 0 : -1) : key.begin[position];
  const Bound end = open_end ? Bound(forward ? INT64_MAX : INT64_MIN) : key.end[position];
  if (dim == kUnknownDim && stride == 1 && begin == 0 && end == INT64_MAX) return WholeAxis(dim);
  if (!begin || !end) return {{}, {}, stride};
  if (dim == kUnknownDim) {
    const bool from_same_end = (*begin < 0) == (*end < 0);
    const bool empty = from_same_end && (forward ? *begin >= *end : *begin <= *end);
    return empty ? Consecutive(0, 0, dim) : Cut{{}, {}, stride};
  }

  const auto clip = [&](int64_t bound) {
    return std::clamp<int64_t>(bound < 0 ? bound + dim : bound, forward ? 0 : -1, dim - !forward);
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
  slice.output_to_key.push_back(position);
  slice.output_to_input.push_back(input_axis);
}

void AddInputAxis(ResolvedSlice& slice, const Cut& cut, int position, bool kept) {
  const int axis = slice.dense_shape.size();
  slice.begin.push_back(cut.begin);
  slice.end.push_back(cut.end);
  slice.strides.push_back(cut.stride);
  slice.dense_shape.push_back(cut.size);
  slice.input_to_key.push_back(position);
  slice.input_to_output.push_back(kept ? static_cast<int>(slice.output_shape.size()) : kNoAxis);
  if (kept) AddOutputAxis(slice, cut.size, position, axis);
  slice.is_identity &= cut.whole;
  slice.has_unit_strides &= cut.stride == 1;
  slice.cuts_first_axis_only &= axis == 0 ? cut.stride == 1 : cut.whole;
}

}  // namespace

Status CheckKeyLength(int64_t length) {
  if (length <= kMaxKeyLength) return {};
  return InvalidArgument("the key has ", length, " entries; the limit is ", kMaxKeyLength);
}

Status CheckKey(const SliceKey& key) {
  const size_t length = key.begin.size();
  if (key.end.size() != length || key.strides.size() != length) {
    return InvalidArgument("begin, end and strides must be equally long, but have ", length, ", ",
                           key.end.size(), " and ", key.strides.size(), " entries");
  }
  TE_RETURN_IF_ERROR(CheckKeyLength(length));
  if (CountEntries(key, Entry::kEllipsis) > 1) {
    return InvalidArgument("a key can have only one ellipsis");
  }
  for (size_t i = 0; i < length; ++i) {
    const Entry entry = EntryAt(key.masks, i);
    if ((entry == Entry::kRange || entry == Entry::kIndex) && key.strides[i] == 0) {
      return InvalidArgument("strides[", i, "] is 0; a slice's step cannot be zero");
    }
  }
  return {};
}

Result<ResolvedSlice> ResolveSlice(const Dims& shape, const SliceKey& key) {
  TE_RETURN_IF_ERROR(CheckKey(key));
  const int rank = shape.size();
  const int indexed = CountEntries(key, Entry::kIndex) + CountEntries(key, Entry::kRange);
  if (indexed > rank) {
    return InvalidArgument("too many indexes: the key has ", indexed, " for shape ",
                           FormatDims(shape));
  }

  ResolvedSlice slice;
  slice.input_shape = shape;
  int axis = 0;
  const auto take_whole_axes = [&](int count, int position) {
    for (; count > 0; --count) AddInputAxis(slice, WholeAxis(shape[axis++]), position, true);
  };
  for (int position = 0; position < static_cast<int>(key.begin.size()); ++position) {
    const Entry entry = EntryAt(key.masks, position);
    const bool has_input = entry == Entry::kIndex || entry == Entry::kRange;
    const bool has_output = entry == Entry::kNewAxis || entry == Entry::kRange;
    slice.key_to_input.push_back(has_input ? axis : kNoAxis);
    slice.key_to_output.push_back(has_output ? static_cast<int>(slice.output_shape.size())
                                             : kNoAxis);
    if (entry == Entry::kEllipsis) {
      take_whole_axes(rank - indexed, position);
    } else if (entry == Entry::kNewAxis) {
      AddOutputAxis(slice, 1, position, kNoAxis);
    } else if (entry == Entry::kRange) {
      AddInputAxis(slice, CutRange(key, position, shape[axis++]), position, true);
    } else {
      TE_ASSIGN_OR_RETURN(const Cut cut, CutIndex(key.begin[position], shape[axis], axis));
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

Result<Dims> AlignValue(const ResolvedSlice& slice, const Dims& value_shape) {
  Dims aligned(slice.dense_shape.size(), 1);
  int axis = static_cast<int>(slice.output_shape.size()) - static_cast<int>(value_shape.size());
  for (const int64_t size : value_shape) {
    const int64_t wanted = axis < 0 ? 1 : slice.output_shape[axis];
    if (size != 1 && size != wanted && size != kUnknownDim && wanted != kUnknownDim) {
      return InvalidArgument("value of shape ", FormatDims(value_shape),
                             " cannot be broadcast to the slice's shape ",
                             FormatDims(slice.output_shape));
    }
    if (axis >= 0 && slice.output_to_input[axis] != kNoAxis) {
      aligned[slice.output_to_input[axis]] = size;
    }
    ++axis;
  }
  return aligned;
}

}  // namespace tf_entropy
