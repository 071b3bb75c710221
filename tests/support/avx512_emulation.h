// Lets the `*_avx512.cc` files run on a CPU with AVX2 alone, to check their results. `make
// test-avx512` puts this header ahead of each, and leaves out their flags. The compiler then splits
// their vectors in two, and SIMDe supplies the intrinsics. Those that it lacks are written here
// lane by lane: to the compiler's "target specific option mismatch", answer with one more #define.

#ifndef TF_ENTROPY_TESTS_SUPPORT_AVX512_EMULATION_H_
#define TF_ENTROPY_TESTS_SUPPORT_AVX512_EMULATION_H_

// As in SIMDe, the macros below may replace ones of the same name.
#pragma GCC system_header

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include <cstdint>
#include <cstring>
#include <functional>

#define __AVX512F__ 1  // Only now, or SIMDe would call the real instructions.

namespace tf_entropy::emulated {
namespace {

template <typename T, typename V>
T Lane(const V& vector, int lane) {
  T value;
  std::memcpy(&value, reinterpret_cast<const char*>(&vector) + lane * sizeof(T), sizeof(T));
  return value;
}

// The vector V whose lanes of type T are each(0), each(1) and so on, in that order.
template <typename V, typename T, typename Each>
V FromLanes(Each each) {
  T lanes[sizeof(V) / sizeof(T)];
  for (int i = 0; i < sizeof(V) / sizeof(T); ++i) lanes[i] = each(i);
  V vector;
  std::memcpy(&vector, lanes, sizeof(V));
  return vector;
}

template <typename V, typename To, typename From, typename Source>
V Convert(Source source) {
  return FromLanes<V, To>([&](int i) { return static_cast<To>(Lane<From>(source, i)); });
}

// Like the instructions, these two touch no memory outside the mask.
template <typename T, typename V>
V MaskedLoad(V otherwise, uint64_t mask, const void* from) {
  return FromLanes<V, T>([&](int i) {
    return ((mask >> i) & 1) ? Lane<T>(*static_cast<const char*>(from), i) : Lane<T>(otherwise, i);
  });
}

template <typename T, typename V>
void MaskedStore(void* to, uint64_t mask, V vector) {
  for (int i = 0; i < sizeof(V) / sizeof(T); ++i) {
    const T value = Lane<T>(vector, i);
    if ((mask >> i) & 1) std::memcpy(static_cast<char*>(to) + i * sizeof(T), &value, sizeof(T));
  }
}

template <typename T, typename V>
V Expand(V otherwise, uint64_t mask, V packed) {
  int next = 0;
  return FromLanes<V, T>(
      [&](int i) { return ((mask >> i) & 1) ? Lane<T>(packed, next++) : Lane<T>(otherwise, i); });
}

template <typename T, typename V>
V Compress(V otherwise, uint64_t mask, V vector) {
  T lanes[sizeof(V) / sizeof(T)], *next = lanes;
  std::memcpy(lanes, &otherwise, sizeof(V));
  for (int i = 0; i < sizeof(V) / sizeof(T); ++i) {
    if ((mask >> i) & 1) *next++ = Lane<T>(vector, i);
  }
  return FromLanes<V, T>([&](int i) { return lanes[i]; });
}

// A bit for each lane in which Holds()(a, b) is true.
template <typename T, typename Holds, typename V>
uint64_t Compare(V a, V b) {
  uint64_t mask = 0;
  for (int i = 0; i < sizeof(V) / sizeof(T); ++i) {
    mask |= uint64_t{Holds()(Lane<T>(a, i), Lane<T>(b, i)) != 0} << i;
  }
  return mask;
}

template <typename V>
V MultiplyHigh16(V a, V b) {
  return FromLanes<V, uint16_t>(
      [&](int i) { return (uint32_t{Lane<uint16_t>(a, i)} * Lane<uint16_t>(b, i)) >> 16; });
}

template <typename T, typename V>
V Gather(V offsets, const void* base, int64_t scale) {
  const char* bytes = static_cast<const char*>(base);
  return FromLanes<V, T>(
      [&](int i) { return Lane<T>(bytes[Lane<int32_t>(offsets, i) * scale], 0); });
}

template <typename T, typename V>
V ShiftRightWithSign(V values, V counts) {
  return FromLanes<V, T>([&](int i) {
    const uint64_t count = Lane<T>(counts, i), most = 8 * sizeof(T) - 1;
    return Lane<T>(values, i) >> (count < most ? count : most);
  });
}

}  // namespace
}  // namespace tf_entropy::emulated

#define TE_EMULATED ::tf_entropy::emulated

