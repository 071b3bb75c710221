#include "kernels/base/platform.h"

#if TE_X86

#include <immintrin.h>

#include "kernels/quant/conv_tile.h"

namespace tf_entropy::quant {
namespace {

__m128i Load128(const void* source) { return _mm_loadu_si128(static_cast<const __m128i*>(source)); }
__m256i Load(const void* source) { return _mm256_loadu_si256(static_cast<const __m256i*>(source)); }
void Store(void* target, __m256i value) {
  _mm256_storeu_si256(static_cast<__m256i*>(target), value);
}

void StoreWidened(int16_t* target, __m128i bytes, ByteCoding coding) {
  const __m256i words = _mm256_cvtepu8_epi16(_mm_xor_si128(bytes, _mm_set1_epi8(coding.flip)));
  Store(target, _mm256_sub_epi16(words, _mm256_set1_epi16(coding.offset)));
}

// This and the next take a whole panel, and return how many of the first inputs they packed.
int64_t PackAdjacentOutputs(const FilterBlock block, PackedWord* packed, int step) {
  int64_t input = 0;
  for (; input + 2 <= block.inputs; input += 2, packed += step) {
    const __m128i first = Load128(block.bytes + input * block.input_step);
    const __m128i second = Load128(block.bytes + (input + 1) * block.input_step);
    StoreWidened(packed->halves, _mm_unpacklo_epi8(first, second), block.coding);
    StoreWidened(packed->halves + 16, _mm_unpackhi_epi8(first, second), block.coding);
  }
  return input;
}

// Transposes 16 outputs by 8 pairs at a time, as an 8 by 8 matrix of byte pairs in each element.
int64_t PackAdjacentInputs(const FilterBlock block, PackedWord* packed, int step) {
  int64_t input = 0;
  for (; input + 16 <= block.inputs; input += 16) {
    __m256i rows[8];
    TE_UNROLL(8)
    for (int i = 0; i < 8; ++i) {
      const uint8_t* bytes = block.bytes + i * block.output_step + input;
      rows[i] = _mm256_set_m128i(Load128(bytes + 8 * block.output_step), Load128(bytes));
    }
    TE_UNROLL(3)
    for (int round = 0; round < 3; ++round) {
      __m256i mixed[8];
      TE_UNROLL(4)
      for (int i = 0; i < 4; ++i) {
        mixed[2 * i] = _mm256_unpacklo_epi16(rows[i], rows[i + 4]);
        mixed[2 * i + 1] = _mm256_unpackhi_epi16(rows[i], rows[i + 4]);
      }
      TE_UNROLL(8)
      for (int i = 0; i < 8; ++i) rows[i] = mixed[i];
    }
    TE_UNROLL(8)
    for (int i = 0; i < 8; ++i, packed += step) {
      StoreWidened(packed->halves, _mm256_castsi256_si128(rows[i]), block.coding);
      StoreWidened(packed->halves + 16, _mm256_extracti128_si256(rows[i], 1), block.coding);
    }
  }
  return input;
}

// The tile needs all 16 registers: 12 sums, 2 of weights and these 2. Given intrinsics, compilers
// reorder the steps and spill sums.
inline void AddProducts(const uint8_t* pair, __m256i low_weights, __m256i high_weights,
                        __m256i& low_sums, __m256i& high_sums) {
  __m256i input, product;
  asm("vbroadcastss %[pair], %[input]\n\t"
      "vpmaddwd %[low_weights], %[input], %[product]\n\t"
      "vpmaddwd %[high_weights], %[input], %[input]\n\t"
      "vpaddd %[product], %[low_sums], %[low_sums]\n\t"
      "vpaddd %[input], %[high_sums], %[high_sums]"
      : [low_sums] "+x"(low_sums), [high_sums] "+x"(high_sums), [input] "=&x"(input),
        [product] "=&x"(product)
      : [pair] "m"(*reinterpret_cast<const uint8_t (*)[kWordBytes]>(pair)),
        [low_weights] "x"(low_weights), [high_weights] "x"(high_weights));
}

void Multiply(const Tap* taps, int64_t tap_count, const Extent& extent, int32_t* sums) {
  __m256i tile[2 * kTilePixels] = {};
  const int64_t begin = kWordBytes * extent.first_input, end = begin + kWordBytes * extent.words;
  for (const Tap* tap = taps; tap != taps + tap_count; ++tap) {
    const PackedWord* packed = tap->weights + extent.first_weight;
    for (int64_t offset = begin; offset != end; offset += kWordBytes, ++packed) {
      const int16_t* weights = packed->halves;
      const __m256i low = Load(weights), high = Load(weights + 16);
      TE_UNROLL(6)
      for (int pixel = 0; pixel < kTilePixels; ++pixel) {
        AddProducts(tap->pixels[pixel] + offset, low, high, tile[2 * pixel], tile[2 * pixel + 1]);
      }
    }
  }
  TE_UNROLL(12)
  for (int i = 0; i < 2 * kTilePixels; ++i) Store(sums + 8 * i, tile[i]);
}

// (a * b + 2^30) >> 31
__m256i DoublingHighMultiply(__m256i a, __m256i b) {
  const __m256i half = _mm256_set1_epi64x(1 << 30);
  const __m256i even = _mm256_add_epi64(_mm256_mul_epi32(a, b), half);
  const __m256i odd =
      _mm256_add_epi64(_mm256_mul_epi32(_mm256_srli_epi64(a, 32), _mm256_srli_epi64(b, 32)), half);
  return _mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_slli_epi64(odd, 1), 0xAA);
}

// Halves go away from zero. The magnitude plus the half fits 32 unsigned bits.
__m256i RoundingRightShift(__m256i value, __m256i shift) {
  const __m256i half = _mm256_srli_epi32(_mm256_sllv_epi32(_mm256_set1_epi32(1), shift), 1);
  const __m256i magnitude = _mm256_add_epi32(_mm256_abs_epi32(value), half);
  return _mm256_sign_epi32(_mm256_srlv_epi32(magnitude, shift), value);
}

__m256i Clamp(__m256i value, __m256i low, __m256i high) {
  return _mm256_min_epi32(_mm256_max_epi32(value, low), high);
}

inline __m256i RescaleEight(const int32_t* sums, const Rescaling& rescaling, int channel) {
  __m256i value = _mm256_add_epi32(Load(sums + channel), Load(rescaling.bias + channel));
  value = Clamp(value, Load(rescaling.lowest + channel), Load(rescaling.highest + channel));
  value = _mm256_sllv_epi32(value, Load(rescaling.left_shift + channel));
  value = DoublingHighMultiply(value, Load(rescaling.multiplier + channel));
  value = RoundingRightShift(value, Load(rescaling.right_shift + channel));
  value = Clamp(value, _mm256_set1_epi32(rescaling.min), _mm256_set1_epi32(rescaling.max));
  value = _mm256_add_epi32(value, _mm256_set1_epi32(rescaling.zero_point));
  return _mm256_and_si256(value, _mm256_set1_epi32(0xFF));
}

void Rescale(const int32_t* sums, const Rescaling& rescaling, uint8_t* outputs) {
  for (int i = 0; i < kPanelSize; i += kPanelChannels) {
    const __m256i words = _mm256_packus_epi32(RescaleEight(sums + i, rescaling, 0),
                                              RescaleEight(sums + i, rescaling, 8));
    const __m128i mixed =
        _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(outputs + i), _mm_shuffle_epi32(mixed, 0xD8));
  }
}

}  // namespace

void PackPairsAvx2(const FilterBlock& block, PackedWord* packed, int step) {
  if (block.outputs < kPanelChannels) return PackPairs(block, packed, step);
  const int64_t done = block.output_step == 1 ? PackAdjacentOutputs(block, packed, step)
                                              : PackAdjacentInputs(block, packed, step);
  if (done == block.inputs) return;
  FilterBlock rest = block;
  rest.bytes += done * block.input_step;
  rest.inputs -= done;
  PackPairs(rest, packed + done / 2 * step, step);
}

const TileKernels kAvx2TileKernels = {2, 1, PackPairsAvx2, Multiply, Rescale, AddSums, RescaleWide};

}  // namespace tf_entropy::quant

#endif  // TE_X86
