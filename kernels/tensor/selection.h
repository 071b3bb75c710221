#ifndef TF_ENTROPY_KERNELS_TENSOR_SELECTION_H_
#define TF_ENTROPY_KERNELS_TENSOR_SELECTION_H_

#include <cstdint>

#include "kernels/base/scratch.h"

namespace tf_entropy {

// The values of a block that a mask keeps.
class Selection {
 public:
  // A null mask keeps all. It must stay valid while the selection is used.
  void Reset(const uint8_t* mask, int count);

  int size() const { return size_; }
  bool whole() const { return size_ == count_; }

  // The rest is for a selection that is not whole. Each buffer has room for the whole block.

  const uint16_t* places() const { return places_; }
  // These two may work in place.
  void Gather(const uint16_t* all, uint16_t* kept) const;
  void Gather(const int32_t* all, int32_t* kept) const;
  // The other values become 0.
  void Scatter(const int32_t* kept, int32_t* all) const;

 private:
  template <typename T>
  void GatherAny(const T* all, T* kept) const;

  const uint8_t* mask_ = nullptr;
  int count_ = 0, size_ = 0;
  uint16_t* places_ = nullptr;
  Scratch memory_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TENSOR_SELECTION_H_
