// Each file that includes this compiles its own copy, for its own instruction set.

#ifndef TF_ENTROPY_KERNELS_STREAM_LATENT_LOOPS_IMPL_H_
#define TF_ENTROPY_KERNELS_STREAM_LATENT_LOOPS_IMPL_H_

#include <cstring>
#include <limits>

#include "kernels/base/vector.h"
#include "kernels/base/vector_loop.h"
#include "kernels/stream/latent_loops.h"
#include "kernels/tables/scale_ladder.h"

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
  const auto run_whole_groups = [&]() TE_INLINE_LAMBDA {
    TE_UNROLL(2)
    for (; i + kElements <= block.count; i += kElements) run(Group<Real, true>{i});
  };
  // The usual block gets a copy of the loop, from which the compiler drops these tests.
  if (block.where == nullptr && block.step == nullptr) run_whole_groups();
  run_whole_groups();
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

template <typename Real>
TE_INLINE simd::Vector<Real> RoundToEven(simd::Vector<Real> value) {
#if TE_VECTOR_BYTES == 32
  constexpr int kMode = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;
  if constexpr (sizeof(Real) == 4) return _mm256_round_ps(value, kMode);
#endif
  using Reals = simd::Vector<Real>;
  using Mask = decltype(value < 0);
  // From here up every value is whole, so adding it rounds a smaller magnitude.
  constexpr Real kWhole = 1 / std::numeric_limits<Real>::epsilon();
  const Reals magnitude = Magnitude(value);
  const Mask sign = reinterpret_cast<Mask>(value) ^ reinterpret_cast<Mask>(magnitude);
  const Reals pivot = magnitude < kWhole ? simd::Splat(kWhole) : Reals{};
  return reinterpret_cast<Reals>(reinterpret_cast<Mask>((magnitude + pivot) - pivot) | sign);
}

template <typename Step, typename Reals>
TE_INLINE auto IsSoundStep(Reals step) {
  return (step >= kSmallestNormal<Step>)&(step <= kLargest<Step>);
}

