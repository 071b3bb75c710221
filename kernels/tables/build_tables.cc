#include "kernels/tables/build_tables.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <map>

#include "kernels/base/byte_io.h"
#include "kernels/base/ieee_math.h"
#include "kernels/tables/escape.h"
#include "kernels/tables/pmf_quantizer.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy {
namespace {

constexpr double kBitsPerNat = 1.4426950408889634;

// A code this many times the entropy, plus these bits a value, is not worth the larger look-up of a
// finer table. A fitted table takes room in the stream too, so it is allowed more.
constexpr double kAllowedLength = 1.0005, kAllowedFittedLength = 1.002, kAllowedBits = 0.0004;

double Bits(double probability) { return ieee::Log(probability) * -kBitsPerNat; }

struct Symbol {
  int32_t value;
  double probability;
};

// A histogram with its weights summing to one, less the values that cannot occur.
struct Source {
  std::vector<Symbol> symbols;
  double tail = 0;
  bool keeps_neighbours_of_zero = false;
};

Source Normalize(const Histogram& histogram) {
  double largest = histogram.tail;
  for (double weight : histogram.weights) largest = std::max(largest, weight);
  if (largest == 0) return {};
  double total = histogram.tail / largest;
  for (double weight : histogram.weights) total += weight / largest;
  Source source{{}, histogram.tail / largest / total, histogram.keeps_neighbours_of_zero};
  for (size_t i = 0; i < histogram.weights.size(); ++i) {
    const int32_t value = histogram.values.empty() ? histogram.offset + i : histogram.values[i];
    const double probability = histogram.weights[i] / largest / total;
    if (probability > 0) source.symbols.push_back({value, probability});
  }
  return source;
}

// The likeliest run of symbols that spans at most `width` values.
Span<const Symbol> LikeliestWindow(Span<const Symbol> symbols, int64_t width) {
  if (symbols.empty() || int64_t{symbols.back().value} - symbols[0].value < width) return symbols;
  Span<const Symbol> best;
  double mass = 0, best_mass = 0;
  for (int64_t first = 0, last = 0; last < symbols.size(); ++last) {
    mass += symbols[last].probability;
    while (int64_t{symbols[last].value} - symbols[first].value >= width) {
      mass -= symbols[first++].probability;
    }
    if (mass > best_mass) {
      best_mass = mass;
      best = symbols.subspan(first, last + 1 - first);
    }
  }
  return best;
}

struct Design {
  int precision;
  // A symbol that deserves fewer slots than this is escaped.
  double least_slots;
  // Bits a value that a 32-bit state loses at this precision, roughly.
  double state_loss;
};

// In order of preference: look-ups that are small stay in the cache. The last two suit alphabets
// too large for any precision.
constexpr Design kDesigns[] = {{12, 0.125, 0},     {13, 0.125, 0},     {14, 0.125, 0},
                               {15, 0.125, 0.001}, {16, 0.125, 0.004}, {16, 0.5, 0.004},
                               {16, 1, 0.004}};

struct Candidate {
  Table table;
  double bits = std::numeric_limits<double>::infinity();
};

Result<Candidate> TryDesign(const Source& source, Span<const Symbol> window, const Design& design) {
  const double slots = 1 << design.precision;
  std::vector<Symbol> kept;
  for (const Symbol& symbol : window) {
    const bool near_zero = source.keeps_neighbours_of_zero && std::abs(symbol.value) <= 1;
    if (near_zero || symbol.probability * slots >= design.least_slots) kept.push_back(symbol);
  }
  if (kept.size() >= slots) return Candidate();

  Candidate candidate{{}, design.state_loss};
  Table& table = candidate.table;
  if (!kept.empty()) {
    table = {design.precision, kept[0].value, kept.back().value - kept[0].value + 1, {}};
  }
  std::vector<double> weights = {source.tail};
  for (const Symbol& symbol : source.symbols) {
    if (weights.size() <= kept.size() && symbol.value == kept[weights.size() - 1].value) {
      weights.push_back(symbol.probability);
    } else {
      weights[0] += symbol.probability;
      candidate.bits +=
          symbol.probability * 8 * VarintSize(EscapeCode(symbol.value, table.offset, table.width));
    }
  }
  std::vector<int32_t> counts(weights.size());
  TE_RETURN_IF_ERROR(QuantizeWeights(weights, design.precision, /*keep_zeros=*/false, counts));
  for (size_t i = 0; i < counts.size(); ++i) {
    // The tail's own bytes are about the same in every design, so they are left out.
    candidate.bits += weights[i] * Bits(counts[i] / slots);
    if (i > 0) table.owners.push_back({kept[i - 1].value, static_cast<uint16_t>(counts[i])});
  }
  return candidate;
}

// The first design that is close enough to the entropy, or else the one with the shortest code.
Result<Table> BuildTable(const Histogram& histogram, int64_t max_width, int64_t max_slots) {
  const Source source = Normalize(histogram);
  if (source.symbols.empty()) return Table();
  double entropy = source.tail > 0 ? source.tail * Bits(source.tail) : 0;
  for (const Symbol& symbol : source.symbols) {
    entropy += symbol.probability * Bits(symbol.probability);
  }
  const double close_enough =
      entropy * (histogram.fitted ? kAllowedFittedLength : kAllowedLength) + kAllowedBits;
  const Span<const Symbol> window = LikeliestWindow(source.symbols, max_width);
  Candidate best;
  for (const Design& design : kDesigns) {
    if ((1 << design.precision) > max_slots) break;
    TE_ASSIGN_OR_RETURN(Candidate candidate, TryDesign(source, window, design));
    if (candidate.bits < best.bits) best = std::move(candidate);
    if (best.bits <= close_enough) break;
  }
  return std::move(best.table);
}

// The mass above x at scale 1, for x > 0.
double Tail(Distribution distribution, double x) {
  if (distribution == Distribution::kGaussian) return ieee::NormalTail(x);
  const double decay = ieee::Exp(-x);
  return distribution == Distribution::kLaplace ? decay / 2 : decay / (1 + decay);
}

Histogram DistributionHistogram(Distribution distribution, double scale) {
  constexpr double kRarestKept = 0x1p-19;  // An eighth of a slot at the highest precision.
  constexpr double kLeastMass = 0x1p-200;  // Stands for one that rounding wiped out.
  double tail = Tail(distribution, 0.5 / scale);
  std::vector<double> half = {std::max(1 - 2 * tail, kLeastMass)};
  while (half.size() <= kMaxTableWidth / 2) {
    const double next_tail = Tail(distribution, (half.size() + 0.5) / scale);
    if (half.size() > 1 && tail - next_tail < kRarestKept) break;
    half.push_back(std::max(tail - next_tail, kLeastMass));
    tail = next_tail;
  }
  Histogram histogram;
  histogram.offset = 1 - static_cast<int32_t>(half.size());
  histogram.weights.assign(half.rbegin(), half.rend());
  histogram.weights.insert(histogram.weights.end(), half.begin() + 1, half.end());
  histogram.tail = 2 * tail;
  histogram.keeps_neighbours_of_zero = true;
  return histogram;
}

// Refuses scales that are far past the limit on the total width, without building their tables. The
// width rises and then falls with the scale, so a table is at least half as wide as the narrower of
// those at the quarter octaves around it.
Status CheckTotalWidth(Distribution distribution, Span<const float> scales) {
  constexpr int kQuarterOctave = 21;  // In a float's bits.
  constexpr float kLeastWide = 32, kMostWide = 0x1p17;
  if (scales.size() * kMaxTableWidth / 2 <= kMaxTotalWidth) return {};
  std::map<int32_t, int64_t> widths;
  int64_t total = 0;
  for (const float scale : scales) {
    if (scale < kLeastWide || scale > kMostWide) continue;
    const int32_t below = BitCast<int32_t>(scale) >> kQuarterOctave;
    for (const int32_t rung : {below, below + 1}) {
      if (widths.count(rung) > 0) continue;
      const Histogram histogram =
          DistributionHistogram(distribution, BitCast<float>(rung << kQuarterOctave));
      TE_ASSIGN_OR_RETURN(const Table table, BuildTable(histogram, kMaxTableWidth, kMaxTotalSlots));
      widths[rung] = table.width;
    }
    total += std::min(widths[below], widths[below + 1]) / 2;
    if (total > kMaxTotalWidth) return TablesTooWide();
  }
  return {};
}

Result<Histogram> RowHistogram(Span<const double> row, int64_t number, int32_t offset) {
  if (offset + row.size() - 1 > std::numeric_limits<int32_t>::max()) {
    return InvalidArgument("offsets: row ", number, " of pmf has ", row.size(), " values from ",
                           offset, " up, which passes the largest int32");
  }
  bool has_mass = false;
  for (int64_t i = 0; i < row.size(); ++i) {
    if (!std::isfinite(row[i]) || row[i] < 0) {
      return InvalidArgument("pmf[", number, ", ", i, "] is ", row[i],
                             "; probabilities must be finite and not negative");
    }
    has_mass |= row[i] > 0;
  }
  if (!has_mass) return InvalidArgument("row ", number, " of pmf has no positive probability");
  Histogram histogram;
  histogram.offset = offset;
  histogram.weights.assign(row.begin(), row.end());
  return histogram;
}

}  // namespace

