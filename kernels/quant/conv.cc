// Splits a convolution into tiles. A tile reads its pixels in place, through a list of pointers, so
// no patch is ever copied. A transposed convolution runs as one ordinary convolution per phase (the
// outputs that lie whole strides apart), with just the filter positions that reach that phase.

#include "kernels/quant/conv.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "kernels/quant/conv_output.h"
#include "kernels/quant/conv_tile.h"

namespace tf_entropy::quant {
namespace {

// Enough tiles to pay for packing their filters, and few enough that their input stays in cache.
constexpr int64_t kTilesPerBlock = 64;
constexpr int64_t kMaxTapsPerBlock = 4096;
constexpr int64_t kTasksPerWorker = 12;
constexpr int64_t kValuesPerWideningTask = 1 << 19;

int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

ByteCoding CodingOf(bool is_signed, int32_t zero_point) {
  const uint8_t flip = is_signed ? 0x80 : 0;
  return {flip, static_cast<int16_t>(zero_point + flip)};
}

void Widen(const uint8_t* __restrict bytes, int64_t count, ByteCoding coding,
           int16_t* __restrict words) {
  const auto widen = [&](int64_t i) { words[i] = (bytes[i] ^ coding.flip) - coding.offset; };
  int64_t i = 0;
  // At -O2, only loops of a fixed length are vectorized.
  for (; i + 16 <= count; i += 16) {
    for (int j = 0; j < 16; ++j) widen(i + j);
  }
  for (; i < count; ++i) widen(i);
}

// The input as int16 without its zero point, each group of channels filled up to whole pairs.
class WideInput {
 public:
  WideInput(const Conv& conv, const Executor& executor) {
    const ConvGeometry& geometry = conv.geometry;
    const int64_t depth = geometry.group_inputs, even_depth = depth + depth % 2;
    padding_.resize(geometry.groups * even_depth);
    values_ = static_cast<const int16_t*>(conv.input);
    if (depth == 0 || (conv.type == Type::kInt16 && depth == even_depth)) return;
    const int64_t runs =
        geometry.batch * geometry.rows.input * geometry.columns.input * geometry.groups;
    copy_.reset(new int16_t[runs * even_depth]);
    const ByteCoding coding = CodingOf(conv.type == Type::kInt8, conv.input_zero_point);
    executor.ForRanges(runs, kValuesPerWideningTask / depth, [&](int64_t begin, int64_t end, int) {
      for (int64_t run = begin; run < end; ++run) {
        int16_t* words = &copy_[run * even_depth];
        words[even_depth - 1] = 0;
        if (conv.type == Type::kInt16) {
          std::copy_n(values_ + run * depth, depth, words);
        } else {
          Widen(static_cast<const uint8_t*>(conv.input) + run * depth, depth, coding, words);
        }
      }
    });
    values_ = copy_.get();
  }

  const int16_t* pixel(int64_t index) const { return values_ + index * padding_.size(); }
  const int16_t* padding() const { return padding_.data(); }

 private:
  std::unique_ptr<int16_t[]> copy_;
  std::vector<int16_t> padding_;
  const int16_t* values_;
};

// Along one axis, output first + i * output_step reads input i * input_step + offset.
struct Phase {
  struct Source {
    int64_t filter_position, offset;
  };
  int64_t first, count, output_step, input_step;
  std::vector<Source> sources;
};

int64_t CountPhases(const ConvAxis& axis, bool transposed) {
  return transposed ? std::min(axis.stride, axis.output) : 1;
}

void SetPhase(const ConvAxis& axis, bool transposed, int64_t index, Phase& phase) {
  phase.first = index;
  phase.output_step = transposed ? axis.stride : 1;
  phase.input_step = transposed ? 1 : axis.stride;
  phase.count = DivideUp(axis.output - index, phase.output_step);
  phase.sources.clear();
  for (int64_t position = 0; position < axis.filter; ++position) {
    const int64_t reach = position * axis.dilation - axis.padding;
    if (!transposed) {
      phase.sources.push_back({position, reach});
    } else if ((index - reach) % axis.stride == 0) {
      phase.sources.push_back({position, (index - reach) / axis.stride});
    }
  }
}

// A worker's scratch: consecutive pixels of one phase, and the filters of one panel, which is up to
// 16 output channels of one group.
class Block {
 public:
  Block(const Conv& conv, const WideInput& input)
      : conv_(conv),
        geometry_(conv.geometry),
        input_(input),
        kernels_(ActiveTileKernels()),
        pairs_(DivideUp(geometry_.group_inputs, 2)) {}

