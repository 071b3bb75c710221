// An escaped value is stored as its distance from its table, so that near misses take one byte.

#ifndef TF_ENTROPY_KERNELS_TABLES_ESCAPE_H_
#define TF_ENTROPY_KERNELS_TABLES_ESCAPE_H_

#include <cstdint>

namespace tf_entropy {

inline int64_t EscapeCode(int64_t value, int64_t offset, int64_t width) {
  if (value >= offset + width) return 3 * (value - offset - width);
  return value < offset ? 3 * (offset - 1 - value) + 1 : 3 * (value - offset) + 2;
}

inline int64_t EscapedValue(int64_t code, int64_t offset, int64_t width) {
  if (code % 3 == 0) return offset + width + code / 3;
  return code % 3 == 1 ? offset - 1 - code / 3 : offset + code / 3;
}

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TABLES_ESCAPE_H_
