// Finds the class of each value of a chunk, which picks its table.

#ifndef TF_ENTROPY_KERNELS_FIT_CLASSES_H_
#define TF_ENTROPY_KERNELS_FIT_CLASSES_H_

#include <numeric>

#include "kernels/fit/plan.h"
#include "kernels/tensor/blocks.h"

namespace tf_entropy {

// How many of the context's thresholds a signal reaches.
inline int ClassOf(const Context& context, int64_t signal) {
  const int32_t* const thresholds = context.thresholds.data();
  int reached = 0;
  for (int left = context.thresholds.size(); left > 0; left /= 2) {
    reached += -int{signal >= thresholds[reached + (left - 1) / 2]} & (left + 1) / 2;
  }
  return reached;
}

// For a context by index. The indexes have been checked.
inline void ClassesOfIndexes(const Context& context, const uint16_t* indexes, int count,
                             uint16_t* classes) {
  const uint16_t* const class_of_index = context.place_classes.data();
  TE_UNROLL(4)
  for (int i = 0; i < count; ++i) classes[i] = class_of_index[indexes[i]];
}

// The class of each of a tensor's places, for the part of it that `box` holds. Not by index.
OptionalView PlaceClasses(const Context& context, const Box& box);

// Of the first kGroupSize symbols, or of `count` if that is less.
inline int64_t GroupSignal(const uint32_t* symbols, int count) {
  uint32_t sum = 0;
  if (count < kGroupSize) return std::accumulate(symbols, symbols + count, sum);
  TE_UNROLL(8)
  for (int i = 0; i < kGroupSize; ++i) sum += symbols[i];
  return sum;
}

// Keeps a reference to the context.
class ClassBlocks {
 public:
  // The chunk has `size` values, and its codebook this many tables. `places` holds their classes,
  // or if they are indexes, those, which have been checked.
  ClassBlocks(const Context& context, int64_t size, int tables, const OptionalView& places,
              const OptionalView& base);

  // A block's neighbours must all lie in the blocks before it.
  int block_size() const;

  // One for each group, for the caller to fill. Their own table is number 0.
  Span<uint8_t> group_classes() {
    return {memory_.data(), context_.signal == Context::kGroup ? groups() : 0};
  }

  // Notes a block's symbols, if neighbours are the signal.
  void Remember(int64_t begin, int count, const uint32_t* symbols);
  // For a caller that takes the blocks backwards. Before it asks for the tables of the one at
  // `begin`, it must note the symbols from the place that this returns up to there.
  int64_t FirstToRemember(int64_t begin);

  // The numbers of a block's tables, or null if there is only one.
  const uint16_t* Tables(int64_t begin, int count);

 private:
  int64_t groups() const { return (size_ + kGroupSize - 1) / kGroupSize; }
  uint8_t* Remembered(int64_t i) { return memory_.data() + (i - first_); }

  const Context& context_;
  const int64_t size_;
  const int tables_;
  std::optional<BlockAccess> places_, base_;
  std::optional<IndexBlocks> indexes_;
  // The classes of the groups, or else the symbols from first_ up to end_, with zeros before 0.
  std::vector<uint8_t> memory_;
  const int64_t reach_;  // How far back neighbours lie.
  int64_t first_, end_ = 0;
  Scratch signals_, classes_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_CLASSES_H_
