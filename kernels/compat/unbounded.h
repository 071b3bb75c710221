// The coder of UnboundedIndexRangeEncode and UnboundedIndexRangeDecode: one stream, a table for
// each value, and values outside their table written as digits after an escape symbol.

#ifndef TF_ENTROPY_KERNELS_COMPAT_UNBOUNDED_H_
#define TF_ENTROPY_KERNELS_COMPAT_UNBOUNDED_H_

#include <cstdint>
#include <vector>

#include "kernels/coders/range_cdf.h"
#include "kernels/coders/range_coder.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy::compat {

struct UnboundedSettings {
  CdfRules rules;
  int digit_bits;

  static Result<UnboundedSettings> Create(const CdfRules& rules, int64_t overflow_width);
};

// `cdf` is [rows, at least 3]; `cdf_size` and `offset` are [rows].
Status CheckUnboundedShapes(const PartialShape& cdf, const PartialShape& cdf_size,
                            const PartialShape& offset);

class UnboundedCoder {
 public:
  // Checks every table. The shapes must have been checked, and the spans must outlive the coder.
  static Result<UnboundedCoder> Create(Span<const int32_t> cdf, const Dims& cdf_dims,
                                       Span<const int32_t> cdf_size, Span<const int32_t> offset,
                                       const UnboundedSettings& settings);

  // `data` and `index` both have the shape `dims`.
  Status Encode(Span<const int32_t> data, Span<const int32_t> index, const Dims& dims,
                const ByteSink& sink) const;
  Status Decode(Bytes encoded, Span<const int32_t> index, const Dims& dims,
                Span<int32_t> data) const;

 private:
  UnboundedCoder() = default;

  std::vector<Cdf> tables_;
  Span<const int32_t> offset_;
  int digit_bits_;
};

}  // namespace tf_entropy::compat

#endif  // TF_ENTROPY_KERNELS_COMPAT_UNBOUNDED_H_
