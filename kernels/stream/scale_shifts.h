// Keeps a drifting scale from picking another table than the encoder's (docs/spec/streams.md).
//
// A decoder's network gives scales that differ in their last bits. That matters only for a scale
// near the edge between two rungs of the ladder. So the encoder shifts the edges a little, run by
// run, to where none of its scales lies, and stores the shifts.

#ifndef TF_ENTROPY_KERNELS_STREAM_SCALE_SHIFTS_H_
#define TF_ENTROPY_KERNELS_STREAM_SCALE_SHIFTS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "kernels/base/small_vector.h"
#include "kernels/base/span.h"

namespace tf_entropy {

class ScaleShifts {
 public:
  // No scale lies within this many float32 steps of an edge: a relative 1.5e-5 at the least.
  static constexpr int32_t kMargin = 256;
  // No run crosses a multiple of this, so that an encoder need hold no more marks at a time.
  static constexpr int kWindow = 1 << 17;

  // Those of `size` values, or null if the bytes are malformed.
  static std::optional<ScaleShifts> Parse(Bytes bytes, int64_t size);
  std::string Serialize() const;
  static int64_t MostBytes(int64_t size) { return size / 4 + 2; }

  // Chooses the runs of the window that starts at `begin`. Windows may come in any order, once
  // each.
  void Choose(int64_t begin, Span<const uint16_t> marks);

  // Replaces the marks of the values from `begin` on by their indexes, which are at most `last`.
  void Apply(int64_t begin, Span<uint16_t> marks, int last) const;

 private:
  struct Run {
    int64_t end;
    int8_t grade;  // Of its length.
    int8_t shift;
  };

  SmallVector<Run, 2> runs_;  // In order. Values after the last have no shift.
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_SCALE_SHIFTS_H_
