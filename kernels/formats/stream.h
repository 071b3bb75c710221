// Whole streams, one for each item of a batch.

#ifndef TF_ENTROPY_KERNELS_FORMATS_STREAM_H_
#define TF_ENTROPY_KERNELS_FORMATS_STREAM_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "kernels/base/executor.h"
#include "kernels/formats/v1/container.h"

namespace tf_entropy {

// A tensor seen as items: either its first `batch_dims` axes are the batch, or `row_splits`
// divides its first axis.
class Batch {
 public:
  // Both broadcast `indexes` to `values`.
  static Result<Batch> Dense(View values, const OptionalView& indexes, int64_t batch_dims);
  static Result<Batch> Ragged(View values, const OptionalView& indexes,
                              Span<const int64_t> row_splits);

  const Dims& shape() const { return shape_; }
  const View& all_values() const { return values_; }
  const OptionalView& all_indexes() const { return indexes_; }
  View Values(int64_t item) const { return ItemOf(values_, item); }
  OptionalView Indexes(int64_t item) const;

 private:
  static Result<Batch> Make(View values, const OptionalView& indexes, Dims shape);
  View ItemOf(const View& view, int64_t item) const;

  View values_;
  OptionalView indexes_;
  Dims shape_;
  Span<const int64_t> row_splits_;
};

// The leading `batch_dims` of a shape.
Result<Dims> BatchShape(const Dims& values, int64_t batch_dims);

// Returns room for the stream of an item. Called from many threads.
using StreamAllocator = std::function<char*(int64_t item, int64_t size)>;

// With null `tables`, each stream fits and carries its own. See ResolveChunkShape.
Status EncodeBatch(const Batch& batch, std::shared_ptr<const TableSet> tables,
                   const Dims& chunk_shape, const StreamAllocator& allocate,
                   const Executor& executor);

struct StreamBatch {
  // Errors name the item.
  static Result<StreamBatch> Open(Span<const Bytes> streams, Dims shape);

  Dims shape;
  std::vector<StreamReader> items;
};

struct DecodeRequest {
  PartialShape item_shape;
  bool ragged;
  int64_t max_elements;
  // Gives an empty batch the item shape that it has no stream to tell.
  PartialShape indexes_shape;
};

struct DecodedLayout {
  Dims shape;
  Dims row_splits;  // Empty unless ragged.
};

// Checks a stream's shape against the user's argument `shape`.
Status CheckStreamShape(const Dims& shape, const PartialShape& wanted);

// Checks the streams' shapes against the request and each other, before anything is allocated.
Result<DecodedLayout> PlanDecode(const StreamBatch& streams, const DecodeRequest& request);

// `output` has the layout that PlanDecode gave.
Status DecodeBatch(const StreamBatch& streams, std::shared_ptr<const TableSet> tables,
                   const Batch& output, const Executor& executor);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FORMATS_STREAM_H_
