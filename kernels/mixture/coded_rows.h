// Brings the arguments of a block's coded values side by side, out of tensors that may broadcast,
// so that the mixture's vector loops need know nothing of shapes or masks.

#ifndef TF_ENTROPY_KERNELS_MIXTURE_CODED_ROWS_H_
#define TF_ENTROPY_KERNELS_MIXTURE_CODED_ROWS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/mixture/mixture_passes.h"
#include "kernels/tensor/view.h"

namespace tf_entropy {

// `count` of the `size` positions from `begin` on.
struct CodedPositions {
  bool all() const { return count == size; }
  int64_t At(int i) const { return begin + (all() ? i : offsets[i]); }

  // Keeps those whose byte of the mask is not zero.
  void Restrict(const uint8_t* mask);

  // Gives each coded value its position among `size` values. The others are 0.
  void Spread(const int32_t* coded, int32_t* values) const;

  int64_t begin = 0;
  int size = 0, count = 0;
  uint16_t offsets[kMixtureBlockSize];  // From `begin`. Not set if all are coded.
};

// A row-major tensor that broadcasts to `shape`, where each position has a row of `width` elements.
// T is float, double or uint8_t.
template <typename T>
class CodedRows {
 public:
  CodedRows(const View& view, Dims shape, int64_t width = 1);

  // The rows of the coded values, and then rows of ones up to a whole vector. Valid until the next
  // call.
  const T* Read(const CodedPositions& coded);

  // For errors: "[3, 17]", where element `k` of a position's row lies in the tensor's own shape.
  std::string PlaceOf(int64_t position, int64_t k = 0) const;
  // The same for the whole row.
  std::string PlaceOfRow(int64_t position) const;

 private:
  int64_t SourceOf(int64_t position, int64_t k) const;

  const T* const data_;
  const Dims own_shape_, shape_;
  const int64_t width_;
  const bool broadcasts_;
  std::vector<T> copy_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_MIXTURE_CODED_ROWS_H_
