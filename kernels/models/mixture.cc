#include "kernels/models/mixture.h"

#include <algorithm>
#include <cmath>

#include "kernels/base/cpu.h"
#include "kernels/base/platform.h"
#include "kernels/tensor/broadcast.h"

namespace tf_entropy {
namespace {

const MixturePasses& NarrowPasses() {
#if TE_X86
  if (UseAvx2()) return kAvx2MixturePasses;
#endif
  return kPortableMixturePasses;
}

const MixturePasses& WidestPasses() {
#if TE_X86
  if (ActiveIsa() == Isa::kAvx512) return kAvx512MixturePasses;
#endif
  return NarrowPasses();
}

Status CheckFinite(const MixtureOperand<float>& operand, const char* name) {
  for (int64_t i = 0; i < operand.values.size(); ++i) {
    if (!std::isfinite(operand.values[i])) {
      return InvalidArgument(name, FormatPlace(i, operand.shape), " is ", operand.values[i],
                             "; it must be finite");
    }
  }
  return {};
}

// The vector loop tells only that something is wrong.
Status ExplainBadParameters(const MixtureModel& model, int64_t components) {
  TE_RETURN_IF_ERROR(CheckFinite(model.scale, "scale"));
  TE_RETURN_IF_ERROR(CheckFinite(model.loc, "loc"));
  TE_RETURN_IF_ERROR(CheckFinite(model.weights, "weights"));
  const auto& [weights, shape] = model.weights;
  const Dims rows(shape.begin(), shape.end() - !shape.empty());
  const int64_t width = weights.size() / NumElements(rows);
  for (int64_t start = 0; start < weights.size(); start += width) {
    float sum = 0;
    for (int64_t k = 0; k < components; ++k) {
      const int64_t i = start + k % width;
      if (weights[i] < 0) {
        return InvalidArgument("weights", FormatPlace(i, shape), " is ", weights[i],
                               "; weights must not be negative, so apply a softmax to logits");
      }
      sum += weights[i];
    }
    if (sum == 0 || std::isinf(sum)) {
      return InvalidArgument("weights", FormatPlace(start / width, rows), " sums to ", sum,
                             "; the sum must be positive and finite");
    }
  }
  return InvalidArgument("scale, loc or weights changed while it was being read");
}

}  // namespace

Result<Dims> MixtureShape(const MixtureModel& model, const Dims& y_shape) {
  if (!(model.min_scale >= 1e-3f && model.min_scale <= model.max_scale &&
        model.max_scale <= 1e6f)) {
    return InvalidArgument("min_scale and max_scale must be in order and within 0.001 to 1e6, not ",
                           model.min_scale, " and ", model.max_scale);
  }
  Dims shape = y_shape;
  shape.push_back(1);
  for (const Dims* other : {&model.scale.shape, &model.loc.shape, &model.weights.shape}) {
    while (other->size() > shape.size()) shape.insert(shape.begin(), 1);
    auto size = shape.end() - other->size();
    for (int64_t other_size : *other) {
      if (*size == 1) *size = other_size;
      if (other_size != 1 && other_size != *size) {
        return InvalidArgument("these shapes do not broadcast together: y ", FormatDims(y_shape),
                               " and a last axis for the components, scale ",
                               FormatDims(model.scale.shape), ", loc ", FormatDims(model.loc.shape),
                               ", weights ", FormatDims(model.weights.shape));
      }
      ++size;
    }
  }
  if (shape.back() == 0 || shape.back() > kMaxMixtureComponents) {
    return InvalidArgument("the last axis of scale, loc and weights has ", shape.back(),
                           " components, but must have 1 to ", kMaxMixtureComponents);
  }
  TE_RETURN_IF_ERROR(CheckedNumElements(shape, "the broadcast shape").status());
  return shape;
}

MixtureReader::MixtureReader(const MixtureModel& model, const Dims& shape)
    : model_(model),
      shape_(shape),
      parameter_count_(NumElements(shape)),
      passes_(WidestPasses()),
      narrow_passes_(NarrowPasses()),
      components_(shape.back()) {
  block_.components = components_.data();
  block_.component_count = components_.size();
}

Status MixtureReader::Load(int64_t begin, int size) {
  const MixtureRows rows = {
      Rows(model_.scale, begin, size, scale_copy_), Rows(model_.loc, begin, size, loc_copy_),
      Rows(model_.weights, begin, size, weights_copy_), model_.min_scale, model_.max_scale};
  return passes_.prepare(rows, size, block_) ? Status()
                                             : ExplainBadParameters(model_, shape_.back());
}

const float* MixtureReader::Rows(const MixtureOperand<float>& operand, int64_t begin, int size,
                                 std::vector<float>& copy) const {
  const int64_t width = shape_.back(), first = begin * width, count = size * width;
  const int padding = -size & (kMixturePadding - 1);
  if (operand.values.size() == parameter_count_ && padding == 0) return &operand.values[first];
  copy.resize(kMixtureBlockSize * width);
  for (BroadcastWalk walk(operand.shape, shape_, first, first + count); walk.Next();) {
    const float* const from = &operand.values[walk.source()];
    float* const to = &copy[walk.target() - first];
    for (int64_t i = 0; i < walk.size(); ++i) to[i] = from[i * walk.step()];
  }
  std::fill_n(copy.begin() + count, padding * width, 1.0f);
  return copy.data();
}

}  // namespace tf_entropy
