#include "kernels/tables/scale_ladder.h"

#include <algorithm>

namespace tf_entropy {

Result<ScaleLadder> ScaleLadder::Between(float low, float high) {
  if (!(1e-3f <= low && low <= high && high <= 1e6f)) {
    return InvalidArgument("scale_range is (", low, ", ", high,
                           "); it must be (low, high) with 0.001 <= low <= high <= 1e6");
  }
  return ScaleLadder(BitCast<int32_t>(low), BitCast<int32_t>(high));
}

std::vector<float> ScaleLadder::Scales() const {
  std::vector<float> scales(size());
  for (int i = 0; i < size(); ++i)
    scales[i] = BitCast<float>(std::min(low_ + (i << kStepBits), high_));
  return scales;
}

}  // namespace tf_entropy
