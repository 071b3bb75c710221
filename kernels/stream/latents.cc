#include "kernels/stream/latents.h"

#include <cmath>
#include <cstring>

#include "kernels/base/cpu.h"
#include "kernels/tensor/broadcast.h"

namespace tf_entropy {
namespace {

Status BadLatent() {
  return InvalidArgument("a number is out of range").Because(Status::kBadLatent);
}

// One number of an argument, for an error.
class Culprit {
 public:
  // Takes the one that is broadcast to element `i` of `shape`.
  Culprit(const char* name, const View& view, const Dims& shape, int64_t i) {
    const View numbering = View::Dense(view.type, nullptr, view.shape).BroadcastTo(shape);
    const char* address = BlockAccess(view.BroadcastTo(shape)).At(i);
    int64_t own = 0;
    for (size_t axis = shape.size(); axis-- > 0; i /= shape[axis]) {
      own += i % shape[axis] * numbering.strides[axis];
    }
    const auto read = [&](auto number) {
      std::memcpy(&number, address, sizeof(number));
      finite = std::isfinite(number);
      positive = number > 0 && std::isnormal(number);
      value = FormatNumber(number);
    };
    view.type == DType::kFloat64 ? read(0.0) : read(0.0f);
    text = Concat(name, FormatPlace(own, view.shape), " is ", value);
  }