  // Takes up to `count` pixels from `first`, counted within the phase over the whole batch.
  void Select(int64_t phase, int64_t first, int64_t count) {
    if (phase == phase_ && first == first_) return;
    phase_ = phase;
    first_ = first;
    const int64_t column_phases = CountPhases(geometry_.columns, geometry_.transposed);
    SetPhase(geometry_.rows, geometry_.transposed, phase / column_phases, rows_);
    SetPhase(geometry_.columns, geometry_.transposed, phase % column_phases, columns_);
    if (pairs_ == 0) rows_.sources.clear();
    packed_.resize(rows_.sources.size() * columns_.sources.size() * pairs_);
    taps_.clear();
    tile_starts_.assign(1, 0);
    targets_.clear();
    const int64_t end = std::min(first + count, geometry_.batch * rows_.count * columns_.count);
    for (int64_t pixel = first; pixel < end; pixel += kTilePixels) {
      AddTile(pixel, std::min<int64_t>(kTilePixels, end - pixel));
    }
  }

  template <typename Output>
  void Compute(int64_t panel, void* output) {
    using Value = typename Output::Value;
    if (targets_.empty()) return;
    const int64_t group_panels = DivideUp(geometry_.group_outputs, kTileChannels);
    const int64_t group = panel / group_panels, within = panel % group_panels * kTileChannels;
    const int64_t first = group * geometry_.group_outputs + within;
    const int64_t count = std::min<int64_t>(kTileChannels, geometry_.group_outputs - within);
    Pack(first, count);
    const Output stage(conv_, first, count);
    const Span<const int64_t> targets = targets_;
    for (int64_t tile = 0; tile * kTilePixels < targets.size(); ++tile) {
      Value values[kTileSize];
      const int64_t start = tile_starts_[tile];
      stage.Compute(kernels_, {taps_.data() + start, tile_starts_[tile + 1] - start},
                    {group * pairs_, 0, pairs_}, values);
      for (int i = 0; i < kTilePixels && tile * kTilePixels + i < targets.size(); ++i) {
        Value* target = static_cast<Value*>(output) + targets[tile * kTilePixels + i] + first;
        if (count == kTileChannels) {  // A copy of fixed size is inlined.
          std::memcpy(target, values + i * kTileChannels, kTileChannels * sizeof(Value));
        } else {
          std::memcpy(target, values + i * kTileChannels, count * sizeof(Value));
        }
      }
    }
  }

 private:
  struct alignas(64) PackedPair {
    int16_t weights[kPackedPair];
  };

  int16_t* WeightsOf(int64_t tap) { return reinterpret_cast<int16_t*>(&packed_[tap * pairs_]); }

  void AddTile(int64_t first, int64_t count) {
    const int64_t height = geometry_.rows.input, width = geometry_.columns.input;
    struct {
      int64_t image, y, x;
    } places[kTilePixels];
    for (int i = 0; i < count; ++i) {
      const int64_t line = (first + i) / columns_.count, column = (first + i) % columns_.count;
      const int64_t image = line / rows_.count, row = line % rows_.count;
      places[i] = {image, row * rows_.input_step, column * columns_.input_step};
      const int64_t y = image * geometry_.rows.output + rows_.first + row * rows_.output_step;
      const int64_t x = columns_.first + column * columns_.output_step;
      targets_.push_back((y * geometry_.columns.output + x) * geometry_.output_channels());
    }
    int64_t index = 0;
    for (const Phase::Source& row : rows_.sources) {
      for (const Phase::Source& column : columns_.sources) {
        Tap tap;
        tap.weights = WeightsOf(index++);
        std::fill_n(tap.pixels, kTilePixels, input_.padding());
        bool meets_input = false;
        for (int i = 0; i < count; ++i) {
          const int64_t y = places[i].y + row.offset, x = places[i].x + column.offset;
          if (y < 0 || y >= height || x < 0 || x >= width) continue;
          tap.pixels[i] = input_.pixel((places[i].image * height + y) * width + x);
          meets_input = true;
        }
        if (meets_input) taps_.push_back(tap);
      }
    }
    tile_starts_.push_back(taps_.size());
  }

