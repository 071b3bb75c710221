// The strings of bits in which a stream describes its plan and its codebook (docs/spec/streams.md).

#ifndef TF_ENTROPY_KERNELS_BASE_BIT_IO_H_
#define TF_ENTROPY_KERNELS_BASE_BIT_IO_H_

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>

#include "kernels/base/platform.h"
#include "kernels/base/small_vector.h"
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
    const int rest = width - (width != 0), size = width + 1 + rest + order;
    if (out_ == nullptr) return void(size_ += size);
    if (size >= 64)
      return Bits(0, width), Bits(1, 1), Bits(value >> order, rest), Bits(value, order);
    const uint64_t upper = (value >> order) & ((uint64_t{1} << rest) - 1);
    Bits(((((value << rest) | upper) << 1) | 1) << width, size);
  }

  void Bits(uint64_t value, int count) {
    if (out_ != nullptr && count > 0) {
      value &= UINT64_MAX >> (64 - count);
      const int free = -size_ & 7;
      if (free > 0) out_->back() |= static_cast<char>(value << (8 - free));
      for (int done = free; done < count; done += 8)
        out_->push_back(static_cast<char>(value >> done));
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
    const uint64_t next = Peek();
    int width = std::min<int64_t>(CountTrailingZeros(next | (uint64_t{1} << kPeeked)), left());
    const int below = std::max(width - 1, 0), size = width + 1 + below + order;
    if (size <= std::min<int64_t>(kPeeked, left()) && ok_) {
      position_ += size;
      const uint64_t bits = next >> (width + 1), top = (uint64_t{1} << width) >> 1;
      return ((top | (bits & ((uint64_t{1} << below) - 1))) << order) |
             ((bits >> below) & ((uint64_t{1} << order) - 1));
    }
    position_ += width;
    ok_ &= width + order <= 64;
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
    if (!ok_) return 0;
    if (count > kPeeked) {
      const uint64_t low = Bits(32);
      return low | (Bits(count - 32) << 32);
    }
    const uint64_t value = Peek() & ((uint64_t{1} << count) - 1);
    position_ += count;
    return value;
  }

 private:
  static constexpr int kPeeked = 56;

  // At least that many of the next bits, with zeros past the end.
  uint64_t Peek() const {
    const Bytes rest = bytes_.subspan(position_ / 8);
    uint64_t word = 0;
    if (rest.size() >= 8) {
      std::memcpy(&word, rest.data(), 8);
    } else {
      for (int i = 0; i < rest.size(); ++i) word |= uint64_t{rest[i]} << (8 * i);
    }
    return word >> (position_ % 8);
  }

  Bytes bytes_;
  int64_t position_ = 0;
  bool ok_ = true;
};

// A column is a list of numbers, all of one order. It starts with that order plus one, or is a lone
// 0 if all its numbers are. Where zeros are spelled out, a short string cannot describe a long
// list.
using Column = SmallVector<uint64_t, 32>;
enum class Zeros { kFree, kSpelledOut };

void WriteColumn(const Column& column, Zeros zeros, BitWriter& out);
Column ReadColumn(int64_t size, Zeros zeros, BitReader& in);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_BASE_BIT_IO_H_
