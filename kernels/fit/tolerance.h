// Rounds floats to the fewest values that keep every one within a tolerance.
//
// The magnitudes of a float type are covered greedily from zero up. Cell 0 holds all up to the
// tolerance and decodes to 0. Each further cell starts at the next float, decodes to the largest
// float within the tolerance of that one, and ends at the largest float within the tolerance of
// what it decodes to. A float's code is the number of its cell, negated if its sign is set.
//
// All comparisons are exact, so the bound holds for the decoded numbers themselves. Where floats
// lie further apart than the tolerance, each has a cell of its own, as infinities and NaNs do. A
// decoded value has the same code again, so updating a stream adds no error.

#ifndef TF_ENTROPY_KERNELS_FIT_TOLERANCE_H_
#define TF_ENTROPY_KERNELS_FIT_TOLERANCE_H_

#include <cstdint>
#include <vector>

#include "kernels/tensor/dtype.h"

namespace tf_entropy {

// Of a float type.
int FractionBits(DType type);

class ToleranceGrid {
 public:
  // `type` is a float type. `tolerance` is positive and finite. Needs ScopedIeeeArithmetic.
  ToleranceGrid(DType type, double tolerance);

  bool IsFor(DType type, double tolerance) const {
    return type == type_ && tolerance == tolerance_;
  }

  // Key is int64_t for float64 and int32_t for the rest. Both may work in place.
  template <typename Key>
  void ToCodes(const Key* floats, int count, Key* codes) const;
  // False if a code stands for no float.
  template <typename Key>
  bool ToFloats(const Key* codes, int count, Key* floats) const;

 private:
  // Cells of one size. A magnitude is a float's bits without the sign.
  struct Run {
    uint64_t first_magnitude, first_code;
    uint64_t size;
    uint64_t decoded_place;  // Within each cell.
  };

  // Inside a binade, the code of a magnitude is first_code + (magnitude - origin) / size.
  struct Binade {
    uint64_t origin, first_code, size;
    double reciprocal;
  };

  void DescribeBinades();
  // The run of cells that each hold one float.
  const Run& singles() const { return runs_.end()[-4]; }

  DType type_;
  double tolerance_;
  int sign_bit_, fraction_bits_;
  // The last three mark the end of the magnitudes and of the codes.
  std::vector<Run> runs_;
  // From that of the end of cell 0 to that of the last magnitude before the singles.
  std::vector<Binade> binades_;
  uint8_t by_code_width_[65] = {};  // Where to start searching the runs.
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_TOLERANCE_H_
