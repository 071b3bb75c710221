#include "kernels/fit/classes.h"

#include <algorithm>

#include "kernels/base/vector_loop.h"
#include "kernels/fit/tolerance.h"

namespace tf_entropy {

OptionalView PlaceClasses(const Context& context, const Box& box) {
  if (context.place_classes.empty()) return std::nullopt;
  Dims shape(box.shape.size(), 1);
  shape[context.place_axis] = box.shape[context.place_axis];
  const uint16_t* first = &context.place_classes[box.origin[context.place_axis]];
  return View::Dense(DType::kUint16, first, shape).BroadcastTo(box.shape);
}

ClassBlocks::ClassBlocks(const Context& context, int64_t size, int tables,
                         const OptionalView& places, const OptionalView& base)
    : context_(context),
      size_(size),
      tables_(tables),
      reach_(std::min(2 * context.row, size)),
      first_(-reach_) {
  constexpr int64_t kFewestRemembered = 1 << 20;
  if (context.by_index) {
    indexes_.emplace(*places);
  } else if (places) {
    places_.emplace(*places);
  }
  if (context.signal == Context::kBase) base_.emplace(*base);
  if (context.signal == Context::kGroup) memory_.resize(groups());
  if (context.signal == Context::kNeighbours)
    memory_.resize(reach_ + std::min(size, std::max(reach_, kFewestRemembered)));
}

int ClassBlocks::block_size() const {
  if (context_.signal != Context::kNeighbours) return kBlockSize;
  return std::min<int64_t>(kBlockSize, (context_.row - context_.column) & -kGroupSize);
}

void ClassBlocks::Remember(int64_t begin, int count, const uint32_t* symbols) {
  if (context_.signal != Context::kNeighbours) return;
  end_ = begin + count;
  if (end_ - first_ > static_cast<int64_t>(memory_.size())) {
    std::copy(Remembered(begin - reach_), Remembered(begin), memory_.begin());
    first_ = begin - reach_;
  }
  ActivePlanLoops().clamp_to_bytes(symbols, count, Remembered(begin));
}

int64_t ClassBlocks::FirstToRemember(int64_t begin) {
  if (context_.signal != Context::kNeighbours || (first_ <= begin - reach_ && begin <= end_))
    return begin;
  first_ = std::max(-reach_, begin - static_cast<int64_t>(memory_.size()));
  end_ = std::max<int64_t>(first_, 0);
  std::fill(Remembered(first_), Remembered(end_), 0);
  return end_;
}

const uint16_t* ClassBlocks::Tables(int64_t begin, int count) {
  if (tables_ == 1) return nullptr;
  const PlanLoops& loops = ActivePlanLoops();
  uint16_t* const classes = classes_.Get<uint16_t>(kBlockSize);
  uint16_t* const signals = signals_.Get<uint16_t>(kBlockSize);
  // This fails only if another thread has written to the indexes since they were checked.
  const Result<uint16_t*> indexes =
      indexes_ ? indexes_->Read(begin, count, context_.place_classes.size()) : nullptr;
  if (indexes.ok() && *indexes) {
    ClassesOfIndexes(context_, *indexes, count, classes);
  } else if (places_) {
    std::copy_n(static_cast<const uint16_t*>(places_->Read(begin, count)), count, classes);
  } else {
    std::fill_n(classes, count, 0);
  }
  if (context_.signal == Context::kGroup) {
    for (int i = 0; i < count; i += kGroupSize) {
      const uint16_t table = 1 + memory_[(begin + i) / kGroupSize];
      for (int j = 0; j < kGroupSize; ++j) classes[i + j] += table;
    }
  } else if (context_.signal != Context::kNone) {
    if (base_) {
      KeyLoopsOf(SizeOf(base_->type()))
          .exponents(base_->Read(begin, count), count, FractionBits(base_->type()), signals);
    } else {
      const auto distances = context_.Distances();
      const uint8_t* lists[4];
      for (int i = 0; i < 4; ++i) lists[i] = Remembered(begin - std::min(distances[i], size_));
      loops.add_four(lists, count, signals);
    }
    loops.classify(signals, count, context_.thresholds.data(), context_.thresholds.size(), classes);
  }
  VectorLoop(count, [classes, last = static_cast<int16_t>(tables_ - 1)](int64_t i) {
    classes[i] = std::min<int16_t>(classes[i], last);
  });
  return classes;
}

}  // namespace tf_entropy
