// Codes a batch of integer tensors, each value with a mixture of its own.

#ifndef TF_ENTROPY_KERNELS_MIXTURE_MIXTURE_STREAM_H_
#define TF_ENTROPY_KERNELS_MIXTURE_MIXTURE_STREAM_H_

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/base/executor.h"
#include "kernels/base/span.h"
#include "kernels/base/status.h"
#include "kernels/mixture/mixture.h"
#include "kernels/mixture/mixture_layout.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy {

inline constexpr int64_t kMaxMixtureStreams = 1 << 24;

// One stream for each index of the first axis, or one in all unless `batched`. `y` is row-major, of
// float32 or float64, and any step has the same type. y / step is rounded to int32.
Result<std::vector<std::string>> EncodeMixture(const View& y, const MixtureModel& model,
                                               const Executor& executor, bool batched = true);

// Streams whose bytes are sound and whose shape suits the model.
struct MixtureBatch {
  std::vector<MixtureStream> streams;
  Dims shape;  // Of all the values, any batch axis first.
  bool batched;
};

// `item_shape` is what the caller expects of each stream; `max_elements` bounds them all together.
// Unless `batched`, there is one stream.
Result<MixtureBatch> OpenMixture(Span<const Bytes> data, const MixtureModel& model,
                                 const PartialShape& item_shape, int64_t max_elements,
                                 bool batched = true);

// Writes the values in steps, and 0 outside `where`.
Status DecodeMixture(const MixtureBatch& batch, const MixtureModel& model, Span<int32_t> values,
                     const Executor& executor);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_MIXTURE_MIXTURE_STREAM_H_
