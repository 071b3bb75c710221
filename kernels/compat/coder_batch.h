// What a handle stands for: one range coder for each element of its shape, and their tables.

#ifndef TF_ENTROPY_KERNELS_COMPAT_CODER_BATCH_H_
#define TF_ENTROPY_KERNELS_COMPAT_CODER_BATCH_H_

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "kernels/base/executor.h"
#include "kernels/coders/range_cdf.h"
#include "kernels/coders/range_coder.h"
#include "kernels/compat/lookup.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy::compat {

inline bool MayBeEqual(int64_t a, int64_t b) {
  return a == b || a == kUnknownDim || b == kUnknownDim;
}

// The shape of `values`, called `name` in errors, must begin with the handle's.
Status CheckBeginsWithHandle(const PartialShape& handle, const PartialShape& values,
                             std::string_view name);

// `index` must have exactly the shape of `values`.
Status CheckIndexShape(const PartialShape& index, const PartialShape& values,
                       std::string_view name);

// In both classes each coder takes an equal, consecutive share of the values, whose shape `dims`
// serves the error messages. `index` names each value's table; if it is null, every coder takes
// the tables in turn from the first. After an error the streams are in no defined state.

class EncoderBatch {
 public:
  using SinkOfCoder = std::function<ByteSink(int64_t)>;

  EncoderBatch(std::vector<LookupTable> tables, int64_t coders)
      : tables_(std::move(tables)), coders_(coders) {}

  int64_t size() const { return coders_.size(); }

  Status Encode(Span<const int32_t> values, const int32_t* index, const Dims& dims,
                const SinkOfCoder& sink_of, const Executor& executor);

  void Finish(const SinkOfCoder& sink_of);

 private:
  std::vector<LookupTable> tables_;
  std::vector<RangeEncoder> coders_;
};

class DecoderBatch {
 public:
  DecoderBatch(std::vector<LookupTable> tables, std::vector<RangeDecoder> coders);

  int64_t size() const { return coders_.size(); }

  Status Decode(Span<int32_t> values, const int32_t* index, const Dims& dims,
                const Executor& executor);

  bool IsAtEnd(int64_t coder) const { return coders_[coder].IsAtEnd(); }
  bool EndsExactly(int64_t coder) const { return coders_[coder].EndsExactly(); }

 private:
  std::vector<LookupTable> tables_;
  CdfIndex search_;
  std::vector<RangeDecoder> coders_;
};

// The error for an index that names none of the tables.
Status BadIndex(int32_t index, int64_t tables, int64_t element, const Dims& dims);

}  // namespace tf_entropy::compat

#endif  // TF_ENTROPY_KERNELS_COMPAT_CODER_BATCH_H_
