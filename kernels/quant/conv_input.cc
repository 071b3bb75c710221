#include "kernels/quant/conv_input.h"

#include <algorithm>

#include "kernels/base/platform.h"

namespace tf_entropy::quant {
namespace {

constexpr int64_t kValuesPerTask = 1 << 19;

template <typename Value>
void Decode(const uint8_t* TE_RESTRICT bytes, int64_t count, ByteCoding coding,
            Value* TE_RESTRICT values) {
  int64_t i = 0;
  // At -O2, only loops of a fixed length are vectorized.
  for (; i + 16 <= count; i += 16) {
    for (int j = 0; j < 16; ++j) values[i + j] = (bytes[i + j] ^ coding.flip) - coding.offset;
  }
  for (; i < count; ++i) values[i] = (bytes[i] ^ coding.flip) - coding.offset;
}

}  // namespace

ByteCoding CodingOf(bool is_signed, int32_t zero_point) {
  const uint8_t flip = is_signed ? 0x80 : 0;
  return {flip, static_cast<int16_t>(zero_point + flip)};
}

WordInput::WordInput(const Conv& conv, int word_inputs, const Executor& executor)
    : bytes_(static_cast<const uint8_t*>(conv.input)) {
  const ConvGeometry& geometry = conv.geometry;
  const int64_t depth = geometry.group_inputs;
  const ByteCoding coding = CodingOf(conv.type == DType::kInt8, conv.input_zero_point);
  group_words_ = (depth + word_inputs - 1) / word_inputs;
  zero_ = word_inputs == 4 ? coding.offset : 0;
  padding_.assign(geometry.groups * group_words_ * kWordBytes, zero_);
  if (depth == 0 || (conv.type == DType::kInt16 && depth % 2 == 0)) return;

  const int64_t runs =
      geometry.batch * geometry.rows.input * geometry.columns.input * geometry.groups;
  const int64_t run_halves = 2 * group_words_;
  copy_.reset(new int16_t[runs * run_halves]);
  executor.ForRanges(runs, kValuesPerTask / depth, [&](int64_t begin, int64_t end, int) {
    for (int64_t run = begin; run < end; ++run) {
      int16_t* halves = &copy_[run * run_halves];
      // What fills up the last word meets weights of 0.
      halves[run_halves - 2] = halves[run_halves - 1] = 0;
      if (conv.type == DType::kInt16) {
        std::copy_n(static_cast<const int16_t*>(conv.input) + run * depth, depth, halves);
      } else if (word_inputs == 2) {
        Decode(bytes_ + run * depth, depth, coding, halves);
      } else {
        Decode(bytes_ + run * depth, depth, {coding.flip, 0}, reinterpret_cast<uint8_t*>(halves));
      }
    }
  });
  bytes_ = reinterpret_cast<const uint8_t*>(copy_.get());
}

}  // namespace tf_entropy::quant
