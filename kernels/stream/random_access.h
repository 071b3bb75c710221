// Reads and rewrites parts of a stream, decoding and verifying only the chunks that they touch.

#ifndef TF_ENTROPY_KERNELS_STREAM_RANDOM_ACCESS_H_
#define TF_ENTROPY_KERNELS_STREAM_RANDOM_ACCESS_H_

#include <cstdint>
#include <functional>

#include "kernels/stream/stream.h"
#include "kernels/tensor/strided_copy.h"

namespace tf_entropy {

// A stream seen as a tensor of `type`. It keeps views of the stream, the indexes and the base.
class CompressedTensor {
 public:
  // Returns room for a result of this shape. Called once, after the limits have been checked.
  using Allocator = std::function<Result<void*>(const Dims& shape)>;

  // No call decodes or returns more than `max_elements` values. See CheckDecodedType for `type`.
  static Result<CompressedTensor> Open(Bytes stream, const DecodeOptions& options,
                                       const OptionalView& indexes, DType type,
                                       int64_t max_elements, const OptionalView& base = {});

  const Dims& shape() const { return stream_.grid().shape(); }

  // `slice` is resolved against shape(), here and below.
  Status Read(const ResolvedSlice& slice, const Allocator& allocate,
              const Executor& executor) const;

  // Picks along the first axis, as tf.gather does. A chunk is decoded once however often it is hit.
  // `rows` is dense.
  Status Gather(const View& rows, const Allocator& allocate, const Executor& executor) const;

  // Writes the stream of the updated tensor, with the same type, codebook, tolerance and chunks.
  // One of an older version is first encoded anew. `value` and `writer` have this tensor's type;
  // `value_shape` comes from AlignValue.
  Status Update(const ResolvedSlice& slice, const void* value, const Dims& value_shape,
                const Writer& writer, const StringAllocator& allocate,
                const Executor& executor) const;

 private:
  CompressedTensor(StreamReader stream, ChunkCoder coder)
      : stream_(std::move(stream)), coder_(std::move(coder)) {}

  Result<std::string> InNewestVersion(const Executor& executor) const;
  Status CheckCount(int64_t values) const;
  // Calls task(i, scratch) for each `i` below `count`; `scratch` has room for one chunk.
  Status ForChunks(int64_t count, const Executor& executor,
                   const std::function<Status(int64_t, char*)>& task) const;
  Operands OperandsOf(const Box& box, const View& values) const;
  Status Decode(int64_t chunk, const Box& box, const View& values) const;

  StreamReader stream_;
  ChunkCoder coder_;
  SharedTables tables_;
  OptionalView indexes_, base_;
  DType type_ = DType::kInt32;
  int64_t max_elements_ = 0;
};

// The shape that Gather gives. Dimensions may be unknown.
Result<Dims> GatheredShape(const Dims& shape, const Dims& rows_shape);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_RANDOM_ACCESS_H_
