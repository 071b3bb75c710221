// The result of a subscript has three groups of axes: outer ones, the picks, and inner ones. Each
// pick moves one strided block, made of the inner axes, for each place along the outer ones. The
// other side of the move is called the part: the output of a read, or the value of an update.

#include "kernels/indexing/array_copy.h"

#include <algorithm>
#include <cstring>

#include "kernels/base/checksum.h"
#include "kernels/base/platform.h"
#include "kernels/tensor/broadcast.h"

namespace tf_entropy {
namespace {

// A task's share: enough to be worth a thread.
constexpr int64_t kTaskBytes = 128 << 10;
// How many picks have their offsets worked out at a time.
constexpr int64_t kOffsetsAtOnce = 2048;
// How many picks ahead a block is asked for, since nothing can predict where it lies.
constexpr int64_t kLookAhead = 16;
// Threads share out picks that may repeat only if a block outweighs looking at every pick.
constexpr int64_t kSharedBlockBytes = 256;

int64_t Ceiling(int64_t count, int64_t grain) { return count / grain + (count % grain != 0); }

// Appends an axis inside the others, merging it with the last where that walks the same way.
void AppendAxis(std::vector<LoopAxis>& axes, LoopAxis axis) {
  if (axis.size == 1) return;
  if (!axes.empty() && axes.back().to_step == axis.size * axis.to_step &&
      axes.back().from_step == axis.size * axis.from_step) {
    axis.size *= axes.back().size;
    axes.pop_back();
  }
  axes.push_back(axis);
}

std::vector<int64_t> TruePlaces(const PickedAxis& mask) {
  const auto* bytes = static_cast<const uint8_t*>(*mask.array.data);
  const int64_t count = mask.shape.front();
  std::vector<int64_t> places(count);
  // Storing every place, and keeping only the true ones, leaves no branch to mispredict.
  for (int64_t i = 0, found = 0; found < count; ++i) {
    places[found] = i;
    found += bytes[i] != 0;
  }
  return places;
}

template <typename T>
void AddOffsets(const T* indexes, int64_t dim, int64_t step, BroadcastWalk walk, int64_t* offsets) {
  while (walk.Next()) {
    const T* const run = indexes + walk.source();
    const int64_t size = walk.size(), advance = walk.step();
    for (int64_t i = 0; i < size; ++i) {
      const int64_t index = run[i * advance];
      offsets[i] += (index < 0 ? index + dim : index) * step;
    }
    offsets += size;
  }
}

// Where some picks lie in the destination and in the source.
struct Offsets {
  int64_t size;
  int64_t to[kOffsetsAtOnce], from[kOffsetsAtOnce];
};

class Transfer {
 public:
  enum Direction { kRead, kWrite };

  // `part` has the rank of the result, which must not be empty, and broadcasts to it.
  Transfer(const ResolvedPicks& picks, const void* tensor, const View& part, Direction direction,
           const Writer& writer)
      : picks_(picks),
        direction_(direction),
        writer_(writer),
        tensor_(SliceView(View::Dense(part.type, tensor, picks.slice.input_shape), picks.slice)),
        to_(direction == kWrite ? tensor_.data : part.data),
        from_(direction == kWrite ? part.data : tensor_.data) {
    const auto first_pick = part.shape.begin() + picks.picks_position;
    const auto first_inner = first_pick + picks.picks_shape.size();
    part_picks_shape_.assign(first_pick, first_inner);
    part_pick_step_ = NumElements(Dims(first_inner, part.shape.end()));
    FindAxes(part.BroadcastTo(picks.output_shape).strides);
    for (const PickedAxis& picked : picks.picked) {
      const bool is_mask = picked.array.is_mask();
      true_places_.push_back(is_mask ? TruePlaces(picked) : std::vector<int64_t>());
      may_collide_ |= direction == kWrite && !is_mask;
    }
  }

  void Run(const Executor& executor) const {
    int64_t outer_count = 1;
    for (const LoopAxis& axis : outer_) outer_count *= axis.size;
    const int64_t pick_count = NumElements(picks_.picks_shape);
    const int64_t block_bytes = rows_.size * columns_.size * writer_.element_size;
    const int64_t task_blocks = Ceiling(kTaskBytes, block_bytes);
    const int64_t outer_grain = Ceiling(task_blocks, pick_count);
    // Picks that may be equal must stay in order, so they are shared out by destination instead.
    const int64_t pick_grain = may_collide_ ? pick_count : task_blocks;
    const bool shares =
        may_collide_ && block_bytes >= kSharedBlockBytes && pick_count > task_blocks;
    const int64_t parts = shares ? executor.workers() : Ceiling(pick_count, pick_grain);

    executor.ForEach(Ceiling(outer_count, outer_grain) * parts, [&](int64_t task, int) {
      const int64_t part = task % parts, first_outer = (task / parts) * outer_grain;
      const int64_t outer_end = std::min(first_outer + outer_grain, outer_count);
      const int64_t first_pick = shares ? 0 : part * pick_grain;
      const int64_t pick_end = std::min(first_pick + pick_grain, pick_count);
      Offsets offsets;
      for (int64_t pick = first_pick; pick < pick_end; pick += kOffsetsAtOnce) {
        FindOffsets(pick, std::min(pick + kOffsetsAtOnce, pick_end), offsets);
        if (shares) KeepShare(part, parts, offsets);
        for (int64_t outer = first_outer; outer < outer_end; ++outer) WriteOffsets(outer, offsets);
      }
    });
  }