Result<std::string> BuildTables(int64_t count,
                                const std::function<Result<Histogram>(int64_t)>& histogram,
                                const Executor& executor) {
  if (count > kMaxTables) {
    return InvalidArgument("there would be ", count, " tables; the limit is ", kMaxTables);
  }
  std::vector<Table> tables(count);
  std::atomic<int64_t> total_width{0};
  TE_RETURN_IF_ERROR(executor.TryEach(count, [&](int64_t i, int) -> Status {
    // Past the limit, spare the work: SerializeTables will refuse the tables built so far.
    if (total_width > kMaxTotalWidth) return {};
    TE_ASSIGN_OR_RETURN(const Histogram each, histogram(i));
    // Fitting must succeed on any data, so there each table keeps to its share of the limits.
    const int64_t shares = each.fitted ? count : 1;
    const int64_t width = std::min(kMaxTotalWidth / shares, kMaxTableWidth);
    TE_ASSIGN_OR_RETURN(tables[i], BuildTable(each, width, kMaxTotalSlots / shares));
    total_width += tables[i].width;
    return {};
  }));
  return SerializeTables(tables);
}

Result<std::string> DistributionTables(Distribution distribution, Span<const float> scales,
                                       const Executor& executor) {
  for (int64_t i = 0; i < scales.size(); ++i) {
    if (!std::isfinite(scales[i]) || scales[i] <= 0) {
      return InvalidArgument("scales[", i, "] is ", scales[i],
                             "; a scale must be positive and finite as a float32");
    }
  }
  if (scales.size() <= kMaxTables) TE_RETURN_IF_ERROR(CheckTotalWidth(distribution, scales));
  const auto histogram = [&](int64_t i) { return DistributionHistogram(distribution, scales[i]); };
  return BuildTables(scales.size(), histogram, executor);
}

Result<std::string> PmfTables(Span<const double> pmf, Span<const int64_t> row_splits,
                              Span<const int32_t> offsets, const Executor& executor) {
  TE_RETURN_IF_ERROR(CheckRowSplits(row_splits, pmf.size()));
  const int64_t rows = row_splits.size() - 1;
  if (offsets.size() != 1 && offsets.size() != rows) {
    return InvalidArgument("offsets has ", offsets.size(), " entries, but pmf has ", rows, " rows");
  }
  const auto histogram = [&](int64_t row) {
    return RowHistogram(pmf.subspan(row_splits[row], row_splits[row + 1] - row_splits[row]), row,
                        offsets[offsets.size() == 1 ? 0 : row]);
  };
  return BuildTables(rows, histogram, executor);
}

}  // namespace tf_entropy
