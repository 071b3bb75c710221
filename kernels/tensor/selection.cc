#include "kernels/tensor/selection.h"

#include <algorithm>
#include <cstring>

#include "kernels/base/cpu.h"
#include "kernels/tensor/selection_avx512.h"

namespace tf_entropy {

// Only the last block of a chunk can have another count.
bool Selection::UsesVectors() const { return ActiveIsa() == Isa::kAvx512 && count_ % 32 == 0; }

void Selection::Reset(const uint8_t* mask, int count) {
  mask_ = mask;
  size_ = count_ = count;
  if (mask == nullptr || std::memchr(mask, 0, count) == nullptr) return;
  uint16_t* const places = places_ = memory_.Get<uint16_t>(count);
#if TE_X86
  if (UsesVectors()) return void(size_ = FindPlacesAvx512(mask, count, places));
#endif
  size_t size = 0;
  TE_UNROLL(8)
  for (int i = 0; i < count; ++i) {
    places[size] = i;
    size += mask[i] != 0;
  }
  size_ = size;
}

template <typename T>
void Selection::GatherAny(const T* all, T* kept) const {
#if TE_X86
  if (UsesVectors()) return GatherAvx512(mask_, count_, all, kept);
#endif
  const uint16_t* const places = places_;
  const int size = size_;
  TE_UNROLL(8)
  for (int i = 0; i < size; ++i) kept[i] = all[places[i]];
}

void Selection::Gather(const uint16_t* all, uint16_t* kept) const { GatherAny(all, kept); }
void Selection::Gather(const int32_t* all, int32_t* kept) const { GatherAny(all, kept); }

void Selection::Scatter(const int32_t* kept, int32_t* all) const {
#if TE_X86
  if (UsesVectors()) return ScatterAvx512(mask_, count_, kept, all);
#endif
  const uint16_t* const places = places_;
  const int size = size_;
  std::fill_n(all, count_, 0);
  TE_UNROLL(8)
  for (int i = 0; i < size; ++i) all[places[i]] = kept[i];
}

}  // namespace tf_entropy
