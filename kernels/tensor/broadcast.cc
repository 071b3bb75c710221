#include "kernels/tensor/broadcast.h"

#include "kernels/tensor/view.h"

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

Status CheckOperandShape(const PartialShape& source, std::string_view source_name,
                         const PartialShape& target, std::string_view target_name) {
  if (CheckBroadcast(source, "", target, "").ok()) return {};
  return InvalidArgument(source_name, " of shape ", FormatDims(*source), " cannot be broadcast to ",
                         target_name, " of shape ", FormatDims(*target));
}

std::optional<Dims> BroadcastShapes(const Dims& a, const Dims& b) {
  Dims both = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  int64_t* size = both.end() - shorter.size();
  for (const int64_t other : shorter) {
    if (*size == 1 || (*size == kUnknownDim && other != 1)) *size = other;
    if (other != *size++ && other != 1 && other != kUnknownDim) return std::nullopt;
  }
  return both;
}

BroadcastWalk::BroadcastWalk(const Dims& source, const Dims& target, int64_t begin, int64_t end)
    : target_(begin), end_(end) {
  if (begin >= end) return;
  const Axes axes = MergedAxes(View::Dense({}, nullptr, source).BroadcastTo(target));
  row_size_ = axes[0].size;
  step_ = row_size_ > 1 ? axes[0].stride : 0;
  column_ = begin % row_size_;
  int64_t rest = begin / row_size_;
  for (const Axis& axis : Span<const Axis>(axes).subspan(1)) {
    outer_axes_.push_back({axis.size, axis.stride, rest % axis.size});
    row_source_ += (rest % axis.size) * axis.stride;
    rest /= axis.size;
  }
}

}  // namespace tf_entropy
