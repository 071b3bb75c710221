#include "kernels/coders/range_coder.h"

#include <array>

namespace tf_entropy {
namespace {

constexpr uint64_t kWindow = uint64_t{1} << 32;

// The number in the last range that ends a stream, and how many of its four bytes are written.
struct Ending {
  uint64_t value;
  int size;
};

Ending ChooseEnding(uint32_t low, uint64_t range) {
  if (low + range > kWindow) return {kWindow, 0};
  if (low == 0) return {0, 0};
  const auto round_up = [low](uint64_t unit) { return (low + unit - 1) / unit * unit; };
  if (round_up(1 << 24) < low + range) return {round_up(1 << 24), 1};
  return {round_up(1 << 16), 2};
}

}  // namespace

Status CheckRangePrecision(int64_t bits, std::string_view name) {
  if (bits >= 1 && bits <= kMaxRangePrecision) return {};
  return InvalidArgument(name, " is ", bits, "; it must be from 1 to ", kMaxRangePrecision);
}

void RangeEncoder::Settle(Span<const uint32_t> words, const ByteSink& sink) {
  std::array<uint8_t, 2 * kBlockWords> bytes;
  int64_t size = 0;
  const auto output = [&](uint32_t word) {
    bytes[size] = word >> 8;
    bytes[size + 1] = word;
    size += 2;
    if (size == 2 * kBlockWords) sink({bytes.data(), std::exchange(size, 0)});
  };
  int32_t held_word = held_word_;
  int64_t held_ones = held_ones_;
  for (const uint32_t word : words) {
    if (held_word >= 0) {
      if (word == 0xFFFF) {
        ++held_ones;
        continue;
      }
      const uint32_t carry = word >> 16;
      output(held_word + carry);
      for (; held_ones > 0; --held_ones) output(0xFFFF + carry);
    }
    held_word = word & 0xFFFF;
  }
  held_word_ = held_word;
  held_ones_ = held_ones;
  if (size > 0) sink({bytes.data(), size});
}

void RangeEncoder::Finish(const ByteSink& sink) {
  const Ending ending = ChooseEnding(low_, range_);
  uint32_t last_word = ending.value >> 16;
  int last_size = ending.size;
  if (ending.value == kWindow) {
    // The carry turns every byte after the held word to zero, and those are left off.
    last_word = held_word_ + 1;
    last_size = (last_word & 0xFF) == 0 ? 1 : 2;
  } else {
    const uint32_t carry_alone = (low_ >> 32) << 16;
    Settle({&carry_alone, 1}, sink);
  }
  const uint8_t bytes[] = {static_cast<uint8_t>(last_word >> 8), static_cast<uint8_t>(last_word)};
  sink({bytes, last_size});
}

bool RangeDecoder::IsAtEnd() const {
  // The window holds the range's start plus offset_, so the start need not be tracked.
  const uint32_t window = (WordAt(position_ - 4) << 16) | WordAt(position_ - 2);
  return position_ >= encoded_.size() &&
         window == static_cast<uint32_t>(ChooseEnding(window - offset_, range_).value);
}

bool RangeDecoder::EndsExactly() const {
  if (!IsAtEnd()) return false;
  const uint32_t window = (WordAt(position_ - 4) << 16) | WordAt(position_ - 2);
  const Ending ending = ChooseEnding(window - offset_, range_);
  if (ending.value == kWindow) return !encoded_.empty() && encoded_[encoded_.size() - 1] != 0;
  return encoded_.size() == position_ - 4 + ending.size;
}

}  // namespace tf_entropy
