// Tells a `loc` or `step` that has drifted from one that is wrong, in five bytes.
//
// The latents' offsets are summed with pseudo-random weights in eight ways. A change to them moves
// each sum by about its root mean square times the root of their count, wherever the change lies.
// docs/spec/streams.md has the arithmetic.

#ifndef TF_ENTROPY_KERNELS_STREAM_SKETCH_H_
#define TF_ENTROPY_KERNELS_STREAM_SKETCH_H_

#include <array>
#include <cstdint>

#include "kernels/base/status.h"
#include "kernels/stream/latent_loops.h"

namespace tf_entropy {

class Sketch {
 public:
  static constexpr int kBytes = 5;

  Sketch() {}  // Not the default, which would clear the columns.

  // Those of a block whose values are numbered from `begin`. Each is added once, in any order.
  void Add(int64_t begin, const LatentBlock& block, const int32_t* symbols);
  void Add(const Sketch& other);

  // What is stored for this many values. It is 0 if there was no offset.
  uint64_t Summary(int64_t count) const;
  // Fails unless the offsets are within drift of those that gave the summary.
  Status Check(uint64_t summary, int64_t count) const;

 private:
  std::array<uint32_t, kSketchSums> Sums(int64_t count) const;

  uint32_t* Columns();

  bool empty_ = true;              // Then the columns are yet to be cleared.
  uint32_t columns_[kSketchRoom];  // Those past the last mean nothing.
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_SKETCH_H_