#define _mm512_cvtepi16_epi32 TE_EMULATED::Convert<__m512i, int32_t, int16_t>
#define _mm512_cvtepi32_ps TE_EMULATED::Convert<__m512, float, int32_t>
#define _mm512_cvtepu32_ps TE_EMULATED::Convert<__m512, float, uint32_t>
#define _mm512_cvttps_epi32 TE_EMULATED::Convert<__m512i, int32_t, float>
#define _mm512_cvtepi32_epi8 TE_EMULATED::Convert<__m128i, int8_t, int32_t>
#define _mm512_cvtepi32_epi16 TE_EMULATED::Convert<__m256i, int16_t, int32_t>
#define _mm512_cvtepi32_epi64 TE_EMULATED::Convert<__m512i, int64_t, int32_t>
#define _mm512_cvtepi64_epi16 TE_EMULATED::Convert<__m128i, int16_t, int64_t>
#define _mm512_cvtepu8_epi32 TE_EMULATED::Convert<__m512i, uint32_t, uint8_t>
#define _mm512_cvtepu16_epi32 TE_EMULATED::Convert<__m512i, uint32_t, uint16_t>

#define _mm_maskz_loadu_epi8(...) TE_EMULATED::MaskedLoad<int8_t>(__m128i{}, __VA_ARGS__)
#define _mm512_maskz_loadu_epi8(...) TE_EMULATED::MaskedLoad<int8_t>(__m512i{}, __VA_ARGS__)
#define _mm512_maskz_loadu_ps(...) TE_EMULATED::MaskedLoad<float>(__m512{}, __VA_ARGS__)
#define _mm512_mask_storeu_epi16 TE_EMULATED::MaskedStore<int16_t>
#define _mm512_mask_storeu_ps TE_EMULATED::MaskedStore<float>

#define _mm512_mask_compress_epi8 TE_EMULATED::Compress<int8_t>
#define _mm512_maskz_compress_epi16(...) TE_EMULATED::Compress<int16_t>(__m512i{}, __VA_ARGS__)
#define _mm512_mask_expand_epi8 TE_EMULATED::Expand<int8_t>
#define _mm512_mask_expand_epi16 TE_EMULATED::Expand<int16_t>
#define _mm512_mask_expand_epi32 TE_EMULATED::Expand<int32_t>
#define _mm512_maskz_expand_epi32(...) TE_EMULATED::Expand<int32_t>(__m512i{}, __VA_ARGS__)
#define _mm512_i32gather_epi32 TE_EMULATED::Gather<int32_t>
#define _mm512_srav_epi64 TE_EMULATED::ShiftRightWithSign<int64_t>
#define _mm512_mulhi_epu16 TE_EMULATED::MultiplyHigh16
#define _mm512_kunpackw(high, low) ((uint32_t{high} << 16) | (low))
#define _mm512_shldi_epi16(a, b, n) \
  _mm512_or_si512(_mm512_slli_epi16(a, n), _mm512_srli_epi16(b, 16 - n))
#define _mm512_mask_slli_epi32(old, mask, a, n) \
  _mm512_mask_mov_epi32(old, (mask), _mm512_slli_epi32(a, n))
#define _mm512_mask_srli_epi32(old, mask, a, n) \
  _mm512_mask_mov_epi32(old, (mask), _mm512_srli_epi32(a, n))
#define _mm512_mask_sub_epi16(old, mask, a, b) \
  _mm512_mask_mov_epi16(old, (mask), _mm512_sub_epi16(a, b))

#define _mm512_cmplt_epu16_mask TE_EMULATED::Compare<uint16_t, std::less<>>
#define _mm512_cmplt_epu32_mask TE_EMULATED::Compare<uint32_t, std::less<>>
#define _mm512_cmpgt_epu16_mask TE_EMULATED::Compare<uint16_t, std::greater<>>
#define _mm512_cmpgt_epu32_mask TE_EMULATED::Compare<uint32_t, std::greater<>>
#define _mm_test_epi8_mask TE_EMULATED::Compare<uint8_t, std::bit_and<>>
#define _mm256_test_epi8_mask TE_EMULATED::Compare<uint8_t, std::bit_and<>>
#define _mm512_testn_epi8_mask ~TE_EMULATED::Compare<uint8_t, std::bit_and<>>
#define _mm512_testn_epi16_mask ~TE_EMULATED::Compare<uint16_t, std::bit_and<>>
#define _mm512_testn_epi32_mask ~TE_EMULATED::Compare<uint32_t, std::bit_and<>>
#define _mm512_mask_cmpeq_epi16_mask(mask, a, b) \
  ((mask) & TE_EMULATED::Compare<uint16_t, std::equal_to<>>(a, b))
#define _mm512_mask_cmpge_epu16_mask(mask, a, b) ((mask) & _mm512_cmpge_epu16_mask(a, b))
#define _mm512_mask_cmple_epu16_mask(mask, a, b) ((mask) & _mm512_cmple_epu16_mask(a, b))

#endif  // TF_ENTROPY_TESTS_SUPPORT_AVX512_EMULATION_H_
