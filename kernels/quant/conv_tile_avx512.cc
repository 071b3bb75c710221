// The tiles of conv_tile.h with VNNI, which multiplies and sums a word of inputs in one
// instruction.

#include "kernels/base/platform.h"

#if TE_X86

TE_ALLOW_UNDEFINED_VECTORS
#include <immintrin.h>

#include <cstring>

#include "kernels/quant/conv_tile.h"

namespace tf_entropy::quant {
namespace {

__m512i Load(const void* source) { return _mm512_loadu_si512(source); }

// Rows of 16 bytes in a matrix. What lies outside the matrix reads as 0.
struct ByteMatrix {
  const uint8_t* bytes;
  int64_t rows, row_step, columns;

  __m128i Row(int64_t row, int64_t column) const {
    if (row >= rows) return _mm_setzero_si128();
    const __mmask16 inside = columns - column >= 16 ? 0xFFFF : (1 << (columns - column)) - 1;
    return _mm_maskz_loadu_epi8(inside, bytes + row * row_step + column);
  }

  __m512i FourRows(int64_t first, int64_t apart, int64_t column) const {
    const __m256i low = _mm256_set_m128i(Row(first + apart, column), Row(first, column));
    const __m256i high =
        _mm256_set_m128i(Row(first + 3 * apart, column), Row(first + 2 * apart, column));
    return _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
  }
};

void PackAdjacentOutputs(const FilterBlock& block, int64_t words, PackedWord* packed, int step) {
  const ByteMatrix matrix = {block.bytes, block.inputs, block.input_step, block.outputs};
  // Each transposes a 4 by 4 matrix: of words, and of the bytes in a element.
  const __m512i word_order =
      _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  const __m512i byte_order = _mm512_broadcast_i32x4(_mm512_cvtepi32_epi8(word_order));
  for (int64_t word = 0; word < words; ++word) {
    const __m512i elements = _mm512_permutexvar_epi32(word_order, matrix.FourRows(4 * word, 1, 0));
    _mm512_store_si512(packed + word * step, _mm512_shuffle_epi8(elements, byte_order));
  }
}

// Transposes 16 outputs by 4 words at a time, as a 4 by 4 matrix in each element.
void PackAdjacentInputs(const FilterBlock& block, int64_t words, PackedWord* packed, int step) {
  const ByteMatrix matrix = {block.bytes, block.outputs, block.output_step, block.inputs};
  for (int64_t word = 0; word < words; word += 4) {
    __m512i rows[4];
    TE_UNROLL(4)
    for (int i = 0; i < 4; ++i) rows[i] = matrix.FourRows(i, 4, 4 * word);
    const __m512i low_even = _mm512_unpacklo_epi32(rows[0], rows[2]);
    const __m512i low_odd = _mm512_unpacklo_epi32(rows[1], rows[3]);
    const __m512i high_even = _mm512_unpackhi_epi32(rows[0], rows[2]);
    const __m512i high_odd = _mm512_unpackhi_epi32(rows[1], rows[3]);
    const __m512i columns[4] = {
        _mm512_unpacklo_epi32(low_even, low_odd), _mm512_unpackhi_epi32(low_even, low_odd),
        _mm512_unpacklo_epi32(high_even, high_odd), _mm512_unpackhi_epi32(high_even, high_odd)};
    TE_UNROLL(4)
    for (int i = 0; i < 4; ++i) {
      if (word + i < words) _mm512_store_si512(packed + (word + i) * step, columns[i]);
    }
  }
}

void PackQuads(const FilterBlock& block, PackedWord* packed, int step) {
  const int64_t words = (block.inputs + 3) / 4;
  (block.output_step == 1 ? PackAdjacentOutputs : PackAdjacentInputs)(block, words, packed, step);
  const __m512i zeros = _mm512_set1_epi8(block.input_zero);
  __m512i sums = _mm512_setzero_si512();
  for (int64_t word = 0; word < words; ++word) {
    sums = _mm512_dpbusd_epi32(sums, zeros, Load(packed + word * step));
  }
  _mm512_store_si512(packed + words * step, sums);
}

// Given the intrinsics, GCC copies the sums between registers at each step.
template <bool kQuads>
inline void AddProducts(__m512i inputs, __m512i weights, __m512i& sums) {
#ifdef TE_EMULATE_AVX512
  sums = kQuads ? _mm512_dpbusd_epi32(sums, inputs, weights)
                : _mm512_dpwssd_epi32(sums, inputs, weights);
#else
  if constexpr (kQuads) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
  } else {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
  }
#endif
}

template <bool kQuads, int kPanels>
void MultiplyPanels(const Tap* taps, int64_t tap_count, const Extent& extent, int32_t* sums) {
  __m512i tile[kPanels][kTilePixels];
  TE_UNROLL(4)
  for (int panel = 0; panel < kPanels; ++panel) {
    __m512i start = _mm512_setzero_si512();
    for (int64_t tap = 0; kQuads && tap < tap_count; ++tap) {
      start = _mm512_sub_epi32(start, Load(taps[tap].weights + extent.words * kPanels + panel));
    }
    TE_UNROLL(6)
    for (int pixel = 0; pixel < kTilePixels; ++pixel) tile[panel][pixel] = start;
  }
  const int64_t begin = kWordBytes * extent.first_input, end = begin + kWordBytes * extent.words;
  for (const Tap* tap = taps; tap != taps + tap_count; ++tap) {
    const PackedWord* packed = tap->weights + extent.first_weight * kPanels;
    for (int64_t offset = begin; offset != end; offset += kWordBytes, packed += kPanels) {
      __m512i weights[kPanels];
      TE_UNROLL(4)
      for (int panel = 0; panel < kPanels; ++panel) weights[panel] = Load(packed + panel);
      TE_UNROLL(6)
      for (int pixel = 0; pixel < kTilePixels; ++pixel) {
        int32_t word;
        std::memcpy(&word, tap->pixels[pixel] + offset, kWordBytes);
        TE_UNROLL(4)
        for (int panel = 0; panel < kPanels; ++panel) {
          AddProducts<kQuads>(_mm512_set1_epi32(word), weights[panel], tile[panel][pixel]);
        }
      }
    }
  }
  TE_UNROLL(24)
  for (int i = 0; i < kPanels * kTilePixels; ++i) {
    _mm512_storeu_si512(sums + i * kPanelChannels, tile[i / kTilePixels][i % kTilePixels]);
  }
}

template <bool kQuads>
void Multiply(const Tap* taps, int64_t tap_count, const Extent& extent, int32_t* sums) {
  static constexpr decltype(TileKernels::multiply) kByPanels[kMaxPanels] = {
      MultiplyPanels<kQuads, 1>, MultiplyPanels<kQuads, 2>, MultiplyPanels<kQuads, 3>,
      MultiplyPanels<kQuads, 4>};
  kByPanels[extent.panels - 1](taps, tap_count, extent, sums);
}

// (a * b + 2^30) >> 31
__m512i DoublingHighMultiply(__m512i a, __m512i b) {
  const __m512i half = _mm512_set1_epi64(1 << 30);
  const __m512i even = _mm512_add_epi64(_mm512_mul_epi32(a, b), half);
  const __m512i odd =
      _mm512_add_epi64(_mm512_mul_epi32(_mm512_srli_epi64(a, 32), _mm512_srli_epi64(b, 32)), half);
  return _mm512_mask_blend_epi32(0xAAAA, _mm512_srli_epi64(even, 31), _mm512_slli_epi64(odd, 1));
}

// Halves go away from zero. The magnitude plus the half fits 32 unsigned bits.
__m512i RoundingRightShift(__m512i value, __m512i shift) {
  const __m512i half = _mm512_srli_epi32(_mm512_sllv_epi32(_mm512_set1_epi32(1), shift), 1);
  const __m512i size = _mm512_srlv_epi32(_mm512_add_epi32(_mm512_abs_epi32(value), half), shift);
  return _mm512_mask_sub_epi32(size, _mm512_movepi32_mask(value), _mm512_setzero_si512(), size);
}

__m512i Clamp(__m512i value, __m512i low, __m512i high) {
  return _mm512_min_epi32(_mm512_max_epi32(value, low), high);
}

void Rescale(const int32_t* sums, const Rescaling& rescaling, uint8_t* TE_RESTRICT outputs) {
  for (int i = 0; i < kPanelSize; i += kPanelChannels) {
    __m512i value = _mm512_add_epi32(Load(sums + i), Load(rescaling.bias));
    value = Clamp(value, Load(rescaling.lowest), Load(rescaling.highest));
    value = _mm512_sllv_epi32(value, Load(rescaling.left_shift));
    value = DoublingHighMultiply(value, Load(rescaling.multiplier));
    value = RoundingRightShift(value, Load(rescaling.right_shift));
    value = Clamp(value, _mm512_set1_epi32(rescaling.min), _mm512_set1_epi32(rescaling.max));
    value = _mm512_add_epi32(value, _mm512_set1_epi32(rescaling.zero_point));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(outputs + i), _mm512_cvtepi32_epi8(value));
  }
}

