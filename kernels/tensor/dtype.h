#ifndef TF_ENTROPY_KERNELS_TENSOR_DTYPE_H_
#define TF_ENTROPY_KERNELS_TENSOR_DTYPE_H_

#include <cstdint>

namespace tf_entropy {

// Stored in streams.
enum class IntType { kInt8, kUint8, kInt16, kUint16, kInt32, kUint32, kInt64, kUint64 };

inline int SizeOf(IntType type) { return 1 << static_cast<int>(type) / 2; }

inline const char* NameOf(IntType type) {
  constexpr const char* kNames[] = {"int8",  "uint8",  "int16", "uint16",
                                    "int32", "uint32", "int64", "uint64"};
  return kNames[static_cast<int>(type)];
}

// Calls function(T()) with the C++ type of `type`.
template <typename Function>
auto VisitType(IntType type, Function function) {
  switch (type) {
    case IntType::kInt8:
      return function(int8_t());
    case IntType::kUint8:
      return function(uint8_t());
    case IntType::kInt16:
      return function(int16_t());
    case IntType::kUint16:
      return function(uint16_t());
    case IntType::kInt32:
      return function(int32_t());
    case IntType::kUint32:
      return function(uint32_t());
    case IntType::kInt64:
      return function(int64_t());
    default:
      return function(uint64_t());
  }
}

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TENSOR_DTYPE_H_
