#ifndef TF_ENTROPY_KERNELS_STEPWISE_PMF_ROW_SUMS_AVX2_H_
#define TF_ENTROPY_KERNELS_STEPWISE_PMF_ROW_SUMS_AVX2_H_

#include <cstdint>

namespace tf_entropy {

// The number of running sums that a row's masses are dealt to. Part of the stream format.
inline constexpr int kPartialSums = 16;

// Both take float or double, and a size that is a multiple of kPartialSums.

// Sets sums[i % kPartialSums] to the sum of those masses[i]. Returns whether any is negative.
template <typename T>
bool SumMassesAvx2(const T* masses, int64_t size, double* sums);

// The sum of masses[i] * scale, each rounded down.
template <typename T>
uint32_t SumScaledAvx2(const T* masses, int64_t size, double scale);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STEPWISE_PMF_ROW_SUMS_AVX2_H_