// Real is the wider of the two types.
template <typename Real, typename Scale, typename Step>
bool FindMarks(const LatentBlock block, const void* scales, LadderSpan span, uint16_t* marks) {
  constexpr int kFineBits = ScaleLadder::kStepBits - kMarkBits;
  const int32_t origin = span.low - (1 << (ScaleLadder::kStepBits - 1)) - span.margin;
  return ForGroups<Real>(block, [&](auto group, auto inside) TE_INLINE_LAMBDA {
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
    const Bits place = simd::Min(simd::Max(bits, span.low - Bits{}), span.high - Bits{}) - origin;
    const Bits near =
        ((place & ((1 << kFineBits) - 1)) < 2 * span.margin) & simd::Convert<int32_t>(inside);
    group.template Store<uint16_t>(simd::Convert<uint16_t>(2 * (place >> kFineBits) - near), marks);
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
    const Reals rounded = RoundToEven<Real>(residual);
    sound &= (rounded >= Real{-0x1p31}) & (rounded < Real{0x1p31});
    const auto kept = reinterpret_cast<Reals>(reinterpret_cast<Mask>(rounded) & sound & inside);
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

uint32_t UnsafeShifts(const uint16_t* marks, int count) {
  using Pairs = simd::Vector<uint32_t>;
  constexpr int kElements = simd::kElements<uint16_t>;
  Pairs unsafe = {};
  const auto add = [&](simd::Vector<uint16_t> some) TE_INLINE_LAMBDA {
    const auto turned = 33 - some;  // Twice the bit's number, if the mark is near.
    const auto near = reinterpret_cast<Pairs>((turned & 0xC1) == 0);
    const auto numbers = reinterpret_cast<Pairs>((turned >> 1) & 31);
    unsafe |= ((near & 1) << (numbers & 31)) | ((near >> 31) << (numbers >> 16));
  };
  int i = 0;
  for (; i + kElements <= count; i += kElements) add(simd::Load(marks + i));
  if (i < count) add(simd::LoadFirst(marks + i, count - i));  // A mark of 0 is not near.
  return simd::Reduce(unsafe, [](auto a, auto b) { return a | b; });
}

void ToIndexes(uint16_t* marks, int count, int shift, int last) {
  VectorLoop(count, [marks, added = static_cast<uint16_t>(2 * shift),
                     most = static_cast<uint16_t>(last)](int64_t i) {
    marks[i] =
        simd::Min<uint16_t>(static_cast<uint16_t>(marks[i] + added) >> (kMarkBits + 1), most);
  });
}

// loc / step + symbol * log(step), with a float's bits for its logarithm.
template <typename Real>
void FindOffsets(const LatentBlock block, const int32_t* symbols, uint32_t* offsets) {
  ForGroups<Real>(block, [&](auto group, auto inside) TE_INLINE_LAMBDA {
    using Floats = simd::Vector<float, simd::kElements<Real>>;
    using Words = simd::Vector<uint32_t, simd::kElements<Real>>;
    const auto fixed = [](Floats offset) TE_INLINE_LAMBDA {
      const Floats clamped = simd::Min(simd::Max(offset, -2e9f - Floats{}), 2e9f - Floats{});
      return reinterpret_cast<Words>(simd::Convert<int32_t>(clamped));
    };
    simd::Vector<Real> loc = {};
    Words offset = {};
    if (block.loc != nullptr) loc = group.template Load<Real>(block.loc);
    if (block.step != nullptr) {
      const auto step = group.template Load<Real>(block.step);
      const auto log =
          reinterpret_cast<Words>(simd::Convert<float>(step)) - BitCast<uint32_t>(1.0f);
      const Floats slope =
          simd::Convert<float>(simd::Convert<int32_t>(log)) * (0.7f * 0x1p-23f * kOffsetsPerStep);
      offset = fixed(simd::Convert<float>(group.template Load<int32_t>(symbols)) * slope);
      loc /= step;
    }
    offset += fixed(simd::Convert<float>(loc) * kOffsetsPerStep);
    group.template Store<uint32_t>(offset & reinterpret_cast<Words>(simd::Convert<int32_t>(inside)),
                                   offsets);
    return inside;
  });
}

void AddSigned(const uint32_t* offsets, const uint32_t* const* signs, int rows, uint32_t* sums) {
  constexpr int kElements = simd::kElements<uint32_t>, kVectors = 4;
  for (int first = 0; first < kSketchRoom; first += kVectors * kElements) {
    simd::Vector<uint32_t> own[kVectors];
    TE_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) own[v] = simd::Load(sums + first + v * kElements);
    for (int row = 0; row < rows; ++row) {
      TE_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        const int column = first + v * kElements;
        const auto sign = simd::Load(signs[row] + column);
        own[v] += (simd::Load(offsets + row * kSketchColumns + column) ^ sign) - sign;
      }
    }
    TE_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) simd::Store(own[v], sums + first + v * kElements);
  }
}

void Weigh(const uint32_t* columns, int count, const int32_t* weights, int32_t factor,
           uint32_t* sums) {
  // In halves of the factor, every product fits 32 bits.
  const int32_t high = factor >> 16, low = factor & 0xFFFF;
  uint32_t own[kSketchSums] = {};
  for (int column = 0; column < count; ++column, weights += kSketchSums) {
    for (int i = 0; i < kSketchSums; ++i)
      own[i] += ((weights[i] * high + ((weights[i] * low) >> 16)) >> 4) * columns[column];
  }
  std::memcpy(sums, own, sizeof(own));
}

constexpr LatentLoops kLatentLoops = {
    [](const LatentBlock& block, const void* scale, bool double_scale, LadderSpan span,
       uint16_t* marks) {
      const auto find =
          block.doubles
              ? (double_scale ? FindMarks<double, double, double>
                              : FindMarks<double, float, double>)
              : (double_scale ? FindMarks<double, double, float> : FindMarks<float, float, float>);
      return find(block, scale, span, marks);
    },
    [](const LatentBlock& block, const void* y, int32_t* symbols) {
      return (block.doubles ? Round<double> : Round<float>)(block, y, symbols);
    },
    [](const LatentBlock& block, const int32_t* symbols, void* y_hat) {
      return (block.doubles ? Restore<double> : Restore<float>)(block, symbols, y_hat);
    },
    UnsafeShifts,
    ToIndexes,
    [](const LatentBlock& block, const int32_t* symbols, uint32_t* offsets) {
      (block.doubles ? FindOffsets<double> : FindOffsets<float>)(block, symbols, offsets);
    },
    AddSigned,
    Weigh,
};

}  // namespace
}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_LATENT_LOOPS_IMPL_H_
