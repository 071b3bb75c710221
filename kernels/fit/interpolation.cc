#include "kernels/fit/interpolation.h"

#include <algorithm>
#include <cmath>

#include "kernels/tensor/blocks.h"

namespace tf_entropy {
namespace {

const FixedPointLoops& LoopsFor(const View& values) {
  return ActivePlanLoops().floats[values.type == DType::kFloat64];
}

// What is left of a tensor after some halvings, which take the axes in turn.
class Level {
 public:
  Level(const Dims& shape, const Prediction& prediction)
      : shape_(shape),
        axes_(&prediction.axes),
        radius_(prediction.interpolation->radius),
        least_radius_(radius_ / 2) {
    while (halves() && shape_[axis()] == 1) NextTurn();
  }

  int64_t size() const { return NumElements(shape_); }
  // Many values are predicted from each coarse one, so those are held closer.
  int radius() const { return radius_; }
  bool halves() const {
    return std::any_of(axes_->begin(), axes_->end(),
                       [&](int64_t axis) { return shape_[axis] > 1; });
  }

  Halving halving() const {
    const int64_t outer = NumElements(Span<const int64_t>(shape_).subspan(0, axis()));
    return {outer, shape_[axis()], size() / outer / shape_[axis()]};
  }

  Level Evens() const {
    Level evens = *this;
    evens.shape_[axis()] = (shape_[axis()] + 1) / 2;
    while (evens.halves()) {
      evens.NextTurn();
      if (evens.shape_[evens.axis()] > 1) break;
    }
    return evens;
  }

 private:
  int axis() const { return (*axes_)[turn_]; }
  void NextTurn() {
    turn_ = (turn_ + 1) % axes_->size();
    if (turn_ == 0) radius_ = std::max(radius_ * 4 / 5, least_radius_);
  }

  Dims shape_;
  const Dims* axes_;
  int radius_, least_radius_;
  size_t turn_ = 0;
};

// Leaves the decoded values in `whole`. If `found` is not null, that is `residuals`, which are
// first found from the values there. `halves` is as large, and the two swap roles at each level.
void Code(const Level& level, int32_t* whole, int32_t* halves, const int32_t* residuals,
          int32_t* found) {
  const PlanLoops& loops = ActivePlanLoops();
  const auto settle = [&](int64_t begin, const int32_t* predictions, int32_t* values) {
    const int64_t count = level.size() - begin;
    if (found) loops.count_steps(values, predictions, count, level.radius(), found + begin);
    loops.take_steps(residuals + begin, predictions, count, level.radius(), values);
  };
  if (!level.halves()) {
    std::fill_n(halves, level.size(), 0);
    return settle(0, halves, whole);
  }
  const Level evens = level.Evens();
  if (found) loops.separate(whole, level.halving(), halves);
  Code(evens, halves, whole, residuals, found);
  loops.interpolate(halves, level.halving(), whole);
  settle(evens.size(), whole, halves + evens.size());
  loops.interleave(halves, level.halving(), whole);
}

}  // namespace

std::optional<Interpolation> InterpolationFor(const View& values, double tolerance) {
  constexpr int kFloatBits = 24, kRadiusBits = 7, kLeastRadius = 8;
  if (values.type != DType::kFloat32 && values.type != DType::kFloat64) return std::nullopt;
  BlockAccess access(values);
  double reach = 0;
  for (int64_t begin = 0; begin < access.size(); begin += kBlockSize) {
    const int count = BlockCount(begin, access.size());
    const double largest = LoopsFor(values).largest_magnitude(access.Read(begin, count), count);
    if (!std::isfinite(largest + tolerance)) return std::nullopt;
    reach = std::max(reach, largest + tolerance);
  }
  // Every multiple within reach is a float32. Cutting a value to a multiple takes up to one more.
  const int exponent =
      std::max(std::ilogb(tolerance) - kRadiusBits, std::ilogb(reach) + 1 - kFloatBits);
  const int radius = static_cast<int>(std::ldexp(tolerance, -exponent)) - 1;
  if (radius < kLeastRadius || !Interpolation::Suits(values.type, exponent)) return std::nullopt;
  return Interpolation{exponent, radius};
}

void Interpolate(const View& values, const Prediction& prediction, int32_t* residuals) {
  BlockAccess access(values);
  const int64_t size = access.size();
  Scratch memory;
  int32_t* const fixed = memory.Get<int32_t>(2 * size);
  const double factor = std::ldexp(1.0, -prediction.interpolation->exponent);
  for (int64_t begin = 0; begin < size; begin += kBlockSize) {
    const int count = BlockCount(begin, size);
    LoopsFor(values).to_fixed(access.Read(begin, count), count, factor, fixed + begin);
  }
  Code(Level(values.shape, prediction), fixed, fixed + size, residuals, residuals);
}

void RestoreInterpolated(const int32_t* residuals, const Prediction& prediction,
                         const View& values) {
  BlockAccess access(values);
  const int64_t size = access.size();
  Scratch memory;
  int32_t* const fixed = memory.Get<int32_t>(2 * size);
  Code(Level(values.shape, prediction), fixed, fixed + size, residuals, nullptr);
  const double factor = std::ldexp(1.0, prediction.interpolation->exponent);
  for (int64_t begin = 0; begin < size; begin += kBlockSize) {
    const int count = BlockCount(begin, size);
    LoopsFor(values).to_floats(fixed + begin, count, factor, access.Room(begin));
    access.Commit(begin, count);
  }
}

}  // namespace tf_entropy
