// The loops of key_loops.h that turn floats into the numbers of their cells, and back.

#ifndef TF_ENTROPY_KERNELS_FIT_TOLERANCE_LOOPS_IMPL_H_
#define TF_ENTROPY_KERNELS_FIT_TOLERANCE_LOOPS_IMPL_H_

#include "kernels/fit/difference_loops_impl.h"

namespace tf_entropy::simd {
namespace {

// Calls change(from, to) on groups of kCount keys, of which the last is padded with zeros.
template <int kCount, typename Key, typename Change>
TE_INLINE void InGroups(const Key* from, int count, Key* to, Change change) {
  for (; count >= kCount; count -= kCount, from += kCount, to += kCount) change(from, to);
  if (count == 0) return;
  Key last[kCount] = {};
  std::memcpy(last, from, count * sizeof(Key));
  change(last, last);
  std::memcpy(to, last, count * sizeof(Key));
}

// In float64, the quotient of integers below 2^53 has the right whole part.
template <typename Key>
void ToCodes(const Cells& shared, const void* floats, int count, void* codes) {
  constexpr int kCount = kElements<double>;
  using Bits = std::make_unsigned_t<Key>;
  using Keys = Vector<Key, kCount>;
  const Cells cells = shared;
  const Keys lowest = Keys{} + static_cast<Key>(cells.runs[1].first_magnitude - 1);
  const Keys highest = Keys{} + static_cast<Key>(cells.singles->first_magnitude - 1);
  const Key first_exponent = lowest[0] >> cells.fraction_bits;
  const Key fraction_mask = (Key{1} << cells.fraction_bits) - 1;
  const Key magnitude_mask = (Bits{1} << cells.sign_bit) - 1;
  const auto change = [&](const Key* from, Key* to) TE_INLINE_LAMBDA {
    const Keys bits = Load<Key, kCount>(from), sign = (bits & ~magnitude_mask) != 0;
    const Keys magnitude = Max(bits & magnitude_mask, lowest), in_cells = Min(magnitude, highest);
    const Keys binade = (in_cells >> cells.fraction_bits) - first_exponent;
    const auto field = [&](double Cells::Binade::* which) TE_INLINE_LAMBDA {
      return Each<double, kCount>([&](int i) { return cells.binades[binade[i]].*which; });
    };
    const auto quotient = [&](Vector<double> fraction) TE_INLINE_LAMBDA {
      return (fraction + field(&Cells::Binade::before)) / field(&Cells::Binade::size);
    };
    Keys code = magnitude - in_cells;
    if constexpr (sizeof(Key) == 4) {
      code += Convert<Key>(quotient(Convert<double>(in_cells & fraction_mask)));
    } else {
      // Few instruction sets convert 64 bits, but from 2^52 up a float64's bits count by ones.
      const Keys whole = BitCast<Keys>(Splat(0x1p52));
      const auto exact =
          quotient(BitCast<Vector<double>>((in_cells & fraction_mask) | whole) - 0x1p52);
      const auto nearest = exact + 0x1p52;
      code += BitCast<Keys>(nearest) - whole + (nearest - 0x1p52 > exact) +
              Each<Key, kCount>([&](int i) { return cells.binades[binade[i]].first_code; });
    }
    Store((code ^ sign) - sign, to);
  };
  InGroups<kCount>(static_cast<const Key*>(floats), count, static_cast<Key*>(codes), change);
}

// Each group goes down through the runs, from `top` to that of its least code but 0.
template <typename Key>
void WalkRuns(const Cells::Run* top, int sign_bit, const Key* codes, int count, Key* floats) {
  constexpr int kVectors = 2, kCount = kElements<Key>;
  using Bits = std::make_unsigned_t<Key>;
  InGroups<kVectors * kCount>(codes, count, floats, [=](const Key* from, Key* to) TE_INLINE_LAMBDA {
    const auto code_of = [&](int v) TE_INLINE_LAMBDA {
      const Vector<Key> code = Load(from + v * kCount);
      return code < 0 ? -code : code;
    };
    Vector<Key> least = Splat<Key>(top->first_code);
    Vector<Bits> origin[kVectors], size[kVectors];
    Key plain[kVectors][kCount];
    TE_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      Store(code_of(v), plain[v]);
      least = code_of(v) == 0 ? least : Min(least, code_of(v));
      origin[v] = Splat<Bits>(top->origin), size[v] = Splat<Bits>(top->size);
    }
    for (const Cells::Run* run = top; Any(least < static_cast<Key>(run->first_code)); --run) {
      TE_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        const auto below = Load(plain[v]) < static_cast<Key>(run->first_code);
        origin[v] = below ? Splat<Bits>(run[-1].origin) : origin[v];
        size[v] = below ? Splat<Bits>(run[-1].size) : size[v];
      }
    }
    TE_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const auto code = BitCast<Vector<Bits>>(Load(plain[v]));
      const auto sign = BitCast<Vector<Bits>>(Load(from + v * kCount)) >> (kBits<Key> - 1);
      Store((code == 0 ? 0 : origin[v] + code * size[v]) | (sign << sign_bit), to + v * kCount);
    }
  });
}

template <typename Key>
bool FromCodes(const Cells& cells, void* keys, int count) {
  using Bits = std::make_unsigned_t<Key>;
  Key* const codes = static_cast<Key*>(keys);
  const MinAndMax<Key> range = RangeOf(codes, count);
  const Key least = Min<Key>(range.min, 0), most = Max<Key>(range.max, 0);
  const Bits largest = Max<Bits>(most, -static_cast<Bits>(least));
  if (largest >= cells.singles[1].first_code) return false;
  const Cells::Run* top = cells.runs;
  while (top[1].first_code <= largest) ++top;
  // Where the codes are few, each is decoded once.
  constexpr int kMostListed = 1024;
  if (static_cast<Bits>(most) - least >= static_cast<Bits>(Min(count / 4, kMostListed)))
    return WalkRuns(top, cells.sign_bit, codes, count, codes), true;
  Key listed[kMostListed];
  for (Key code = least; code <= most; ++code) listed[code - least] = code;
  WalkRuns(top, cells.sign_bit, listed, most - least + 1, listed);
  Upwards<Key>(0, count, [&](int64_t i, auto n) {
    Store(Each<Key, n()>([&](int j) { return listed[codes[i + j] - least]; }), codes + i);
  });
  return true;
}

}  // namespace
}  // namespace tf_entropy::simd

#endif  // TF_ENTROPY_KERNELS_FIT_TOLERANCE_LOOPS_IMPL_H_
