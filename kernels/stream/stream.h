// One tensor to a self-describing, checked stream, and back. This is the entry point of the coder.

#ifndef TF_ENTROPY_KERNELS_STREAM_STREAM_H_
#define TF_ENTROPY_KERNELS_STREAM_STREAM_H_

#include <optional>

#include "kernels/stream/chunk.h"
#include "kernels/stream/container.h"

namespace tf_entropy {

struct EncodeOptions {
  // If null, the stream fits and carries its own codebook, and the values may have any type up to
  // float64. Otherwise they are latents, or integers that fit int32.
  SharedTables tables = nullptr;
  Dims chunk_shape = {};  // See ResolveChunkShape.
  std::optional<double> tolerance = {};
  bool bare = false;  // See bare.h.
  // Values that were decoded from cells stay as they are in cells, but an interpolation moves them.
  bool may_interpolate = true;
  SharedGrid likely_grid = nullptr;  // The items of a batch share one.
};

// The operands are as the user gave them: all three broadcast them.
Status EncodeStream(const Operands& operands, const EncodeOptions& options,
                    const StringAllocator& allocate, const Executor& executor);

// The values have the stream's shape. See CheckDecodedType.
Status DecodeStream(const StreamReader& stream, const DecodeOptions& options,
                    const Operands& operands, const Executor& executor);

// The values are integers or latents.
Status DecodeBareStream(Bytes data, const SharedTables& tables, const Operands& operands);

// Integers decode to any integer type that holds them, and other values only to their own type.
Status CheckDecodedType(DType encoded, DType wanted);

// Checks a stream's shape against the user's argument `shape`.
Status CheckStreamShape(const Dims& shape, const PartialShape& wanted);

// The steps of the first three, for a batch: the operands of an item have been broadcast already,
// and errors are yet to pass through ExplainLatents.
Status CheckEncodeOptions(const Operands& operands, const EncodeOptions& options);
Status CheckBareTables(const SharedTables& tables, const Operands& operands);
Status EncodeItem(const Operands& item, const EncodeOptions& options,
                  const StringAllocator& allocate, const Executor& executor);
Status DecodeItem(const StreamReader& stream, const DecodeOptions& options, const Operands& item,
                  const Executor& executor);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_STREAM_H_
