// The header of a mixture stream, and where the code of each lane lies.

#ifndef TF_ENTROPY_KERNELS_MIXTURE_MIXTURE_LAYOUT_H_
#define TF_ENTROPY_KERNELS_MIXTURE_MIXTURE_LAYOUT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/base/span.h"
#include "kernels/base/status.h"
#include "kernels/mixture/mixture.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy {

// Values are cut into chunks, for threads. A chunk deals its values in turn to lanes, each with a
// range coder of its own, so that a decoder can search for several values at once.
struct MixtureLayout {
  // For `count` values that take about `bytes`. Readers accept any layout.
  static MixtureLayout Choose(int64_t count, double bytes);

  int64_t Chunks(int64_t count) const { return count / chunk_size + (count % chunk_size != 0); }

  int64_t chunk_size;
  int lanes;  // A power of two, at most kMaxMixtureLanes.
};

// A value past its window is followed by its distance, whose length in bits is one of this many.
inline constexpr int kDistanceLengths = 32;

// Running checksums of one chunk's values, with 0 for those not coded, of the intervals' starts,
// and of the steps.
struct ChunkCheck {
  // `all_values` are those of the reader's block.
  void Add(const MixtureReader& reader, const int32_t* all_values, const int32_t* coded_starts);

  uint32_t values = 0, starts = 0, steps = 0;
};

// Version 1 leaves out the steps.
uint32_t ContentCheck(Span<const ChunkCheck> chunks, bool with_steps = true);

struct MixtureStream {
  Dims shape;
  MixtureLayout layout;
  std::vector<Bytes> codes;  // Of each lane of each chunk.
  uint32_t content_check;
  bool checks_steps = true;
};

std::string WriteMixtureStream(MixtureKind kind, const MixtureStream& stream);

// Takes time and memory in proportion to the bytes, whatever they claim. See OpenEnvelope on
// errors.
Result<MixtureStream> ReadMixtureStream(MixtureKind kind, Bytes data);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_MIXTURE_MIXTURE_LAYOUT_H_
