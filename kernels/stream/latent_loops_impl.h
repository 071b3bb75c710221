// Each file that includes this compiles its own copy, for its own instruction set.

#ifndef TF_ENTROPY_KERNELS_STREAM_LATENT_LOOPS_IMPL_H_
#define TF_ENTROPY_KERNELS_STREAM_LATENT_LOOPS_IMPL_H_

#include <cstring>
#include <limits>

#include "kernels/base/vector.h"
#include "kernels/stream/latent_loops.h"

namespace tf_entropy {
namespace {

// As many values of any type as a vector holds of Real. At the end of a block, one value many
// times.
template <typename Real, bool kWhole>
struct Group {
  static constexpr int kElements = simd::kElements<Real>;
  using Reals = simd::Vector<Real>;
  using Mask = decltype(Reals{} < 0);

  template <typename T>
  TE_INLINE simd::Vector<T, kElements> Load(const void* from) const {
    const T* first = static_cast<const T*>(from) + i;
    simd::Vector<T, kElements> values;
    if (!kWhole) return *first - simd::Vector<T, kElements>{};
    std::memcpy(&values, first, sizeof(values));
    return values;
  }

  template <typename T, typename Values>
  TE_INLINE void Store(Values values, void* to) const {
    std::memcpy(static_cast<T*>(to) + i, &values, kWhole ? sizeof(values) : sizeof(T));
  }

  TE_INLINE Mask Inside(const uint8_t* where) const {
    if (where == nullptr) return ~Mask{};
    // Widening in one step would be done element by element.
    using Element = std::decay_t<decltype(Mask{}[0])>;
    return simd::Convert<Element>(
               simd::Convert<int32_t>(simd::Convert<uint16_t>(Load<uint8_t>(where)))) != 0;
  }

