// The bodies of passes.h, compiled once for each instruction set. A vector holds one number of
// several values, so no result depends on its width.

#ifndef TF_ENTROPY_KERNELS_MIXTURE_PASSES_IMPL_H_
#define TF_ENTROPY_KERNELS_MIXTURE_PASSES_IMPL_H_

#include <cfloat>
#include <utility>

#include "kernels/base/vector.h"
#include "kernels/mixture/passes.h"

namespace tf_entropy::simd {
namespace {

using Floats = Vector<float>;
using Ints = Vector<int32_t>;
using Words = Vector<uint32_t>;
constexpr int kWidth = kLanes<float>;

constexpr float kWindowScales = 6;  // Where a bin's mass falls to about one count.
constexpr float kWindowReach = 1 << 21;
constexpr float kLeastShare = 0x1p-29f;  // Lighter components get no count, and no window.
constexpr float kLargestCentre = 0x1.fffffep30f;

// The normal distribution's mass above z >= 0 is close to 1/2 * (1 + z * P(z))^-32. These
// coefficients of P, highest first, are fitted to the code length, and lose 1.3e-6 bits a value.
// As all are positive, the rounded result falls monotonically too, which decoding relies on.
constexpr float kTailFit[] = {8.588598e-05f, 9.51532e-04f, 1.06664e-02f, 2.483506e-02f};

template <size_t... kLane>
Floats Strided(const float* from, int stride, std::index_sequence<kLane...>) {
  return Floats{from[kLane * stride]...};
}

Floats Abs(Floats x) { return reinterpret_cast<Floats>(reinterpret_cast<Ints>(x) & 0x7FFFFFFF); }
Floats Clamp(Floats x, float low, float high) { return Min(Max(x, Splat(low)), Splat(high)); }

// kComponents is 0 if their number is known only at run time.
template <int kComponents>
bool PrepareFor(const MixtureRows& rows, int size, MixtureBlock& block) {
  const int count = kComponents > 0 ? kComponents : block.component_count;
  ComponentColumns* const components = block.components;
  // The margin outweighs the rounding errors in the shares, so the counts cannot pass the total.
  const int32_t usable = kMixtureTotal - 128 * (count + 2);
  for (int i = 0; i < size; i += kWidth) {
    const auto read = [&](const float* parameter, int k) {
      return Strided(parameter + i * count + k, count, std::make_index_sequence<kWidth>());
    };
    Floats sum = {}, heaviest = {}, centre = {}, lightest = {}, zero_if_finite = {};
    for (int k = 0; k < count; ++k) {
      const Floats scale = read(rows.scale, k), loc = read(rows.loc, k);
      const Floats weight = read(rows.weights, k);
      zero_if_finite += scale * 0.0f + loc * 0.0f;
      lightest = Min(lightest, weight);
      sum += weight;
      centre = weight > heaviest ? loc : centre;
      heaviest = Max(heaviest, weight);
      // The columns hold these until the next loop.
      Store(Clamp(scale, rows.min_scale, rows.max_scale), components[k].inverse_scale + i);
      Store(loc, components[k].loc + i);
      Store(weight, components[k].half_count + i);
    }
    if (Any(~((zero_if_finite == 0) & (lightest >= 0) & (sum > 0) & (sum <= FLT_MAX))))
      return false;

    const Ints whole_centre = Convert<int32_t>(Clamp(centre, -kLargestCentre, kLargestCentre));
    Floats low = Splat(FLT_MAX), high = Splat(-FLT_MAX);
    for (int k = 0; k < count; ++k) {
      const Floats scale = Load(components[k].inverse_scale + i);
      const Floats loc = Load(components[k].loc + i) - Convert<float>(whole_centre);
      const Floats share = Load(components[k].half_count + i) / sum;
      low = share >= kLeastShare ? Min(low, loc - kWindowScales * scale) : low;
      high = share >= kLeastShare ? Max(high, loc + kWindowScales * scale) : high;
      Store(1.0f / scale, components[k].inverse_scale + i);
      Store(loc, components[k].loc + i);
      Store(share, components[k].half_count + i);
    }
    const Ints first = Convert<int32_t>(Clamp(low, -kWindowReach, kWindowReach)) - 2;
    const Ints last_bin = Convert<int32_t>(Clamp(high, -kWindowReach, kWindowReach)) + 2 - first;
    Store(Convert<uint32_t>(whole_centre) + Convert<uint32_t>(first), block.first_value + i);
    Store(Convert<float>(first) - 0.5f, block.first_edge + i);
    Store(last_bin, block.last_bin + i);

    const Floats half_of_all = Convert<float>((usable - last_bin) >> 1);
    for (int k = 0; k < count; ++k) {
      const Ints half = Convert<int32_t>(Load(components[k].half_count + i) * half_of_all);
      Store(Convert<float>(half), components[k].half_count + i);
      Store(half + half, components[k].count + i);
    }
  }
  return true;
}

bool Prepare(const MixtureRows& rows, int size, MixtureBlock& block) {
  return block.component_count == 3 ? PrepareFor<3>(rows, size, block)
                                    : PrepareFor<0>(rows, size, block);
}

// The counts below bins[v], which is above 0, for the values from at[v] on. One evaluation is a
// long chain of dependent steps, so kVectors of them take each step side by side.
template <int kVectors>
[[gnu::always_inline]] inline void CountBelow(const MixtureBlock& block, const int (&at)[kVectors],
                                              const Ints (&bins)[kVectors],
                                              Ints (&counts)[kVectors]) {
#define TE_EACH_VECTOR _Pragma("GCC unroll 4") for (int v = 0; v < kVectors; ++v)
  Floats edge[kVectors];
  TE_EACH_VECTOR edge[v] = Load(block.first_edge + at[v]) + Convert<float>(bins[v]);
  TE_EACH_VECTOR counts[v] = bins[v];
  for (int k = 0; k < block.component_count; ++k) {
    const ComponentColumns& component = block.components[k];
    Floats z[kVectors], excess[kVectors];
    TE_EACH_VECTOR z[v] = Abs(edge[v] - Load(component.loc + at[v]));
    TE_EACH_VECTOR z[v] = Min(z[v] * Load(component.inverse_scale + at[v]), Splat(8.0f));
    TE_EACH_VECTOR excess[v] = kTailFit[0] * z[v];
#pragma GCC unroll 3
    for (int term = 1; term < 4; ++term) {
      TE_EACH_VECTOR excess[v] = (excess[v] + kTailFit[term]) * z[v];
    }
    // Squares 1 + excess without forming it, which would lose the bits that wide scales need.
#pragma GCC unroll 5
    for (int squaring = 0; squaring < 5; ++squaring) {
      TE_EACH_VECTOR excess[v] *= excess[v] + 2.0f;
    }
    TE_EACH_VECTOR {
      const Ints tail = Convert<int32_t>(Load(component.half_count + at[v]) / (excess[v] + 1.0f));
      const Ints below_loc = edge[v] < Load(component.loc + at[v]);
      counts[v] += below_loc ? tail : Load(component.count + at[v]) - tail;
    }
  }
  TE_EACH_VECTOR {
    counts[v] = bins[v] > Load(block.last_bin + at[v]) ? Splat(kMixtureTotal) : counts[v];
  }
}

void FindValues(const MixtureBlock& block, const int32_t* values, int size, MixtureBins& bins) {
  for (int i = 0; i < size; i += kWidth) {
    const Words offset = Convert<uint32_t>(Load(values + i)) - Load(block.first_value + i);
    const Ints bin = Min(Max(Convert<int32_t>(offset), Ints{}), Load(block.last_bin + i));
    Ints counts[2];
    CountBelow<2>(block, {i, i}, {bin, bin + 1}, counts);
    Store(bin, bins.bin + i);
    Store(counts[0] & (bin > 0), bins.start + i);
    Store(counts[1], bins.end + i);
  }
}

// A binary search that settles one bit of every bin in each round.
template <int kVectors>
void Search(const MixtureBlock& block, const int32_t* targets, int begin, MixtureBins& bins) {
  int at[kVectors];
  Ints bin[kVectors] = {}, start[kVectors] = {}, end[kVectors], all_bits = {};
  TE_EACH_VECTOR {
    at[v] = begin + v * kWidth;
    end[v] = Splat(kMixtureTotal);
    all_bits |= Load(block.last_bin + at[v]);
  }
  int32_t bits = 1;
#pragma GCC unroll 8
  for (int lane = 0; lane < kWidth; ++lane) bits |= all_bits[lane];
  for (int32_t step = 1 << (31 - __builtin_clz(bits)); step > 0; step >>= 1) {
    Ints trial[kVectors], counts[kVectors];
    TE_EACH_VECTOR trial[v] = bin[v] + step;
    CountBelow(block, at, trial, counts);
    TE_EACH_VECTOR {
      const Ints too_far = counts[v] > Load(targets + v * kWidth);
      bin[v] = too_far ? bin[v] : trial[v];
      start[v] = too_far ? start[v] : counts[v];
      end[v] = too_far ? counts[v] : end[v];
    }
  }
  TE_EACH_VECTOR {
    Store(bin[v], bins.bin + at[v]);
    Store(start[v], bins.start + at[v]);
    Store(end[v], bins.end + at[v]);
  }
#undef TE_EACH_VECTOR
}

void FindCounts(const MixtureBlock& block, const int32_t* targets, int begin, int size,
                MixtureBins& bins) {
  int i = 0;
  for (; size - i > 3 * kWidth; i += 4 * kWidth) Search<4>(block, targets + i, begin + i, bins);
  for (; size - i > kWidth; i += 2 * kWidth) Search<2>(block, targets + i, begin + i, bins);
  if (i < size) Search<1>(block, targets + i, begin + i, bins);
}

constexpr MixturePasses kMixturePasses = {Prepare, FindValues, FindCounts};

}  // namespace
}  // namespace tf_entropy::simd

#endif  // TF_ENTROPY_KERNELS_MIXTURE_PASSES_IMPL_H_
