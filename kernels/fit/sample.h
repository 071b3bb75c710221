// Short runs from all over a tensor, on which the encoder tries its choices.

#ifndef TF_ENTROPY_KERNELS_FIT_SAMPLE_H_
#define TF_ENTROPY_KERNELS_FIT_SAMPLE_H_

#include <algorithm>

#include "kernels/fit/plan.h"
#include "kernels/tensor/blocks.h"

namespace tf_entropy {

// How many values of a large tensor show whether a choice is worth a look, and how many make it.
inline constexpr int64_t kGlance = 1 << 10, kLook = 1 << 12;

// Below this many bits a value, the bits are those of rare values, which a small sample misses.
inline constexpr double kLowRate = 1.5;

// The same at other rates for any tensor, so that choosing takes time in proportion to coding.
inline int64_t Glance(int64_t population) {
  return std::clamp<int64_t>(population / 8, 4 * kGroupSize, kGlance);
}
inline int64_t Look(int64_t population) {
  return std::clamp<int64_t>(population / 4, 4 * kGroupSize, kLook);
}

// Each run starts a group, and is a whole number of them unless it ends the tensor.
class Sample {
 public:
  // About `wanted` of a tensor's values, or all if they are not many more.
  Sample(int64_t population, int64_t wanted);

  int size() const { return size_; }
  int64_t population() const { return population_; }
  double share() const { return static_cast<double>(size_) / population_; }

  // Calls visit(place in the sample, place in the tensor, count) for each run.
  template <typename Visit>
  void ForRuns(Visit visit) const {
    for (int run = 0, done = 0; done < size_; ++run, done += length_)
      visit(done, begins_[run], std::min(length_, size_ - done));
  }

  // Copies the elements that lie `distance` before those of the sample, with zeros before the
  // first.
  void Gather(const View& view, int64_t distance, void* elements) const;

  // Calls visit(place in the sample, place on an axis of this stride and size) for each value.
  template <typename Visit>
  void ForPlaces(int64_t stride, int64_t size, Visit visit) const {
    ForRuns([&](int first, int64_t begin, int count) {
      int64_t within = begin % stride, place = begin / stride % size;
      for (int i = first; i < first + count; ++i) {
        visit(i, place);
        if (++within == stride) within = 0, place = place + 1 == size ? 0 : place + 1;
      }
    });
  }

 private:
  int64_t population_;
  int size_, length_ = kGroupSize;
  SmallVector<int64_t, 8> begins_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_SAMPLE_H_