  int i;
};

// Calls each(group), which returns the elements that are sound, and says whether all were.
template <typename Real, typename Each>
TE_INLINE bool ForGroups(const LatentBlock& block, Each each) {
  constexpr int kElements = simd::kElements<Real>;
  typename Group<Real, true>::Mask wrong = {};
  const auto run = [&](auto group) TE_INLINE_LAMBDA {
    const auto inside = group.Inside(block.where);
    wrong |= inside & ~each(group, inside);
  };
  int i = 0;
  for (; i + kElements <= block.count; i += kElements) run(Group<Real, true>{i});
  for (; i < block.count; ++i) run(Group<Real, false>{i});
  return !simd::Any(wrong);
}

template <typename Real>
constexpr Real kLargest = std::numeric_limits<Real>::max();
template <typename Real>
constexpr Real kSmallestNormal = std::numeric_limits<Real>::min();

template <typename Reals>
TE_INLINE Reals Magnitude(Reals value) {
  using Mask = decltype(value < 0);
  return reinterpret_cast<Reals>(reinterpret_cast<Mask>(value) & ~reinterpret_cast<Mask>(-Reals{}));
}

template <typename Step, typename Reals>
TE_INLINE auto IsSoundStep(Reals step) {
  return (step >= kSmallestNormal<Step>)&(step <= kLargest<Step>);
}

// Real is the wider of the two types.
template <typename Real, typename Scale, typename Step>
bool FindIndexes(const LatentBlock block, const void* scales, int32_t low, int32_t high,
                 int step_bits, uint16_t* indexes) {
  return ForGroups<Real>(block, [&](auto group, auto) TE_INLINE_LAMBDA {
    auto scale = simd::Convert<Real>(group.template Load<Scale>(scales));
    auto sound = Magnitude(scale) <= kLargest<Real>;
    if (block.step != nullptr) {
      const auto step = simd::Convert<Real>(group.template Load<Step>(block.step));
      sound &= IsSoundStep<Step>(step);
      scale /= step;
    }
    // Positive floats sort as their bits do, infinity included, and negative ones are negative.
    using Bits = simd::Vector<int32_t, simd::kElements<Real>>;
    const auto bits = reinterpret_cast<Bits>(simd::Convert<float>(scale));
    const Bits clamped = simd::Min(simd::Max(bits, low - Bits{}), high - Bits{});
    const Bits index = (clamped - (low - (1 << (step_bits - 1)))) >> step_bits;
    group.template Store<uint16_t>(simd::Convert<uint16_t>(index), indexes);
    return sound;
  });
}

template <typename Real>
bool Round(const LatentBlock block, const void* y, int32_t* symbols) {
  return ForGroups<Real>(block, [&](auto group, auto inside) TE_INLINE_LAMBDA {
    using Reals = simd::Vector<Real>;
    using Mask = decltype(inside);
    Reals residual = group.template Load<Real>(y);
    Mask sound = ~Mask{};
    if (block.loc != nullptr) residual -= group.template Load<Real>(block.loc);
    if (block.step != nullptr) {
      const Reals step = group.template Load<Real>(block.step);
      sound = IsSoundStep<Real>(step);
      residual /= step;
    }
    // From here up every value is whole, so adding it rounds a smaller magnitude.
    constexpr Real kWhole = 1 / std::numeric_limits<Real>::epsilon();
    const Reals magnitude = Magnitude(residual);
    const Mask sign = reinterpret_cast<Mask>(residual) ^ reinterpret_cast<Mask>(magnitude);
    const Reals pivot = magnitude < kWhole ? simd::Splat(kWhole) : Reals{};
    const Mask rounded = reinterpret_cast<Mask>((magnitude + pivot) - pivot) | sign;
    sound &= (reinterpret_cast<Reals>(rounded) >= Real{-0x1p31}) &
             (reinterpret_cast<Reals>(rounded) < Real{0x1p31});
    const auto kept = reinterpret_cast<Reals>(rounded & sound & inside);
    group.template Store<int32_t>(simd::Convert<int32_t>(kept), symbols);
    return sound;
  });
}

template <typename Real>
bool Restore(const LatentBlock block, const int32_t* symbols, void* y_hat) {
  return ForGroups<Real>(block, [&](auto group, auto inside) TE_INLINE_LAMBDA {
    using Reals = simd::Vector<Real>;
    using Mask = decltype(inside);
    Reals value = simd::Convert<Real>(group.template Load<int32_t>(symbols));
    Mask sound = ~Mask{};
    if (block.step != nullptr) {
      const Reals step = group.template Load<Real>(block.step);
      sound = IsSoundStep<Real>(step);
      value *= step;
    }
    if (block.loc != nullptr) {
      const Reals loc = group.template Load<Real>(block.loc), magnitude = Magnitude(loc);
      sound &= magnitude <= kLargest<Real>;
      // TensorFlow's addition, which the layers' `call` uses, takes a denormal for zero.
      value += magnitude < kSmallestNormal<Real> ? Reals{} : loc;
    }
    group.template Store<Real>(reinterpret_cast<Mask>(value) & inside, y_hat);
    return sound;
  });
}

constexpr LatentLoops kLatentLoops = {
    [](const LatentBlock& block, const void* scale, bool double_scale, int32_t low, int32_t high,
       int step_bits, uint16_t* indexes) {
      const auto find = block.doubles ? (double_scale ? FindIndexes<double, double, double>
                                                      : FindIndexes<double, float, double>)
                                      : (double_scale ? FindIndexes<double, double, float>
                                                      : FindIndexes<float, float, float>);
      return find(block, scale, low, high, step_bits, indexes);
    },
    [](const LatentBlock& block, const void* y, int32_t* symbols) {
      return (block.doubles ? Round<double> : Round<float>)(block, y, symbols);
    },
    [](const LatentBlock& block, const int32_t* symbols, void* y_hat) {
      return (block.doubles ? Restore<double> : Restore<float>)(block, symbols, y_hat);
    },
};

}  // namespace
}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_LATENT_LOOPS_IMPL_H_
