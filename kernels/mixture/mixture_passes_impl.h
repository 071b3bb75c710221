// The bodies of mixture_passes.h, compiled once for each instruction set. A vector holds one number
// of several values, so no result depends on its width.

#ifndef TF_ENTROPY_KERNELS_MIXTURE_MIXTURE_PASSES_IMPL_H_
#define TF_ENTROPY_KERNELS_MIXTURE_MIXTURE_PASSES_IMPL_H_

#include <cfloat>
#include <initializer_list>
#include <utility>

#include "kernels/base/vector.h"
#include "kernels/mixture/mixture_passes.h"

namespace tf_entropy::simd {
namespace {

using Floats = Vector<float>;
using Ints = Vector<int32_t>;
using Words = Vector<uint32_t>;
constexpr int kWidth = kElements<float>;

constexpr float kLargestRadius = 1 << 21;         // Edges between the bins stay exact in float32.
constexpr float kLeastShare = 0x1p-29f;           // Lighter components get no count, and no window.
constexpr float kLargestCentre = 0x1.fffffep30f;  // The last float that fits int32.
constexpr float kLargestBound = 0x1.fffffep29f;   // Two such differ by an int32.
constexpr int32_t kWidestToGuess = 24;  // In wider windows, values stray too far from the guess.

template <size_t... kLane>
Floats Strided(const float* from, int stride, std::index_sequence<kLane...>) {
  return Floats{from[kLane * stride]...};
}

// The same for every third float. The lanes wanted from three vectors all differ, so two blends and
// one shuffle do.
template <int kFirst, size_t... kLane>
Floats EveryThird(const float* from, std::index_sequence<kLane...>) {
  const Floats a = Load(from), b = Load(from + kWidth), c = Load(from + 2 * kWidth);
  const Floats ab = Ints{(kLane % 3 == kFirst)...} ? a : b;
  const Floats abc = Ints{((2 * kWidth + kLane) % 3 == kFirst)...} ? c : ab;
  return Floats{abc[(3 * kLane + kFirst) % kWidth]...};
}

// Component k of a vector of values.
template <int kComponents>
TE_INLINE Floats Component(const float* rows, int count, int k) {
  constexpr auto kEachLane = std::make_index_sequence<kWidth>();
  if (kComponents != 3) return Strided(rows + k, count, kEachLane);
  if (k == 0) return EveryThird<0>(rows, kEachLane);
  return k == 1 ? EveryThird<1>(rows, kEachLane) : EveryThird<2>(rows, kEachLane);
}

Floats Abs(Floats x) { return reinterpret_cast<Floats>(reinterpret_cast<Ints>(x) & 0x7FFFFFFF); }
Floats Clamp(Floats x, float low, float high) { return Min(Max(x, Splat(low)), Splat(high)); }

// Ties go to even. The result must fit.
Ints Rounded(Floats x) {
  const Floats magnitude = Abs(x);
  // From 2^23 on floats are whole, so adding that rounds a smaller one.
  const Ints rounded =
      Convert<int32_t>(magnitude < 0x1p23f ? magnitude + 0x1p23f - 0x1p23f : magnitude);
  return x < 0 ? -rounded : rounded;
}

bool Round(const float* y, const float* step, int size, int32_t* values) {
  Ints misfits = {};
  for (int i = 0; i < size; i += kWidth) {
    const Floats x = step == nullptr ? Load(y + i) : Load(y + i) / Load(step + i);
    const Ints fits = Abs(x) < 0x1p31f;
    Store(Rounded(fits ? x : Floats{}), values + i);
    misfits |= ~fits;
  }
  return !Any(misfits);
}

// A block is prepared in three passes, since the processor overlaps the rounds of short loops only.
// Until the last pass, `numerator` holds the weight or its share.
// kComponents is 0 if their number is known only at run time.

// Also sums the weights, and sets `first_value` to the centre. False on bad parameters.
template <int kComponents, bool kHasStep>
bool ReadComponents(const MixtureRows rows, int size, MixtureBlock& block, float* sums) {
  const int count = kComponents > 0 ? kComponents : block.component_count;
  ComponentColumns* const components = block.components;
  const float window_scales = block.tail.window_scales;
  Ints sound = ~Ints{};
  for (int i = 0; i < size; i += kWidth) {
    Floats sum = {}, heaviest = {}, centre = {}, lightest = {}, zero_if_finite = {};
    const Floats step = kHasStep ? Load(rows.step + i) : Splat(1.0f);
    if (kHasStep) sound &= (step > 0) & (step <= FLT_MAX);
    TE_UNROLL(3)
    for (int k = 0; k < count; ++k) {
      Floats scale = Component<kComponents>(rows.scale + i * count, count, k);
      Floats loc = Component<kComponents>(rows.loc + i * count, count, k);
      const Floats weight = Component<kComponents>(rows.weights + i * count, count, k);
      zero_if_finite += scale * 0.0f + loc * 0.0f;
      if (kHasStep) scale /= step, loc = Clamp(loc / step, -FLT_MAX, FLT_MAX);
      lightest = Min(lightest, weight);
      sum += weight;
      centre = weight > heaviest ? loc : centre;
      heaviest = Max(heaviest, weight);
      const Floats clamped = Clamp(scale, rows.min_scale, rows.max_scale);
      Store(window_scales * clamped, components[k].radius + i);
      Store(1.0f / clamped, components[k].inverse_scale + i);
      Store(loc, components[k].loc + i);
      Store(weight, components[k].numerator + i);
    }
    sound &= (zero_if_finite == 0) & (lightest >= 0) & (sum > 0) & (sum <= FLT_MAX);
    Store(sum, sums + i);
    centre = Clamp(centre, -kLargestCentre, kLargestCentre);
    Store(Convert<int32_t>(centre), block.first_value + i);
    Store(Convert<int32_t>(centre < 0 ? centre - 0.5f : centre + 0.5f), block.guess + i);
  }
  return !Any(~sound);
}

// Finds the bounds in steps, and moves each centre inside them.
void BoundCentres(int size, MixtureBlock& block) {
  const MixtureRows& rows = block.rows;
  for (int i = 0; i < size; i += kWidth) {
    const auto in_steps = [&](float bound) {
      const Floats x = rows.step ? bound / Load(rows.step + i) : Splat(bound);
      return Rounded(Clamp(x, -kLargestBound, kLargestBound));
    };
    const Ints low = in_steps(rows.low), high = in_steps(rows.high);
    Store(low, block.lowest + i);
    Store(high, block.highest + i);
    Store(Min(Max(Convert<int32_t>(Load(block.first_value + i)), low), high),
          block.first_value + i);
  }
}

void PlaceWindows(const float* sums, int size, MixtureBlock& block) {
  ComponentColumns *const begin = block.components, *const end = begin + block.component_count;
  for (int i = 0; i < size; i += kWidth) {
    const Words centre = Load(block.first_value + i);
    Floats low = Splat(kLargestRadius), high = Splat(-kLargestRadius);
    for (ComponentColumns* component = begin; component < end; ++component) {
      const Floats radius = Load(component->radius + i);
      const Floats loc = Load(component->loc + i) - Convert<float>(Convert<int32_t>(centre));
      const Floats share = Load(component->numerator + i) / Load(sums + i);
      low = share >= kLeastShare ? Min(low, loc - radius) : low;
      high = share >= kLeastShare ? Max(high, loc + radius) : high;
      Store(loc, component->loc + i);
      Store(share, component->numerator + i);
    }
    Ints first = Convert<int32_t>(Max(low, Splat(-kLargestRadius))) - 2;
    Ints last = Convert<int32_t>(Min(high, Splat(kLargestRadius))) + 2;
    if (block.rows.bounded) {
      // A window with the centre's neighbours has two bins, unless the bounds meet.
      first = Max(Min(first, Splat(-1)), Load(block.lowest + i) - Convert<int32_t>(centre));
      last = Min(Max(last, Splat(1)), Load(block.highest + i) - Convert<int32_t>(centre));
    }
    Store(centre + Convert<uint32_t>(first), block.first_value + i);
    Store(Convert<float>(first) - 0.5f, block.first_edge + i);
    Store(last - first, block.last_bin + i);
  }
}

void ShareOutCounts(int size, MixtureBlock& block) {
  // The margin outweighs the rounding errors in the shares, so the counts cannot pass the total.
  const int32_t usable = kMixtureTotal - 128 * (block.component_count + 2);
  const float offset = block.tail.offset;
  for (int k = 0; k < block.component_count; ++k) {
    ComponentColumns& component = block.components[k];
    for (int i = 0; i < size; i += kWidth) {
      const Floats half_of_all = Convert<float>((usable - Load(block.last_bin + i)) >> 1);
      const Ints half = Convert<int32_t>(Load(component.numerator + i) * half_of_all);
      Store(Convert<float>(half) * offset, component.numerator + i);
      Store(half + half, component.count + i);
    }
  }
}

bool Prepare(const MixtureRows& rows, int size, MixtureBlock& block) {
  alignas(kVectorBytes) MixtureColumn<float> sums;
  const bool three = block.component_count == 3;
  const auto read = rows.step == nullptr
                        ? (three ? ReadComponents<3, false> : ReadComponents<0, false>)
                        : (three ? ReadComponents<3, true> : ReadComponents<0, true>);
  if (!read(rows, size, block, sums)) return false;
  block.rows = rows;
  if (rows.bounded) BoundCentres(size, block);
  PlaceWindows(sums, size, block);
  ShareOutCounts(size, block);
  return true;
}

// Reading parameters waits on memory, so the slow loops below ask for those of the next block.
TE_INLINE void FetchAhead(const MixtureBlock& block, int begin, int size) {
  const uintptr_t row = block.component_count * sizeof(float);
  const uintptr_t first = (kMixtureBlockSize + begin) * row;
  for (uintptr_t byte = first; byte < first + size * row; byte += 64) {
    TE_UNROLL(3)
    for (const float* rows : {block.rows.scale, block.rows.loc, block.rows.weights}) {
      PrefetchToL2(rows, byte);
    }
  }
}

#define TE_EACH(index, count) \
  TE_UNROLL(9)                \
  for (int index = 0; index < (count); ++index)

// Adds what kComponents components have below edges[v], for the values from at[v] on. One
// evaluation is a long chain of dependent steps, so all chains take each step side by side.
template <int kComponents, int kVectors>
TE_INLINE void AddCounts(const TailCurve& curve, const ComponentColumns* components,
                         const int (&at)[kVectors], const Floats (&edges)[kVectors],
                         Ints (&counts)[kVectors]) {
  constexpr int kChains = kComponents * kVectors;
  Floats z[kChains], excess[kChains];
  TE_EACH(c, kChains) {
    const ComponentColumns& component = components[c / kVectors];
    const int v = c % kVectors;
    z[c] = Abs(edges[v] - Load(component.loc + at[v])) * Load(component.inverse_scale + at[v]);
  }
  TE_EACH(c, kChains) z[c] = Min(z[c], Splat(curve.largest_z));
  TE_EACH(c, kChains) excess[c] = curve.coefficients[0] * z[c];
  TE_EACH(term, 3) {
    TE_EACH(c, kChains) excess[c] = (excess[c] + curve.coefficients[term + 1]) * z[c];
  }
  // Squares 1 + excess without forming it, which would lose the bits that wide scales need.
  TE_EACH(squaring, 5) { TE_EACH(c, kChains) excess[c] *= excess[c] + 2.0f; }
  TE_EACH(c, kChains) {
    const ComponentColumns& component = components[c / kVectors];
    const int v = c % kVectors;
    const Ints tail =
        Convert<int32_t>(Load(component.numerator + at[v]) / (excess[c] + curve.offset));
    const Ints below_loc = edges[v] < Load(component.loc + at[v]);
    counts[v] += below_loc ? tail : Load(component.count + at[v]) - tail;
  }
}

// The counts below bins[v], which is above 0, for the values from at[v] on.
template <int kVectors>
TE_INLINE void CountBelow(const MixtureBlock& block, const int (&at)[kVectors],
                          const Ints (&bins)[kVectors], Ints (&counts)[kVectors]) {
  Floats edges[kVectors];
  TE_EACH(v, kVectors) edges[v] = Load(block.first_edge + at[v]) + Convert<float>(bins[v]);
  TE_EACH(v, kVectors) counts[v] = bins[v];
  const ComponentColumns *next = block.components, *const end = next + block.component_count;
  if constexpr (kVectors <= 3) {
    for (; end - next >= 3; next += 3) AddCounts<3>(block.tail, next, at, edges, counts);
  }
  for (; next < end; ++next) AddCounts<1>(block.tail, next, at, edges, counts);
  TE_EACH(v, kVectors) {
    counts[v] = bins[v] > Load(block.last_bin + at[v]) ? Splat(kMixtureTotal) : counts[v];
  }
}

Ints BinOf(const MixtureBlock& block, const int32_t* values, int i) {
  const Words offset = Convert<uint32_t>(Load(values + i)) - Load(block.first_value + i);
  return Min(Max(Convert<int32_t>(offset), Ints{}), Load(block.last_bin + i));
}

void FindValues(const MixtureBlock& block, const int32_t* values, int size, MixtureBins& bins) {
  for (int i = 0; i < size; i += kWidth) {
    FetchAhead(block, i, kWidth);
    const Ints bin = BinOf(block, values, i);
    Ints counts[2];
    CountBelow<2>(block, {i, i}, {bin, bin + 1}, counts);
    Store(bin, bins.bin + i);
    Store(counts[0] & (bin > 0), bins.start + i);
    Store(counts[1], bins.end + i);
  }
}

// Each round settles one digit of every bin, in base kProbes + 1. A round takes little longer for
// several probes than for one, as long as there are few vectors. With kNear, only the bins around
// the guess are tried, and the result says whether that was enough.
template <int kGroups, int kProbes, bool kNear>
bool Search(const MixtureBlock& block, const int32_t* targets, int begin, MixtureBins& bins) {
  constexpr int kVectors = kGroups * kProbes, kNearBins = kProbes == 1 ? 8 : 9;
  int at[kVectors];
  Ints bin[kGroups] = {}, start[kGroups] = {}, end[kGroups], last_bins = {};
  TE_EACH(v, kVectors) {
    at[v] = begin + v % kGroups * kWidth;
    end[v % kGroups] = Splat(kMixtureTotal);
    last_bins = Max(last_bins, Load(block.last_bin + at[v]));
  }
  int32_t step = 1;
  if (kNear) {
    if (Any(last_bins > kWidestToGuess)) return false;
    step = kNearBins / (kProbes + 1);
    TE_EACH(group, kGroups) {
      bin[group] = Max(BinOf(block, block.guess, at[group]) - kNearBins / 2, Ints{});
    }
  } else {
    while (Any(last_bins >= step * (kProbes + 1))) step *= kProbes + 1;
  }
  for (; step > 0; step /= kProbes + 1) {
    Ints trial[kVectors], counts[kVectors];
    TE_EACH(v, kVectors) trial[v] = bin[v % kGroups] + (v / kGroups + 1) * step;
    CountBelow(block, at, trial, counts);
    TE_EACH(v, kVectors) {
      const int group = v % kGroups;
      const Ints too_far = counts[v] > Load(targets + group * kWidth);
      bin[group] = too_far ? bin[group] : trial[v];
      start[group] = too_far ? start[group] : counts[v];
      end[group] = too_far ? Min(end[group], counts[v]) : end[group];
    }
  }
  Ints unbounded = {};
  TE_EACH(group, kGroups) {
    Store(bin[group], bins.bin + at[group]);
    Store(start[group], bins.start + at[group]);
    Store(end[group], bins.end + at[group]);
    unbounded |= (start[group] == 0) | (end[group] == kMixtureTotal);
  }
  return !Any(unbounded);
}

void FindCounts(const MixtureBlock& block, const int32_t* targets, int begin, int size,
                MixtureBins& bins) {
  FetchAhead(block, begin, size);
  int i = 0;
  const auto search = [&](auto near, auto everywhere) {
    // A vector's spare lanes would fail the near search every time.
    if (size >= kWidth && near(block, targets + i, begin + i, bins)) return;
    everywhere(block, targets + i, begin + i, bins);
  };
  for (; size - i > 3 * kWidth; i += 4 * kWidth) search(Search<4, 1, true>, Search<4, 1, false>);
  for (; size - i > kWidth; i += 2 * kWidth) search(Search<2, 1, true>, Search<2, 1, false>);
  if (i < size) search(Search<1, 2, true>, Search<1, 3, false>);
}

#undef TE_EACH

constexpr MixturePasses kMixturePasses = {Round, Prepare, FindValues, FindCounts};

}  // namespace
}  // namespace tf_entropy::simd

#endif  // TF_ENTROPY_KERNELS_MIXTURE_MIXTURE_PASSES_IMPL_H_