  void Pack(int64_t first, int64_t count) {
    const int64_t inputs = geometry_.group_inputs, outputs = geometry_.output_channels();
    const int64_t input_step = geometry_.transposed ? 1 : outputs;
    const int64_t output_step = geometry_.transposed ? inputs : 1;
    const ByteCoding coding = CodingOf(conv_.type != Type::kUint8, conv_.filter_zero_point);
    int64_t index = 0;
    for (const Phase::Source& row : rows_.sources) {
      for (const Phase::Source& column : columns_.sources) {
        const int64_t position =
            row.filter_position * geometry_.columns.filter + column.filter_position;
        const uint8_t* bytes = static_cast<const uint8_t*>(conv_.filters) +
                               position * inputs * outputs + first * output_step;
        PackFilters(kernels_, {bytes, inputs, input_step, count, output_step, coding},
                    WeightsOf(index++));
      }
    }
  }

  const Conv& conv_;
  const ConvGeometry& geometry_;
  const WideInput& input_;
  const TileKernels& kernels_;
  const int64_t pairs_;
  int64_t phase_ = -1, first_ = -1;
  Phase rows_ = {}, columns_ = {};
  std::vector<PackedPair> packed_;
  std::vector<Tap> taps_;
  std::vector<int64_t> tile_starts_;  // Into taps_, with the end last.
  std::vector<int64_t> targets_;      // Where each pixel starts in the output.
};

}  // namespace

Status Convolve(const Conv& conv, void* output, const Executor& executor) {
  TE_RETURN_IF_ERROR(CheckConv(conv));
  const ConvGeometry& geometry = conv.geometry;
  if (NumElements(geometry.output_dims()) == 0) return {};

  const int64_t row_phases = CountPhases(geometry.rows, geometry.transposed);
  const int64_t column_phases = CountPhases(geometry.columns, geometry.transposed);
  const int64_t phase_pixels = geometry.batch * DivideUp(geometry.rows.output, row_phases) *
                               DivideUp(geometry.columns.output, column_phases);
  const int64_t phase_tiles = DivideUp(phase_pixels, kTilePixels);
  const int64_t most_tiles = std::clamp<int64_t>(
      kMaxTapsPerBlock / (geometry.rows.filter * geometry.columns.filter), 1, kTilesPerBlock);
  const int64_t phase_blocks = DivideUp(phase_tiles, most_tiles);
  const int64_t block_pixels = DivideUp(phase_tiles, phase_blocks) * kTilePixels;
  const int64_t panels = geometry.groups * DivideUp(geometry.group_outputs, kTileChannels);
  const int64_t jobs = row_phases * column_phases * phase_blocks * panels;

  const WideInput input(conv, executor);
  std::vector<Block> blocks(executor.workers(), Block(conv, input));
  // Where there is enough work, a thread takes all panels of a block and shares no cache line.
  const int64_t grain = std::min(jobs / (kTasksPerWorker * executor.workers()), panels);
  executor.ForRanges(jobs, grain, [&](int64_t begin, int64_t end, int worker) {
    Block& block = blocks[worker];
    for (int64_t job = begin; job < end; ++job) {
      const int64_t index = job / panels;
      block.Select(index / phase_blocks, index % phase_blocks * block_pixels, block_pixels);
      if (conv.type == Type::kInt16) {
        block.Compute<WideOutput>(job % panels, output);
      } else {
        block.Compute<NarrowOutput>(job % panels, output);
      }
    }
  });
  return {};
}

}  // namespace tf_entropy::quant
