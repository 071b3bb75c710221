// Codes the residuals of a chunk whose plan has a split (docs/spec/streams.md).
//
// The plain bits of all blocks end the chunk. Before them, the symbols go through a prefix tree, or
// with their raw bits through the lanes.

#ifndef TF_ENTROPY_KERNELS_STREAM_SPLIT_CODER_H_
#define TF_ENTROPY_KERNELS_STREAM_SPLIT_CODER_H_

#include <optional>
#include <string>

#include "kernels/coders/codebook.h"
#include "kernels/fit/plan.h"
#include "kernels/tensor/blocks.h"

namespace tf_entropy {

// The views have the chunk's shape.
struct SplitChunk {
  const Plan& plan;
  const Codebook* codebook;  // Null with a tree.
  View residuals;
  OptionalView places;  // Their classes, or if they are indexes, those.
  OptionalView base;
};

struct SplitMessage {
  uint8_t* first;
  std::string reversed_side_bytes;
};

// Writes an even number of bytes downwards from `end`. Gives up once they and the side bytes are
// more than `most_bytes`.
std::optional<SplitMessage> EncodeSplit(const SplitChunk& chunk, int lanes, uint8_t* end,
                                        int64_t most_bytes);

// Safe on any bytes. Returns whether they were sound.
bool DecodeSplit(const SplitChunk& chunk, int lanes, Bytes side_bytes, Bytes message);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_SPLIT_CODER_H_
