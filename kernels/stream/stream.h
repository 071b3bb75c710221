// One tensor to a self-describing, checked stream, and back. This is the entry point of the coder.

#ifndef TF_ENTROPY_KERNELS_STREAM_STREAM_H_
#define TF_ENTROPY_KERNELS_STREAM_STREAM_H_

#include <optional>

#include "kernels/fit/fit_plan.h"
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

Status CheckEncodeOptions(const Operands& operands, const EncodeOptions& options);
Status CheckBareTables(const SharedTables& tables, const Operands& operands);

// These two code the items of a batch on one thread, and set up only once what items have in
// common. The options have been checked, the operands have been broadcast, and errors are yet to
// pass through ExplainLatents. They keep references to their arguments, and need
// ScopedIeeeArithmetic.

class ItemEncoder {
 public:
  // The items' values have this type.
  ItemEncoder(DType type, const EncodeOptions& options, const Executor& executor);

  Status Encode(const Operands& item, const StringAllocator& allocate);

 private:
  // All of a stream but its chunks.
  struct Frame {
    std::string header;
    ChunkGrid grid;
    ChunkCoder coder;
  };
  // With the given tables, or else with every chunk stored.
  struct PlainFrame : Frame {
    int64_t size_if_stored;  // Without the index.
  };
  struct FittedFrame : Frame {
    BinTables tables;  // Those that it carries. Other short items may have the same.
  };

  Result<PlainFrame> PlainFrameOf(const Operands& item) const;
  Frame FrameOf(const ChunkGrid& grid, const Fitted& fitted) const;
  Result<bool> WriteFitted(const PlainFrame& plain, const Operands& item,
                           const StringAllocator& allocate);
  uint8_t* Room(const Frame& frame, int64_t size);
  Result<bool> WriteChunks(const Frame& frame, const Operands& item, int64_t most_bytes,
                           const StringAllocator& allocate, Spares::Loan& spent);
  Result<bool> Write(const Frame& frame, const Operands& item, int64_t most_bytes,
                     const StringAllocator& allocate, Spares::Loan spent = {});

  const EncodeOptions& options_;
  const Executor& executor_;
  const KeyFormat format_;
  Recent<PlainFrame> plain_frames_;
  Recent<FittedFrame> fitted_frames_;
  Spares::Loan room_;
};

class ItemDecoder {
 public:
  ItemDecoder(const DecodeOptions& options, const Executor& executor)
      : options_(options), executor_(executor) {}

  // The stream must outlive this.
  Status Decode(const StreamReader& stream, const Operands& item);

 private:
  DecodeOptions options_;
  const Executor& executor_;
  Recent<std::pair<const Header*, ChunkCoder>> coders_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_STREAM_H_
