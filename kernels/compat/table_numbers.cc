#include "kernels/compat/table_numbers.h"

#include <algorithm>

#include "kernels/base/platform.h"

namespace tf_entropy::compat {
namespace {

// A float holds every index below this.
constexpr int64_t kMaxTables = 1 << 24;
constexpr int64_t kBlock = 256;

// Appends a digit to each of `count` numbers. Returns whether an index is NaN.
template <typename T>
TE_INLINE bool AppendDigits(const T* indexes, int64_t stride, int32_t range, int64_t count,
                            int32_t* numbers) {
  const T last = range - 1;
  int32_t nans = 0;
  for (int64_t i = 0; i < count; ++i) {
    const T index = indexes[i * stride];
    nans |= index != index;
    numbers[i] = numbers[i] * range + static_cast<int32_t>(std::min(last, std::max(T{0}, index)));
  }
  return nans != 0;
}

}  // namespace

Result<PartialShape> TableNumbersShape(PartialShape indexes, Span<const int32_t> ranges) {
  int64_t tables = 1;
  for (const int32_t range : ranges) {
    if (range < 1 || (tables *= range) > kMaxTables) {
      return InvalidArgument("index_ranges must be positive, and make at most ", kMaxTables,
                             " tables");
    }
  }
  if (!indexes) return indexes;
  if (indexes->empty() || (indexes->back() != kUnknownDim && indexes->back() != ranges.size())) {
    return InvalidArgument("indexes has shape ", FormatDims(*indexes), ", but needs ",
                           ranges.size(), " channels, one for each of index_ranges");
  }
  return PartialShape(Dims(indexes->begin(), indexes->end() - 1));
}

template <typename T>
Status TableNumbers(Span<const T> indexes, Span<const int32_t> ranges, Span<int32_t> numbers) {
  const int64_t channels = ranges.size();
  for (int64_t start = 0; start < numbers.size(); start += kBlock) {
    const int64_t count = std::min(kBlock, numbers.size() - start);
    int32_t block[kBlock] = {};
    for (int64_t channel = 0; channel < channels; ++channel) {
      const T* first = &indexes[start * channels + channel];
      // Constant arguments let the usual case vectorize.
      if (channels == 1 && count == kBlock
              ? AppendDigits(first, 1, ranges[0], kBlock, block)
              : AppendDigits(first, channels, ranges[channel], count, block)) {
        return InvalidArgument("indexes holds a NaN");
      }
    }
    std::copy_n(block, count, &numbers[start]);
  }
  return {};
}

template Status TableNumbers(Span<const float>, Span<const int32_t>, Span<int32_t>);
template Status TableNumbers(Span<const double>, Span<const int32_t>, Span<int32_t>);

}  // namespace tf_entropy::compat
