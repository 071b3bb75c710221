// The inner loops of the convolution. They work on a tile: 6 pixels by a few panels, each of 16
// output channels. Input channels are read a 32-bit word at a time, in one of two forms:
//
// - Pairs of int16, inputs and filters alike, with their zero points taken off. A product needs at
//   most 23 bits, so no instruction saturates, and one loop serves every type.
// - Quads of bytes, unsigned inputs by signed filters, where an instruction sums these exactly.
//   AVX2's vpmaddubsw does not: it saturates at 16 bits.

#ifndef TF_ENTROPY_KERNELS_QUANT_CONV_TILE_H_
#define TF_ENTROPY_KERNELS_QUANT_CONV_TILE_H_

#include <cstdint>

namespace tf_entropy::quant {

inline constexpr int kTilePixels = 6;
inline constexpr int kPanelChannels = 16;
inline constexpr int kPanelSize = kTilePixels * kPanelChannels;
inline constexpr int kMaxPanels = 4;
inline constexpr int kWordBytes = 4;

// What one input word is multiplied by: a word of weights for each channel of a panel.
struct alignas(64) PackedWord {
  int16_t halves[2 * kPanelChannels];
};

// Reads int8 and uint8 alike: a byte stands for (byte ^ flip) - offset.
struct ByteCoding {
  uint8_t flip;
  int16_t offset;
};

// The weights of one filter position, for one panel. One of the steps is 1.
struct FilterBlock {
  const uint8_t* bytes;
  int64_t inputs, input_step;
  int64_t outputs, output_step;
  ByteCoding coding;
  uint8_t input_zero;  // The byte that stands for 0 in a quad of inputs.
};

// One filter position of one tile: the pixels under it, and its weights[word][panel]. With quads,
// one more word holds the int32 sums that a pixel of zeros gives, which are to be taken off.
struct Tap {
  const uint8_t* pixels[kTilePixels];
  const PackedWord* weights;
};

// Which input words to sum over, and for how many panels.
struct Extent {
  int64_t first_input;   // Counted within a pixel,
  int64_t first_weight;  // and within a tap's weights. They differ with grouped channels.
  int64_t words;
  int panels;
};

// Turns a panel's int32 sums into 8-bit outputs.
struct Rescaling {
  int32_t bias[kPanelChannels];
  int32_t lowest[kPanelChannels], highest[kPanelChannels];  // Keep the left shift from overflowing.
  int32_t left_shift[kPanelChannels];
  int32_t multiplier[kPanelChannels];
  int32_t right_shift[kPanelChannels];
  int32_t min, max;  // Before the zero point is added.
  int32_t zero_point;
};

// Turns a panel's int64 totals into int16 outputs.
struct WideRescaling {
  int64_t bias[kPanelChannels];
  int64_t multiplier[kPanelChannels];
  int64_t right_shift[kPanelChannels];
  int64_t left_shift[kPanelChannels];
  int32_t min, max;  // Before the zero point is added.
  int32_t zero_point;
};

struct TileKernels {
  int word_inputs;  // 2 or 4.
  int max_panels;
  // Sets packed[word * step], with zeros for missing channels.
  void (*pack)(const FilterBlock& block, PackedWord* packed, int step);
  // Sets sums[panel][pixel][channel], modulo 2^32.
  void (*multiply)(const Tap* taps, int64_t tap_count, const Extent& extent, int32_t* sums);
  // These take one panel, as [pixel][channel].
  void (*rescale)(const int32_t* sums, const Rescaling& rescaling, uint8_t* outputs);
  void (*add_sums)(const int32_t* sums, int64_t* totals);
  void (*rescale_wide)(const int64_t* totals, const WideRescaling& rescaling, int16_t* outputs);
};

// Those of the active instruction set. Only int8 inputs with int8 filters can go in quads.
const TileKernels& ActiveTileKernels(bool all_int8);

// The plain steps that other instruction sets share.
void PackPairs(const FilterBlock& block, PackedWord* packed, int step);
void AddSums(const int32_t* sums, int64_t* totals);
void RescaleWide(const int64_t* totals, const WideRescaling& rescaling, int16_t* outputs);

// Each exists on its own architecture only.
void PackPairsAvx2(const FilterBlock& block, PackedWord* packed, int step);
extern const TileKernels kAvx2TileKernels;
extern const TileKernels kAvx512PairKernels;
extern const TileKernels kAvx512QuadKernels;
extern const TileKernels kNeonTileKernels;

}  // namespace tf_entropy::quant

#endif  // TF_ENTROPY_KERNELS_QUANT_CONV_TILE_H_
