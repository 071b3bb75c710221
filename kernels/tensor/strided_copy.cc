#include "kernels/tensor/strided_copy.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace tf_entropy {
namespace {

// A task's share: enough to be worth a thread, and little enough to stay in its cache.
constexpr int64_t kTaskBytes = 128 << 10;

// Copies between kPiece and 2 * kPiece bytes as two pieces that may overlap.
template <int kPiece>
void CopyShortRows(char* to, const char* from, LoopAxis rows, int64_t bytes) {
  for (int64_t row = 0; row < rows.size; ++row) {
    char* const target = to + row * rows.to_step;
    const char* const source = from + row * rows.from_step;
    std::memcpy(target, source, kPiece);
    std::memcpy(target + bytes - kPiece, source + bytes - kPiece, kPiece);
  }
}

// Steps are in bytes. For a pixel's few channels, a call to memcpy would cost more than the copy.
void CopyRows(char* to, const char* from, LoopAxis rows, int64_t bytes) {
  if (rows.to_step == bytes && rows.from_step == bytes) bytes *= std::exchange(rows.size, 1);
  if (bytes <= 2) return CopyShortRows<1>(to, from, rows, bytes);
  if (bytes <= 4) return CopyShortRows<2>(to, from, rows, bytes);
  if (bytes <= 8) return CopyShortRows<4>(to, from, rows, bytes);
  if (bytes <= 16) return CopyShortRows<8>(to, from, rows, bytes);
  if (bytes <= 32) return CopyShortRows<16>(to, from, rows, bytes);
  if (bytes <= 64) return CopyShortRows<32>(to, from, rows, bytes);
  for (int64_t row = 0; row < rows.size; ++row) {
    std::memcpy(to + row * rows.to_step, from + row * rows.from_step, bytes);
  }
}

template <int kSize>
void FillRow(char* to, const char* element, int64_t count) {
  constexpr int kGroup = 32 / kSize;
  char group[kGroup * kSize];
  for (int k = 0; k < kGroup; ++k) std::memcpy(group + k * kSize, element, kSize);
  int64_t i = 0;
  for (; i + kGroup <= count; i += kGroup) std::memcpy(to + i * kSize, group, sizeof(group));
  for (; i < count; ++i) std::memcpy(to + i * kSize, group, kSize);
}

template <int kSize>
void CopyBlock(void* to, const void* from, LoopAxis rows, LoopAxis columns) {
  rows = {rows.size, rows.to_step * kSize, rows.from_step * kSize};
  if (columns.to_step == 1 && columns.from_step == 1) {
    return CopyRows(static_cast<char*>(to), static_cast<const char*>(from), rows,
                    columns.size * kSize);
  }
  for (int64_t row = 0; row < rows.size; ++row) {
    char* const target = static_cast<char*>(to) + row * rows.to_step;
    const char* const source = static_cast<const char*>(from) + row * rows.from_step;
    if (columns.to_step == 1 && columns.from_step == 0) {
      FillRow<kSize>(target, source, columns.size);
      continue;
    }
    for (int64_t i = 0; i < columns.size; ++i) {
      std::memcpy(target + i * columns.to_step * kSize, source + i * columns.from_step * kSize,
                  kSize);
    }
  }
}

// The fewest nested loops that pair up two views, turned so that they write at rising addresses.
// A unit-stride slice thus becomes runs of memcpy, and a cut of the first axis a single run.
class Loops {
 public:
  // The shape must not be empty.
  Loops(const View& to, const View& from) : count_(to.size()) {
    for (size_t i = to.shape.size(); i-- > 0;) {
      LoopAxis axis{to.shape[i], to.strides[i], from.strides[i]};
      if (axis.size == 1) continue;
      if (axis.to_step < 0) {
        start_.to += (axis.size - 1) * axis.to_step;
        start_.from += (axis.size - 1) * axis.from_step;
        axis = {axis.size, -axis.to_step, -axis.from_step};
      }
      if (!axes_.empty() && axis.to_step == axes_.back().size * axes_.back().to_step &&
          axis.from_step == axes_.back().size * axes_.back().from_step) {
        axes_.back().size *= axis.size;
      } else {
        axes_.push_back(axis);
      }
    }
    while (axes_.size() < 2) axes_.push_back({1, 1, 1});
  }

  int64_t count() const { return count_; }