  bool finite, positive;
  std::string value, text;
};

Status Explain(int64_t i, const Dims& shape, const OptionalView& y, const Latents& latents) {
  if (latents.step) {
    const Culprit step("step", *latents.step, shape, i);
    if (!step.positive) return InvalidArgument(step.text, "; it must be positive and finite");
  }
  for (const auto& [name, view] :
       {std::pair("scale", &latents.scale), {"y", &y}, {"loc", &latents.loc}}) {
    if (!*view) continue;
    const Culprit number(name, **view, shape, i);
    if (!number.finite) return InvalidArgument(number.text, "; it must be finite");
  }
  const auto value_of = [&](const OptionalView& view) {
    return Culprit("", *view, shape, i).value;
  };
  return InvalidArgument(Culprit("y", *y, shape, i).text, " and its loc is ",
                         latents.loc ? value_of(latents.loc) : "0", "; the difference",
                         latents.step ? ", in steps of " + value_of(latents.step) + "," : "",
                         " must fit int32");
}

// Calls each(blocks, begin, count) on every block, and explains a failure.
template <typename Each>
Status ForBlocks(const View& values, const OptionalView& y, const Latents& latents,
                 const Executor& executor, Each each) {
  constexpr int64_t kValuesPerTask = 16 * kBlockSize;
  Latents broadcast = latents;
  if (latents.loc) {
    TE_RETURN_IF_ERROR(
        CheckBroadcast(latents.loc->shape, "loc", values.shape, y ? "y" : "the decoded values"));
    broadcast.loc = latents.loc->BroadcastTo(values.shape);
  }
  const Status status =
      executor.TryRanges(values.size(), kValuesPerTask, [&](int64_t begin, int64_t end, int) {
        LatentBlocks blocks(values, broadcast);
        for (; begin < end; begin += kBlockSize)
          TE_RETURN_IF_ERROR(each(blocks, begin, BlockCount(begin, end)));
        return Status();
      });
  return status.ok() ? status : ExplainLatents(values.shape, y, latents);
}

}  // namespace

Result<Dims> LatentsShape(const Dims& y, const Latents& latents) {
  std::optional<Dims> shape = y;
  for (const OptionalView* view : {&latents.scale, &latents.loc, &latents.step}) {
    if (shape && *view) shape = BroadcastShapes(*shape, (*view)->shape);
  }
  if (shape) return *shape;
  std::string shapes = "y " + FormatDims(y);
  Latents::ForEachView(latents, [&](const char* name, const View& view) {
    if (view.type != DType::kBool) shapes += Concat(", ", name, " ", FormatDims(view.shape));
  });
  return InvalidArgument("these shapes do not broadcast together: ", shapes);
}

LatentBlocks::LatentBlocks(const View& y, const Latents& latents, const View* y_hat)
    : loops_(ActiveLatentLoops()), y_(y) {
  if (y_hat) y_hat_.emplace(*y_hat);
  if (latents.scale) {
    scale_.emplace(*latents.scale);
    low_bits_ = latents.ladder->low_bits();
    high_bits_ = latents.ladder->high_bits();
    last_index_ = latents.ladder->size() - 1;
  }
  if (latents.loc) loc_.emplace(*latents.loc);
  if (latents.step) step_.emplace(*latents.step);
  if (latents.where) where_.emplace(*latents.where);
}

const uint8_t* LatentBlocks::Where(int64_t begin, int count) {
  return where_ ? static_cast<const uint8_t*>(where_->Read(begin, count)) : nullptr;
}

LatentBlock LatentBlocks::Block(int64_t begin, int count, bool with_loc) {
  return {count, y_.type() == DType::kFloat64,
          with_loc && loc_ ? loc_->Read(begin, count) : nullptr,
          step_ ? step_->Read(begin, count) : nullptr, Where(begin, count)};
}

Status LatentBlocks::Marks(int64_t begin, int count, int32_t margin, uint16_t* marks) {
  const bool sound =
      loops_.find_marks(Block(begin, count, /*with_loc=*/false), scale_->Read(begin, count),
                        scale_->type() == DType::kFloat64, {low_bits_, high_bits_, margin}, marks);
  return sound ? Status() : BadLatent();
}

Result<uint16_t*> LatentBlocks::Indexes(int64_t begin, int count, const ScaleShifts& shifts) {
  uint16_t* indexes = indexes_.Get<uint16_t>(count);
  TE_RETURN_IF_ERROR(Marks(begin, count, 0, indexes));
  shifts.Apply(begin, {indexes, count}, last_index_);
  return indexes;
}

Result<const int32_t*> LatentBlocks::Round(int64_t begin, int count) {
  int32_t* symbols = symbols_.Get<int32_t>(count);
  if (!loops_.round(Block(begin, count, /*with_loc=*/true), y_.Read(begin, count), symbols))
    return BadLatent();
  return symbols;
}

Status LatentBlocks::Restore(int64_t begin, int count, const int32_t* symbols) {
  BlockAccess& y_hat = y_hat_ ? *y_hat_ : y_;
  if (!loops_.restore(Block(begin, count, /*with_loc=*/true), symbols, y_hat.Room(begin)))
    return BadLatent();
  y_hat.Commit(begin, count);
  return {};
}

void LatentBlocks::AddTo(Sketch& sketch, int64_t place, int64_t begin, int count,
                         const int32_t* symbols) {
  if (loc_ || step_) sketch.Add(place, Block(begin, count, /*with_loc=*/true), symbols);
}

Status FindScaleIndexes(const View& scale, ScaleLadder ladder, uint8_t* indexes,
                        const Executor& executor) {
  const auto find = [&](LatentBlocks& blocks, int64_t begin, int count) -> Status {
    TE_ASSIGN_OR_RETURN(const uint16_t* found, blocks.Indexes(begin, count));
    ConvertIntegers(DType::kUint16, found, count, DType::kUint8, indexes + begin, {0, UINT16_MAX});
    return {};
  };
  return ForBlocks(scale, std::nullopt, {ladder, scale}, executor, find);
}

Status RoundLatents(const View& y, const View& loc, int32_t* symbols, const Executor& executor) {
  const auto round = [&](LatentBlocks& blocks, int64_t begin, int count) -> Status {
    TE_ASSIGN_OR_RETURN(const int32_t* rounded, blocks.Round(begin, count));
    std::copy_n(rounded, count, symbols + begin);
    return {};
  };
  return ForBlocks(y, y, {{}, {}, loc}, executor, round);
}

Status RestoreLatents(const int32_t* symbols, const View& loc, const View& y_hat,
                      const Executor& executor) {
  const auto restore = [&](LatentBlocks& blocks, int64_t begin, int count) {
    return blocks.Restore(begin, count, symbols + begin);
  };
  return ForBlocks(y_hat, std::nullopt, {{}, {}, loc}, executor, restore);
}

Status ExplainLatents(const Dims& shape, const OptionalView& y, const Latents& latents) {
  const ScopedIeeeArithmetic ieee;
  Latents broadcast = latents;
  Latents::ForEachView(broadcast, [&](const char*, View& view) { view = view.BroadcastTo(shape); });
  // When decoding, y is taken to lie at its loc, so that only the parameters can be at fault.
  static constexpr double kZero = 0;
  const DType type = y              ? y->type
                     : latents.loc  ? latents.loc->type
                     : latents.step ? latents.step->type
                                    : DType::kFloat32;
  const View stand_in = y ? *y : latents.loc ? *latents.loc : View::Dense(type, &kZero, {});
  LatentBlocks blocks(stand_in.BroadcastTo(shape), broadcast);
  const auto sound = [&](int64_t begin, int count) {
    return (!blocks.has_scale() || blocks.Indexes(begin, count).ok()) &&
           blocks.Round(begin, count).ok();
  };
  for (int64_t begin = 0, size = NumElements(shape); begin < size; begin += kBlockSize) {
    if (sound(begin, BlockCount(begin, size))) continue;
    while (sound(begin, 1)) ++begin;
    return Explain(begin, shape, y, latents);
  }
  return BadLatent();
}

}  // namespace tf_entropy
