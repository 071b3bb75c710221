// Memory bounds these loops, so the vectors that every CPU has are wide enough.

#include "kernels/models/latents.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/base/half.h"
#include "kernels/base/vector.h"
#include "kernels/tensor/broadcast.h"

namespace tf_entropy {
namespace {

constexpr int64_t kGrain = 1 << 16;

template <typename Real>
Status CheckFinite(const Shaped<Real>& array, int64_t index, std::string_view name) {
  if (std::isfinite(array.values[index])) return {};
  return InvalidArgument(name, FormatPlace(index, array.dims), " is ", array.values[index],
                         "; it must be finite");
}

float Narrow(float scale) { return scale; }
float Narrow(double scale) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return static_cast<float>(std::isfinite(scale) ? std::clamp(scale, -kLargest, kLargest) : scale);
}

// Returns whether all were finite. The compiler vectorizes this when the count is a constant.
template <typename Real>
[[gnu::always_inline]] inline bool FindSomeRungs(const Real* __restrict scale, int count,
                                                 int32_t low, int32_t high,
                                                 uint8_t* __restrict rungs) {
  constexpr int32_t kExponent = 0x7F800000;
  constexpr int32_t kHalfStep = 1 << (ScaleLadder::kStepBits - 1);
  int32_t any_bad = 0;
  for (int i = 0; i < count; ++i) {
    // Positive floats sort as their bits do, and negative ones are negative integers.
    const auto bits = BitCast<int32_t>(Narrow(scale[i]));
    any_bad |= -((bits & kExponent) == kExponent);
    rungs[i] = (simd::Min(simd::Max(bits, low), high) - low + kHalfStep) >> ScaleLadder::kStepBits;
  }
  return any_bad == 0;
}

// Each of these maps a vector of inputs and one of locations, and marks the lanes that are wrong.
template <typename Real>
struct Rounder {
  using Reals = simd::Vector<Real>;

  template <typename Mask>
  auto operator()(Reals y, Reals loc, Mask& wrong) const {
    // From here up every value is whole, so adding it rounds a smaller magnitude.
    constexpr Real kWhole = 1 / std::numeric_limits<Real>::epsilon();
    const Reals difference = y - loc;
    const Mask sign = reinterpret_cast<Mask>(difference) & reinterpret_cast<Mask>(-Reals{});
    const auto magnitude = reinterpret_cast<Reals>(reinterpret_cast<Mask>(difference) ^ sign);
    const Reals pivot = magnitude < kWhole ? simd::Splat(kWhole) : Reals{};
    const auto rounded =
        reinterpret_cast<Reals>(reinterpret_cast<Mask>((magnitude + pivot) - pivot) | sign);
    const Mask fits = (rounded >= Real{-0x1p31}) & (rounded < Real{0x1p31});
    wrong |= ~fits;
    return simd::Convert<int32_t>(reinterpret_cast<Reals>(reinterpret_cast<Mask>(rounded) & fits));
  }
};

template <typename Real>
struct Restorer {
  using Reals = simd::Vector<Real>;

  template <typename Symbols, typename Mask>
  Reals operator()(Symbols symbols, Reals loc, Mask& wrong) const {
    const Reals magnitude = simd::Max(loc, -loc);
    wrong |= ~(magnitude <= std::numeric_limits<Real>::max());
    // TensorFlow's addition, which the layers' `call` uses, takes a denormal for zero.
    return simd::Convert<Real>(symbols) +
           (magnitude < std::numeric_limits<Real>::min() ? Reals{} : loc);
  }
};

// Maps one run, in which `loc` advances by `step`, 0 or 1. Returns whether no value was wrong.
template <typename Real, typename In, typename Out, typename Map>
bool MapRun(const In* in, const Real* loc, int64_t step, int64_t size, Map map, Out* out) {
  constexpr int kLanes = simd::kLanes<Real>;
  const auto repeated = simd::Splat(*loc);
  decltype(repeated < 0) wrong = {};
  int64_t i = 0;
  for (; i + kLanes <= size; i += kLanes) {
    simd::Vector<In, kLanes> inputs;
    std::memcpy(&inputs, in + i, sizeof(inputs));
    simd::Store(map(inputs, step ? simd::Load(loc + i) : repeated, wrong), out + i);
  }
  for (; i < size; ++i) {
    out[i] = map(in[i] - simd::Vector<In, kLanes>{}, simd::Splat(loc[i * step]), wrong)[0];
  }
  return !simd::Any(wrong);
}

// Fails with explain(place in `in`, place in `loc`) for the first value that is wrong.
template <typename Real, typename In, typename Out, typename Map, typename Explain>
Status MapAll(const Shaped<In>& in, const Shaped<Real>& loc, Map map, Explain explain, Out* out,
              const Executor& executor) {
  return executor.TryRanges(NumElements(in.dims), kGrain, [&](int64_t begin, int64_t end, int) {
    for (BroadcastWalk walk(loc.dims, in.dims, begin, end); walk.Next();) {
      const auto map_part = [&](int64_t skipped, int64_t size) {
        const int64_t first = walk.target() + skipped;
        return MapRun(in.values + first, loc.values + walk.source() + skipped * walk.step(),
                      walk.step(), size, map, out + first);
      };
      if (map_part(0, walk.size())) continue;
      int64_t good = 0;
      while (good + 1 < walk.size() && map_part(good, 1)) ++good;
      return explain(walk.target() + good, walk.source() + good * walk.step());
    }
    return Status();
  });
}

}  // namespace

