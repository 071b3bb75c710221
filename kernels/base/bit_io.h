// The strings of bits in which a stream describes its plan and its codebook (docs/spec/streams.md).

#ifndef TF_ENTROPY_KERNELS_BASE_BIT_IO_H_
#define TF_ENTROPY_KERNELS_BASE_BIT_IO_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/base/platform.h"
#include "kernels/base/span.h"

namespace tf_entropy {

// Writes bits from the lowest of each byte up, or with no string only counts them.
class BitWriter {
 public:
  explicit BitWriter(std::string* out) : out_(out) {}

  int64_t size() const { return size_; }

  // The order's low bits are written as they are. The rest go first, as their width in unary and
  // then all but their leading one.
  void Number(uint64_t value, int order) {
    const int width = BitWidth(value >> order);
    Bits(0, width);
    Bits(1, 1);
    Bits(value >> order, std::max(width - 1, 0));
    Bits(value, order);
  }

  void Bits(uint64_t value, int count) {
    for (int i = 0; out_ != nullptr && i < count; ++i) {
      const int place = (size_ + i) % 8;
      if (place == 0) out_->push_back(0);
      out_->back() |= ((value >> i) & 1) << place;
    }
    size_ += count;
  }

 private:
  std::string* out_;
  int64_t size_ = 0;
};

// After a failed read ok() is false.
class BitReader {
 public:
  explicit BitReader(Bytes bytes) : bytes_(bytes) {}

  bool ok() const { return ok_; }
  int64_t left() const { return 8 * bytes_.size() - position_; }

  uint64_t Number(int order) {
    int width = 0;
    while (ok_ && Bits(1) == 0) ok_ &= ++width + order <= 64;
    if (!ok_) return 0;
    const uint64_t rest = width == 0 ? 0 : (uint64_t{1} << (width - 1)) | Bits(width - 1);
    return (rest << order) | Bits(order);
  }

  // A number of order 0 that must be at most `limit`.
  int64_t UpTo(int64_t limit) {
    const uint64_t value = Number(0);
    ok_ &= limit >= 0 && value <= static_cast<uint64_t>(limit);
    return ok_ ? value : 0;
  }

  uint64_t Bits(int count) {
    ok_ &= count <= left();
    uint64_t value = 0;
    for (int i = 0; ok_ && i < count; ++i, ++position_) {
      value |= static_cast<uint64_t>((bytes_[position_ / 8] >> (position_ % 8)) & 1) << i;
    }
    return value;
  }

 private:
  Bytes bytes_;
  int64_t position_ = 0;
  bool ok_ = true;
};

// A column is a list of numbers, all of one order. It starts with that order plus one, or is a lone
// 0 if all its numbers are. Where zeros are spelled out, a short string cannot describe a long
// list.
using Column = std::vector<uint64_t>;
enum class Zeros { kFree, kSpelledOut };

void WriteColumn(const Column& column, Zeros zeros, BitWriter& out);
Column ReadColumn(int64_t size, Zeros zeros, BitReader& in);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_BASE_BIT_IO_H_
