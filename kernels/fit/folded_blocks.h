// Folds a chunk's residuals and sets their plain bits apart, a block at a time, and undoes that.

#ifndef TF_ENTROPY_KERNELS_FIT_FOLDED_BLOCKS_H_
#define TF_ENTROPY_KERNELS_FIT_FOLDED_BLOCKS_H_

#include <vector>

#include "kernels/fit/plan.h"
#include "kernels/tensor/blocks.h"

namespace tf_entropy {

class FoldedBlocks {
 public:
  FoldedBlocks(const View& residuals, const Plan& plan);

  int64_t size() const { return access_.size(); }

  // Call one of these first. They place the plain bits before `end`, and return their size, which
  // is even. The first writes nothing if that is over `room`, and the second reads nothing outside
  // it.
  int64_t PlaceForWriting(uint8_t* end, int64_t room);
  int64_t PlaceForReading(const uint8_t* end, int64_t room);

  // Fills folded(). `begin` starts a block, or without floors is a multiple of eight.
  void Read(int64_t begin, int count);
  void PutPlain(int64_t begin, int count);
  // Adds the plain bits to folded(), and stores the residuals.
  void Write(int64_t begin, int count);

  const char* Upcoming(int64_t begin) const { return access_.Upcoming(begin); }
  void* folded() { return folded_; }
  uint64_t Get(int i) const;
  void Set(int i, uint64_t folded);

  const Split split;
  const KeyLoops& loops;

 private:
  int64_t Place();
  int FloorOf(int64_t begin) const { return floors_.empty() ? 0 : floors_[begin / kBlockSize]; }
  uint8_t* PlainOf(int64_t begin) const;
  int FindFloor(int64_t begin);

  BlockAccess access_;
  const int key_size_;
  const int sign_bits_;
  Scratch memory_, spare_;
  char* const folded_;
  // How many plain bits, after a folded sign, are zero in the whole of each block and left out.
  std::vector<uint8_t> floors_;
  std::vector<int64_t> starts_;  // Of each such block's plain bits.
  uint8_t* plain_ = nullptr;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_FOLDED_BLOCKS_H_
