#include "kernels/fit/survey.h"

#include <algorithm>
#include <cmath>

#include "kernels/base/vector_loop.h"
#include "kernels/fit/estimates.h"

namespace tf_entropy {
namespace {

// Shares of the size that are not worth any time, and that are worth a pass through the lanes.
constexpr double kNegligibleShare = 0.0007, kShareForSpeed = 0.002;
// Residuals below this, without their plain bits, are quicker as symbols than with raw bits.
constexpr uint64_t kMostDirect = 256;

// A number with this many zeros at its end was likely rounded.
constexpr int kRoundedBits = 10;

// How many of `count` draws among 2^width numbers repeat an earlier one, on average.
double ExpectedRepeats(int count, int width) {
  const double numbers = std::ldexp(1.0, width);
  if (count < numbers / 64) return count * (count - 1.0) / (2 * numbers);
  double missed = 1, power = 1 - 1 / numbers;
  for (int exponent = count; exponent != 0; exponent /= 2, power *= power)
    missed *= exponent % 2 ? power : 1;
  return count - numbers * (1 - missed);
}

}  // namespace

void FindSymbols(const void* residuals, int key_size, int count, Split split, uint32_t* symbols) {
  const KeyLoops& loops = KeyLoopsOf(key_size);
  uint64_t folded[kBlockSize];
  for (int begin = 0; begin < count; begin += kBlockSize) {
    loops.fold(static_cast<const char*>(residuals) + int64_t{begin} * key_size,
               BlockCount(begin, count), split.fold, folded);
    loops.to_symbols(folded, BlockCount(begin, count), split, symbols + begin);
  }
}

SymbolWindow::SymbolWindow(const uint32_t* symbols, int count) {
  uint32_t picks[5];
  for (int i = 0; i < 5; ++i) picks[i] = symbols[Scattered(i, count)];
  std::sort(picks, picks + 5);
  const auto [least, most] = ActivePlanLoops().find_range(symbols, count);
  first = std::max(least, picks[2] - std::min(picks[2], kReach));
  size = std::min(most - first, 2 * kReach) + 1;
}

uint64_t Survey::Folded(int i) const {
  return VisitSize(key_size_, [&](auto zero) -> uint64_t {
    return reinterpret_cast<const decltype(zero)*>(folded_)[i];
  });
}

// Residuals get cells that widen with their distance from zero. Other keys get equal ones, about a
// dozen between their quartiles.
void Survey::ChooseFineSplit(Kind kind) {
  constexpr int kPicks = 48;
  const int bits = 8 * key_size_;
  around_zero_ = true;
  fine_.most_raw_bits = bits == 8 ? 0 : bits - 4;
  if (kind == kResiduals) return;
  uint64_t picks[kPicks];
  int size = 0;
  for (int i = 0, wanted = std::clamp(count_ / 8, kPicks / 3, kPicks); i < wanted; ++i)
    size += (picks[size] = Folded(Scattered(i, count_))) != 0;
  if (size == 0) return;
  std::sort(picks, picks + size);
  const Split even = {
      fine_.fold, 0,
      std::clamp(BitWidth(picks[3 * size / 4] - picks[size / 4]) - 4, 0, fine_.most_raw_bits)};
  if (even.Suits(bits)) fine_ = even, around_zero_ = false;
  // Otherwise keys that lie close together, far from zero, share a cell and seem dearer than they
  // are.
  if (around_zero_) bound_on_least_ = even.most_raw_bits;
}

Survey::Survey(const void* residuals, int key_size, Kind kind, const Sample& sample)
    : key_size_(key_size), count_(sample.size()), share_(sample.share()) {
  const KeyLoops& loops = KeyLoopsOf(key_size);
  char* const memory = memory_.Get<char>(int64_t{count_} * (8 + 4));
  auto* const symbols = reinterpret_cast<uint32_t*>(memory + int64_t{count_} * 8);
  folded_ = memory, symbols_ = symbols;
  const int negatives = VisitSize(key_size, [&](auto zero) {
    int sum = 0;
    VectorLoop(count_, [&](int64_t i) {
      sum += static_cast<const decltype(zero)*>(residuals)[i] >> (8 * sizeof(zero) - 1);
    });
    return sum;
  });
  const bool folds =
      kind == kResiduals ? negatives > 0 : kind != kUnsigned && negatives > count_ / 1024;
  fine_ = {!folds ? Split::kKeep : kind == kFloats ? Split::kRotate : Split::kZigZag, 0, 0};
  loops.fold(residuals, count_, fine_.fold, memory);
  ChooseFineSplit(kind);
  loops.to_symbols(folded_, count_, fine_, symbols);

  const auto [first, size] = window_ = SymbolWindow(symbols, count_);
  counts_.resize(size + 1);
  int* const counts = counts_.data();
  for (int i = 0, count = count_; i < count; ++i) ++counts[std::min(symbols[i] - first, size)];
  cells_.reserve(std::min<int>(size, count_));
  for (uint32_t i = 0; i < size; ++i) {
    if (counts[i] == 0) continue;
    const int width = fine_.RawBitsOf(first + i);
    cells_.push_back({uint64_t{first + i - 8 * width} << width, width, counts[i]});
  }
  bits_ = BitsWith(0);
}

template <typename Visit>
void Survey::ForCells(int plain_bits, Visit visit) const {
  for (size_t i = 0; i < cells_.size();) {
    Cell cell = {cells_[i].first >> plain_bits << plain_bits, std::max(cells_[i].width, plain_bits),
                 0};
    for (; i < cells_.size() && cells_[i].first >> plain_bits << plain_bits == cell.first; ++i)
      cell.count += cells_[i].count;
    visit(cell);
  }
}

double Survey::BitsWith(int plain_bits) const {
  const double for_each_cell = kBitsPerBin * share_ + Overfit(share_);
  double bits = (count_ - counts_.back()) * Log2(count_) + counts_.back() * 8 * (key_size_ + 2);
  ForCells(plain_bits, [&](Cell cell) {
    bits += cell.count * cell.width - TimesLog2(cell.count) + for_each_cell;
  });
  return bits / count_;
}

// Among the residuals of the runs that start at these places, and that have no cell to themselves.
std::vector<Survey::Repeated> Survey::FindRepeats(const std::vector<int>& runs) const {
  // Only keys made to collide need more. They then pass for new ones, which costs no time.
  constexpr int kMostProbes = 16;
  const int shift = 62 - CeilLog2(count_);
  std::vector<int32_t> places(size_t{1} << (64 - shift));
  std::vector<Repeated> rows(count_ + 1);
  int size = 1;
  VisitSize(key_size_, [&](auto zero) {
    const auto* keys = reinterpret_cast<const decltype(zero)*>(folded_);
    for (const int first : runs)
      for (int i = first, end = std::min(first + kGroupSize, count_); i < end; ++i) {
        if (fine_.RawBitsOf(symbols_[i]) == 0 && window_.PlaceOf(symbols_[i]) < window_.size)
          continue;
        size_t place = (keys[i] * kGoldenRatio) >> shift;
        for (int probes = 0; probes < kMostProbes; ++probes) {
          const bool taken = places[place] != 0,
                     differs = keys[rows[places[place]].first] != keys[i];
          if (TE_LIKELY(!(taken & differs))) break;
          place = (place + 1) & (places.size() - 1);
        }
        // Whether a key is new is unpredictable, so this has no branch.
        const bool is_new = places[place] == 0;
        rows[size].first = i;
        Repeated& row = rows[places[place] = is_new ? size : places[place]];
        size += is_new;
        ++row.count;
        row.last = i;
      }
  });
  rows.erase(
      std::remove_if(rows.begin(), rows.begin() + size, [](Repeated row) { return row.count < 2; }),
      rows.end());
  return rows;
}

// Whether the keys of a cell come more unevenly than by chance. Where a cell has few of its keys,
// repeats show that, and where it has most, Pearson's statistic does.
bool Survey::AreUneven(const std::vector<Repeated>& rows, double negligible) const {
  double expected = 0, wide = 0, raw_bits = 0, repeats = 0, pearson = 0, freedom = 0;
  const auto is_dense = [](int count, int width) { return width < 30 && count >= 2 << width; };
  for (const Cell cell : cells_) {
    if (cell.width == 0) continue;
    expected += ExpectedRepeats(cell.count, cell.width), wide += cell.count,
        raw_bits += cell.count * cell.width;
    if (is_dense(cell.count, cell.width))
      freedom += (1 << cell.width) - 1, pearson += (1 << cell.width) - cell.count;
  }
  for (const Repeated row : rows) {
    repeats += row.count - 1;
    const int count = counts_[window_.PlaceOf(symbols_[row.first])],
              width = fine_.RawBitsOf(symbols_[row.first]);
    if (is_dense(count, width)) pearson += row.count * (row.count - 1.0) * (1 << width) / count;
  }
  const double excess = repeats - expected - 2, surplus = pearson - freedom;
  return (excess > 0 && excess * excess > 3 * std::min(expected, wide - expected) &&
          excess * raw_bits > negligible * wide) ||
         (surplus > 0 && surplus * surplus > 32 * (freedom + 1) &&
          surplus * kLog2E / 2 > negligible);
}

// Gives short codes to the keys that come again in another run.
void Survey::TakeAsDictionary(const std::vector<Repeated>& rows) {
  double saved = 0, alone = count_ * Log2(count_);
  for (const Cell cell : cells_) alone -= cell.width > 0 ? 0 : TimesLog2(cell.count);
  for (const Repeated row : rows) {
    alone -= TimesLog2(row.count);
    if (row.first / kGroupSize == row.last / kGroupSize) continue;
    const uint32_t symbol = symbols_[row.first], cell = window_.PlaceOf(symbol);
    const double as_it_is = cell < window_.size ? fine_.RawBitsOf(symbol) - Log2(counts_[cell])
                                                : 8 * (key_size_ + 2) - Log2(count_);
    saved += std::max(row.count * as_it_is + TimesLog2(row.count) - kLog2E - 8 * key_size_ * share_,
                      0.0);
  }
  least_bits_ = alone / count_;
  bits_ -= saved / count_;
}

bool Survey::CheckSmooth() {
  // Bins may describe the same density in far fewer cells.
  least_bits_ = 0.98 * (bits_ - cells_.size() * kBitsPerBin * share_ / count_);
  const bool has_outliers = counts_.back() > count_ / 1024;
  if (fine_.most_raw_bits == 0 && !has_outliers) return true;
  // The two lowest bits, of which one may be the sign. Below 24 a symbol holds the second.
  int ones[2] = {}, tested = 0, rounded = 0, could_be_rounded = 0;
  uint64_t used = 0;
  std::vector<int> runs;
  VisitSize(key_size_, [&](auto zero) {
    const auto* keys = reinterpret_cast<const decltype(zero)*>(folded_);
    const int sign = fine_.fold != Split::kKeep, carry = fine_.fold == Split::kZigZag;
    for (int first = 0; first < count_; first += kGroupSize) {
      const int size = std::min(kGroupSize, count_ - first);
      decltype(zero) all = 0;
      VectorLoop(size, [&](int64_t i) { all |= keys[first + i] + carry; });
      used |= all >> sign;
      // A floor takes care of a stretch of rounded numbers, as a model's untrained rows can be.
      if (!carry && fine_.most_raw_bits > kRoundedBits && all >> sign != 0 &&
          (all >> sign) % (1 << kRoundedBits) == 0)
        continue;
      runs.push_back(first);
      VectorLoop(size, [&](int64_t i) {
        const uint32_t symbol = symbols_[first + i], key = keys[first + i];
        const int counts = symbol >= 24, wide = symbol >= 8 * (kRoundedBits + 2);
        tested += counts, ones[0] += key & counts, ones[1] += (key >> 1) & counts;
        could_be_rounded += wide,
            rounded += wide & (((key + carry) >> sign) % (1 << kRoundedBits) == 0);
      });
    }
  });
  const double negligible = kNegligibleShare * bits_ * count_;
  const bool biased = BiasOf(ones[0], tested) + BiasOf(ones[1], tested) > negligible ||
                      (fine_.most_raw_bits > kRoundedBits && rounded > 4 + could_be_rounded / 128);
  const bool mostly_rounded =
      2 * runs.size() < static_cast<size_t>(count_ + kGroupSize - 1) / kGroupSize;
  if (!has_outliers && !biased && !mostly_rounded && !AreUneven(FindRepeats(runs), negligible))
    return true;
  runs.clear();
  for (int first = 0; first < count_; first += kGroupSize) runs.push_back(first);
  const int unused = used == 0 ? 0 : CountTrailingZeros(used);
  double without_unused = bits_;
  for (const Cell cell : cells_)
    without_unused -= 1.0 * std::min(unused, cell.width) * cell.count / count_;
  TakeAsDictionary(FindRepeats(runs));
  bits_ = std::min(bits_, without_unused);
  least_bits_ = std::min(least_bits_, bits_);
  return false;
}

double Survey::best_bits() const {
  double best = bits_;
  for (int more = 0; !around_zero_ && more < 4 && fine_.most_raw_bits + more < 8 * key_size_;
       ++more) {
    best = std::min(best, BitsWith(fine_.most_raw_bits + more));
  }
  return best;
}

std::optional<Split> Survey::WholeSplit() const {
  const Split whole = {fine_.fold, 0, 0};
  int far = counts_.back();
  for (const Cell cell : cells_) far += cell.first >= SymbolWindow::kReach ? cell.count : 0;
  return around_zero_ && whole.Suits(8 * key_size_) && far <= count_ / 64 ? std::optional(whole)
                                                                          : std::nullopt;
}

Split Survey::BestSplit() const {
  const int bits = 8 * key_size_;
  const double most_bits = best_bits() * (1 + (around_zero_ ? kShareForSpeed : kNegligibleShare));
  int plain_bits = around_zero_ ? cells_[0].width : fine_.most_raw_bits;
  // Equal cells would spend raw bits on zeros.
  if (!around_zero_ && cells_[0].width == 0 && BitsWith(plain_bits) > most_bits) return fine_;
  // Steps of three first, since residuals can have many plain bits.
  for (const int step : {3, 1}) {
    while (plain_bits + step < bits - 3 && BitsWith(plain_bits + step) <= most_bits)
      plain_bits += step;
  }
  const Split direct = {fine_.fold, plain_bits, 0};
  if (!around_zero_ || (direct.Suits(bits) && cells_.back().first >> plain_bits < kMostDirect))
    return direct;
  return {fine_.fold, plain_bits, bits - 1 - plain_bits};
}

}  // namespace tf_entropy
