// What a stream has found in its tensor, and the stored form of that (docs/spec/streams.md).
//
// A prediction turns each key into a residual. A split divides that into a symbol and bits that are
// stored as they are. A context picks the symbol's table, unless a prefix tree codes them all.

#ifndef TF_ENTROPY_KERNELS_FIT_PLAN_H_
#define TF_ENTROPY_KERNELS_FIT_PLAN_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kernels/base/status.h"
#include "kernels/coders/prefix_tree.h"
#include "kernels/fit/key_loops.h"
#include "kernels/tensor/dims.h"
#include "kernels/tensor/dtype.h"

namespace tf_entropy {

inline constexpr int kMostPredictedAxes = 4, kMostRanks = 1 << 15, kMostPlaces = 1 << 16;
// The values of a group share a class. Blocks of neighbours are multiples of this too.
inline constexpr int kGroupSize = 32;

// The nodes of a tree have costs of their own, so it takes this many values at a time.
inline constexpr int kTreeBlockSize = 1 << 15;

// Floats become multiples of 2^exponent, and each of those comes back within `radius` of itself.
struct Interpolation {
  // Whether the type has that power of two and its reciprocal, and 2^24 times either.
  static bool Suits(DType type, int exponent) {
    const int most = type == DType::kFloat32 ? 102 : type == DType::kFloat64 ? 998 : -1;
    return -most <= exponent && exponent <= most;
  }

  int exponent, radius;
};

struct Prediction {
  bool empty() const { return !uses_base && axes.empty() && ranks.empty(); }

  bool uses_base = false;
  // The keys that occur, in order. If there are any, a key is replaced by its place here.
  std::vector<int64_t> ranks;
  // Along each of these in turn, a key's neighbour is subtracted.
  Dims axes;
  // In place of all that, each value is interpolated along `axes` from those decoded before it.
  std::optional<Interpolation> interpolation;
};

// A value's class is that of its place plus that of its signal.
struct Context {
  enum Signal {
    kNone,
    kGroup,       // The sum of its group's symbols. The group's class is stored.
    kNeighbours,  // The sum of four symbols in the two rows before.
    kBase,        // The exponent of its base.
  };

  bool empty() const { return signal == kNone && place_classes.empty(); }
  // How far back the neighbours lie.
  std::array<int64_t, 4> Distances() const { return {row - column, row, row + column, 2 * row}; }

  // A value's place is that on an axis, or else its index. The axis is then the tensor's rank.
  bool by_index = false;
  int place_axis = 0;
  std::vector<uint16_t> place_classes;  // One for each place, or none.
  Signal signal = kNone;
  std::vector<int32_t> thresholds;  // Rising. A signal's class is how many it reaches.
  int64_t row = 0, column = 0;      // Strides, for neighbours.
};

// Codes the symbols from `first` up. The tree's last symbol is the escape.
struct TreeCode {
  uint32_t first;
  PrefixTree tree;
};

struct Plan {
  // Reads a plan from the start of `bytes`, and removes it from them.
  static Result<Plan> Parse(Bytes& bytes, DType type, const Dims& shape, bool has_tolerance);
  std::string Serialize(bool has_tolerance) const;

  // The signed type of the residuals of a tensor of this type.
  DType ResidualType(DType type) const;

  // Otherwise the chunks are those of a stream without a plan.
  bool codes_residuals() const { return !prediction.empty() || split || !context.empty(); }

  // Whether each block says how many of its plain bits are zero throughout.
  bool has_floors() const {
    return split && split->plain_bits >= 8 && context.signal != Context::kNeighbours;
  }

  bool has_base = false;  // Even one that is not used is checked.
  Prediction prediction;
  std::optional<Split> split;  // Without one, the residuals are coded as keys.
  Context context;
  std::optional<TreeCode> tree;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_PLAN_H_
