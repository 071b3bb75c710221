#include "kernels/fit/tolerance.h"

#include <algorithm>
#include <cmath>

namespace tf_entropy {
namespace {

struct FloatLayout {
  int fraction_bits, bias;
  uint64_t largest_finite;

  // The distance from a magnitude to the next.
  double Spacing(uint64_t magnitude) const {
    const int power = std::max<int>(magnitude >> fraction_bits, 1) - bias - fraction_bits;
    return BitCast<double>(power >= -1022 ? uint64_t{1} * (power + 1023) << 52
                                          : uint64_t{1} << (power + 1074));
  }

  double Value(uint64_t magnitude) const {
    const uint64_t one = uint64_t{1} << fraction_bits;
    return static_cast<double>(magnitude < one ? magnitude : one | (magnitude & (one - 1))) *
           Spacing(magnitude);
  }

  // The largest finite magnitude whose value is at most that of `from` plus the tolerance.
  uint64_t LastWithin(uint64_t from, double tolerance) const {
    const double base = Value(from), sum = std::min(base + tolerance, Value(largest_finite));
    const uint64_t exponent =
        std::max(static_cast<int>(BitCast<uint64_t>(sum) >> 52) - 1023 + bias, 1);
    const uint64_t last = ((exponent - 1) << fraction_bits) +
                          static_cast<uint64_t>(sum / Spacing(exponent << fraction_bits));
    // The sum may have been rounded up. Since value >= base, `lost` is exactly what rounding took
    // from the distance.
    const double value = Value(last), distance = value - base, lost = (value - distance) - base;
    return distance < tolerance || (distance == tolerance && lost <= 0) ? last : last - 1;
  }
};

FloatLayout LayoutOf(DType type) {
  switch (type) {
    case DType::kFloat8E4M3:
      return {3, 7, 0x7E};  // It has no infinity.
    case DType::kFloat8E5M2:
      return {2, 15, 0x7B};
    case DType::kFloat16:
      return {10, 15, 0x7BFF};
    case DType::kBFloat16:
      return {7, 127, 0x7F7F};
    case DType::kFloat32:
      return {23, 127, 0x7F7FFFFF};
    default:
      return {52, 1023, 0x7FEFFFFFFFFFFFFF};
  }
}

}  // namespace

int FractionBits(DType type) { return LayoutOf(type).fraction_bits; }

ToleranceGrid::ToleranceGrid(DType type, double tolerance)
    : type_(type),
      tolerance_(tolerance),
      sign_bit_(8 * SizeOf(type) - 1),
      fraction_bits_(LayoutOf(type).fraction_bits) {
  const FloatLayout layout = LayoutOf(type);
  const uint64_t binade = uint64_t{1} << fraction_bits_;
  uint64_t next = 0, code = 0;
  runs_.reserve(2 * fraction_bits_ + 8);
  const auto add_cells = [&](uint64_t cells, uint64_t size, uint64_t decoded_place) {
    runs_.push_back({next, code, next + decoded_place - code * size, size});
    next += cells * size;
    code += cells;
  };
  add_cells(1, layout.LastWithin(0, tolerance) + 1, 0);
  // Each turn takes the equal cells inside a binade, or the one that leaves it.
  while (next <= layout.largest_finite && layout.Spacing(next) <= tolerance) {
    const uint64_t end = std::min((next | (binade - 1)) + 1, layout.largest_finite + 1);
    const auto radius =
        static_cast<uint64_t>(std::min<double>(tolerance / layout.Spacing(next), binade));
    if (const uint64_t cells = (end - next) / (2 * radius + 1); cells > 0) {
      add_cells(cells, 2 * radius + 1, radius);
    } else {
      const uint64_t decoded = layout.LastWithin(next, tolerance);
      add_cells(1, layout.LastWithin(decoded, tolerance) + 1 - next, decoded - next);
    }
  }
  add_cells((uint64_t{1} << sign_bit_) - next, 1, 0);
  add_cells(0, 1, 0);
  DescribeBinades();
}

// A binade has the end of a cell, equal cells, and one that leaves it. The first and the last are
// no longer there than the equal ones, so one division serves all three.
void ToleranceGrid::DescribeBinades() {
  const uint64_t width = uint64_t{1} << fraction_bits_;
  const uint64_t singles = cells().singles->first_magnitude;
  const Cells::Run* run = &runs_[1];
  for (uint64_t start = (run->first_magnitude - 1) & -width; start < singles; start += width) {
    while (run->first_magnitude < start) ++run;
    const uint64_t end = std::min(start + width, singles);
    const uint64_t first = std::min(run->first_magnitude, end);
    // A cell that reaches the end may be the shorter one.
    const uint64_t size = first + run->size < end ? run->size : width;
    const uint64_t first_code = run->first_code - 1,
                   counted_in = SizeOf(type_) < 8 ? first_code : 0;
    const int64_t before = start - (first - size) + counted_in * size;
    binades_.push_back(
        {static_cast<double>(before), static_cast<double>(size), first_code - counted_in});
  }
}

}  // namespace tf_entropy
