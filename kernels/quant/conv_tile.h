// The inner loops of the convolution. They work on a tile of 6 pixels by 16 output channels.
//
// Inputs and filters are widened to int16 with their zero points taken off. A product then needs at
// most 23 bits, so no instruction saturates, and one loop serves every type.

#ifndef TF_ENTROPY_KERNELS_QUANT_CONV_TILE_H_
#define TF_ENTROPY_KERNELS_QUANT_CONV_TILE_H_

#include <cstdint>

namespace tf_entropy::quant {

inline constexpr int kTilePixels = 6;
inline constexpr int kTileChannels = 16;
inline constexpr int kTileSize = kTilePixels * kTileChannels;

// Packed filters hold, for each pair of input channels, the two weights of each output channel.
inline constexpr int kPackedPair = 2 * kTileChannels;

// Reads int8 and uint8 alike: a byte stands for (byte ^ flip) - offset.
struct ByteCoding {
  uint8_t flip;
  int16_t offset;
};

// The weights of one filter position, for up to 16 output channels. One of the steps is 1.
struct FilterBlock {
  const uint8_t* bytes;
  int64_t inputs, input_step;
  int64_t outputs, output_step;
  ByteCoding coding;
};

// One filter position of one tile: the pixels under it, and its packed weights.
struct Tap {
  const int16_t* pixels[kTilePixels];
  const int16_t* weights;
};

// Which input channels to sum over, in pairs.
struct Depth {
  int64_t first_input;   // Counted within a pixel,
  int64_t first_weight;  // and within a tap's weights. They differ with grouped channels.
  int64_t pairs;
};

// Turns the sums of 16 channels into 8-bit outputs.
struct Rescaling {
  int32_t bias[kTileChannels];
  int32_t lowest[kTileChannels], highest[kTileChannels];  // Keep the left shift from overflowing.
  int32_t left_shift[kTileChannels];
  int32_t multiplier[kTileChannels];
  int32_t right_shift[kTileChannels];
  int32_t min, max;  // Before the zero point is added.
  int32_t zero_point;
};

struct TileKernels {
  // Packs the first input channels of a block of 16 outputs, and returns how many: an even number.
  // Null where PackFilters does it all.
  int64_t (*pack)(const FilterBlock& block, int16_t* packed);
  // Sets sums[pixel][channel], modulo 2^32.
  void (*multiply)(const Tap* taps, int64_t tap_count, const Depth& depth, int32_t* sums);
  // Sets bytes[pixel][channel].
  void (*rescale)(const int32_t* sums, const Rescaling& rescaling, uint8_t* bytes);
};

// Those of the active instruction set.
const TileKernels& ActiveTileKernels();

// Fills missing channels with zeros.
void PackFilters(const TileKernels& kernels, const FilterBlock& block, int16_t* packed);

// Each exists on its own architecture only.
extern const TileKernels kAvx2TileKernels;
extern const TileKernels kNeonTileKernels;

}  // namespace tf_entropy::quant

#endif  // TF_ENTROPY_KERNELS_QUANT_CONV_TILE_H_
