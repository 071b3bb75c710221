// A tensor of Gaussian mixtures, read a block of values at a time.

#ifndef TF_ENTROPY_KERNELS_MODELS_MIXTURE_H_
#define TF_ENTROPY_KERNELS_MODELS_MIXTURE_H_

#include <cstdint>
#include <vector>

#include "kernels/base/span.h"
#include "kernels/base/status.h"
#include "kernels/models/mixture_passes.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy {

inline constexpr int64_t kMaxMixtureComponents = 1024;

template <typename T>
struct MixtureOperand {
  Span<const T> values;
  Dims shape;
};

// The three broadcast together. Their last axis is that of the components.
struct MixtureModel {
  MixtureOperand<float> scale, loc, weights;
  float min_scale, max_scale;
};

// Checks all but the parameters' values, and returns the shape that they broadcast to with the
// values of `y`, components included.
Result<Dims> MixtureShape(const MixtureModel& model, const Dims& y_shape = {});

// One thread's scratch. The arguments of the constructor must outlive it.
class MixtureReader {
 public:
  // `shape` has the components last, and the parameters broadcast to it.
  MixtureReader(const MixtureModel& model, const Dims& shape);
  MixtureReader(const MixtureReader&) = delete;
  MixtureReader& operator=(const MixtureReader&) = delete;

  // Takes up 1 to kMixtureBlockSize values from `begin` on. Fails on bad parameters.
  Status Load(int64_t begin, int size);

  // See MixturePasses.
  bool Round(const float* y, int size, int32_t* values) const {
    return passes_.round(y, size, values);
  }
  void FindValues(const int32_t* values, int size, MixtureBins& bins) const {
    passes_.find_values(block_, values, size, bins);
  }
  void FindCounts(const int32_t* targets, int begin, int size, MixtureBins& bins) const {
    (size <= 8 ? narrow_passes_ : passes_).find_counts(block_, targets, begin, size, bins);
  }

  const MixtureBlock& block() const { return block_; }

 private:
  const float* Rows(const MixtureOperand<float>& operand, int64_t begin, int size,
                    std::vector<float>& copy) const;

  const MixtureModel& model_;
  const Dims& shape_;
  const int64_t parameter_count_;
  const MixturePasses& passes_;
  const MixturePasses& narrow_passes_;  // Quicker for up to eight values.
  std::vector<ComponentColumns> components_;
  std::vector<float> scale_copy_, loc_copy_, weights_copy_;
  MixtureBlock block_ = {};
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_MODELS_MIXTURE_H_
