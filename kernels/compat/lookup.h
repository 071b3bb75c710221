// The tables of the handle ops, as tensorflow-compression lays them out in `lookup`.

#ifndef TF_ENTROPY_KERNELS_COMPAT_LOOKUP_H_
#define TF_ENTROPY_KERNELS_COMPAT_LOOKUP_H_

#include <cstdint>
#include <vector>

#include "kernels/base/span.h"
#include "kernels/base/status.h"
#include "kernels/coders/range_cdf.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy::compat {

struct LookupTable : Cdf {
  // Values from 0 up to this are symbols. If a symbol is left over, it escapes all other values.
  int32_t direct_values;
  // The value that symbol 0 stands for. Sums with it wrap around.
  uint32_t first_value = 0;

  bool has_escape() const { return direct_values < symbols; }
};

Status CheckLookupShape(const PartialShape& lookup);

// Each table is a header, its CDF, and any number of copies of the CDF's total. The header is the
// precision, negated if the last symbol is an escape. A matrix has one table a row. The result
// points into `lookup`, and has at least one table.
Result<std::vector<LookupTable>> ParseLookup(Span<const int32_t> lookup, const Dims& dims);

}  // namespace tf_entropy::compat

#endif  // TF_ENTROPY_KERNELS_COMPAT_LOOKUP_H_
