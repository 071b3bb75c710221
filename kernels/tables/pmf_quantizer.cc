// All seats above one threshold of gain are granted. A few float32 passes close in on it, and only
// the seats too near it to call are ranked by their exact gains, so the passes never show in the
// result.

#include "kernels/tables/pmf_quantizer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "kernels/base/cpu.h"
#include "kernels/base/half.h"
#include "kernels/base/ieee_math.h"
#include "kernels/tables/pmf_passes.h"

namespace tf_entropy {
namespace {

constexpr int64_t kSymbolsPerTask = 1 << 14, kSymbolsThatARowCosts = 64;

const RowPasses& Passes() { return TE_BY_X86(kPlainRowPasses, kAvx2RowPasses, kAvx512RowPasses); }

const WeightPasses<float>& PassesFor(const float*) { return Passes().floats; }
const WeightPasses<double>& PassesFor(const double*) { return Passes().doubles; }

double PowerOfTwo(int exponent) {
  return BitCast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

// The gain of a weight of 1.
TE_INLINE double UnitGain(int32_t count) {
  static const auto kOfSmallCounts = [] {
    std::array<double, 4096> gains = {};
    for (size_t i = 1; i < gains.size(); ++i) gains[i] = ieee::Log1p(1.0 / i);
    return gains;
  }();
  const bool is_small = count < static_cast<int32_t>(kOfSmallCounts.size());
  return is_small ? kOfSmallCounts[count] : ieee::Log1p(1.0 / count);
}

Status TooManySymbols(std::string_view row, int64_t symbols, std::string_view kind, int precision) {
  return InvalidArgument(row, " has ", symbols, kind, " symbols, but precision ", precision,
                         " has room for only ", int64_t{1} << precision);
}

Status CheckRowSize(int64_t size, const QuantizeOptions& options, std::string_view name) {
  if (options.precision < 1 || options.precision > kMaxCdfPrecision) {
    return InvalidArgument("precision must be from 1 to ", kMaxCdfPrecision, ", not ",
                           options.precision);
  }
  if (size == 0) return InvalidArgument(name, " has no symbols: its last dimension is 0");
  if (!options.keep_zeros && size > int64_t{1} << options.precision) {
    return TooManySymbols(name, size, "", options.precision);
  }
  if (size > kMaxPmfSymbols) {
    return InvalidArgument(name, " has ", size, " symbols, above the limit of ", kMaxPmfSymbols);
  }
  return {};
}

struct ScaleRange {
  ScaleRange Widened() const { return {low * (1 - kScaleMargin), high * (1 + kScaleMargin)}; }

  double low, high;
};

// Scales at which `total_at` is at most and at least `total`, with few seats between them.
ScaleRange FindScales(decltype(RowPasses::total_at) total_at, SharedRow row, double sum_of_shares,
                      int64_t live, int32_t total) {
  // A count is within 1 of share * scale, and at a scale of 1/2 no seat is granted.
  ScaleRange range = {std::max(0.5, (total - live) / sum_of_shares * (1 - kScaleMargin)),
                      std::max(0.5, (total + live) / sum_of_shares * (1 + kScaleMargin))};
  double ends[] = {range.low, range.high};
  int64_t misses[] = {2 * live, 2 * live};
  double scale_per_seat = 1 / sum_of_shares, last_scale = 0;
  double scale = std::max(range.low, (total - live / 4) * scale_per_seat);
  int64_t last_excess = 0;
  // Tied seats cannot be parted by any scale, so each pass settles for more of them than the last.
  for (int64_t tolerance = 2 + live / 1024; misses[0] + misses[1] > tolerance;
       tolerance += tolerance / 2) {
    const int64_t excess = total_at(row, static_cast<float>(scale)) - total;
    if (excess == 0) {
      ends[0] = ends[1] = scale;
      break;
    }
    // By index, since the sign is a coin's toss to a branch predictor.
    const bool is_over = excess > 0;
    ends[is_over] = scale;
    misses[is_over] = std::abs(excess);
    // A secant over fewer seats would be mostly noise.
    if (last_scale != 0 && std::abs(excess - last_excess) >= 32) {
      scale_per_seat = (scale - last_scale) / (excess - last_excess);
    }
    last_scale = scale;
    last_excess = excess;
    // Aim a little past the total, to close the range from the other side.
    scale -= (excess + is_over - 0.5) * scale_per_seat;
    if (!(scale > ends[0] && scale < ends[1])) scale = (ends[0] + ends[1]) / 2;
  }
  return ScaleRange{ends[0], ends[1]}.Widened();
}

}  // namespace

RowQuantizer::RowQuantizer(Dims dims, const QuantizeOptions& options, std::string_view name)
    : dims_(std::move(dims)),
      options_(options),
      name_(name),
      size_(dims_.back()),
      total_(1 << options.precision) {
  const int64_t padded = (size_ + kRowPadding - 1) / kRowPadding * kRowPadding;
  for (auto* scratch : {&shares_, &caps_}) scratch->resize(padded);
  for (auto* scratch : {&counts_, &ceilings_}) scratch->resize(padded);
  undecided_.resize(padded + 1);
  std::fill_n(caps_.begin(), size_, total_);
}

std::string RowQuantizer::RowName(int64_t row) const {
  return name_ + FormatPlace(row, {dims_.data(), static_cast<int64_t>(dims_.size()) - 1});
}

template <typename T>
Result<Span<const int32_t>> RowQuantizer::Counts(Span<const T> pmf, int64_t row) {
  const T* weights = pmf.data() + row * size_;
  if constexpr (kIsNarrowFloat<T>) {
    widened_.resize(size_);
    std::transform(weights, weights + size_, widened_.begin(),
                   [](T weight) { return static_cast<float>(weight); });
    TE_RETURN_IF_ERROR(Quantize(widened_.data(), row));
  } else {
    TE_RETURN_IF_ERROR(Quantize(weights, row));
  }
  return Span<const int32_t>(counts_.data(), size_);
}

template <typename Real>
Status RowQuantizer::Quantize(const Real* weights, int64_t row) {
  const RowSummary summary = PassesFor(weights).summarize(weights, size_);
  if (!summary.valid) {
    const Real* bad = std::find_if(
        weights, weights + size_, [](Real weight) { return weight < 0 || !std::isfinite(weight); });
    return InvalidArgument(name_, FormatPlace(row * size_ + (bad - weights), dims_), " is ", *bad,
                           "; probabilities must be finite and not negative");
  }
  const int64_t live = options_.keep_zeros ? size_ - summary.zeros : size_;
  if (live > total_) return TooManySymbols(RowName(row), live, " non-zero", options_.precision);

  if (!options_.normalize) {
    const double sum = PassesFor(weights).round(weights, size_, total_, options_.keep_zeros,
                                                caps_.data(), counts_.data());
    if (sum <= total_) return {};
  } else if (live == 0) {
    return InvalidArgument(RowName(row),
                           " is all zeros, so with keep_zeros it cannot be normalized");
  } else if (summary.largest == 0) {
    std::fill_n(counts_.begin(), size_, total_ / size_);
    std::fill_n(counts_.begin(), total_ % size_, total_ / size_ + 1);
    return {};
  } else if (options_.keep_zeros) {
    const auto total = static_cast<float>(total_);
    for (int64_t i = 0; i < size_; ++i) caps_[i] = (weights[i] > 0) * total;
  }
  Apportion(weights, static_cast<Real>(summary.largest), live);
  return {};
}

template <typename Real>
void RowQuantizer::Apportion(const Real* weights, Real largest, int64_t live) {
  // Two factors, since the one that scales up a denormal would overflow.
  const int exponent = std::ilogb(largest);
  const double factor = PowerOfTwo(-exponent / 2);
  const double other_factor = PowerOfTwo(exponent / 2 - exponent);
  // A weight 2^-40 of the largest has no seat as good as the largest's last.
  const double sum_of_shares = PassesFor(weights).share(weights, size_, largest * Real{0x1p-40},
                                                        factor, other_factor, shares_.data());
  const SharedRow row = {shares_.data(), caps_.data(), size_};
  // The exact gains show whether the scales enclose the threshold. Those from total_at always do.
  for (auto total_at = Passes().rough_total_at;; total_at = Passes().total_at) {
    const ScaleRange scales = FindScales(total_at, row, sum_of_shares, live, total_),
                     wider = scales.Widened();
    int32_t granted = 0;
    const int64_t undecided = Passes().bracket(row, wider.low, wider.high, counts_.data(),
                                               ceilings_.data(), undecided_.data(), &granted);
    seats_.clear();
    int32_t last_count = 0;
    int64_t at_low = granted, at_high = granted;
    double unit_gain = 0;
    for (const int32_t symbol : Span<const int32_t>(undecided_.data(), undecided)) {
      const double weight = weights[symbol] * factor * other_factor;
      for (int32_t count = counts_[symbol]; count < ceilings_[symbol]; ++count) {
        if (count != last_count) unit_gain = UnitGain(last_count = count);
        Seat& seat = seats_.emplace_back();
        seat.gain = weight * unit_gain;
        seat.symbol = symbol;
        at_low += seat.gain * scales.low > 1, at_high += seat.gain * scales.high > 1;
      }
    }
    if ((at_low <= total_ && total_ <= at_high) || total_at == Passes().total_at)
      return Grant(total_ - granted);
  }
}

void RowQuantizer::Grant(int64_t vacant) {
  if (vacant == 0) return;
  if (vacant < static_cast<int64_t>(seats_.size())) {
    // Among a few seats, comparing all pairs costs less than the branches of a selection.
    if (seats_.size() <= 16) {
      for (const Seat& seat : seats_) {
        int64_t better = 0;
        for (const Seat& other : seats_) {
          better += (other.gain > seat.gain) | ((other.gain == seat.gain) & (&other < &seat));
        }
        counts_[seat.symbol] += better < vacant;
      }
      return;
    }
    std::nth_element(seats_.begin(), seats_.begin() + vacant, seats_.end(),
                     [](const Seat& a, const Seat& b) {
                       return a.gain != b.gain ? a.gain > b.gain : a.symbol < b.symbol;
                     });
    seats_.resize(vacant);
  }
  for (const Seat& seat : seats_) ++counts_[seat.symbol];
}

Result<PartialShape> CdfShape(const PartialShape& pmf, const QuantizeOptions& options) {
  if (pmf && pmf->empty()) {
    return InvalidArgument("pmf is a scalar, but needs a last axis that holds the symbols");
  }
  TE_RETURN_IF_ERROR(CheckRowSize(pmf ? pmf->back() : kUnknownDim, options, "pmf"));
  PartialShape cdf = pmf;
  if (cdf && cdf->back() != kUnknownDim) ++cdf->back();
  return cdf;
}

template <typename T>
Status PmfToCdf(Span<const T> pmf, const Dims& dims, const QuantizeOptions& options,
                Span<int32_t> cdf, const Executor& executor) {
  const int64_t size = dims.back();
  // Aligned, so that no two workers write to one cache line.
  struct alignas(64) Worker {
    std::optional<RowQuantizer> quantizer;
  };
  std::vector<Worker> workers(executor.workers());
  const auto quantize_rows = [&](int64_t begin, int64_t end, int worker) -> Status {
    std::optional<RowQuantizer>& quantizer = workers[worker].quantizer;
    if (!quantizer) quantizer.emplace(dims, options);
    for (int64_t row = begin; row < end; ++row) {
      TE_ASSIGN_OR_RETURN(const Span<const int32_t> counts, quantizer->Counts(pmf, row));
      Passes().accumulate(counts.data(), size, &cdf[row * (size + 1)]);
    }
    return {};
  };
  return executor.TryRanges(pmf.size() / size, kSymbolsPerTask / (size + kSymbolsThatARowCosts),
                            quantize_rows);
}

Status QuantizeWeights(Span<const double> weights, int precision, bool keep_zeros,
                       Span<int32_t> counts) {
  const ScopedIeeeArithmetic ieee;
  const QuantizeOptions options = {precision, /*normalize=*/true, keep_zeros};
  TE_RETURN_IF_ERROR(CheckRowSize(weights.size(), options, "pmf"));
  RowQuantizer quantizer({weights.size()}, options);
  TE_ASSIGN_OR_RETURN(const Span<const int32_t> result, quantizer.Counts(weights, 0));
  std::copy(result.begin(), result.end(), counts.begin());
  return {};
}

#define TE_INSTANTIATE(T)                                                                     \
  template Result<Span<const int32_t>> RowQuantizer::Counts(Span<const T>, int64_t);          \
  template Status PmfToCdf(Span<const T>, const Dims&, const QuantizeOptions&, Span<int32_t>, \
                           const Executor&)
TE_INSTANTIATE(float);
TE_INSTANTIATE(double);
TE_INSTANTIATE(Float16);
TE_INSTANTIATE(BFloat16);

}  // namespace tf_entropy
