#include "kernels/fit/tolerance.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "kernels/base/vector_loop.h"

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

// BitWidth of a number below 2^63. On x86 that one's instruction waits for its own last result,
// which chains the turns of a loop. With the second bit cleared, the conversion cannot round up.
int UnchainedBitWidth(uint64_t number) {
  const auto leading = static_cast<int64_t>(number & ~(number >> 1));
  return (BitCast<uint64_t>(leading + 0.5) >> 52) - 1022;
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
    runs_.push_back({next, code, size, decoded_place});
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
  const size_t last = runs_.size() - 1;
  for (int i = 0; i < 3; ++i) add_cells(0, 1, 0);

  // Each run takes the widths whose least number it holds.
  for (size_t run = 0, width = 1; run <= last; ++run) {
    const size_t widest = run == last ? 64 : BitWidth(runs_[run + 1].first_code - 1);
    for (; width <= widest; ++width) by_code_width_[width] = run;
  }
  DescribeBinades();
}

// A binade has the end of a cell, equal cells, and one that leaves it. The first and the last are
// no longer there than the equal ones, so one division serves all three.
void ToleranceGrid::DescribeBinades() {
  const uint64_t width = uint64_t{1} << fraction_bits_;
  const Run* run = &runs_[1];
  for (uint64_t start = (run->first_magnitude - 1) & -width; start < singles().first_magnitude;
       start += width) {
    while (run->first_magnitude < start) ++run;
    const uint64_t end = std::min(start + width, singles().first_magnitude);
    const uint64_t first = std::min(run->first_magnitude, end);
    // A cell that reaches the end may be the shorter one.
    const uint64_t size = first + run->size < end ? run->size : width;
    binades_.push_back({first - size, run->first_code - 1, size, 1.0 / size});
  }
}

template <typename Key>
void ToleranceGrid::ToCodes(const Key* floats, int count, Key* codes) const {
  using Bits = std::make_unsigned_t<Key>;
  // Copies, which the compiler knows that the stores cannot change.
  const int sign_bit = sign_bit_, fraction_bits = fraction_bits_;
  const Bits magnitude_mask = (Bits{1} << sign_bit) - 1;
  const Bits lowest = runs_[1].first_magnitude - 1, highest = singles().first_magnitude - 1;
  const Bits first_exponent = lowest >> fraction_bits;
  const Binade* const binades = binades_.data();
  for (int i = 0; i < count; ++i) {
    const Bits bits = floats[i], sign = -(bits >> sign_bit);
    const Bits magnitude = std::max(bits & magnitude_mask, lowest),
               in_cells = std::min(magnitude, highest);
    const Binade& binade = binades[(in_cells >> fraction_bits) - first_exponent];
    const Key distance = in_cells - binade.origin;
    const Key cells = sizeof(Key) == 4 ? static_cast<Key>((distance + 0.5) * binade.reciprocal)
                                       : static_cast<Key>(distance / binade.size);
    const Bits code = binade.first_code + cells + (magnitude - in_cells);
    codes[i] = (code ^ sign) - sign;
  }
}

template <typename Key>
bool ToleranceGrid::ToFloats(const Key* codes, int count, Key* floats) const {
  using Bits = std::make_unsigned_t<Key>;
  const auto decode = [&](Key signed_code) {
    const Bits sign = -Bits{signed_code < 0}, code = (signed_code ^ sign) - sign;
    const Run* run = &runs_[by_code_width_[UnchainedBitWidth(code)]];
    run += (run[1].first_code <= code) + (run[2].first_code <= code) + (run[3].first_code <= code);
    while (TE_UNLIKELY(run[1].first_code <= code)) ++run;
    const Bits magnitude =
        run->first_magnitude + (code - run->first_code) * run->size + run->decoded_place;
    return magnitude | ((sign & 1) << sign_bit_);
  };
  Key least = 0, most = 0;
  VectorLoop(count, [&](int64_t i) {
    least = codes[i] < least ? codes[i] : least;
    most = codes[i] > most ? codes[i] : most;
  });
  if (std::max<Bits>(most, -static_cast<Bits>(least)) >= runs_.back().first_code) return false;
  // Where the codes are few, each is decoded once.
  constexpr int kMostListed = 2048;
  if (static_cast<Bits>(most) - least >= static_cast<Bits>(std::min(count / 2, kMostListed))) {
    std::transform(codes, codes + count, floats, decode);
    return true;
  }
  Key listed[kMostListed];
  for (Key code = least; code <= most; ++code) listed[code - least] = decode(code);
  TE_UNROLL(4)
  for (int i = 0; i < count; ++i) floats[i] = listed[codes[i] - least];
  return true;
}

template void ToleranceGrid::ToCodes(const int32_t*, int, int32_t*) const;
template void ToleranceGrid::ToCodes(const int64_t*, int, int64_t*) const;
template bool ToleranceGrid::ToFloats(const int32_t*, int, int32_t*) const;
template bool ToleranceGrid::ToFloats(const int64_t*, int, int64_t*) const;

}  // namespace tf_entropy
