// Splits a convolution into tiles. A tile reads its pixels in place, through a list of pointers, so
// no patch is ever copied. A transposed convolution runs as one ordinary convolution per phase (the
// outputs that lie whole strides apart), with just the filter positions that reach that phase.

#include "kernels/quant/conv.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "kernels/quant/conv_input.h"
#include "kernels/quant/conv_output.h"
#include "kernels/quant/conv_tile.h"

namespace tf_entropy::quant {
namespace {

// Enough tiles to pay for packing their filters, and few enough that their input stays in cache.
constexpr int64_t kTilesPerBlock = 64;
constexpr int64_t kFewestTilesPerBlock = 16;
constexpr int64_t kMaxTapsPerBlock = 4096;
constexpr int64_t kJobsPerWorker = 4;
constexpr int64_t kTasksPerWorker = 12;

int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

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
    const int64_t offset = position * axis.dilation - axis.padding;
    if (!transposed) {
      phase.sources.push_back({position, offset});
    } else if ((index - offset) % axis.stride == 0) {
      phase.sources.push_back({position, (index - offset) / axis.stride});
    }
  }
}

// A band is the output channels of one tile. They all belong to one group.
int64_t CountBands(const ConvGeometry& geometry, const TileKernels& kernels) {
  return geometry.groups * DivideUp(geometry.group_outputs, kernels.max_panels * kPanelChannels);
}

// A worker's scratch: consecutive pixels of one phase, and the filters of one band.
class Block {
 public:
  Block(const Conv& conv, const TileKernels& kernels, const WordInput& input)
      : conv_(conv),
        geometry_(conv.geometry),
        input_(input),
        kernels_(kernels),
        group_bands_(CountBands(geometry_, kernels) / geometry_.groups),
        band_panels_(DivideUp(geometry_.group_outputs, group_bands_ * kPanelChannels)),
        tap_size_((input.group_words() + (kernels.word_inputs == 4)) * band_panels_) {}

  // Takes up to `count` pixels from `first`, counted within the phase over the whole batch.
  void Select(int64_t phase, int64_t first, int64_t count) {
    if (phase == phase_ && first == first_) return;
    phase_ = phase;
    first_ = first;
    const int64_t column_phases = CountPhases(geometry_.columns, geometry_.transposed);
    SetPhase(geometry_.rows, geometry_.transposed, phase / column_phases, rows_);
    SetPhase(geometry_.columns, geometry_.transposed, phase % column_phases, columns_);
    packed_.resize(rows_.sources.size() * columns_.sources.size() * tap_size_);
    taps_.clear();
    tile_starts_.assign(1, 0);
    targets_.clear();
    const int64_t end = std::min(first + count, geometry_.batch * rows_.count * columns_.count);
    for (int64_t pixel = first; pixel < end; pixel += kTilePixels) {
      AddTile(pixel, std::min<int64_t>(kTilePixels, end - pixel));
    }
  }

  template <typename Output>
  void Compute(int64_t band, void* output) {
    using Value = typename Output::Value;
    if (targets_.empty()) return;
    const int64_t group = band / group_bands_, band_channels = band_panels_ * kPanelChannels;
    const int64_t within = band % group_bands_ * band_channels;
    const int64_t first = group * geometry_.group_outputs + within;
    const int64_t count = std::min(band_channels, geometry_.group_outputs - within);
    const Extent extent = {group * input_.group_words(), 0, input_.group_words(),
                           static_cast<int>(DivideUp(count, kPanelChannels))};
    Pack(first, count, extent.panels);
    const Output stage(conv_, first, count);
    const Span<const int64_t> targets = targets_;
    for (int64_t tile = 0; tile * kTilePixels < targets.size(); ++tile) {
      alignas(64) Value values[kMaxPanels * kPanelSize];
      const int64_t start = tile_starts_[tile];
      stage.Compute(kernels_, {taps_.data() + start, tile_starts_[tile + 1] - start}, extent,
                    values);
      for (int i = 0; i < kTilePixels && tile * kTilePixels + i < targets.size(); ++i) {
        CopyPixel(values + i * kPanelChannels, count,
                  static_cast<Value*>(output) + targets[tile * kTilePixels + i] + first);
      }
    }
  }

 private:
  template <typename Value>
  static void CopyPixel(const Value* values, int64_t count, Value* target) {
    for (; count >= kPanelChannels; count -= kPanelChannels) {
      std::memcpy(target, values, kPanelChannels * sizeof(Value));
      target += kPanelChannels;
      values += kPanelSize;
    }
    if (count > 0) std::memcpy(target, values, count * sizeof(Value));
  }

