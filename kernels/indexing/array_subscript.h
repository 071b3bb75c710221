// NumPy's advanced indexing, resolved against a shape that may be partly unknown.
//
// A subscript with arrays is a slice in which each array stands as ":", followed by a choice along
// those axes. The arrays broadcast together, and each element of that shape is one *pick*: a place
// along every array's axis. A mask's axes are adjacent in memory, so they count as one long axis,
// and the mask as the vector of the places where it is true.

#ifndef TF_ENTROPY_KERNELS_INDEXING_ARRAY_SUBSCRIPT_H_
#define TF_ENTROPY_KERNELS_INDEXING_ARRAY_SUBSCRIPT_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/base/status.h"
#include "kernels/tensor/dims.h"
#include "kernels/tensor/dtype.h"
#include "kernels/tensor/strided_slice.h"

namespace tf_entropy {

struct IndexArray {
  bool is_mask() const { return type == DType::kBool; }

  DType type;  // kInt32, kInt64, or kBool, for which any byte but 0 is true.
  Dims shape;
  std::optional<const void*> data;  // Row-major. Empty if the values are not known yet.
};

struct ArraySubscript {
  Subscript slice;
  int64_t array_mask;  // The positions of the subscript that hold `arrays`. It overrides the other
                       // masks.
  std::vector<IndexArray> arrays;
};

struct PickedAxis {
  IndexArray array;
  Dims shape;  // The array's, or for a mask the number of true values.
  int axis;    // In `ResolvedPicks::slice.input_shape`.
};

struct ResolvedPicks {
  ResolvedSlice slice;  // Of the tensor with each mask's axes merged.
  std::vector<PickedAxis> picked;
  Dims picks_shape;

  // The axes of `slice.output_shape` that no array takes. The result has `picks_shape` in front of
  // number `picks_position` of them.
  std::vector<int> kept_axes;
  int picks_position;
  Dims output_shape;
};

// Fails where NumPy does, as soon as the cause is known.
Result<ResolvedPicks> ResolvePicks(const Dims& shape, const ArraySubscript& subscript);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_INDEXING_ARRAY_SUBSCRIPT_H_
