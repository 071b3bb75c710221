#ifndef TF_ENTROPY_KERNELS_TABLES_SCALE_LADDER_H_
#define TF_ENTROPY_KERNELS_TABLES_SCALE_LADDER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/base/status.h"
#include "kernels/tables/build_tables.h"

namespace tf_entropy {

// The scales that have a table: `low`, and from there every 2^20th float32, which makes eight to an
// octave. Finding the nearest then takes integer arithmetic alone. This is a stored format.
class ScaleLadder {
 public:
  static constexpr int kStepBits = 20;

  // Fails unless 1e-3 <= low <= high <= 1e6, which also keeps every index below 256.
  static Result<ScaleLadder> Between(float low, float high);

  // The bits of a float32. A scale has the index (clamp(bits) - low + half a step) >> kStepBits.
  int32_t low_bits() const { return low_; }
  int32_t high_bits() const { return high_; }

  int size() const { return ((high_ - low_ + (1 << (kStepBits - 1))) >> kStepBits) + 1; }
  // That of each index. The last is at most `high`.
  std::vector<float> Scales() const;

  // Serialized, one for each scale.
  Result<std::string> Tables(Distribution distribution, const Executor& executor) const {
    return DistributionTables(distribution, Scales(), executor);
  }

 private:
  ScaleLadder(int32_t low, int32_t high) : low_(low), high_(high) {}

  int32_t low_, high_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TABLES_SCALE_LADDER_H_
