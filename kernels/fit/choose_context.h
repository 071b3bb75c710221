// Finds what should pick each symbol's table, and fits the tables. Nothing here is a stored format.

#ifndef TF_ENTROPY_KERNELS_FIT_CHOOSE_CONTEXT_H_
#define TF_ENTROPY_KERNELS_FIT_CHOOSE_CONTEXT_H_

#include "kernels/fit/choose_prediction.h"
#include "kernels/fit/fit_bins.h"

namespace tf_entropy {

// No context is tried on fewer values, and none is worth its time for less than this share.
inline constexpr int64_t kFewestForContext = 4096;
inline constexpr double kForContext = 0.012;

// The context that saves the most, if that is over `least_saved` bits a value. `survey` is of the
// residuals. Without a split in the plan, only the places of a short axis are tried.
Context ChooseContext(const Subject& subject, const View& residuals, const Plan& plan,
                      const Survey& survey, double least_saved);

// About this many classes, from the mean signal that a group of each place's values would have. If
// `ratio` is not 1, it is that of the thresholds, and a class can be added to a group's.
std::vector<uint16_t> ClassesOfPlaces(const std::vector<int64_t>& signals, int classes,
                                      double ratio);

// The tables of a plan that has a split, with the size of its plain and raw bits too.
FittedBins FitSymbolTables(const Subject& subject, const View& residuals, const Plan& plan,
                           const Survey& survey);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_CHOOSE_CONTEXT_H_