 private:
  void FindAxes(const Dims& part_steps) {
    std::vector<LoopAxis> inner;
    for (int i = 0; i < static_cast<int>(picks_.kept_axes.size()); ++i) {
      const bool is_outer = i < picks_.picks_position;
      const int input_axis = picks_.slice.output_to_input[picks_.kept_axes[i]];
      if (input_axis == kNoAxis) continue;
      LoopAxis axis{picks_.slice.dense_shape[input_axis], tensor_.strides[input_axis],
                    part_steps[is_outer ? i : i + picks_.picks_shape.size()]};
      if (direction_ == kRead) std::swap(axis.to_step, axis.from_step);
      AppendAxis(is_outer ? outer_ : inner, axis);
    }
    // A Writer takes two axes. Only the picks' order matters, so any others can go outside them.
    for (LoopAxis* axis : {&columns_, &rows_}) {
      if (inner.empty()) return;
      *axis = inner.back();
      inner.pop_back();
    }
    outer_.insert(outer_.end(), inner.begin(), inner.end());
  }

  void FindOffsets(int64_t begin, int64_t end, Offsets& offsets) const {
    offsets.size = end - begin;
    int64_t* const in_tensor = direction_ == kWrite ? offsets.to : offsets.from;
    int64_t* const in_part = direction_ == kWrite ? offsets.from : offsets.to;
    std::fill_n(in_tensor, offsets.size, 0);
    for (size_t i = 0; i < picks_.picked.size(); ++i) {
      const auto& [array, shape, axis] = picks_.picked[i];
      const int64_t dim = picks_.slice.input_shape[axis], step = tensor_.strides[axis];
      const BroadcastWalk walk(shape, picks_.picks_shape, begin, end);
      if (array.type == DType::kInt32) {
        AddOffsets(static_cast<const int32_t*>(*array.data), dim, step, walk, in_tensor);
      } else {
        const void* data = array.is_mask() ? true_places_[i].data() : *array.data;
        AddOffsets(static_cast<const int64_t*>(data), dim, step, walk, in_tensor);
      }
    }
    for (BroadcastWalk walk(part_picks_shape_, picks_.picks_shape, begin, end); walk.Next();) {
      int64_t* const run = in_part + (walk.target() - begin);
      const int64_t first = walk.source() * part_pick_step_, step = walk.step() * part_pick_step_;
      for (int64_t i = 0, size = walk.size(); i < size; ++i) run[i] = first + i * step;
    }
  }

  // Equal destinations fall in the same share. Hashing spreads regular ones evenly.
  static void KeepShare(int64_t share, int64_t share_count, Offsets& offsets) {
    int64_t kept = 0;
    for (int64_t i = 0; i < offsets.size; ++i) {
      const int64_t hash = (offsets.to[i] * kGoldenRatio) >> 32;
      offsets.to[kept] = offsets.to[i];
      offsets.from[kept] = offsets.from[i];
      kept += ((hash * share_count) >> 32) == share;
    }
    offsets.size = kept;
  }

  void WriteOffsets(int64_t outer, const Offsets& offsets) const {
    const int64_t size = writer_.element_size;
    int64_t to_offset = 0, from_offset = 0;
    for (auto axis = outer_.rbegin(); axis != outer_.rend(); outer /= (axis++)->size) {
      to_offset += (outer % axis->size) * axis->to_step;
      from_offset += (outer % axis->size) * axis->from_step;
    }
    const auto to = [&, start = to_ + to_offset * size](int64_t i) {
      return start + offsets.to[i] * size;
    };
    const auto from = [&, start = from_ + from_offset * size](int64_t i) {
      return start + offsets.from[i] * size;
    };
    const auto copy_each = [&](auto element) {
      for (int64_t i = 0; i < offsets.size; ++i) std::memcpy(to(i), from(i), sizeof(element));
    };
    // For a single element, a call would cost more than the copy.
    const int64_t plain_bytes = writer_.overwrites && columns_.size == 1 ? size : 0;
    if (plain_bytes == 1) return copy_each(uint8_t());
    if (plain_bytes == 2) return copy_each(uint16_t());
    if (plain_bytes == 4) return copy_each(uint32_t());
    if (plain_bytes == 8) return copy_each(uint64_t());
    for (int64_t i = 0; i < offsets.size; ++i) {
      const int64_t ahead = std::min(i + kLookAhead, offsets.size - 1);
      Prefetch(direction_ == kWrite ? to(ahead) : from(ahead));
      writer_.block(to(i), from(i), rows_, columns_);
    }
  }

