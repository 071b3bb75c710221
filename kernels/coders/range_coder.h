// A range coder with a 32-bit window and 16-bit words. docs/spec/range-coder.md has its bytes.
//
// Each symbol narrows the range to its share. When the range fits 16 bits, the top word of its low
// end leaves the window. A later sum may still carry into that word, so the encoder collects words
// with their carry bits, and settles them a block at a time, outside the coding loop.

#ifndef TF_ENTROPY_KERNELS_CODERS_RANGE_CODER_H_
#define TF_ENTROPY_KERNELS_CODERS_RANGE_CODER_H_

#include <algorithm>
#include <cstdint>
#include <functional>

#include "kernels/base/platform.h"
#include "kernels/base/span.h"
#include "kernels/base/status.h"

namespace tf_entropy {

// Takes a stream piece by piece, so that it can grow in the place where it is wanted.
using ByteSink = std::function<void(Bytes)>;

inline constexpr int kMaxRangePrecision = 16;

// A range this small moves on by a word, so that every count of the finest CDF keeps some width.
inline constexpr uint64_t kRangeToRenormalize = uint64_t{1} << kMaxRangePrecision;

// Fails unless `bits`, called `name` in the error, is from 1 to kMaxRangePrecision.
Status CheckRangePrecision(int64_t bits, std::string_view name);

// One stream's state between calls. It is small, since a batch may hold very many.
class RangeEncoder {
 public:
  class Cursor;

  // Returns body(cursor). The cursor is local to the call so that it can live in registers.
  template <typename Body>
  Status Write(const ByteSink& sink, const Body& body);

  // Ends the stream. Nothing may be written afterwards.
  void Finish(const ByteSink& sink);

 private:
  static constexpr int kBlockWords = 1024;

  // Outputs the words that no carry can reach any more. Bit 16 of a word carries into those before.
  void Settle(Span<const uint32_t> words, const ByteSink& sink);

  uint64_t low_ = 0;  // Bit 32 is a carry that has not left the window yet.
  uint64_t range_ = uint64_t{1} << 32;
  int32_t held_word_ = -1;  // The last word that can absorb a carry, once there is one.
  int64_t held_ones_ = 0;   // How many words of 0xFFFF follow it.
};

class RangeEncoder::Cursor {
 public:
  // Codes the interval from `low` to `high`, where 0 <= low < high <= 2^precision.
  TE_INLINE void Put(uint32_t low, uint32_t high, int precision) {
    const uint64_t start = (range_ * low) >> precision;
    const uint64_t range = ((range_ * high) >> precision) - start;
    low_ += start;
    // Without a branch, since when a word leaves the window cannot be predicted.
    uint64_t wider = range << 16;
    TE_KEEP_IN_REGISTER(wider);
    range_ = range <= kRangeToRenormalize ? wider : range;
    const uint64_t full = (range - kRangeToRenormalize - 1) >> 63;
    *next_ = low_ >> 16;
    next_ += full;
    const int shift = 16 * full;
    const uint64_t kept = ~uint64_t{0} >> (2 * shift);  // The carry leaves with the word.
    low_ = (low_ << shift) & kept;
    if (TE_UNLIKELY(next_ == words_ + kBlockWords)) Flush();
  }

  // Codes a number below 2^bits, all being equally likely.
  TE_INLINE void PutRaw(uint32_t value, int bits) { Put(value, value + 1, bits); }

 private:
  friend class RangeEncoder;

  Cursor(RangeEncoder& encoder, const ByteSink& sink, uint32_t* words)
      : encoder_(encoder),
        sink_(sink),
        low_(encoder.low_),
        range_(encoder.range_),
        words_(words),
        next_(words) {}

  TE_INLINE void Flush() {
    encoder_.low_ = low_;
    encoder_.range_ = range_;
    encoder_.Settle({words_, next_ - words_}, sink_);
    next_ = words_;
  }

