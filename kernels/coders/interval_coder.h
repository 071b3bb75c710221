// The 64-bit range coder under stepwise and mixture streams. docs/spec/stepwise.md has its bytes.

#ifndef TF_ENTROPY_KERNELS_CODERS_INTERVAL_CODER_H_
#define TF_ENTROPY_KERNELS_CODERS_INTERVAL_CODER_H_

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "kernels/base/platform.h"
#include "kernels/base/span.h"

namespace tf_entropy {

// How far to shift a range so that its top byte is not zero.
TE_INLINE int RenormalizingShift(uint64_t range) { return CountLeadingZeros(range) & ~7; }

// Codes the counts from `start` to `start + count` out of `total`, which is at most 2^32. The range
// stays at or above 2^56, so the division loses nothing that matters.
class IntervalEncoder {
 public:
  // Each Put needs room that was reserved for it, and then cannot fail.
  void Reserve(int64_t intervals) {
    const size_t needed = size_ + 4 * intervals + sizeof(low_);
    if (needed > bytes_.size()) bytes_.resize(std::max(needed, 2 * bytes_.size()));
  }

  void Put(uint64_t start, uint64_t count, uint64_t total) {
    const uint64_t unit = range_ / total, range = unit * count;
    uint8_t* const end = bytes_.data() + size_;
    uint64_t low;
    // Carries are too common to branch on; those that pass through a whole byte are not.
    const bool carry = AddOverflows(low_, unit * start, &low);
    const bool ripples = AddOverflows(end[-1], uint8_t{carry}, &end[-1]);
    if (TE_UNLIKELY(ripples)) Increment(end - 2);
    const int shift = RenormalizingShift(range);
    const uint64_t big_endian = ByteSwap(low);
    std::memcpy(end, &big_endian, sizeof(big_endian));
    size_ += shift / 8;
    low_ = low << shift;
    range_ = range << shift;
  }

  // Appends the code of all that was put so far, and returns its size.
  int64_t AppendTo(std::string& out) const {
    out.append(reinterpret_cast<const char*>(bytes_.data() + 1), size_ - 1);
    const uint64_t rounded_up = low_ + ((uint64_t{1} << 56) - 1);
    if (rounded_up < low_) Increment(reinterpret_cast<uint8_t*>(&out.back()));
    out.push_back(static_cast<char>(rounded_up >> 56));
    return size_;
  }

  // The shortest code of all that was put so far, given that zeros follow it.
  std::string Shortest() const {
    std::string code;
    AppendTo(code);
    // A range that reaches past the bytes already written holds a code that needs no more of them.
    if (uint64_t last; AddOverflows(low_, range_ - 1, &last)) {
      code.assign(reinterpret_cast<const char*>(bytes_.data() + 1), size_ - 1);
      Increment(reinterpret_cast<uint8_t*>(&code.back()));
    }
    code.erase(code.find_last_not_of('\0') + 1);
    return code;
  }

 private:
  // The code is a fraction below one, so a carry stops inside it.
  static void Increment(uint8_t* last) {
    while (++*last == 0) --last;
  }

  // The first byte is no part of the code: it takes the carry of zero from the first intervals.
  std::vector<uint8_t> bytes_ = std::vector<uint8_t>(1);
  int64_t size_ = 1;
  uint64_t low_ = 0;
  uint64_t range_ = ~uint64_t{0};
};

// Safe on any bytes, which must outlive it. Each Take follows a Peek.
class IntervalDecoder {
 public:
  IntervalDecoder() = default;
  explicit IntervalDecoder(Bytes code) : code_(code), offset_(WordAt(0)) {}

  // A count inside the next interval.
  uint32_t Peek(uint64_t total) {
    unit_ = range_ / total;
    return std::min(offset_ / unit_, total - 1);
  }

  void Take(uint64_t start, uint64_t count) {
    const uint64_t range = unit_ * count;
    const int shift = RenormalizingShift(range);
    // In two steps, since a shift by 64 is undefined.
    const uint64_t incoming = (WordAt(position_) >> 1) >> (63 - shift);
    offset_ = ((offset_ - unit_ * start) << shift) | incoming;
    range_ = range << shift;
    position_ += shift / 8;
  }

  // Whether the encoder, stopping here, would have written just these bytes.
  bool AtEnd() const { return position_ == code_.size() + 7 && (offset_ >> 56) == 0; }

  // Whether more was taken than the code can hold.
  bool PastEnd() const { return position_ > code_.size() + 7; }

 private:
  // Zeros follow the code.
  uint64_t WordAt(int64_t position) const {
    uint64_t word = 0;
    if (TE_LIKELY(position + 8 <= code_.size())) {
      std::memcpy(&word, code_.data() + position, sizeof(word));
      return ByteSwap(word);
    }
    for (int64_t i = position; i < code_.size(); ++i) {
      word |= uint64_t{code_[i]} << (8 * (7 - (i - position)));
    }
    return word;
  }

  Bytes code_;
  uint64_t offset_ = 0;  // Of the code from the range's low end.
  int64_t position_ = 8;
  uint64_t range_ = ~uint64_t{0};
  uint64_t unit_ = 1;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_INTERVAL_CODER_H_