  // How many of the elements are written before offset `to`.
  int64_t CountBefore(int64_t to) const {
    int64_t low = 0, high = count_;
    while (low < high) {
      const int64_t middle = low + (high - low) / 2;
      if (PlaceOf(middle).to < to) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  // Writes elements `begin` to `end`, in loop order.
  void Run(int64_t begin, int64_t end, void* to, const void* from, const Writer& writer) const {
    while (begin < end) {
      LoopAxis columns = axes_[0], rows = axes_[1];
      const int64_t row = begin / columns.size, column = begin % columns.size;
      if (column > 0 || end - begin < columns.size) {
        rows.size = 1;
        columns.size = std::min(columns.size - column, end - begin);
      } else {
        rows.size = std::min(rows.size - row % rows.size, (end - begin) / columns.size);
      }
      const Place place = PlaceOf(begin);
      writer.block(static_cast<char*>(to) + place.to * writer.element_size,
                   static_cast<const char*>(from) + place.from * writer.element_size, rows,
                   columns);
      begin += rows.size * columns.size;
    }
  }

 private:
  struct Place {
    int64_t to, from;
  };

  Place PlaceOf(int64_t element) const {
    Place place = start_;
    for (const LoopAxis& axis : axes_) {
      place.to += element % axis.size * axis.to_step;
      place.from += element % axis.size * axis.from_step;
      element /= axis.size;
    }
    return place;
  }

  int64_t count_;
  Place start_ = {0, 0};
  SmallVector<LoopAxis, 4> axes_;  // Innermost first.
};

}  // namespace

View SliceView(const View& input, const ResolvedSlice& slice) {
  View view = input;
  view.shape = slice.dense_shape;
  if (view.size() == 0) return view;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    view.data += *slice.begin[axis] * view.strides[axis] * SizeOf(view.type);
    view.strides[axis] *= *slice.strides[axis];
  }
  return view;
}

Writer Overwriting(int64_t element_size) {
  const auto block = element_size == 1   ? CopyBlock<1>
                     : element_size == 2 ? CopyBlock<2>
                     : element_size == 4 ? CopyBlock<4>
                     : element_size == 8 ? CopyBlock<8>
                                         : CopyBlock<16>;
  return {element_size, block, true};
}

Writer AddingIntegers(int64_t element_size) {
  return element_size == 1   ? Adding<uint8_t>()
         : element_size == 2 ? Adding<uint16_t>()
         : element_size == 4 ? Adding<uint32_t>()
                             : Adding<uint64_t>();
}

void WriteView(const View& to, const View& from, const Writer& writer, const Executor& executor) {
  if (to.size() == 0) return;
  const Loops loops(to, from);
  const int64_t grain = kTaskBytes / writer.element_size;
  if (loops.count() <= grain) return loops.Run(0, loops.count(), to.data, from.data, writer);
  executor.ForRanges(loops.count(), grain, [&](int64_t begin, int64_t end, int) {
    loops.Run(begin, end, to.data, from.data, writer);
  });
}

void UpdateSlice(const ResolvedSlice& slice, const void* input, const View& value,
                 const Writer& writer, void* output, const Executor& executor) {
  const View all = View::Dense(value.type, output, slice.input_shape);
  const View target = SliceView(all, slice), source = value.BroadcastTo(slice.dense_shape);
  if (input == output || (slice.is_identity && writer.overwrites)) {
    return WriteView(target, source, writer, executor);
  }
  if (target.size() == 0) {
    return WriteView(all, View::Dense(all.type, input, all.shape), Overwriting(writer.element_size),
                     executor);
  }
  // Each piece is updated right after it is copied, so the output goes to memory once.
  const Loops loops(target, source);
  const int64_t target_offset = (target.data - all.data) / writer.element_size;
  const int64_t size = writer.element_size;
  executor.ForRanges(
      NumElements(slice.input_shape), kTaskBytes / size, [&](int64_t begin, int64_t end, int) {
        const int64_t first = loops.CountBefore(begin - target_offset);
        const int64_t last = loops.CountBefore(end - target_offset);
        if (!writer.overwrites || last - first < end - begin) {
          std::memcpy(static_cast<char*>(output) + begin * size,
                      static_cast<const char*>(input) + begin * size, (end - begin) * size);
        }
        loops.Run(first, last, target.data, source.data, writer);
      });
}

}  // namespace tf_entropy
