// Gamma and Rice codes in bit strings that fill each byte from its least significant bit.

#ifndef TF_ENTROPY_KERNELS_COMPAT_BIT_CODES_H_
#define TF_ENTROPY_KERNELS_COMPAT_BIT_CODES_H_

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "kernels/base/platform.h"
#include "kernels/base/span.h"
#include "kernels/coders/range_coder.h"

namespace tf_entropy::compat {

// A code is named by its Rice parameter, or by any negative number for the gamma code of x + 1.
// Both are some zeros, a one, and a field of low bits.
inline constexpr int kMaxRiceBits = 31;
inline constexpr int64_t kMaxGammaCoded = (int64_t{1} << 31) - 2;

// What a 64-bit word holds, wherever in a byte it starts.
inline constexpr int kBitsAtOnce = 56;

class BitWriter {
 public:
  // The buffer is apart from the writer so that the writer can live in registers.
  static constexpr int kBlockBytes = 4096;
  using Buffer = uint8_t[kBlockBytes + 8];

  BitWriter(Buffer& buffer, const ByteSink& sink) : buffer_(buffer), next_(buffer), sink_(sink) {}

  // At most kBitsAtOnce bits.
  void Put(uint64_t bits, int count) {
    pending_ |= bits << pending_count_;
    pending_count_ += count;
    std::memcpy(next_, &pending_, 8);
    next_ += pending_count_ / 8;
    pending_ >>= pending_count_ & ~7;
    pending_count_ &= 7;
    if (TE_UNLIKELY(next_ >= buffer_ + kBlockBytes)) {
      sink_({buffer_, next_ - buffer_});
      next_ = buffer_;
    }
  }

  // Writes `prefix_count` bits of `prefix`, at most one, and then x in the given code.
  void PutCoded(uint64_t x, int code, uint64_t prefix = 0, int prefix_count = 0) {
    const int field_bits = code < 0 ? FloorLog2(x + 1) : code;
    uint64_t zeros = code < 0 ? field_bits : x >> code;
    const uint64_t field = (x + (code < 0)) & ((uint64_t{1} << field_bits) - 1);
    for (; TE_UNLIKELY(zeros + field_bits > kBitsAtOnce - 2); prefix = prefix_count = 0) {
      const int count = std::min<uint64_t>(zeros, kBitsAtOnce - 1);
      Put(prefix, prefix_count + count);
      zeros -= count;
    }
    const uint64_t one_and_field = (field << 1) | 1;
    Put((one_and_field << (zeros + prefix_count)) | prefix, prefix_count + zeros + 1 + field_bits);
  }

  void Finish() {
    *next_ = pending_;
    sink_({buffer_, next_ - buffer_ + (pending_count_ > 0)});
  }

 private:
  uint8_t* const buffer_;
  uint8_t* next_;
  const ByteSink& sink_;
  uint64_t pending_ = 0;
  uint32_t pending_count_ = 0;
};

class BitReader {
 public:
  // What GetCoded returns for a code that is cut short, or longer than any that is written.
  static constexpr uint64_t kFailed = ~uint64_t{0};

  explicit BitReader(Bytes bytes) : bytes_(bytes) {}

  bool ran_out() const { return position_ > uint64_t(bytes_.size()) * 8; }

  // Whether only the zeros that fill the last byte are left.
  bool IsAtEnd() {
    Refill();
    return (position_ + 7) / 8 == uint64_t(bytes_.size()) && window_ == 0;
  }

  // Past the end this gives zero, and the next GetCoded fails.
  bool GetBit() {
    Need(1);
    return Take(1);
  }

  uint64_t GetCoded(int code) {
    uint64_t zeros = 0;
    while (TE_UNLIKELY(window_ == 0)) {
      zeros += window_count_;
      position_ += window_count_;
      if (ran_out()) return kFailed;
      Refill();
    }
    const int last_zeros = CountTrailingZeros(window_);
    zeros += last_zeros;
    Drop(last_zeros + 1);
    // The second test keeps the shift below from overflowing.
    constexpr uint64_t kMostGammaZeros = FloorLog2(kMaxGammaCoded + 1);
    if (code < 0 ? zeros > kMostGammaZeros : (zeros >> (63 - code)) != 0) return kFailed;
    const int field_bits = code < 0 ? zeros : code;
    Need(field_bits);
    const uint64_t field = Take(field_bits);
    if (ran_out()) return kFailed;
    return code < 0 ? ((uint64_t{1} << zeros) | field) - 1 : (zeros << code) | field;
  }

  // Tops up the window. Never needed, but a call before every few codes saves hard branches.
  void Refill() {
    const int64_t byte = position_ / 8;
    uint64_t bits = 0;
    if (TE_LIKELY(byte + 8 <= bytes_.size())) {
      std::memcpy(&bits, &bytes_[byte], 8);
    } else {
      for (int64_t i = byte; i < bytes_.size(); ++i) {
        bits |= uint64_t{bytes_[i]} << (8 * (i - byte));
      }
    }
    window_count_ = kBitsAtOnce;
    window_ = (bits >> (position_ % 8)) & ((uint64_t{1} << kBitsAtOnce) - 1);
  }

 private:
  void Need(int count) {
    if (TE_UNLIKELY(window_count_ < count)) Refill();
  }

  void Drop(int count) {
    window_ >>= count;
    window_count_ -= count;
    position_ += count;
  }

  uint64_t Take(int count) {
    const uint64_t bits = window_ & ((uint64_t{1} << count) - 1);
    Drop(count);
    return bits;
  }

  const Bytes bytes_;
  uint64_t position_ = 0;
  uint64_t window_ = 0;  // The next window_count_ bits, and zeros above them.
  int window_count_ = 0;
};

}  // namespace tf_entropy::compat

#endif  // TF_ENTROPY_KERNELS_COMPAT_BIT_CODES_H_
