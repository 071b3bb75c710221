// Turns the values of a chunk into residuals, and back (docs/spec/streams.md).

#ifndef TF_ENTROPY_KERNELS_FIT_PREDICTION_H_
#define TF_ENTROPY_KERNELS_FIT_PREDICTION_H_

#include <vector>

#include "kernels/fit/keys.h"
#include "kernels/fit/plan.h"

namespace tf_entropy {

// A view's keys as integers of the type's own size. Keeps a reference to the format.
class NarrowKeys {
 public:
  NarrowKeys(const View& view, const KeyFormat& format)
      : format_(format), blocks_(view, format), same_bits_(SameBits(view, format)) {}

  // Whether the keys are the very bits that the view holds.
  static bool SameBits(const View& view, const KeyFormat& format) {
    return view.type == format.type && format.grid == nullptr && format.type != DType::kBool;
  }

  // Both take at most a block, and fail as KeyBlocks does.
  Result<const void*> Read(int64_t begin, int count);
  // Calls fill(room) for the keys.
  template <typename Fill>
  Status Write(int64_t begin, int count, Fill fill) {
    fill(same_bits_ ? blocks_.access().Room(begin) : narrow_.Get<int64_t>(count));
    return Commit(begin, count);
  }

 private:
  Status Commit(int64_t begin, int count);

  const KeyFormat& format_;
  KeyBlocks blocks_;
  const bool same_bits_;
  Scratch narrow_;
};

// Finds the rank of a key.
class RankMap {
 public:
  explicit RankMap(const std::vector<int64_t>& keys);

  // The keys have this many bytes. False if one has no rank.
  bool Find(const void* keys, int key_size, int count, int16_t* ranks) const;

 private:
  struct Cell {
    int64_t key = 0;
    int16_t rank = -1;
  };

  int shift_;
  std::vector<Cell> cells_;
};

// A tensor's keys as the differences take them: in order, less the base, or as ranks. Keeps
// references to its arguments, of which `base` and `ranks` may be null.
class OrderedKeys {
 public:
  OrderedKeys(const View& values, const View* base, const KeyFormat& format, const RankMap* ranks,
              bool orders = true);

  int size() const { return ranks_ ? 2 : SizeOf(format_.type); }  // Of each, in bytes.
  // At most a block. False if a key has no rank.
  Result<bool> Read(int64_t begin, int count, void* keys);

 private:
  const KeyFormat& format_;
  NarrowKeys values_;
  std::optional<NarrowKeys> base_;
  const RankMap* const ranks_;
  const bool floats_;
  Scratch unranked_;
};

// Whether a format's keys are the bits of floats, which are not in order.
inline bool HasFloatKeys(const KeyFormat& format) {
  return IsFloat(format.type) && format.grid == nullptr;
}

// Whether the values' own bits serve as the residuals, so that there is nothing to do.
inline bool AreResiduals(const View& values, const KeyFormat& format,
                         const Prediction& prediction) {
  return prediction.empty() && NarrowKeys::SameBits(values, format);
}

// In both, `residuals` is dense, and `base` is needed if the prediction uses it.

// `ranks` maps those of the prediction, if it has any. False if a key has no rank.
Result<bool> Predict(const View& values, const OptionalView& base, const KeyFormat& format,
                     const Prediction& prediction, const RankMap* ranks, void* residuals);
// Destroys the residuals. They may lie where the values do, if those are just as wide and dense.
Status Restore(void* residuals, const OptionalView& base, const KeyFormat& format,
               const Prediction& prediction, const View& values);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_PREDICTION_H_