void AddSumsAvx512(const int32_t* sums, int64_t* totals) {
  TE_UNROLL(12)
  for (int i = 0; i < kPanelSize; i += 8) {
    const __m256i narrow = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(sums + i));
    _mm512_storeu_si512(totals + i,
                        _mm512_add_epi64(Load(totals + i), _mm512_cvtepi32_epi64(narrow)));
  }
}

__m512i Clamp64(__m512i value, int64_t low, int64_t high) {
  return _mm512_min_epi64(_mm512_max_epi64(value, _mm512_set1_epi64(low)), _mm512_set1_epi64(high));
}

void RescaleWideAvx512(const int64_t* totals, const WideRescaling& rescaling,
                       int16_t* TE_RESTRICT outputs) {
  for (int channel = 0; channel < kPanelChannels; channel += 8) {
    const __m512i shift = Load(rescaling.right_shift + channel);
    const __m512i half = _mm512_srli_epi64(_mm512_sllv_epi64(_mm512_set1_epi64(1), shift), 1);
    for (int i = channel; i < kPanelSize; i += kPanelChannels) {
      __m512i value = _mm512_add_epi64(Load(totals + i), Load(rescaling.bias + channel));
      value = _mm512_mullo_epi64(value, Load(rescaling.multiplier + channel));
      value =
          Clamp64(_mm512_srav_epi64(_mm512_add_epi64(value, half), shift), INT32_MIN, INT32_MAX);
      value = _mm512_sllv_epi64(value, Load(rescaling.left_shift + channel));
      value = Clamp64(value, rescaling.min, rescaling.max);
      value = _mm512_add_epi64(value, _mm512_set1_epi64(rescaling.zero_point));
      _mm_storeu_si128(reinterpret_cast<__m128i*>(outputs + i), _mm512_cvtepi64_epi16(value));
    }
  }
}

}  // namespace

const TileKernels kAvx512PairKernels = {2,       kMaxPanels,    PackPairsAvx2,    Multiply<false>,
                                        Rescale, AddSumsAvx512, RescaleWideAvx512};
const TileKernels kAvx512QuadKernels = {4,       kMaxPanels, PackQuads, Multiply<true>,
                                        Rescale, nullptr,    nullptr};

}  // namespace tf_entropy::quant

#endif  // TE_X86
