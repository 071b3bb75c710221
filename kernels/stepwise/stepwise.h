// A batch of streams, coded a step at a time: symbols with a PMF each, or the passes of layers.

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
#include "kernels/stepwise/mixture_section.h"
#include "kernels/stepwise/table_section.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy {

inline constexpr int64_t kMaxStepStreams = 1 << 24;

// The shape of the symbols that go with a `pmf`, checked against `symbols` as far as both are
// known.
Result<PartialShape> StepShape(const PartialShape& pmf, const PartialShape& symbols = std::nullopt);

// In both coders T is float or double, and a step that fails changes nothing. The shape of a pass
// starts with the batch shape, and its operands are as the user gave them.
class StepEncoder {
 public:
  static Result<StepEncoder> Create(const Dims& batch_shape);

  const Dims& batch_shape() const { return batch_shape_; }

  // `symbols` has the shape StepShape(pmf_shape). Symbol is int32_t or int64_t.
  template <typename Symbol, typename T>
  Status Put(Span<const Symbol> symbols, Span<const T> pmf, const Dims& pmf_shape,
             const Executor& executor);

  // `y_hat` has the LatentsShape of the operands, and y's type.
  Status Put(const TablePass& pass, const View& y_hat, const Executor& executor);
  // Also gives y in steps, in the shape ShapeToEncode(y, model) without its last axis.
  Status Put(const View& y, const MixtureModel& model, Span<int32_t> values,
             const Executor& executor);

  // One stream of the batch, with all that was put so far.
  std::string Finish(int64_t index, const Executor& executor = {}) const;

 private:
  struct Stream {
    IntervalEncoder coder;
    uint32_t check = 0;
  };

  StepEncoder() = default;

  Dims batch_shape_;
  std::vector<Stream> streams_;
  int64_t written_ = 0;  // Symbols, to each stream.
  // One for each stream, from the first such pass on.
  std::vector<TableWriter> tables_;
  std::vector<MixtureWriter> mixtures_;
};

class StepDecoder {
 public:
  // Copies the streams. Fails on any damage to their bytes.
  static Result<StepDecoder> Create(Span<const Bytes> data, const Dims& batch_shape);

  const Dims& batch_shape() const { return batch_shape_; }
  // The symbols, and the values of passes, those outside `where` included.
  int64_t Remaining(int64_t index) const;

  // `symbols` has the shape StepShape(pmf_shape). The step that takes a stream's last symbol fails
  // unless all that were read, and their intervals, are those that were written.
  template <typename T>
  Status Get(Span<const T> pmf, const Dims& pmf_shape, Span<int32_t> symbols,
             const Executor& executor);

  // The pass that takes the last value of its kind fails on a mismatch, if none did before.
  Status Get(const TablePass& pass, const Executor& executor);
  // Gives the values of `shape`, in steps.
  Status Get(const MixtureModel& model, const Dims& shape, Span<int32_t> values,
             const Executor& executor);

  // Fails if anything is left.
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

  int64_t SymbolsLeft(int64_t index) const { return expected_[index].written - read_; }
  Status CheckEnd(const Stream& stream, int64_t index) const;

  Dims batch_shape_;
  std::unique_ptr<uint8_t[]> codes_;
  std::vector<Stream> streams_;
  std::vector<Expected> expected_;
  int64_t read_ = 0;  // Symbols, from each stream.
  // One for each stream, if any has passes.
  std::vector<TableReader> tables_;
  std::vector<MixtureSectionReader> mixtures_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STEPWISE_STEPWISE_H_
