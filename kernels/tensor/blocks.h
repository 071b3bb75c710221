// Tensors of any layout, read and written in row-major order, a block that fits the cache at a
// time.

#ifndef TF_ENTROPY_KERNELS_TENSOR_BLOCKS_H_
#define TF_ENTROPY_KERNELS_TENSOR_BLOCKS_H_

#include <algorithm>
#include <cstdint>
#include <string>

#include "kernels/base/scratch.h"
#include "kernels/base/status.h"
#include "kernels/tensor/view.h"

namespace tf_entropy {

// Streams check and code their values in blocks of this size, so it is part of their format.
inline constexpr int kBlockSize = 4096;

// Of the block that starts at `begin`.
inline int BlockCount(int64_t begin, int64_t size) {
  return std::min<int64_t>(kBlockSize, size - begin);
}

// Each call takes at most kBlockSize elements. What it returns is valid until the next call.
class BlockAccess {
 public:
  explicit BlockAccess(const View& view);

  DType type() const { return type_; }
  int64_t size() const { return size_; }

  // The address of element `i`.
  char* At(int64_t i) const { return data_ + (contiguous_ ? i : OffsetOf(i)) * SizeOf(type_); }

  // The elements side by side: where they lie, or else a copy.
  const void* Read(int64_t begin, int count) {
    return contiguous_ ? At(begin) : ReadCopy(begin, count);
  }

  // Where to put the elements from `begin` on, before calling Commit.
  void* Room(int64_t begin) { return contiguous_ ? At(begin) : Staged(); }
  void Commit(int64_t begin, int count) {
    panel_end_ = 0;
    if (!contiguous_) CopyRuns(begin, count, /*to_view=*/true);
  }

  // A whole block that is worth prefetching, or else null.
  const char* Upcoming(int64_t begin) const;

 private:
  int64_t OffsetOf(int64_t i) const;
  const void* ReadCopy(int64_t begin, int count);
  char* Staged() { return staged_.Get<char>(BlockCount(0, size_) * SizeOf(type_)); }
  void CopyRuns(int64_t begin, int count, bool to_view);
  template <typename Element>
  void CopyRunsOf(int64_t begin, int count, bool to_view);
  const char* FromPanel(int64_t begin, int count);

  DType type_;
  char* data_;
  int64_t size_;
  bool contiguous_;
  Axes axes_;  // None if it is contiguous.
  Scratch staged_;
  int64_t staged_begin_ = 0;
  int staged_count_ = 0;
  Scratch panel_;
  int64_t panel_begin_ = 0, panel_end_ = 0, read_end_ = -1;
};

struct IntegerRange {
  // The part of an integer type that int64 has too.
  static IntegerRange Of(DType type);

  int64_t low, high;
};

// Casts integers, and returns whether all were in the range. The buffers must not overlap.
bool ConvertIntegers(DType from_type, const void* from, int count, DType to_type, void* to,
                     IntegerRange range);

// For an error: the first of these integers that is outside the range, as text.
std::string FirstOutside(DType type, const void* values, int count, IntegerRange range);

// Reads the numbers of tables, from any integer type.
class IndexBlocks {
 public:
  explicit IndexBlocks(const View& view) : access_(view) {}

  // Fails on an index that is not below `limit`.
  Result<uint16_t*> Read(int64_t begin, int count, int limit);
  const char* Upcoming(int64_t begin) const { return access_.Upcoming(begin); }

 private:
  BlockAccess access_;
  SmallScratch indexes_;
};

// Calls visit(begin, indexes, count) on each block. Fails as IndexBlocks does.
template <typename Visit>
Status ForIndexBlocks(const View& indexes, int limit, Visit visit) {
  IndexBlocks blocks(indexes);
  for (int64_t begin = 0, size = indexes.size(); begin < size; begin += kBlockSize) {
    const int count = BlockCount(begin, size);
    TE_ASSIGN_OR_RETURN(const uint16_t* block, blocks.Read(begin, count, limit));
    visit(begin, block, count);
  }
  return {};
}

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TENSOR_BLOCKS_H_