  PackedWord* WeightsOf(int64_t tap) { return &packed_[tap * tap_size_]; }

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

  void Pack(int64_t first, int64_t count, int panels) {
    const int64_t inputs = geometry_.group_inputs, outputs = geometry_.output_channels();
    const int64_t input_step = geometry_.transposed ? 1 : outputs;
    const int64_t output_step = geometry_.transposed ? inputs : 1;
    const ByteCoding coding = CodingOf(conv_.type != DType::kUint8, conv_.filter_zero_point);
    int64_t index = 0;
    for (const Phase::Source& row : rows_.sources) {
      for (const Phase::Source& column : columns_.sources) {
        const int64_t position =
            row.filter_position * geometry_.columns.filter + column.filter_position;
        const uint8_t* bytes = static_cast<const uint8_t*>(conv_.filters) +
                               position * inputs * outputs + first * output_step;
        PackedWord* packed = WeightsOf(index++);
        for (int64_t done = 0; done < count; done += kPanelChannels) {
          const int64_t channels = std::min<int64_t>(kPanelChannels, count - done);
          kernels_.pack({bytes + done * output_step, inputs, input_step, channels, output_step,
                         coding, input_.zero()},
                        packed++, panels);
        }
      }
    }
  }

  const Conv& conv_;
  const ConvGeometry& geometry_;
  const WordInput& input_;
  const TileKernels& kernels_;
  const int64_t group_bands_, band_panels_;
  const int64_t tap_size_;  // In packed words.
  int64_t phase_ = -1, first_ = -1;
  Phase rows_ = {}, columns_ = {};
  std::vector<PackedWord> packed_;
  std::vector<Tap> taps_;
  std::vector<int64_t> tile_starts_;  // Into taps_, with the end last.
  std::vector<int64_t> targets_;      // Where each pixel starts in the output.
};

void RunBlocks(const Conv& conv, void* output, const Executor& executor) {
  const ConvGeometry& geometry = conv.geometry;
  const TileKernels& kernels = ActiveTileKernels(conv.type == DType::kInt8);
  const int64_t row_phases = CountPhases(geometry.rows, geometry.transposed);
  const int64_t column_phases = CountPhases(geometry.columns, geometry.transposed);
  const int64_t phases = row_phases * column_phases, bands = CountBands(geometry, kernels);
  const int64_t phase_pixels = geometry.batch * DivideUp(geometry.rows.output, row_phases) *
                               DivideUp(geometry.columns.output, column_phases);
  const int64_t phase_tiles = DivideUp(phase_pixels, kTilePixels);
  const int64_t taps = std::max<int64_t>(geometry.rows.filter * geometry.columns.filter, 1);
  // The sums are exact, so how they are shared out cannot show in the output.
  const int64_t fair_tiles = phases * bands * phase_tiles / (kJobsPerWorker * executor.workers());
  const int64_t most_tiles = std::min(std::clamp(fair_tiles, kFewestTilesPerBlock, kTilesPerBlock),
                                      DivideUp(kMaxTapsPerBlock, taps));
  const int64_t phase_blocks = DivideUp(phase_tiles, most_tiles);
  const int64_t block_pixels = DivideUp(phase_tiles, phase_blocks) * kTilePixels;
  const int64_t jobs = phases * phase_blocks * bands;

  const WordInput input(conv, kernels.word_inputs, executor);
  std::vector<Block> blocks(executor.workers(), Block(conv, kernels, input));
  // Where there is enough work, a thread takes all bands of a block and shares no cache line.
  const int64_t grain = std::min(jobs / (kTasksPerWorker * executor.workers()), bands);
  executor.ForRanges(jobs, grain, [&](int64_t begin, int64_t end, int worker) {
    Block& block = blocks[worker];
    for (int64_t job = begin; job < end; ++job) {
      const int64_t index = job / bands;
      block.Select(index / phase_blocks, index % phase_blocks * block_pixels, block_pixels);
      if (conv.type == DType::kInt16) {
        block.Compute<WideOutput>(job % bands, output);
      } else {
        block.Compute<NarrowOutput>(job % bands, output);
      }
    }
  });
}

}  // namespace

Status Convolve(Conv conv, void* output, const Executor& executor) {
  TE_RETURN_IF_ERROR(CheckConv(conv));
  ConvGeometry& geometry = conv.geometry;
  // Filters without input channels are empty however wide they are, and must take no time.
  if (geometry.group_inputs == 0) geometry.rows.filter = geometry.columns.filter = 0;
  if (NumElements(geometry.output_dims()) > 0) RunBlocks(conv, output, executor);
  return {};
}

}  // namespace tf_entropy::quant
