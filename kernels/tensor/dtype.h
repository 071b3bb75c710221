#ifndef TF_ENTROPY_KERNELS_TENSOR_DTYPE_H_
#define TF_ENTROPY_KERNELS_TENSOR_DTYPE_H_

#include <cstdint>

#include "kernels/base/platform.h"

namespace tf_entropy {

// Streams store these numbers, up to kFloat64.
enum class DType {
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kBool,
  kFloat8E4M3,
  kFloat8E5M2,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
};

TE_INLINE constexpr int SizeOf(DType type) {
  constexpr uint8_t kSizes[] = {1, 1, 2, 2, 4, 4, 8, 8, 1, 1, 1, 2, 2, 4, 8, 8, 16};
  return kSizes[static_cast<int>(type)];
}

// As NumPy and TensorFlow spell it.
inline const char* NameOf(DType type) {
  static constexpr const char* kNames[] = {
      "int8",     "uint8",   "int16",   "uint16",        "int32",       "uint32",
      "int64",    "uint64",  "bool",    "float8_e4m3fn", "float8_e5m2", "float16",
      "bfloat16", "float32", "float64", "complex64",     "complex128"};
  return kNames[static_cast<int>(type)];
}

inline constexpr bool IsInteger(DType type) { return type <= DType::kUint64; }
inline constexpr bool IsFloat(DType type) {
  return type >= DType::kFloat8E4M3 && type <= DType::kFloat64;
}

// `size` is 1, 2, 4 or 8.
inline constexpr DType IntegerOfSize(int size, bool is_signed) {
  return static_cast<DType>(2 * (size == 8 ? 3 : size / 2) + !is_signed);
}

// Calls function(T()) with the C++ type of an integer type.
template <typename Function>
auto VisitInteger(DType type, Function function) {
  switch (type) {
    case DType::kInt8:
      return function(int8_t());
    case DType::kUint8:
      return function(uint8_t());
    case DType::kInt16:
      return function(int16_t());
    case DType::kUint16:
      return function(uint16_t());
    case DType::kInt32:
      return function(int32_t());
    case DType::kUint32:
      return function(uint32_t());
    case DType::kInt64:
      return function(int64_t());
    default:
      return function(uint64_t());
  }
}

// Calls function(T()) with the unsigned type of 1, 2, 4 or 8 bytes.
template <typename Function>
auto VisitSize(int size, Function function) {
  if (size <= 2) return size == 1 ? function(uint8_t()) : function(uint16_t());
  return size == 4 ? function(uint32_t()) : function(uint64_t());
}

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TENSOR_DTYPE_H_
