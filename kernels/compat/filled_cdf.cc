#include "kernels/compat/filled_cdf.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "kernels/base/platform.h"
#include "kernels/coders/range_coder.h"

namespace tf_entropy::compat {
namespace {

constexpr int64_t kEntriesPerTask = 1 << 12;
constexpr double kLargestCount = 0x1p31;

// Scores are differences of rounded logarithms, so the rounding must be libm's: to nearest, which
// ieee::Log does not promise. Each squaring of the mantissa yields one more bit.
double ComputeLog2(uint64_t count) {
  const int exponent = FloorLog2(count);
  uint64_t mantissa = count << (63 - exponent), fraction = 0;
  for (int bit = 0; bit < 64; ++bit) {
    const uint64_t high = MultiplyHigh(mantissa, mantissa), low = mantissa * mantissa;
    const bool at_least_two = high >> 63;
    mantissa = at_least_two ? high : (high << 1) | (low >> 63);
    fraction = (fraction << 1) | at_least_two;
  }
  // Both terms are exact, so the sum is rounded once.
  return (exponent + (fraction >> 32) * 0x1p-32) + (fraction & UINT32_MAX) * 0x1p-64;
}

double Log2(int64_t count) {
  static const auto table = [] {
    std::array<double, 4096> values = {};
    for (size_t i = 1; i < values.size(); ++i) values[i] = ComputeLog2(i);
    return values;
  }();
  return count < static_cast<int64_t>(table.size()) ? table[count] : ComputeLog2(count);
}

struct Entry {
  double cost;   // What one step adds to the code length.
  int64_t turn;  // Among equal costs the lowest goes first.
  int64_t count;
  int32_t symbol;
};

double StepCost(double mass, int64_t count, int step) {
  if (count + step == 0) return std::numeric_limits<double>::infinity();
  return mass * (Log2(count) - Log2(count + step));
}

// Takes at once the steps that are certain, so that the time does not depend on the row's sum.
// A final count is within 1 of mass * scale, unless it never moved, and summing that over the row
// puts scale within size / sum of total / sum. Equal masses move alike and so keep their order.
void SkipCertainSteps(Span<const float> pmf, int64_t total, int step, Span<Entry> entries) {
  const double sum = std::accumulate(pmf.begin(), pmf.end(), 0.0);
  for (Entry& entry : entries) {
    const double mass = pmf[entry.symbol];
    const int64_t bound =
        sum == 0 ? total / pmf.size()
                 : static_cast<int64_t>(mass / sum * (total - step * pmf.size())) - 3 * step;
    if ((bound - entry.count) * step > 0) {
      entry.count = bound;
      entry.cost = StepCost(mass, bound, step);
    }
  }
}

void FillRow(Span<const float> pmf, int64_t total, std::vector<Entry>& entries, int32_t* cdf) {
  const auto shortfall = [&] {
    int64_t rest = total;
    for (const Entry& entry : entries) rest -= entry.count;
    return rest;
  };
  entries.resize(pmf.size());
  for (int32_t symbol = 0; symbol < pmf.size(); ++symbol) {
    const double count = std::clamp(std::rint(double{pmf[symbol]} * total), 1.0, kLargestCount);
    entries[symbol] = {0, 0, static_cast<int64_t>(count), symbol};
  }
  if (const int64_t first_shortfall = shortfall(); first_shortfall != 0) {
    const int step = first_shortfall > 0 ? 1 : -1;
    for (Entry& entry : entries) entry.cost = StepCost(pmf[entry.symbol], entry.count, step);
    // The format defines the order of ties as the one that libstdc++'s unstable sort leaves.
    std::sort(entries.begin(), entries.end(),
              [](const Entry& a, const Entry& b) { return a.cost < b.cost; });
    int64_t turn = 0;
    for (Entry& entry : entries) entry.turn = turn++;
    SkipCertainSteps(pmf, total, step, entries);

    const auto later = [](const Entry& a, const Entry& b) {
      return a.cost != b.cost ? a.cost > b.cost : a.turn > b.turn;
    };
    std::make_heap(entries.begin(), entries.end(), later);
    for (int64_t steps = shortfall() * step; steps > 0; --steps) {
      std::pop_heap(entries.begin(), entries.end(), later);
      Entry& entry = entries.back();
      entry.count += step;
      entry.cost = StepCost(pmf[entry.symbol], entry.count, step);
      entry.turn = turn++;
      std::push_heap(entries.begin(), entries.end(), later);
    }
  }
  cdf[0] = 0;
  for (const Entry& entry : entries) cdf[entry.symbol + 1] = entry.count;
  std::partial_sum(cdf, cdf + pmf.size() + 1, cdf);
}

}  // namespace

Result<PartialShape> FilledCdfShape(const PartialShape& pmf, int64_t precision) {
  TE_RETURN_IF_ERROR(CheckRangePrecision(precision, "precision"));
  if (!pmf) return pmf;
  if (pmf->empty()) return InvalidArgument("pmf is a scalar; its last axis must hold the symbols");
  Dims cdf = *pmf;
  if (cdf.back() != kUnknownDim) {
    if (cdf.back() < 2 || cdf.back() > (1 << precision)) {
      return InvalidArgument("the size of pmf's last axis is ", cdf.back(), "; at precision ",
                             precision, " it must be from 2 to ", 1 << precision);
    }
    ++cdf.back();
  }
  return PartialShape(cdf);
}

Status FillCdfs(Span<const float> pmf, const Dims& dims, int precision, Span<int32_t> cdf,
                const Executor& executor) {
  const int64_t size = dims.back();
  const auto fill_rows = [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin * size; i < end * size; ++i) {
      if (!std::isfinite(pmf[i]) || pmf[i] < 0) {
        return InvalidArgument("pmf", FormatPlace(i, dims), " is ", pmf[i],
                               "; probabilities must be finite and not negative");
      }
    }
    std::vector<Entry> entries;
    for (int64_t row = begin; row < end; ++row) {
      FillRow(pmf.subspan(row * size, size), 1 << precision, entries, &cdf[row * (size + 1)]);
    }
    return Status();
  };
  return executor.TryRanges(pmf.size() / size, kEntriesPerTask / size, fill_rows);
}

}  // namespace tf_entropy::compat
