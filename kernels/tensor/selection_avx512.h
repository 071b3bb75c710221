// The loops of selection.h, for a count that is a multiple of 32.

#ifndef TF_ENTROPY_KERNELS_TENSOR_SELECTION_AVX512_H_
#define TF_ENTROPY_KERNELS_TENSOR_SELECTION_AVX512_H_

#include <cstdint>

namespace tf_entropy {

// Returns how many there are.
int FindPlacesAvx512(const uint8_t* mask, int count, uint16_t* places);
void GatherAvx512(const uint8_t* mask, int count, const uint16_t* all, uint16_t* kept);
void GatherAvx512(const uint8_t* mask, int count, const int32_t* all, int32_t* kept);
void ScatterAvx512(const uint8_t* mask, int count, const int32_t* kept, int32_t* all);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TENSOR_SELECTION_AVX512_H_
