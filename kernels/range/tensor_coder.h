// Codes a tensor of symbols as one stream, under CDFs that broadcast to it.

#ifndef TF_ENTROPY_KERNELS_RANGE_TENSOR_CODER_H_
#define TF_ENTROPY_KERNELS_RANGE_TENSOR_CODER_H_

#include <cstdint>

#include "kernels/base/executor.h"
#include "kernels/base/span.h"
#include "kernels/base/status.h"
#include "kernels/range/cdf.h"
#include "kernels/range/coder.h"
#include "kernels/shape/dims.h"

namespace tf_entropy {

// `cdf` has one axis more than `data`, and each of its others equals data's or is 1.
Status CheckCdfShape(const PartialShape& data, const PartialShape& cdf, const CdfRules& rules);

class TensorCoder {
 public:
  // Checks the shapes and every CDF. `cdf` must outlive the coder.
  static Result<TensorCoder> Create(const Dims& data_dims, Span<const int32_t> cdf,
                                    const Dims& cdf_dims, const CdfRules& rules,
                                    const Executor& executor);

  // Fails on a symbol that is outside its CDF or has no width.
  Status Encode(Span<const int16_t> data, const ByteSink& sink) const;

  Status Decode(Bytes encoded, Span<int16_t> data) const;

 private:
  TensorCoder() = default;

  Cdf Row(int64_t row) const { return {cdf_ + row * (symbols_ + 1), symbols_, precision_}; }

  template <typename DecodeWithRow>
  Status DecodeEach(Bytes encoded, Span<int16_t> data, const DecodeWithRow& decode) const;

  Dims data_dims_;
  Dims row_dims_;
  const int32_t* cdf_;
  int32_t symbols_;
  int precision_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_RANGE_TENSOR_CODER_H_
