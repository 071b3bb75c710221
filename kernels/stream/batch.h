// A stream for each item of a tensor. Errors name the item.

#ifndef TF_ENTROPY_KERNELS_STREAM_BATCH_H_
#define TF_ENTROPY_KERNELS_STREAM_BATCH_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "kernels/stream/stream.h"

namespace tf_entropy {

// How a tensor divides into items: along its leading axes, or by `row_splits` along the first.
class Batch {
 public:
  static Result<Batch> Dense(const Dims& values, int64_t batch_dims);
  // Keeps a view of `row_splits`.
  static Result<Batch> Ragged(const Dims& values, Span<const int64_t> row_splits);

  const Dims& shape() const { return shape_; }
  // A view for Move, which makes it that of any item.
  View ItemView(const View& whole) const;
  void Move(View& item, const View& whole, int64_t number) const;

 private:
  Dims shape_;
  Span<const int64_t> row_splits_;
};

// Returns room for the stream of an item. Called from many threads.
using ItemAllocator = std::function<char*(int64_t item, int64_t size)>;

// `batch` divides the shape that the operands broadcast to.
Status EncodeBatch(const Batch& batch, const Operands& operands, const EncodeOptions& options,
                   const ItemAllocator& allocate, const Executor& executor);

struct BatchRequest {
  PartialShape item_shape;
  bool ragged, bare;
  int64_t max_elements;
  // What the values' shape must take by broadcasting. It gives an empty batch the item shape that
  // it has no stream to tell.
  Dims parameters_shape;
};

// Checks the streams' shapes against the request and each other, before anything is allocated.
class BatchDecoder {
 public:
  // Keeps views of the streams, which make a tensor of `batch_shape`.
  static Result<BatchDecoder> Open(std::vector<Bytes> streams, const Dims& batch_shape,
                                   const BatchRequest& request);

  // Of all the values.
  const Dims& shape() const { return shape_; }
  // Empty unless ragged.
  const Dims& row_splits() const { return row_splits_; }

  Status Decode(const DecodeOptions& options, const Operands& operands,
                const Executor& executor) const;

 private:
  Status PlanBare(const BatchRequest& request);
  Status PlanStreams(const BatchRequest& request);

  std::vector<Bytes> streams_;
  std::vector<StreamReader> readers_;  // None if they are bare.
  bool bare_;
  Dims batch_shape_, shape_, row_splits_;
};

// The types that the streams were encoded from, each once. It opens only as many as that takes.
Result<std::vector<DType>> EncodedTypes(Span<const Bytes> streams, const Dims& batch_shape);

// Opens each stream.
Result<std::vector<StreamReader>> OpenStreams(Span<const Bytes> streams, const Dims& batch_shape);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_BATCH_H_
