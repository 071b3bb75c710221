// Codes for short tensors, on which a search would take many times as long as coding. Each is null
// if a search might find a clearly shorter one. Nothing here is a stored format.

#ifndef TF_ENTROPY_KERNELS_FIT_GLANCE_H_
#define TF_ENTROPY_KERNELS_FIT_GLANCE_H_

#include "kernels/fit/choose_bins.h"
#include "kernels/fit/choose_tree.h"
#include "kernels/fit/survey.h"

namespace tf_entropy {

// Fewer values than this have no structure to show, and often get the same table as other such.
inline constexpr int64_t kFewValues = 64;

// For so few: one bin for each sign, or none if that saves nothing.
std::optional<BinChoice> BinsAtAGlance(const View& values, const KeyFormat& format);

// For up to kShortChunk keys, if they look like noise of one smooth density.
std::optional<TreeChoice> TreeAtAGlance(const View& keys, Survey::Kind kind, int64_t chunk_size);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_GLANCE_H_