  const ResolvedPicks& picks_;
  const Direction direction_;
  const Writer writer_;
  const View tensor_;  // The slice in which each array stands as ":".
  char* const to_;
  const char* const from_;
  Dims part_picks_shape_;
  int64_t part_pick_step_;
  std::vector<LoopAxis> outer_;  // Outermost first.
  LoopAxis rows_{1, 1, 1}, columns_{1, 1, 1};
  std::vector<std::vector<int64_t>> true_places_;  // Empty for an integer array.
  bool may_collide_ = false;
};

// output[i] = mask[i] ? *value : input[i], without a branch. The buffers may be the same.
template <typename T>
void Blend(const uint8_t* mask, const void* value, const char* input, char* output, int64_t count) {
  constexpr int kGroup = 32;  // A fixed count is what compilers vectorize at -O2.
  T fill;
  std::memcpy(&fill, value, sizeof(T));
  int64_t i = 0;
  for (; i + kGroup <= count; i += kGroup) {
    T group[kGroup];
    for (int k = 0; k < kGroup; ++k) {
      T old;
      std::memcpy(&old, input + (i + k) * sizeof(T), sizeof(T));
      group[k] = mask[i + k] != 0 ? fill : old;
    }
    std::memcpy(output + i * sizeof(T), group, sizeof(group));
  }
  for (; i < count; ++i) {
    std::memmove(output + i * sizeof(T), mask[i] != 0 ? value : input + i * sizeof(T), sizeof(T));
  }
}

// The same for rows of any size.
void BlendRows(const uint8_t* mask, const void* fill, const char* input, char* output,
               int64_t count, int64_t row_bytes) {
  if (row_bytes == 1) return Blend<uint8_t>(mask, fill, input, output, count);
  if (row_bytes == 2) return Blend<uint16_t>(mask, fill, input, output, count);
  if (row_bytes == 4) return Blend<uint32_t>(mask, fill, input, output, count);
  if (row_bytes == 8) return Blend<uint64_t>(mask, fill, input, output, count);
  for (int64_t i = 0; i < count; ++i) {
    const void* const sources[] = {input + i * row_bytes, fill};
    std::memmove(output + i * row_bytes, sources[mask[i] != 0], row_bytes);
  }
}

// Copies `input` and fills in one pass, if the subscript is just a mask and whole axes. The axes
// behind the mask make up a row.
bool TryFillMasked(const ResolvedPicks& picks, const void* input, const View& element, void* output,
                   const Executor& executor) {
  const PickedAxis& picked = picks.picked.front();
  if (picks.picked.size() > 1 || !picked.array.is_mask() || !picks.slice.is_identity) return false;
  const Dims& shape = picks.slice.input_shape;
  const Dims rows(shape.begin(), shape.begin() + picked.axis + 1);
  const int64_t row_size = NumElements(Dims(shape.begin() + picked.axis + 1, shape.end()));
  // A mask of one element would repeat within a run of the walk below. In place, it is quicker to
  // leave the other rows alone.
  if (rows.back() == 1 || (input == output && row_size > 1)) return false;

  const int64_t element_size = SizeOf(element.type), row_bytes = row_size * element_size;
  std::vector<char> fill(row_bytes);
  Overwriting(element_size).block(fill.data(), element.data, {1, 1, 1}, {row_size, 1, 0});
  const auto* mask = static_cast<const uint8_t*>(*picked.array.data);
  const auto blend = [&](int64_t begin, int64_t end, int) {
    for (BroadcastWalk walk({rows.back()}, rows, begin, end); walk.Next();) {
      const int64_t start = walk.target() * row_bytes;
      BlendRows(mask + walk.source(), fill.data(), static_cast<const char*>(input) + start,
                static_cast<char*>(output) + start, walk.size(), row_bytes);
    }
  };
  executor.ForRanges(NumElements(rows), Ceiling(kTaskBytes, row_bytes), blend);
  return true;
}

}  // namespace

void ReadPicks(const ResolvedPicks& picks, DType type, const void* input, void* output,
               const Executor& executor) {
  const View part = View::Dense(type, output, picks.output_shape);
  if (part.size() == 0) return;
  Transfer(picks, input, part, Transfer::kRead, Overwriting(SizeOf(type))).Run(executor);
}

void UpdatePicks(const ResolvedPicks& picks, const void* input, const View& value,
                 const Writer& writer, void* output, const Executor& executor) {
  const Dims& shape = picks.slice.input_shape;
  if (NumElements(shape) == 0) return;
  const bool fills = writer.overwrites && value.size() == 1;
  if (fills && TryFillMasked(picks, input, value, output, executor)) return;
  if (input != output) {
    WriteView(View::Dense(value.type, output, shape), View::Dense(value.type, input, shape),
              Overwriting(writer.element_size), executor);
  }
  if (NumElements(picks.output_shape) == 0) return;
  Dims part_shape(picks.output_shape.size(), 1);
  const size_t common_rank = std::min(value.shape.size(), part_shape.size());
  std::copy(value.shape.end() - common_rank, value.shape.end(), part_shape.end() - common_rank);
  Transfer(picks, output, View::Dense(value.type, value.data, part_shape), Transfer::kWrite, writer)
      .Run(executor);
}

}  // namespace tf_entropy
