// Codes a tensor of symbols as one stream, under CDFs that broadcast to it.

#ifndef TF_ENTROPY_KERNELS_CODERS_RANGE_TENSOR_H_
#define TF_ENTROPY_KERNELS_CODERS_RANGE_TENSOR_H_

#include <cstdint>

#include "kernels/base/executor.h"
#include "kernels/base/span.h"
#include "kernels/base/status.h"
#include "kernels/coders/range_cdf.h"
#include "kernels/coders/range_coder.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy {

// `cdf` has one axis more than `data`, and each of its others equals data's or is 1.
Status CheckCdfShape(const PartialShape& data, const PartialShape& cdf, const CdfRules& rules);

class TensorCoder {
 public:
  // Checks the shapes and the CDFs. Under rules that are not strict, CDFs that far outnumber the
  // data are checked only in the entries on which a symbol depends. `cdf` must outlive the coder.
  static Result<TensorCoder> Create(const Dims& data_dims, Span<const int32_t> cdf,
                                    const Dims& cdf_dims, const CdfRules& rules,
                                    const Executor& executor);

  // Fails on a symbol that is outside its CDF or has no width.
  Status Encode(Span<const int16_t> data, const ByteSink& sink) const;

  Status Decode(Bytes encoded, Span<int16_t> data) const;

 private:
  TensorCoder() = default;

  Cdf Row(int64_t row) const { return {&cdf_[row * (symbols_ + 1)], symbols_, rules_.precision}; }

  bool rows_checked() const { return rules_.strict || !mostly_unread_; }

  Status CheckRows(int64_t begin, int64_t end) const;

  // Explains why `symbol`, element number `element` of the data, cannot be coded with `row`.
  Status BadSymbol(int32_t symbol, int64_t element, int64_t row) const;

  // Calls use(element, low, high) for the elements of the data from `begin` up to `end`.
  template <bool kRowsChecked, typename Use>
  Status ForEachInterval(Span<const int16_t> data, int64_t begin, int64_t end,
                         const Use& use) const;

  Status EncodeWithUncheckedRows(Span<const int16_t> data, RangeEncoder::Cursor& cursor) const;

  template <typename DecodeWithRow>
  Status DecodeEach(Bytes encoded, Span<int16_t> data, const DecodeWithRow& decode) const;

  Dims data_dims_;
  Dims row_dims_;
  Span<const int32_t> cdf_;
  int32_t symbols_;
  CdfRules rules_;
  bool mostly_unread_;  // Whether the CDFs far outnumber the data.
  Executor executor_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_RANGE_TENSOR_H_
