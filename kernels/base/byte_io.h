// Little-endian integers and LEB128 varints, as our stored formats use them.

#ifndef TF_ENTROPY_KERNELS_BASE_BYTE_IO_H_
#define TF_ENTROPY_KERNELS_BASE_BYTE_IO_H_

#include <cstdint>
#include <cstring>
#include <iterator>
#include <string>
#include <string_view>

#include "kernels/base/platform.h"
#include "kernels/base/span.h"

namespace tf_entropy {

inline Bytes AsBytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), static_cast<int64_t>(text.size())};
}

inline std::string_view AsText(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), static_cast<size_t>(bytes.size())};
}

// 0, -1, 1, -2, ... to 0, 1, 2, 3, ... and back.
inline uint64_t ZigZag(int64_t value) {
  return (static_cast<uint64_t>(value) << 1) ^ (value >> 63);
}
inline int64_t UnZigZag(uint64_t code) { return (code >> 1) ^ -(code & 1); }

inline void AppendFixed(std::string& out, uint64_t value, int size) {
  out.append(reinterpret_cast<const char*>(&value), size);
}

inline int VarintSize(uint64_t value) { return FloorLog2(value | 1) / 7 + 1; }

// Returns the end of what it wrote.
template <typename Iterator>
Iterator PutVarint(uint64_t value, Iterator next) {
  for (; value >= 0x80; value >>= 7) *next++ = static_cast<char>(value | 0x80);
  *next++ = static_cast<char>(value);
  return next;
}

inline void AppendVarint(std::string& out, uint64_t value) {
  PutVarint(value, std::back_inserter(out));
}

// Never reads past the end. After a failed read ok() is false and every read gives zero or nothing.
class ByteReader {
 public:
  explicit ByteReader(Bytes bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }
  Bytes rest() const { return rest_; }

  Bytes Take(int64_t size) {
    if (size < 0 || size > rest_.size()) return Fail(), Bytes();
    const Bytes taken = rest_.subspan(0, size);
    rest_ = rest_.subspan(size);
    return taken;
  }

  uint64_t Fixed(int size) {
    const Bytes taken = Take(size);
    uint64_t value = 0;
    if (!taken.empty()) std::memcpy(&value, taken.data(), size);
    return value;
  }

  // At most nine bytes, so below 2^63.
  int64_t Varint() {
    int64_t value = 0;
    for (int shift = 0; shift < 63 && ok_; shift += 7) {
      const int64_t byte = Fixed(1);
      value |= (byte & 0x7F) << shift;
      if (byte < 0x80 && ok_) return value;
    }
    return Fail(), 0;
  }

 private:
  void Fail() {
    ok_ = false;
    rest_ = {};
  }

  Bytes rest_;
  bool ok_ = true;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_BASE_BYTE_IO_H_
