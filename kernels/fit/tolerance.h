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

#include "kernels/fit/key_loops.h"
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

  // Keys are int64 for float64, and int32 for the rest. This may work in place.
  void ToCodes(const void* floats, int count, void* codes) const {
    loops().to_codes(cells(), floats, count, codes);
  }
  // Works in place. False if a code stands for no float.
  bool ToFloats(void* keys, int count) const { return loops().from_codes(cells(), keys, count); }

 private:
  void DescribeBinades();
  const CellLoops& loops() const { return ActivePlanLoops().cells[SizeOf(type_) == 8]; }
  Cells cells() const {
    return {sign_bit_, fraction_bits_, runs_.data(), &runs_.end()[-2], binades_.data()};
  }

  DType type_;
  double tolerance_;
  int sign_bit_, fraction_bits_;
  std::vector<Cells::Run> runs_;
  std::vector<Cells::Binade> binades_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_TOLERANCE_H_