  RangeEncoder& encoder_;
  const ByteSink& sink_;
  uint64_t low_;
  uint64_t range_;
  uint32_t* const words_;
  uint32_t* next_;
};

template <typename Body>
TE_FLATTEN Status RangeEncoder::Write(const ByteSink& sink, const Body& body) {
  uint32_t words[kBlockWords];
  Cursor cursor(*this, sink, words);
  Status status = body(cursor);
  cursor.Flush();
  return status;
}

// Reads `encoded`, which must outlive it, as if endless zeros followed. Loops should work on a
// local copy, which can live in registers.
class RangeDecoder {
 public:
  explicit RangeDecoder(Bytes encoded) : encoded_(encoded) {
    early_offset_ = offset_ = (WordAt(0) << 16) | WordAt(2);
  }

  // A number below 2^precision that lies in the next symbol's interval.
  TE_INLINE int32_t Peek(int precision) const {
    return (((offset_ + 1) << precision) - 1) / range_;
  }

  // Peek(bits), or seldom less. It need not wait for the range to move on by a word.
  TE_INLINE uint64_t PeekEarly(int bits) const { return (early_offset_ << bits) / early_range_; }

  // Whether Peek would fall in the interval. Needs no division.
  TE_INLINE bool IsNext(uint32_t low, uint32_t high, int precision) const {
    const uint64_t start = (range_ * low) >> precision;
    return offset_ - start < ((range_ * high) >> precision) - start;
  }

  // Moves past the interval, in which Peek must fall.
  TE_INLINE void Skip(uint32_t low, uint32_t high, int precision) {
    const uint64_t start = (range_ * low) >> precision;
    early_range_ = range_ = ((range_ * high) >> precision) - start;
    early_offset_ = offset_ -= start;
    if (range_ <= kRangeToRenormalize) {
      range_ <<= 16;
      offset_ = (offset_ << 16) | WordAt(position_);
      position_ += 2;
    }
  }

  // Of the two intervals between three `bounds`, moves past the one in which Peek falls, and says
  // which. Returns -1 if it falls after both; it must not fall before. Has no branch on which it
  // is, nor on whether a word is read, since neither can be predicted.
  TE_INLINE int SkipEither(const int32_t* bounds, int precision) {
    const uint64_t start = (range_ * uint32_t(bounds[0])) >> precision;
    const uint64_t middle = (range_ * uint32_t(bounds[1])) >> precision;
    const uint64_t end = (range_ * uint32_t(bounds[2])) >> precision;
    if (TE_UNLIKELY(offset_ >= end)) return -1;
    const bool is_second = offset_ >= middle;
    // The distance to a bound on the wrong side wraps around, and so is never the least.
    const uint64_t above = std::min(middle - offset_ - 1, end - offset_ - 1);
    early_offset_ = std::min(offset_ - start, offset_ - middle);
    early_range_ = early_offset_ + above + 1;
    uint64_t reads = early_range_ <= kRangeToRenormalize;
    TE_KEEP_IN_REGISTER(reads);
    range_ = early_range_ << (16 * reads);
    offset_ = (early_offset_ << (16 * reads)) | (WordAt(position_) & -reads);
    position_ += 2 * reads;
    return is_second;
  }

  TE_INLINE uint32_t GetRaw(int bits) {
    const uint32_t value = bits == 1 ? IsNext(1, 2, 1) : Peek(bits);
    Skip(value, value + 1, bits);
    return value;
  }

  // Whether an encoder that stopped here would have ended the stream as it ends. True after the
  // last symbol of every intact stream, and of some damaged ones.
  bool IsAtEnd() const;

  // Also compares the length, so that the stream is the very one that encodes these symbols.
  bool EndsExactly() const;

 private:
  TE_INLINE uint64_t WordAt(int64_t position) const {
    if (TE_LIKELY(position + 1 < encoded_.size())) {
      return (encoded_[position] << 8) | encoded_[position + 1];
    }
    return position < encoded_.size() ? encoded_[position] << 8 : 0;
  }

  Bytes encoded_;
  int64_t position_ = 4;
  uint64_t offset_;  // From the start of the range; always below range_.
  uint64_t range_ = uint64_t{1} << 32;
  // The two as the last symbol left them, before any word was read.
  uint64_t early_offset_;
  uint64_t early_range_ = range_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_RANGE_CODER_H_
