#include "kernels/fit/interpolation.h"

#include <algorithm>
#include <cmath>

#include "kernels/tensor/blocks.h"

namespace tf_entropy {
namespace {

const FixedPointLoops& LoopsFor(DType type) {
  return ActivePlanLoops().floats[type == DType::kFloat64];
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

  int axis() const { return (*axes_)[turn_]; }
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
  void NextTurn() {
    turn_ = (turn_ + 1) % axes_->size();
    if (turn_ == 0) radius_ = std::max(radius_ * 4 / 5, least_radius_);
  }

  Dims shape_;
  const Dims* axes_;
  int radius_, least_radius_;
  size_t turn_ = 0;
};

// Room for a level's values, and for those at its even and its odd places.
struct Rooms {
  int32_t *whole, *evens, *odds;
};

// Leaves the decoded values in rooms.whole. If `found` is not null, that is `residuals`, which are
// first found from the values there.
void Code(const Level& level, Rooms rooms, const int32_t* residuals, int32_t* found) {
  const PlanLoops& loops = ActivePlanLoops();
  const auto settle = [&](int64_t begin, int32_t* predictions) {
    const int64_t count = level.size() - begin;
    if (found) loops.count_steps(predictions, count, level.radius(), found + begin);
    loops.take_steps(residuals + begin, count, level.radius(), predictions);
  };
  if (!level.halves()) {
    if (found) std::copy_n(rooms.whole, level.size(), found);
    std::fill_n(rooms.whole, level.size(), 0);
    return settle(0, rooms.whole);
  }
  const Level evens = level.Evens();
  if (found) loops.separate(rooms.whole, level.halving(), rooms.evens, found + evens.size());
  Code(evens, {rooms.evens, rooms.whole, rooms.odds}, residuals, found);
  loops.interpolate(rooms.evens, level.halving(), rooms.odds);
  settle(evens.size(), rooms.odds);
  loops.interleave(rooms.evens, rooms.odds, level.halving(), rooms.whole);
}

// The even places along an axis, or from 1 the odd ones.
View EverySecond(View view, int axis, int first) {
  Box box = {Dims(view.shape.size()), view.shape};
  box.origin[axis] = first;
  box.shape[axis] = (view.shape[axis] - first + 1) / 2;
  view = view.Crop(box);
  view.strides[axis] *= 2;
  return view;
}

// The values from `begin` up to `end`, as multiples of 2^exponent.
void ReadFixed(BlockAccess& values, int64_t begin, int64_t end, int exponent, int32_t* fixed) {
  const double factor = std::ldexp(1.0, -exponent);
  for (int64_t place = begin; place < end; place += kBlockSize) {
    const int count = BlockCount(place, end);
    LoopsFor(values.type())
        .to_fixed(values.Read(place, count), count, factor, fixed + (place - begin));
  }
}

void WriteFixed(const int32_t* fixed, int exponent, const View& values) {
  BlockAccess access(values);
  const double factor = std::ldexp(1.0, exponent);
  for (int64_t begin = 0; begin < access.size(); begin += kBlockSize) {
    const int count = BlockCount(begin, access.size());
    LoopsFor(values.type).to_floats(fixed + begin, count, factor, access.Room(begin));
    access.Commit(begin, count);
  }
}

}  // namespace

std::optional<Interpolation> InterpolationFor(const View& values, double tolerance) {
  constexpr int kFloatBits = 24, kRadiusBits = 7, kLeastRadius = 8;
  if (values.type != DType::kFloat32 && values.type != DType::kFloat64) return std::nullopt;
  BlockAccess access(values);
  double reach = 0;
  for (int64_t begin = 0; begin < access.size(); begin += kBlockSize) {
    const int count = BlockCount(begin, access.size());
    const double largest =
        LoopsFor(values.type).largest_magnitude(access.Read(begin, count), count);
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

// Nothing is predicted from the finest level, so its values are never decoded or held together.
// That keeps the working memory below the size of the residuals.
void Interpolate(const View& values, const Prediction& prediction, int32_t* residuals) {
  const int exponent = prediction.interpolation->exponent;
  const Level level(values.shape, prediction);
  Scratch memory;
  if (!level.halves()) {
    BlockAccess all(values);
    int32_t* const fixed = memory.Get<int32_t>(level.size());
    ReadFixed(all, 0, level.size(), exponent, fixed);
    return Code(level, {fixed, nullptr, nullptr}, residuals, residuals);
  }
  const Level coarse = level.Evens();
  BlockAccess evens(EverySecond(values, level.axis(), 0)),
      odds(EverySecond(values, level.axis(), 1));
  // The coarser levels work in the room of the finest one's residuals, if that holds both halves of
  // the next. No later level has more odd places than that one.
  const int64_t coarser = coarse.halves() ? coarse.Evens().size() : 0;
  const bool borrows = odds.size() == coarse.size();
  int32_t *const decoded = memory.Get<int32_t>(coarse.size() + (borrows ? 0 : coarser)),
                 *const finest = residuals + coarse.size();
  ReadFixed(evens, 0, evens.size(), exponent, decoded);
  Code(coarse,
       {decoded, borrows ? finest + coarse.size() - coarser : decoded + coarse.size(), finest},
       residuals, residuals);
  ActivePlanLoops().interpolate(decoded, level.halving(), finest);
  int32_t predictions[kBlockSize];
  for (int64_t begin = 0; begin < odds.size(); begin += kBlockSize) {
    const int count = BlockCount(begin, odds.size());
    std::copy_n(finest + begin, count, predictions);
    ReadFixed(odds, begin, begin + count, exponent, finest + begin);
    ActivePlanLoops().count_steps(predictions, count, level.radius(), finest + begin);
  }
}

// Each level's predictions take the place of the residuals that have been used, and the finest
// level is never held together.
void RestoreInterpolated(int32_t* residuals, const Prediction& prediction, const View& values) {
  const int exponent = prediction.interpolation->exponent;
  const Level level(values.shape, prediction), coarse = level.halves() ? level.Evens() : level;
  Scratch memory;
  int32_t* const decoded =
      memory.Get<int32_t>(coarse.size() + (coarse.halves() ? coarse.Evens().size() : 0));
  Code(coarse, {decoded, decoded + coarse.size(), residuals}, residuals, nullptr);
  if (!level.halves()) return WriteFixed(decoded, exponent, values);
  const PlanLoops& loops = ActivePlanLoops();
  loops.interpolate(decoded, level.halving(), residuals);
  loops.take_steps(residuals + coarse.size(), level.size() - coarse.size(), level.radius(),
                   residuals);
  WriteFixed(decoded, exponent, EverySecond(values, level.axis(), 0));
  WriteFixed(residuals, exponent, EverySecond(values, level.axis(), 1));
}

}  // namespace tf_entropy
