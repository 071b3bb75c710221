#include "kernels/tensor/selection.h"

#include <algorithm>
#include <cstring>

#include "kernels/base/cpu.h"
#include "kernels/tensor/selection_avx512.h"

namespace tf_entropy {

namespace {

int FindPlacesPlain(const uint8_t* mask, int count, uint16_t* places) {
  size_t size = 0;
  TE_UNROLL(8)
  for (int i = 0; i < count; ++i) {
    places[size] = i;
    size += mask[i] != 0;
  }
  return size;
}

}  // namespace

// The vector loops need a multiple of 32. Only the last block of a chunk can have another count.

void Selection::Reset(const uint8_t* mask, int count) {
  mask_ = mask;
  size_ = count_ = count;
  if (mask == nullptr || std::memchr(mask, 0, count) == nullptr) return;
  places_ = memory_.Get<uint16_t>(count);
  const auto find = count % 32 ? FindPlacesPlain : TE_IF_AVX512(FindPlacesAvx512, FindPlacesPlain);
  size_ = find(mask, count, places_);
}

template <typename T>
void Selection::GatherAny(const T* all, T* kept) const {
  const auto plain = [all, kept, places = places_, size = size_] {
    TE_UNROLL(8)
    for (int i = 0; i < size; ++i) kept[i] = all[places[i]];
  };
  count_ % 32 ? plain() : TE_IF_AVX512(GatherAvx512(mask_, count_, all, kept), plain());
}

void Selection::Gather(const uint16_t* all, uint16_t* kept) const { GatherAny(all, kept); }
void Selection::Gather(const int32_t* all, int32_t* kept) const { GatherAny(all, kept); }

void Selection::Scatter(const int32_t* kept, int32_t* all) const {
  const auto plain = [all, kept, places = places_, size = size_, count = count_] {
    std::fill_n(all, count, 0);
    TE_UNROLL(8)
    for (int i = 0; i < size; ++i) all[places[i]] = kept[i];
  };
  count_ % 32 ? plain() : TE_IF_AVX512(ScatterAvx512(mask_, count_, kept, all), plain());
}

}  // namespace tf_entropy
