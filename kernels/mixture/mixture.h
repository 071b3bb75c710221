// A tensor of mixtures, read a block of values at a time.

#ifndef TF_ENTROPY_KERNELS_MIXTURE_MIXTURE_H_
#define TF_ENTROPY_KERNELS_MIXTURE_MIXTURE_H_

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/base/platform.h"
#include "kernels/base/span.h"
#include "kernels/base/status.h"
#include "kernels/mixture/coded_rows.h"
#include "kernels/mixture/mixture_passes.h"
#include "kernels/tensor/dims.h"
#include "kernels/tensor/view.h"

namespace tf_entropy {

inline constexpr int64_t kMaxMixtureComponents = 1024;
// Broadcasting can make far more values than memory holds, and coding them would never end.
inline constexpr int64_t kMaxMixtureValues = int64_t{1} << 36;

enum class MixtureKind { kGaussian, kLogistic };

// Every view is row-major.
struct MixtureModel {
  // Of float32. They broadcast together, and their last axis is that of the components.
  View scale, loc, weights;
  float min_scale, max_scale;  // In steps.
  MixtureKind kind = MixtureKind::kGaussian;
  // These two have no axis of components.
  OptionalView step = {};  // The bins' width, of float32 or float64. It broadcasts with the values.
  OptionalView where = {};  // Which values are coded. It broadcasts to them.
  // In the units of y. The values at its ends take the tails' mass, and none may lie outside.
  std::optional<std::array<float, 2>> value_range = {};
};

// Checks all but the parameters' values and `where`, and returns the shape that they broadcast to
// with the values of `y`, components included.
Result<Dims> MixtureShape(const MixtureModel& model, const Dims& y_shape = {});

// One thread's scratch. The model must outlive it.
class MixtureReader {
 public:
  // `shape` has the components last, and all of the model broadcasts to it.
  MixtureReader(const MixtureModel& model, const Dims& shape);
  MixtureReader(const MixtureReader&) = delete;
  MixtureReader& operator=(const MixtureReader&) = delete;

  // Takes up 1 to kMixtureBlockSize positions from `begin` on. Fails on a coded value's bad
  // parameters. The block then holds the coded values side by side.
  Status Load(int64_t begin, int size);

  const CodedPositions& coded() const { return coded_; }
  const MixtureBlock& block() const { return block_; }
  // Of the coded values, even if the model has none.
  const float* steps() const { return block_.rows.step ? block_.rows.step : narrowed_step_; }

  // Whether a value's interval stands for others beyond it, so that its distance follows.
  bool HasDistance(const MixtureBins& bins, int i) const {
    if (TE_LIKELY(bins.start[i] != 0 && bins.end[i] != kMixtureTotal)) return false;
    const int32_t value = block_.first_value[i] + bins.bin[i];
    return !model_.value_range || (value != block_.lowest[i] && value != block_.highest[i]);
  }

  // See MixturePasses.
  bool Round(const float* y, int32_t* values) const {
    return passes_.round(y, block_.rows.step, coded_.count, values);
  }
  void FindValues(const int32_t* values, MixtureBins& bins) const {
    passes_.find_values(block_, values, coded_.count, bins);
  }
  void FindCounts(const int32_t* targets, int begin, int size, MixtureBins& bins) const {
    (size <= 8 ? narrow_passes_ : passes_).find_counts(block_, targets, begin, size, bins);
  }

 private:
  const float* ReadSteps();
  Status ExplainBadParameters(const MixtureRows& rows) const;

  const MixtureModel& model_;
  const MixturePasses& passes_;
  const MixturePasses& narrow_passes_;  // Quicker for up to eight values.
  CodedRows<float> scale_, loc_, weights_;
  std::optional<CodedRows<float>> step_;
  std::optional<CodedRows<double>> wide_step_;
  std::optional<CodedRows<uint8_t>> where_;
  MixtureColumn<float> narrowed_step_;
  CodedPositions coded_;
  std::vector<ComponentColumns> components_;
  MixtureBlock block_ = {};
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_MIXTURE_MIXTURE_H_
