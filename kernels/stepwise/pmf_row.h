// One PMF as 24-bit counts. No table is built: two passes over the row find the one interval
// needed.

#ifndef TF_ENTROPY_KERNELS_STEPWISE_PMF_ROW_H_
#define TF_ENTROPY_KERNELS_STEPWISE_PMF_ROW_H_

#include <cstdint>
#include <vector>

#include "kernels/base/span.h"
#include "kernels/base/status.h"

namespace tf_entropy {

inline constexpr int64_t kMaxStepAlphabet = 1 << 24;

// The bytes of this struct enter a stream's content check.
struct CodedSymbol {
  uint32_t symbol, start, count, total;
};

// T is float or double.
template <typename T>
class PmfRow {
 public:
  // Row number `row` of `pmf`, whose last axis has 1 to kMaxStepAlphabet masses. Fails on bad ones.
  static Result<PmfRow> Read(Span<const T> pmf, Span<const int64_t> shape, int64_t row);

  CodedSymbol IntervalOf(int64_t symbol) const;

  // Returns the total count, and leaves in `block_starts` what Find needs.
  uint32_t Index(std::vector<uint32_t>& block_starts) const;

  // The symbol whose interval holds `target`, which is below the total.
  CodedSymbol Find(uint32_t target, const std::vector<uint32_t>& block_starts) const;

 private:
  PmfRow(Span<const T> masses, double scale) : masses_(masses), scale_(scale) {}

  uint32_t Count(int64_t symbol) const {
    return static_cast<int32_t>(masses_[symbol] * scale_) + 1;
  }
  uint32_t SumCounts(int64_t begin, int64_t end) const;

  Span<const T> masses_;
  double scale_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STEPWISE_PMF_ROW_H_
