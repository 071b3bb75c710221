#include "kernels/fit/sample.h"

#include <cstring>

#include "kernels/fit/estimates.h"

namespace tf_entropy {

Sample::Sample(int64_t population, int64_t wanted) : population_(population) {
  if (population <= 2 * wanted) {
    size_ = population, length_ = kBlockSize;
    for (int64_t begin = 0; begin < population; begin += length_) begins_.push_back(begin);
    return;
  }
  const int64_t runs = wanted / kGroupSize, groups = population / kGroupSize,
                stretch = groups / runs;
  size_ = runs * length_;
  begins_.resize(runs);
  for (int64_t run = 0; run < runs; ++run) {
    begins_[run] =
        (run * stretch + std::min(run, groups % runs) + Scattered(run, stretch)) * kGroupSize;
  }
}

void Sample::Gather(const View& view, int64_t distance, void* elements) const {
  constexpr size_t kAhead = 8;
  BlockAccess access(view);
  VisitSize(SizeOf(view.type), [&](auto zero) {
    using Element = decltype(zero);
    size_t ahead = kAhead;
    ForRuns([&](int first, int64_t begin, int count) {
      if (ahead < begins_.size() && begins_[ahead] >= distance) {
        const char* next = access.At(begins_[ahead] - distance);
        for (size_t line = 0; line <= sizeof(Element) * kGroupSize; line += 64)
          Prefetch(next, line);
      }
      ++ahead;
      Element* const to = static_cast<Element*>(elements) + first;
      if (begin >= distance && count == kGroupSize) {
        return void(
            std::memcpy(to, access.Read(begin - distance, count), sizeof(Element) * kGroupSize));
      }
      const int zeros = std::clamp<int64_t>(distance - begin, 0, count);
      std::fill_n(to, zeros, 0);
      if (zeros < count)
        std::memcpy(to + zeros, access.Read(begin - distance + zeros, count - zeros),
                    sizeof(Element) * (count - zeros));
    });
  });
}

}  // namespace tf_entropy
