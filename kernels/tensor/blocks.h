// Integer tensors of any type and layout, read and written as blocks of int32.

#ifndef TF_ENTROPY_KERNELS_TENSOR_BLOCKS_H_
#define TF_ENTROPY_KERNELS_TENSOR_BLOCKS_H_

#include <cstdint>
#include <optional>

#include "kernels/base/status.h"
#include "kernels/coders/rans.h"
#include "kernels/tensor/dims.h"
#include "kernels/tensor/view.h"

namespace tf_entropy {

// Whether the one shape broadcasts to the other. Dimensions may be unknown.
Status CheckIndexesShape(const Dims& indexes, const Dims& values);

// A view's elements in row-major order.
class FlatView {
 public:
  explicit FlatView(const View& view);

  int64_t size() const { return size_; }

  // The address of element `i`.
  char* At(int64_t i) const;
  // Where a block's worth of memory lies that is worth prefetching, or else `otherwise`.
  const void* Upcoming(int64_t begin, const void* otherwise) const;

 protected:
  // Elements [begin, begin + count) side by side: where they lie, or else copied to `staged_`.
  const void* Stage(int64_t begin, int count);
  // Copies between those elements and `staged_`.
  void CopyRuns(int64_t begin, int count, bool to_view);

  DType type_;
  bool contiguous_;
  alignas(32) char staged_[8 * kBlockSize];

 private:
  struct Axis {
    int64_t size, stride;
  };
  template <typename Element>
  void CopyRunsOf(int64_t begin, int count, bool to_view);

  char* data_;
  int64_t size_;
  std::vector<Axis> innermost_first_;
};

class ValueReader : public FlatView {
 public:
  using FlatView::FlatView;

  // At most kBlockSize values, valid until the next call. Fails on one that does not fit int32.
  Result<const int32_t*> Read(int64_t begin, int count);
  // One value, wrapped to int32.
  int32_t Peek(int64_t i) const;

 private:
  alignas(32) int32_t block_[kBlockSize];
};

class IndexReader : public FlatView {
 public:
  using FlatView::FlatView;

  // Like ValueReader::Read, but fails on an index that is not below `limit`.
  Result<const uint16_t*> Read(int64_t begin, int count, int limit);
  // One index, wrapped to uint16.
  uint16_t Peek(int64_t i) const;

 private:
  alignas(32) uint16_t block_[kBlockSize];
};

class ValueWriter : public FlatView {
 public:
  using FlatView::FlatView;

  // Where to put the values from `begin` on, before calling Commit.
  int32_t* Block(int64_t begin);
  // Fails on a value that does not fit the view's type.
  Status Commit(int64_t begin, int count);

 private:
  bool direct() const { return contiguous_ && type_ == DType::kInt32; }

  alignas(32) int32_t block_[kBlockSize];
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TENSOR_BLOCKS_H_
