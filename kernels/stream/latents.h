// Between real latents and what the coder takes: integer symbols and table indexes.
//
//   symbol = round((y - loc) / step), ties to even      y_hat = symbol * step + loc
//   index = the ladder's nearest to scale / step
//
// Each operation rounds to the type of y, as TensorFlow's do, so a layer's call gives the same
// y_hat.

#ifndef TF_ENTROPY_KERNELS_STREAM_LATENTS_H_
#define TF_ENTROPY_KERNELS_STREAM_LATENTS_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "kernels/stream/guard.h"
#include "kernels/stream/latent_loops.h"
#include "kernels/tables/scale_ladder.h"
#include "kernels/tensor/blocks.h"

namespace tf_entropy {

// y, `loc` and `step` have one type, float32 or float64. `scale` has either, and `where` is bool.
struct Latents {
  // Both or neither. Without them, indexes are given as for integers.
  std::optional<ScaleLadder> ladder = {};
  OptionalView scale = {};
  // By default 0, 1 and true. Outside `where` nothing is coded or checked, and y_hat is 0.
  OptionalView loc = {}, step = {}, where = {};

  static constexpr std::pair<const char*, OptionalView Latents::*> kViews[] = {
      {"scale", &Latents::scale},
      {"loc", &Latents::loc},
      {"step", &Latents::step},
      {"where", &Latents::where}};

  // Calls visit(name, view) on each view that is present.
  template <typename Self, typename Visit>
  static void ForEachView(Self& latents, Visit visit) {
    for (const auto& [name, view] : kViews) {
      if (latents.*view) visit(name, *(latents.*view));
    }
  }
};

// The shape that y, `scale`, `loc` and `step` broadcast to. Dimensions may be unknown.
Result<Dims> LatentsShape(const Dims& y, const Latents& latents);

// Works a block at a time, on views of one shape. Its errors have the cause kBadLatent, and no
// more.
class LatentBlocks {
 public:
  // `y` is read by Round, and written by Restore unless there is a `y_hat`.
  LatentBlocks(const View& y, const Latents& latents, const View* y_hat = nullptr);

  bool has_scale() const { return scale_.has_value(); }
  bool has_where() const { return where_.has_value(); }
  // Null without `where`.
  const uint8_t* Where(int64_t begin, int count);
  Status Marks(int64_t begin, int count, int32_t margin, uint16_t* marks);
  // By the ladder alone, or with `shifts`.
  Result<uint16_t*> Indexes(int64_t begin, int count, const ScaleShifts& shifts = {});
  int last_index() const { return last_index_; }
  // 0 outside `where`.
  Result<const int32_t*> Round(int64_t begin, int count);
  Status Restore(int64_t begin, int count, const int32_t* symbols);
  // Adds the block's offsets, as those of the values from `place` on. Its parameters must be sound.
  void AddTo(Sketch& sketch, int64_t place, int64_t begin, int count, const int32_t* symbols);

  const char* UpcomingY(int64_t begin) const { return y_.Upcoming(begin); }
  const char* UpcomingScale(int64_t begin) const {
    return scale_ ? scale_->Upcoming(begin) : nullptr;
  }
  const char* UpcomingLoc(int64_t begin) const { return loc_ ? loc_->Upcoming(begin) : nullptr; }

 private:
  LatentBlock Block(int64_t begin, int count, bool with_loc);

  const LatentLoops& loops_;
  BlockAccess y_;
  std::optional<BlockAccess> y_hat_, scale_, loc_, step_, where_;
  int32_t low_bits_ = 0, high_bits_ = 0;
  int last_index_ = 0;
  SmallScratch indexes_, symbols_;
};

// The same steps on whole tensors, one at a time. Parameters broadcast, and outputs are dense.
Status FindScaleIndexes(const View& scale, ScaleLadder ladder, uint8_t* indexes,
                        const Executor& executor);
Status RoundLatents(const View& y, const View& loc, int32_t* symbols, const Executor& executor);
Status RestoreLatents(const int32_t* symbols, const View& loc, const View& y_hat,
                      const Executor& executor);

// For an error with the cause kBadLatent, one that names the first bad number and its place. The
// views are as the user gave them, and broadcast to `shape`. Decoding has no `y`.
Status ExplainLatents(const Dims& shape, const OptionalView& y, const Latents& latents);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_LATENTS_H_
