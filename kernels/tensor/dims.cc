#include "kernels/tensor/dims.h"

#include <algorithm>

namespace tf_entropy {

std::string FormatDims(Span<const int64_t> dims) {
  std::string text = "[";
  for (int64_t axis = 0; axis < dims.size(); ++axis) {
    if (axis > 0) text += ", ";
    text += dims[axis] == kUnknownDim ? "?" : std::to_string(dims[axis]);
  }
  return text + "]";
}

std::string FormatPlace(int64_t flat_index, Span<const int64_t> dims) {
  if (dims.empty()) return "";
  Dims place(dims.size());
  for (int64_t axis = dims.size() - 1; axis >= 0; --axis) {
    const int64_t size = std::max<int64_t>(dims[axis], 1);
    place[axis] = flat_index % size;
    flat_index /= size;
  }
  return FormatDims(place);
}

Result<int64_t> CheckedNumElements(Span<const int64_t> dims, std::string_view name) {
  if (dims.size() > kMaxRank) {
    return InvalidArgument(name, " has ", dims.size(), " axes; the limit is ", kMaxRank);
  }
  int64_t product = 1;
  for (int64_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] < 0) {
      return InvalidArgument(name, "[", axis, "] is ", dims[axis], "; a size cannot be negative");
    }
    if (MultiplyOverflows(product, std::max<int64_t>(dims[axis], 1), &product)) {
      return InvalidArgument(name, " ", FormatDims(dims), " has too many elements");
    }
  }
  return NumElements(dims);
}

Status CheckRowSplits(Span<const int64_t> row_splits, int64_t total) {
  if (!row_splits.empty() && row_splits.front() == 0 && row_splits.back() == total &&
      std::is_sorted(row_splits.begin(), row_splits.end())) {
    return {};
  }
  return InvalidArgument("row_splits must rise from 0 to ", total);
}

}  // namespace tf_entropy
