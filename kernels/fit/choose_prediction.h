// Finds the prediction that leaves the cheapest residuals. Nothing here is a stored format.

#ifndef TF_ENTROPY_KERNELS_FIT_CHOOSE_PREDICTION_H_
#define TF_ENTROPY_KERNELS_FIT_CHOOSE_PREDICTION_H_

#include "kernels/fit/keys.h"
#include "kernels/fit/survey.h"

namespace tf_entropy {

// A tensor that is not empty, with all that decides how it may be coded.
struct Subject {
  const View& values;
  const OptionalView &indexes, &base;
  const KeyFormat& format;
  std::optional<double> tolerance;
  const Dims& chunk_shape;
  bool may_interpolate;
};

Survey::Kind KindOfKeys(const KeyFormat& format);

// `plain_bits` is what a value takes with none, and `smooth` what Survey says of the keys. With
// indexes, only the base is tried.
Prediction ChoosePrediction(const Subject& subject, double plain_bits, bool smooth);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_CHOOSE_PREDICTION_H_
