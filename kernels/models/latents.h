// Between real latents and what the coder takes: integer symbols and table indexes.

#ifndef TF_ENTROPY_KERNELS_MODELS_LATENTS_H_
#define TF_ENTROPY_KERNELS_MODELS_LATENTS_H_

#include <cstdint>

#include "kernels/base/executor.h"
#include "kernels/base/status.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy {

// A dense row-major array.
template <typename T>
struct Shaped {
  const T* values;
  Dims dims;
};

// The scales that have a table: `low`, and from there every 2^20th float32, which makes eight to an
// octave. Finding a scale's rung then takes integer arithmetic alone. This is a stored format.
class ScaleLadder {
 public:
  static constexpr int kStepBits = 20;

  // Fails unless 1e-3 <= low <= high <= 1e6, which also keeps every index below 256.
  static Result<ScaleLadder> Between(float low, float high);

  // Writes the rung nearest to each clamped scale, the upper one in a tie. Real is float or double;
  // a double is first rounded to float. Fails on a scale that is not finite.
  template <typename Real>
  Status FindRungs(const Shaped<Real>& scale, uint8_t* rungs, const Executor& executor) const;

 private:
  ScaleLadder(int32_t low, int32_t high) : low_(low), high_(high) {}

  int32_t low_;  // The bits of a float32.
  int32_t high_;
};

// Writes round(y - loc), ties to even. `loc` broadcasts to y. Fails on a value that is not finite
// and on a difference past int32.
template <typename Real>
Status RoundLatents(const Shaped<Real>& y, const Shaped<Real>& loc, int32_t* symbols,
                    const Executor& executor);

// Writes symbols + loc. `loc` broadcasts to the symbols, and must be finite.
template <typename Real>
Status RestoreLatents(const Shaped<int32_t>& symbols, const Shaped<Real>& loc, Real* y_hat,
                      const Executor& executor);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_MODELS_LATENTS_H_
