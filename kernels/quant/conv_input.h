// A convolution's input in the form that tiles read.

#ifndef TF_ENTROPY_KERNELS_QUANT_CONV_INPUT_H_
#define TF_ENTROPY_KERNELS_QUANT_CONV_INPUT_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/base/executor.h"
#include "kernels/quant/conv.h"
#include "kernels/quant/conv_tile.h"

namespace tf_entropy::quant {

ByteCoding CodingOf(bool is_signed, int32_t zero_point);

// Pixels of pairs or of quads, each group of channels filled up to whole words.
class WordInput {
 public:
  WordInput(const Conv& conv, int word_inputs, const Executor& executor);

  int64_t group_words() const { return group_words_; }
  uint8_t zero() const { return zero_; }  // The byte that a word of zeros is made of.
  const uint8_t* pixel(int64_t index) const { return bytes_ + index * padding_.size(); }
  const uint8_t* padding() const { return padding_.data(); }

 private:
  int64_t group_words_;
  uint8_t zero_;
  std::vector<uint8_t> padding_;
  std::unique_ptr<int16_t[]> copy_;
  const uint8_t* bytes_;
};

}  // namespace tf_entropy::quant

#endif  // TF_ENTROPY_KERNELS_QUANT_CONV_INPUT_H_
