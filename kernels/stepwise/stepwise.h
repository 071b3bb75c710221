// A batch of streams, coded a step at a time with a new PMF for every symbol.

#ifndef TF_ENTROPY_KERNELS_STEPWISE_STEPWISE_H_
#define TF_ENTROPY_KERNELS_STEPWISE_STEPWISE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "kernels/base/executor.h"
#include "kernels/base/span.h"
#include "kernels/base/status.h"
#include "kernels/coders/interval_coder.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy {

inline constexpr int64_t kMaxStepStreams = 1 << 24;

// The shape of the symbols that go with a `pmf`, checked against `symbols` as far as both are
// known.
Result<PartialShape> StepShape(const PartialShape& pmf, const PartialShape& symbols = std::nullopt);

// In both coders T is float or double, and a step that fails changes nothing.
class StepEncoder {
 public:
  static Result<StepEncoder> Create(const Dims& batch_shape);

  const Dims& batch_shape() const { return batch_shape_; }

  // `symbols` has the shape StepShape(pmf_shape). Symbol is int32_t or int64_t.
  template <typename Symbol, typename T>
  Status Put(Span<const Symbol> symbols, Span<const T> pmf, const Dims& pmf_shape,
             const Executor& executor);

  // One stream of the batch, with all that was put so far.
  std::string Finish(int64_t index) const;

 private:
  struct Stream {
    IntervalEncoder coder;
    uint32_t check = 0;
  };

  StepEncoder() = default;

  Dims batch_shape_;
  std::vector<Stream> streams_;
  int64_t written_ = 0;  // To each stream.
};

class StepDecoder {
 public:
  // Copies the streams. Fails on any damage to their bytes.
  static Result<StepDecoder> Create(Span<const Bytes> data, const Dims& batch_shape);

  const Dims& batch_shape() const { return batch_shape_; }
  int64_t Remaining(int64_t index) const { return expected_[index].written - read_; }

  // `symbols` has the shape StepShape(pmf_shape). The step that takes a stream's last symbol fails
  // unless all that were read, and their intervals, are those that were written.
  template <typename T>
  Status Get(Span<const T> pmf, const Dims& pmf_shape, Span<int32_t> symbols,
             const Executor& executor);

  // Fails if symbols are left.
  Status Finish() const;

 private:
  struct Stream {
    IntervalDecoder coder;
    uint32_t check = 0;
  };
  struct Expected {
    int64_t written;
    uint32_t check;
  };

  StepDecoder() = default;

  Status CheckEnd(const Stream& stream, int64_t index) const;

  Dims batch_shape_;
  std::unique_ptr<uint8_t[]> codes_;
  std::vector<Stream> streams_;
  std::vector<Expected> expected_;
  int64_t read_ = 0;  // From each stream.
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STEPWISE_STEPWISE_H_
