#include "kernels/stepwise/pmf_row.h"

#include <algorithm>
#include <cmath>

#include "kernels/base/cpu.h"
#include "kernels/base/platform.h"
#include "kernels/stepwise/pmf_row_sums_avx2.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy {
namespace {

constexpr double kFullCount = 1 << 24;
// Between these, kFullCount / sum is a normal number.
constexpr double kLeastSum = 1e-300, kLargestSum = 1e300;
constexpr int64_t kSearchBlock = 128;

// The plain loops have the shape that compilers vectorize.
template <typename T>
bool SumMassesPlain(const T* TE_RESTRICT masses, int64_t size, double* TE_RESTRICT sums) {
  T least[kPartialSums] = {};
  for (const T* end = masses + size; masses < end; masses += kPartialSums) {
    for (int i = 0; i < kPartialSums; ++i) {
      sums[i] += masses[i];
      least[i] = least[i] < masses[i] ? least[i] : masses[i];
    }
  }
  return *std::min_element(least, least + kPartialSums) < 0;
}

template <typename T>
uint32_t SumScaledPlain(const T* masses, int64_t size, double scale) {
  int32_t sum = 0;
  for (const T* end = masses + size; masses < end; masses += kPartialSums) {
    for (int i = 0; i < kPartialSums; ++i) sum += static_cast<int32_t>(masses[i] * scale);
  }
  return sum;
}

template <typename T>
bool SumMasses(const T* masses, int64_t size, double* sums) {
  return TE_IF_AVX2(SumMassesAvx2(masses, size, sums), SumMassesPlain(masses, size, sums));
}

template <typename T>
uint32_t SumScaled(const T* masses, int64_t size, double scale) {
  return TE_IF_AVX2(SumScaledAvx2(masses, size, scale), SumScaledPlain(masses, size, scale));
}

// Folds the upper half of kPartialSums terms onto the lower, and so on. Those from `size` up are 0.
template <int kStep = 1, typename T>
TE_INLINE double SumInHalves(const T* terms, int64_t size, int first = 0) {
  if constexpr (kStep == kPartialSums) {
    return terms[first];
  } else {
    const double sum = SumInHalves<2 * kStep>(terms, size, first);
    return first + kStep < size ? sum + SumInHalves<2 * kStep>(terms, size, first + kStep) : sum;
  }
}

template <typename T>
Status ExplainBadRow(Span<const T> pmf, Span<const int64_t> shape, int64_t row, double sum) {
  for (int64_t i = row * shape.back(); i < (row + 1) * shape.back(); ++i) {
    if (!std::isfinite(pmf[i]) || pmf[i] < 0) {
      return InvalidArgument("pmf", FormatPlace(i, shape), " is ", pmf[i],
                             "; probabilities must be finite and not negative");
    }
  }
  return InvalidArgument("pmf", FormatPlace(row, shape.subspan(0, shape.size() - 1)), " sums to ",
                         sum, "; the sum must be between 1e-300 and 1e300");
}

}  // namespace

template <typename T>
Result<PmfRow<T>> PmfRow<T>::Read(Span<const T> pmf, Span<const int64_t> shape, int64_t row) {
  const Span<const T> masses = pmf.subspan(row * shape.back(), shape.back());
  const int64_t whole = masses.size() / kPartialSums * kPartialSums;
  bool negative = false;
  for (const T mass : masses.subspan(whole)) negative |= mass < 0;
  double sum;
  if (whole == 0) {
    sum = SumInHalves(masses.data(), masses.size());
  } else {
    double sums[kPartialSums] = {};
    negative |= SumMasses(masses.data(), whole, sums);
    for (int64_t i = whole; i < masses.size(); ++i) sums[i - whole] += masses[i];
    sum = SumInHalves(sums, kPartialSums);
  }
  if (negative || !(sum >= kLeastSum && sum <= kLargestSum))
    return ExplainBadRow(pmf, shape, row, sum);
  return PmfRow(masses, kFullCount / sum);
}

template <typename T>
TE_INLINE uint32_t PmfRow<T>::SumCounts(int64_t begin, int64_t end) const {
  const int64_t whole = (end - begin) / kPartialSums * kPartialSums;
  uint32_t sum = whole > 0 ? SumScaled(&masses_[begin], whole, scale_) + whole : 0;
  for (int64_t symbol = begin + whole; symbol < end; ++symbol) sum += Count(symbol);
  return sum;
}

template <typename T>
CodedSymbol PmfRow<T>::IntervalOf(int64_t symbol) const {
  const uint32_t start = SumCounts(0, symbol);
  return {static_cast<uint32_t>(symbol), start, Count(symbol),
          start + SumCounts(symbol, masses_.size())};
}

template <typename T>
uint32_t PmfRow<T>::Index(std::vector<uint32_t>& block_starts) const {
  block_starts.clear();
  uint32_t total = 0;
  for (int64_t begin = 0; begin < masses_.size(); begin += kSearchBlock) {
    block_starts.push_back(total);
    total += SumCounts(begin, std::min(begin + kSearchBlock, masses_.size()));
  }
  block_starts.push_back(total);
  return total;
}

template <typename T>
CodedSymbol PmfRow<T>::Find(uint32_t target, const std::vector<uint32_t>& block_starts) const {
  const auto block = std::upper_bound(block_starts.begin(), block_starts.end(), target) - 1;
  uint32_t symbol = (block - block_starts.begin()) * kSearchBlock, start = *block;
  // The bound matters only if another thread writes to the tensor between the passes.
  for (; symbol + 1 < masses_.size() && start + Count(symbol) <= target; ++symbol) {
    start += Count(symbol);
  }
  return {symbol, start, Count(symbol), block_starts.back()};
}

template class PmfRow<float>;
template class PmfRow<double>;

}  // namespace tf_entropy
