// The inner loops that carry out a plan. Keys are unsigned here, and their arithmetic wraps.

#ifndef TF_ENTROPY_KERNELS_FIT_KEY_LOOPS_H_
#define TF_ENTROPY_KERNELS_FIT_KEY_LOOPS_H_

#include <cstdint>

#include "kernels/base/vector_loop.h"

namespace tf_entropy {

inline constexpr int kMostClasses = 64;

// How a residual divides. It is folded, and its lowest `plain_bits` are stored apart. Of the rest,
// those below the leading four are raw, but no more than `most_raw_bits`. So symbols follow the
// logarithm of small numbers, and then the numbers themselves.
struct Split {
  enum Fold {
    kKeep,
    kZigZag,
    kRotate,  // The top bit becomes the lowest. That suits the bits of floats.
  };

  // Whether every residual of this many bits has a symbol of 32.
  bool Suits(int bits) const { return bits <= 32 || plain_bits + most_raw_bits >= 34; }

  TE_INLINE int32_t RawBitsOf(uint32_t symbol) const {
    const int32_t bits = static_cast<int32_t>(symbol >> 3) - 1;
    return bits < 0 ? 0 : bits < most_raw_bits ? bits : most_raw_bits;
  }

  Fold fold;
  int plain_bits, most_raw_bits;
};

struct Outline {
  uint64_t least, most;
  uint64_t used;  // Each bit that some key has.
  int marked;     // How many have the bit that was asked for.
};

// For keys of one size. Buffers do not overlap, unless a comment lets them be the same.
struct KeyLoops {
  // Copies, and may work in place. With `floats`, flips the magnitudes of negative keys, which puts
  // the bits of floats in order and takes them out of it.
  void (*order)(const void* keys, int64_t count, bool floats, void* ordered);
  // ordered = order(keys) - order(base), and keys = order(ordered + order(base)). Any may be one.
  void (*subtract)(const void* keys, const void* base, int64_t count, bool floats, void* ordered);
  void (*add)(const void* ordered, const void* base, int64_t count, bool floats, void* keys);

  // Differences along an axis of this stride and size, and the sums that undo them.
  void (*difference)(void* keys, int64_t count, int64_t stride, int64_t size);
  void (*accumulate)(void* keys, int64_t count, int64_t stride, int64_t size);

  // These three take from 1 to 2^15 keys.
  Outline (*outline)(const void* keys, int count, int bit);
  // How many equal either of two.
  int (*count_equal)(const void* keys, int count, uint64_t one, uint64_t other);
  // Sums the widths of the zigzags of the steps from each key to the one `stride` on. With keys of
  // 64 bits, each counts at least 33.
  int (*step_widths)(const void* keys, int count, int stride);

  void (*fold)(const void* residuals, int count, Split::Fold fold, void* folded);
  void (*unfold)(const void* folded, int count, Split::Fold fold, void* residuals);
  // Writes the plain bits of at most a block, in PlainSize(count, bits) bytes.
  void (*put_plain)(const void* folded, int count, int bits, uint8_t* plain);
  // Sets them in `folded`, where they are zero.
  void (*take_plain)(const uint8_t* plain, int count, int bits, void* folded);
  // Leave out the `gap` zeros after the lowest `below` bits, which are 0 or 1, and set the bits
  // again in `folded`.
  void (*close_gap)(const void* folded, int count, int below, int gap, void* closed);
  void (*open_gap)(const void* closed, int count, int below, int gap, void* folded);

  void (*to_symbols)(const void* folded, int count, Split split, uint32_t* symbols);
  // One of the two words whose low bits are the raw ones.
  void (*to_raw)(const void* folded, int count, int shift, uint32_t* word);
  // Each word may be null if it has no raw bit.
  void (*from_symbols)(const uint32_t* symbols, const uint32_t* const words[2], int count,
                       Split split, void* folded);

  // For a tree: min(symbol - first, escape), and back.
  void (*to_bytes)(const void* folded, int count, int shift, uint32_t first, uint8_t escape,
                   uint8_t* bytes);
  void (*from_bytes)(const uint8_t* bytes, int count, int shift, uint32_t first, void* folded);

  void (*exponents)(const void* floats, int count, int fraction_bits, uint16_t* exponents);
};

// For floats of one size.
struct FixedPointLoops {
  // Not finite if any is not.
  double (*largest_magnitude)(const void* floats, int count);
  void (*to_fixed)(const void* floats, int count, double factor, int32_t* fixed);
  void (*to_floats)(const int32_t* fixed, int count, double factor, void* floats);
};

// The cells of a ToleranceGrid. A magnitude is a float's bits without the sign.
struct Cells {
  // Cells of one size, whose codes decode to the magnitudes origin + code * size.
  struct Run {
    uint64_t first_magnitude, first_code, origin, size;
  };
  // Inside a binade, the code of a magnitude is first_code + (before + its fraction) / size. Below
  // 64 bits, `before` counts in the earlier cells, and first_code is 0.
  struct Binade {
    double before, size;
    uint64_t first_code;
  };

  int sign_bit, fraction_bits;
  // The last has the cells that each hold one float. One more marks the end of the codes.
  const Run *runs, *singles;
  // From that of the end of cell 0 to that of the last magnitude before the singles.
  const Binade* binades;
};

// For int32 keys, or the int64 keys of float64. Both may work in place.
struct CellLoops {
  void (*to_codes)(const Cells& cells, const void* floats, int count, void* codes);
  // False if a code stands for no float.
  bool (*from_codes)(const Cells& cells, void* keys, int count);
};

// A tensor as [outer, size, inner], whose even places on the middle axis predict the odd ones.
struct Halving {
  int64_t outer, size, inner;
};

struct PlanLoops {
  KeyLoops keys[4];  // By the logarithm of their size.
  FixedPointLoops floats[2];
  CellLoops cells[2];

  // Writes the fields of a RawPass for one word, and returns the most raw bits of any symbol.
  int (*raw_fields)(const uint32_t* symbols, int count, Split split, int word, uint32_t* fields);
  MinAndMax<uint32_t> (*find_range)(const uint32_t* symbols, int count);
  void (*clamp_to_bytes)(const uint32_t* symbols, int count, uint8_t* bytes);
  void (*add_four)(const uint8_t* const lists[4], int count, uint16_t* sums);
  // Adds to each class how many of the thresholds its signal reaches.
  void (*classify)(const uint16_t* signals, int count, const int32_t* thresholds, int size,
                   uint16_t* classes);

  void (*separate)(const int32_t* whole, Halving halving, int32_t* evens, int32_t* odds);
  void (*interleave)(const int32_t* evens, const int32_t* odds, Halving halving, int32_t* whole);
  void (*interpolate)(const int32_t* evens, Halving halving, int32_t* odds);
  // Replaces each value by how many steps of 2 * radius + 1 lead from its prediction to near it.
  void (*count_steps)(const int32_t* predictions, int64_t count, int radius, int32_t* values);
  // Replaces each prediction by where its steps lead.
  void (*take_steps)(const int32_t* steps, int64_t count, int radius, int32_t* predictions);
};

extern const PlanLoops kPlainPlanLoops, kAvx2PlanLoops, kAvx512PlanLoops;

const PlanLoops& ActivePlanLoops();
// For keys of 1, 2, 4 or 8 bytes.
const KeyLoops& KeyLoopsOf(int size);

// The plain bits lie in planes of 32, 16, 8, 4, 2 and 1, each of whole bytes.
int64_t PlainSize(int64_t count, int bits);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_KEY_LOOPS_H_