Result<ScaleLadder> ScaleLadder::Between(float low, float high) {
  if (!(1e-3f <= low && low <= high && high <= 1e6f)) {
    return InvalidArgument("scale_range is (", low, ", ", high,
                           "); it must be (low, high) with 0.001 <= low <= high <= 1e6");
  }
  return ScaleLadder(BitCast<int32_t>(low), BitCast<int32_t>(high));
}

template <typename Real>
Status ScaleLadder::FindRungs(const Shaped<Real>& scale, uint8_t* rungs,
                              const Executor& executor) const {
  return executor.TryRanges(NumElements(scale.dims), kGrain, [&](int64_t begin, int64_t end, int) {
    constexpr int kBlock = 256;
    bool finite = true;
    int64_t i = begin;
    for (; i + kBlock <= end; i += kBlock) {
      finite &= FindSomeRungs(scale.values + i, kBlock, low_, high_, rungs + i);
    }
    finite &= FindSomeRungs(scale.values + i, end - i, low_, high_, rungs + i);
    for (i = begin; !finite && i < end; ++i) TE_RETURN_IF_ERROR(CheckFinite(scale, i, "scale"));
    return Status();
  });
}

template <typename Real>
Status RoundLatents(const Shaped<Real>& y, const Shaped<Real>& loc, int32_t* symbols,
                    const Executor& executor) {
  TE_RETURN_IF_ERROR(CheckBroadcast(loc.dims, "loc", y.dims, "y"));
  const auto explain = [&](int64_t in_y, int64_t in_loc) {
    TE_RETURN_IF_ERROR(CheckFinite(y, in_y, "y"));
    TE_RETURN_IF_ERROR(CheckFinite(loc, in_loc, "loc"));
    return InvalidArgument("y", FormatPlace(in_y, y.dims), " is ", y.values[in_y],
                           " and its loc is ", loc.values[in_loc],
                           "; the difference must fit int32");
  };
  return MapAll(y, loc, Rounder<Real>(), explain, symbols, executor);
}

template <typename Real>
Status RestoreLatents(const Shaped<int32_t>& symbols, const Shaped<Real>& loc, Real* y_hat,
                      const Executor& executor) {
  TE_RETURN_IF_ERROR(CheckBroadcast(loc.dims, "loc", symbols.dims, "the decoded values"));
  const auto explain = [&](int64_t, int64_t in_loc) { return CheckFinite(loc, in_loc, "loc"); };
  return MapAll(symbols, loc, Restorer<Real>(), explain, y_hat, executor);
}

#define TE_INSTANTIATE(Real)                                                                    \
  template Status ScaleLadder::FindRungs(const Shaped<Real>&, uint8_t*, const Executor&) const; \
  template Status RoundLatents(const Shaped<Real>&, const Shaped<Real>&, int32_t*,              \
                               const Executor&);                                                \
  template Status RestoreLatents(const Shaped<int32_t>&, const Shaped<Real>&, Real*,            \
                                 const Executor&)
TE_INSTANTIATE(float);
TE_INSTANTIATE(double);

}  // namespace tf_entropy
