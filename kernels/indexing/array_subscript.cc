#include "kernels/indexing/array_subscript.h"

#include <algorithm>

#include "kernels/base/platform.h"
#include "kernels/tensor/broadcast.h"

namespace tf_entropy {
namespace {

// A few small arrays can broadcast to more writes than would ever finish.
constexpr int64_t kMaxPickedElements = int64_t{1} << 36;

int64_t CountTrue(const IndexArray& mask) {
  constexpr int kGroup = 128;  // A fixed count vectorizes, and this one's sum fits a byte.
  const auto* bytes = static_cast<const uint8_t*>(*mask.data);
  const int64_t size = NumElements(mask.shape);
  int64_t count = 0, i = 0;
  for (; i + kGroup <= size; i += kGroup) {
    uint8_t sum = 0;
    for (int k = 0; k < kGroup; ++k) sum += bytes[i + k] != 0;
    count += sum;
  }
  for (; i < size; ++i) count += bytes[i] != 0;
  return count;
}

template <typename T>
Status CheckIndexes(const IndexArray& array, int64_t dim, int axis) {
  for (const T index : Span(static_cast<const T*>(*array.data), NumElements(array.shape))) {
    if (TE_UNLIKELY(index < -dim || index >= dim)) return CheckIndex(index, dim, axis);
  }
  return {};
}

// The length of the one axis that stands for those of `mask`, which begin at `axis`.
Result<int64_t> MergedDim(const IndexArray& mask, const Dims& shape, int axis) {
  const auto agree = [](int64_t a, int64_t b) {
    return a == b || a == kUnknownDim || b == kUnknownDim;
  };
  if (!std::equal(mask.shape.begin(), mask.shape.end(), shape.begin() + axis, agree)) {
    return InvalidArgument("a mask of shape ", FormatDims(mask.shape), " does not match shape ",
                           FormatDims(shape), " from axis ", axis);
  }
  return mask.data ? NumElements(mask.shape) : kUnknownDim;
}

Result<Dims> BroadcastTogether(const Dims& first, const Dims& second) {
  if (std::optional<Dims> both = BroadcastShapes(first, second)) return *std::move(both);
  return InvalidArgument("index arrays of shapes ", FormatDims(first), " and ", FormatDims(second),
                         " cannot be broadcast together");
}

bool MayBeEmpty(const Dims& shape) {
  return std::any_of(shape.begin(), shape.end(),
                     [](int64_t size) { return size == 0 || size == kUnknownDim; });
}

// `subscript.slice` with ":" at the arrays' positions.
Result<Subscript> WithWholeAxes(const ArraySubscript& subscript) {
  Subscript slice = subscript.slice;
  TE_RETURN_IF_ERROR(CheckSubscriptLength(slice.strides.size()));
  size_t count = 0;
  for (size_t position = 0; position < slice.strides.size(); ++position) {
    if (!HasBit(subscript.array_mask, position)) continue;
    slice.strides[position] = 1;
    ++count;
  }
  if (count == 0 || count != subscript.arrays.size()) {
    return InvalidArgument("array_mask marks ", count, " positions of the key for ",
                           subscript.arrays.size(),
                           " arrays; it must mark one for each, and not none");
  }
  slice.masks.begin |= subscript.array_mask;
  slice.masks.end |= subscript.array_mask;
  slice.masks.ellipsis &= ~subscript.array_mask;
  slice.masks.new_axis &= ~subscript.array_mask;
  slice.masks.shrink_axis &= ~subscript.array_mask;
  TE_RETURN_IF_ERROR(CheckSubscript(slice));
  return slice;
}

int AxesTaken(const IndexArray& array) { return array.is_mask() ? array.shape.size() : 1; }

struct MergedShape {
  Dims shape;
  std::vector<int> array_axes;  // Where each array's axes begin in the shape that was merged.
};

// Also checks the integers, while their axes still have the numbers that the caller knows.
Result<MergedShape> MergeMaskedAxes(const Dims& shape, const Subscript& slice,
                                    const ArraySubscript& subscript) {
  int indexed =
      CountEntries(slice, SubscriptEntry::kIndex) + CountEntries(slice, SubscriptEntry::kRange);
  for (const IndexArray& array : subscript.arrays) indexed += AxesTaken(array) - 1;
  TE_RETURN_IF_ERROR(CheckIndexCount(indexed, shape));

  MergedShape merged;
  int axis = 0;
  const auto keep_axes = [&](int count) {
    for (; count > 0; --count) merged.shape.push_back(shape[axis++]);
  };
  for (size_t position = 0; position < slice.begin.size(); ++position) {
    const SubscriptEntry entry = EntryAt(slice.masks, position);
    if (HasBit(subscript.array_mask, position)) {
      const IndexArray& array = subscript.arrays[merged.array_axes.size()];
      merged.array_axes.push_back(axis);
      if (array.is_mask()) {
        TE_ASSIGN_OR_RETURN(const int64_t dim, MergedDim(array, shape, axis));
        merged.shape.push_back(dim);
        axis += AxesTaken(array);
        continue;
      }
    } else if (entry == SubscriptEntry::kIndex && slice.begin[position]) {
      TE_RETURN_IF_ERROR(CheckIndex(*slice.begin[position], shape[axis], axis));
    }
    keep_axes(entry == SubscriptEntry::kEllipsis ? shape.size() - indexed
                                                 : entry != SubscriptEntry::kNewAxis);
  }
  keep_axes(shape.size() - axis);
  return merged;
}

// The picks go where the arrays and integers stand, or first if anything stands between those.
void PlacePicks(const Subscript& slice, int64_t array_mask, ResolvedPicks& picks) {
  std::vector<int> positions;
  for (size_t position = 0; position < slice.begin.size(); ++position) {
    if (HasBit(array_mask, position) || EntryAt(slice.masks, position) == SubscriptEntry::kIndex) {
      positions.push_back(position);
    }
  }
  const bool adjacent = positions.back() - positions.front() < static_cast<int>(positions.size());
  const int first_picked = picks.slice.input_to_output[picks.picked.front().axis];
  picks.picks_position = adjacent ? first_picked : 0;

  for (size_t axis = 0; axis < picks.slice.output_shape.size(); ++axis) {
    const int position = picks.slice.output_to_subscript[axis];
    if (position != kNoAxis && HasBit(array_mask, position)) continue;
    picks.kept_axes.push_back(axis);
    picks.output_shape.push_back(picks.slice.output_shape[axis]);
  }
  picks.output_shape.insert(picks.output_shape.begin() + picks.picks_position,
                            picks.picks_shape.begin(), picks.picks_shape.end());
}

}  // namespace

Result<ResolvedPicks> ResolvePicks(const Dims& shape, const ArraySubscript& subscript) {
  TE_ASSIGN_OR_RETURN(const Subscript slice, WithWholeAxes(subscript));
  TE_ASSIGN_OR_RETURN(const MergedShape merged, MergeMaskedAxes(shape, slice, subscript));
  ResolvedPicks picks;
  TE_ASSIGN_OR_RETURN(picks.slice, ResolveSlice(merged.shape, slice));
  for (size_t position = 0; position < slice.begin.size(); ++position) {
    if (!HasBit(subscript.array_mask, position)) continue;
    const IndexArray& array = subscript.arrays[picks.picked.size()];
    Dims own_shape = array.shape;
    if (array.is_mask()) own_shape = {array.data ? CountTrue(array) : kUnknownDim};
    TE_ASSIGN_OR_RETURN(picks.picks_shape, BroadcastTogether(picks.picks_shape, own_shape));
    picks.picked.push_back({array, own_shape, picks.slice.subscript_to_input[position]});
  }

  // As in NumPy, an index that broadcasts to nothing is never looked at.
  const bool may_pick_nothing = MayBeEmpty(picks.picks_shape);
  for (size_t i = 0; i < subscript.arrays.size() && !may_pick_nothing; ++i) {
    const IndexArray& array = subscript.arrays[i];
    const int axis = merged.array_axes[i];
    if (array.is_mask() || !array.data || shape[axis] == kUnknownDim) continue;
    const auto check = array.type == DType::kInt32 ? CheckIndexes<int32_t> : CheckIndexes<int64_t>;
    TE_RETURN_IF_ERROR(check(array, shape[axis], axis));
  }

  PlacePicks(slice, subscript.array_mask, picks);
  Dims known_sizes = picks.output_shape;
  std::replace(known_sizes.begin(), known_sizes.end(), kUnknownDim, int64_t{1});
  TE_ASSIGN_OR_RETURN(const int64_t count, CheckedNumElements(known_sizes, "the slice's shape"));
  if (count > kMaxPickedElements && !MayBeEmpty(picks.output_shape)) {
    return InvalidArgument("the key selects ", count, " values; the limit is 2^36");
  }
  return picks;
}

}  // namespace tf_entropy
