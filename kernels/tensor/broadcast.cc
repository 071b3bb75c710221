#include "kernels/tensor/broadcast.h"

namespace tf_entropy {

Status CheckBroadcast(const PartialShape& source, std::string_view source_name,
                      const PartialShape& target, std::string_view target_name) {
  if (!source || !target) return {};
  const auto fits = [](int64_t from, int64_t to) {
    return from == to || from == 1 || from == kUnknownDim || to == kUnknownDim;
  };
  if (source->size() <= target->size() &&
      std::equal(source->rbegin(), source->rend(), target->rbegin(), fits)) {
    return {};
  }
  return InvalidArgument("cannot broadcast ", source_name, " of shape ", FormatDims(*source),
                         " to ", target_name, " of shape ", FormatDims(*target));
}

BroadcastWalk::BroadcastWalk(const Dims& source, const Dims& target, int64_t begin, int64_t end)
    : target_(begin), end_(end) {
  if (begin >= end) return;
  std::vector<Axis> axes;
  int64_t source_stride = 1;
  for (size_t back = 1; back <= target.size(); ++back) {
    const int64_t size = target[target.size() - back];
    if (size == 1) continue;
    const bool repeats = back > source.size() || source[source.size() - back] == 1;
    if (!axes.empty() && repeats == (axes.back().source_stride == 0)) {
      axes.back().size *= size;
    } else {
      axes.push_back({size, repeats ? 0 : source_stride, 0});
    }
    if (!repeats) source_stride *= size;
  }
  if (axes.empty()) return;

  row_size_ = axes.front().size;
  step_ = axes.front().source_stride;
  column_ = begin % row_size_;
  outer_axes_.assign(axes.begin() + 1, axes.end());
  int64_t rest = begin / row_size_;
  for (Axis& axis : outer_axes_) {
    axis.position = rest % axis.size;
    rest /= axis.size;
    row_source_ += axis.position * axis.source_stride;
  }
}

}  // namespace tf_entropy
