#include "kernels/mixture/mixture.h"

#include <algorithm>
#include <cmath>

#include "kernels/base/cpu.h"
#include "kernels/base/platform.h"
#include "kernels/tensor/broadcast.h"

namespace tf_entropy {
namespace {

const MixturePasses& NarrowPasses() { return TE_IF_AVX2(kAvx2MixturePasses, kPlainMixturePasses); }

const MixturePasses& WidestPasses() { return TE_IF_AVX512(kAvx512MixturePasses, NarrowPasses()); }

// The normal distribution's mass above z is close to 1/2 * (1 + z * P(z))^-32. This P is fitted to
// the code length, and loses 1.3e-6 bits a value. At 6 scales a bin has about one count.
constexpr TailCurve kGaussianTail = {{8.588598e-05f, 9.51532e-04f, 1.06664e-02f, 2.483506e-02f},
                                     /*largest_z=*/8,
                                     /*offset=*/1,
                                     /*window_scales=*/6};

// The logistic's is 1 / (1 + e^z), and z * P(z) is the series of e^(z/32) - 1. One value in 80,000
// lies past 12 scales: a wider window would save next to nothing, and slow every search.
constexpr TailCurve kLogisticTail = {{1.0f / 25165824, 1.0f / 196608, 1.0f / 2048, 1.0f / 32},
                                     /*largest_z=*/24,
                                     /*offset=*/2,
                                     /*window_scales=*/12};

constexpr float kLeastScale = 1e-3f, kGreatestScale = 1e6f;

Dims WithAxis(Dims shape) {
  shape.push_back(1);
  return shape;
}

}  // namespace

Result<Dims> MixtureShape(const MixtureModel& model, const Dims& y_shape) {
  if (!(model.min_scale >= kLeastScale && model.min_scale <= model.max_scale &&
        model.max_scale <= kGreatestScale)) {
    return InvalidArgument("min_scale and max_scale must be in order and within 0.001 to 1e6, not ",
                           model.min_scale, " and ", model.max_scale);
  }
  if (const auto& range = model.value_range; range && !((*range)[0] < (*range)[1])) {
    return InvalidArgument("value_range must be (low, high) with low < high, not (", (*range)[0],
                           ", ", (*range)[1], ")");
  }
  const Dims step_shape = WithAxis(model.step ? model.step->shape : Dims());
  PartialShape shape = WithAxis(y_shape);
  for (const Dims* other :
       {&model.scale.shape, &model.loc.shape, &model.weights.shape, &step_shape}) {
    if (shape) shape = BroadcastShapes(*shape, *other);
  }
  if (!shape) {
    return InvalidArgument("these shapes do not broadcast together: y ", FormatDims(y_shape),
                           model.step ? Concat(" and step ", FormatDims(model.step->shape)) : "",
                           " with a last axis for the components, scale ",
                           FormatDims(model.scale.shape), ", loc ", FormatDims(model.loc.shape),
                           ", weights ", FormatDims(model.weights.shape));
  }
  if (shape->back() == 0 || shape->back() > kMaxMixtureComponents) {
    return InvalidArgument("the last axis of scale, loc and weights has ", shape->back(),
                           " components, but must have 1 to ", kMaxMixtureComponents);
  }
  TE_RETURN_IF_ERROR(CheckedNumElements(*shape, "the broadcast shape").status());
  return *shape;
}

MixtureReader::MixtureReader(const MixtureModel& model, const Dims& shape)
    : model_(model),
      passes_(WidestPasses()),
      narrow_passes_(NarrowPasses()),
      scale_(model.scale, shape, shape.back()),
      loc_(model.loc, shape, shape.back()),
      weights_(model.weights, shape, shape.back()),
      components_(shape.back()) {
  const Dims value_shape(shape.begin(), shape.end() - 1);
  if (model.step && model.step->type == DType::kFloat32) step_.emplace(*model.step, value_shape);
  if (model.step && !step_) wide_step_.emplace(*model.step, value_shape);
  if (model.where) where_.emplace(*model.where, value_shape);
  std::fill_n(narrowed_step_, kMixtureBlockSize, 1.0f);
  block_.components = components_.data();
  block_.component_count = components_.size();
  block_.tail = model.kind == MixtureKind::kGaussian ? kGaussianTail : kLogisticTail;
}

Status MixtureReader::Load(int64_t begin, int size) {
  coded_.begin = begin;
  coded_.size = coded_.count = size;
  if (where_) coded_.Restrict(where_->Read(coded_));
  if (coded_.count == 0) return {};
  const auto [low, high] = model_.value_range.value_or(std::array<float, 2>());
  const MixtureRows rows = {scale_.Read(coded_),
                            loc_.Read(coded_),
                            weights_.Read(coded_),
                            ReadSteps(),
                            model_.min_scale,
                            model_.max_scale,
                            model_.value_range.has_value(),
                            low,
                            high};
  return passes_.prepare(rows, coded_.count, block_) ? Status() : ExplainBadParameters(rows);
}

const float* MixtureReader::ReadSteps() {
  if (!wide_step_) return step_ ? step_->Read(coded_) : nullptr;
  std::copy_n(wide_step_->Read(coded_), coded_.count, narrowed_step_);
  std::fill_n(narrowed_step_ + coded_.count, kMixturePadding, 1.0f);
  return narrowed_step_;
}

// The vector loop tells only that something is wrong.
Status MixtureReader::ExplainBadParameters(const MixtureRows& rows) const {
  const int width = block_.component_count;
  for (int i = 0; i < coded_.count; ++i) {
    const int64_t position = coded_.At(i);
    if (rows.step != nullptr && !(rows.step[i] > 0 && std::isfinite(rows.step[i]))) {
      return InvalidArgument(
          "step", step_ ? step_->PlaceOf(position) : wide_step_->PlaceOf(position), " is ",
          rows.step[i], step_ ? "" : " in float32", "; it must be positive and finite");
    }
    float sum = 0;
    for (int k = 0; k < width; ++k) {
      const auto check = [&](const char* name, const CodedRows<float>& tensor, const float* row) {
        const float value = row[i * width + k];
        if (std::isfinite(value)) return Status();
        return InvalidArgument(name, tensor.PlaceOf(position, k), " is ", value,
                               "; it must be finite");
      };
      TE_RETURN_IF_ERROR(check("scale", scale_, rows.scale));
      TE_RETURN_IF_ERROR(check("loc", loc_, rows.loc));
      TE_RETURN_IF_ERROR(check("weights", weights_, rows.weights));
      const float weight = rows.weights[i * width + k];
      if (weight < 0) {
        return InvalidArgument("weights", weights_.PlaceOf(position, k), " is ", weight,
                               "; weights must not be negative, so apply a softmax to logits");
      }
      sum += weight;
    }
    if (sum == 0 || std::isinf(sum)) {
      return InvalidArgument("weights", weights_.PlaceOfRow(position), " sums to ", sum,
                             "; the sum must be positive and finite");
    }
  }
  return InvalidArgument("scale, loc, weights or step changed while it was being read");
}

}  // namespace tf_entropy
