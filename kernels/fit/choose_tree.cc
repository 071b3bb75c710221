#include "kernels/fit/choose_tree.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "kernels/coders/rans.h"
#include "kernels/fit/estimates.h"
#include "kernels/fit/survey.h"

namespace tf_entropy {
namespace {

// How many more times a tree starts anew in chunks of this size than in one.
int64_t FurtherChunks(int64_t population, int64_t chunk_size) {
  return chunk_size < std::min<int64_t>(kTreeBlockSize, population) ? (population - 1) / chunk_size
                                                                    : 0;
}

// Adds the numbers of each two symbols that one more plain bit would merge, and returns how many
// sums there are. `odd` says whether the first symbol is. May work in place.
int AddPairs(const int* numbers, int size, int odd, int* sums) {
  const int pairs = (size - odd) / 2;
  sums[0] = numbers[0];
  for (int i = 0; i < pairs; ++i) sums[odd + i] = numbers[odd + 2 * i] + numbers[odd + 2 * i + 1];
  if (odd + 2 * pairs == size) return odd + pairs;
  sums[odd + pairs] = numbers[size - 1];
  return odd + pairs + 1;
}

// A sample of one tensor, counted for a split and for the next coarser ones.
class Choices {
 public:
  static constexpr int kMost = 6;

  // The sample has keys of this many bytes.
  Choices(const SymbolCounts& finest, int most, const Sample& sample, int key_size,
          int64_t chunk_size)
      : sample_(sample), share_(sample.share()), key_bits_(8 * key_size), chunk_size_(chunk_size) {
    int size = finest.counts.size() - 1;
    // Each list of counts is half as long as the one before, but for its ends and its outliers.
    int *const in_bins = memory_.Get<int>(2 * size + 3 * kMost), *room = in_bins + size;
    std::fill_n(in_bins, size, INT32_MAX);
    const int escaped = finest.counts.back();
    coarsest_ = std::min(most, key_bits_ - finest.split.plain_bits) - 1;
    splits_[0] = finest;
    for (int level = 0;; ++level) {
      const auto& [first, counts, split] = splits_[level];
      const double bits = Weigh(splits_[level], in_bins);
      if (level == 0 || bits <= bits_of_tables_) bits_of_tables_ = bits, best_ = level;
      if (level == coarsest_) break;
      AddPairs(in_bins, size, first % 2, in_bins);
      size = AddPairs(counts.data(), size, first % 2, room);
      room[size] = escaped;
      splits_[level + 1] = {first / 2, {room, size + 1}, {split.fold, split.plain_bits + 1, 0}};
      room += size + 1;
    }
    // At best the outliers share a bin as wide as all the others.
    const double of_outliers = escaped * (finest.split.plain_bits + kMost) - TimesLog2(escaped);
    bits_of_bins_ = (TimesLog2(sample.size()) +
                     std::accumulate(in_bins, in_bins + size, 0.0) / kUnitsPerBit + of_outliers) /
                    sample.size();
  }

  int coarsest() const { return coarsest_; }
  // The one with which tables would be shortest.
  int best() const { return best_; }

  // What these take for each value comes from this same sample, so that chance cancels.
  double BitsOfTables() const {
    return WithLanes(bits_of_tables_, kBitsOfSymbol, splits_[0].split.plain_bits);
  }

  // Bins may each be of another split. This errs on the low side, where a doubt costs only time.
  double BitsOfBins() const {
    return WithLanes(bits_of_bins_, std::min(0.9 * bits_of_bins_, kBitsOfSymbol),
                     std::max(bits_of_bins_ - kBitsOfSymbol, 0.0));
  }

  // The coarsest tree from this one down that takes at most these bits.
  std::optional<TreeChoice> TreeWithin(double most_bits, int first, int last) const {
    constexpr double kDoubt = 0.4;  // A few times the variance of what a tree loses on one value.
    for (int i = first; i >= last; --i) {
      TreeChoice tree = TreeFor(splits_[i]);
      const double excess = most_bits - tree.bits;
      if (excess > 0 && excess * excess * sample_.size() > kDoubt * (1 - share_)) return tree;
    }
    return std::nullopt;
  }

 private:
  static constexpr int kUnitsPerBit = 16;
  static constexpr double kBitsOfSymbol = 5;  // Roughly.

  // Returns what a value takes with a table of these symbols. `in_bins` has the units that each
  // symbol's values take in finer bins, and is lowered where one bin for them is shorter.
  double Weigh(const SymbolCounts& symbols, int* in_bins) const {
    constexpr double kBitsPerWideBin = 10;
    const int width = symbols.split.plain_bits,
              for_wide_bin = kUnitsPerBit * (kBitsPerWideBin * share_ + Overfit(share_));
    int saved = 0, bins = 0;
    for (const int count : symbols.counts.subspan(0, symbols.counts.size() - 1)) {
      const int own = kUnitsPerBit * TimesLog2(count), occurs = count > 0;
      saved += own, bins += occurs;
      *in_bins = std::min(*in_bins, kUnitsPerBit * count * width + occurs * for_wide_bin - own);
      ++in_bins;
    }
    const double bits = TimesLog2(sample_.size()) - 1.0 * saved / kUnitsPerBit +
                        symbols.counts.back() * key_bits_ +
                        bins * (kBitsPerBin * share_ + Overfit(share_));
    return width + bits / sample_.size();
  }

  // A chunk's lanes follow the bits of its symbols, and from a block up its other bits too.
  double WithLanes(double bits, double of_symbols, double others) const {
    const int64_t population = sample_.population(),
                  chunks = 1 + FurtherChunks(population, chunk_size_), each = population / chunks;
    const int lanes =
        ChooseLanes(each, each * (of_symbols + (each < kBlockSize ? 0 : others)) / 8, true);
    return std::min<double>(bits + 8.0 * kBytesOfLane * chunks * lanes / population, key_bits_);
  }

  TreeChoice TreeFor(const SymbolCounts& symbols) const {
    // A sample misses rare symbols, and an escape is slow, so those near the seen ones get codes
    // too.
    constexpr int kWidestGap = 6;
    constexpr double kNodeBits = 4.5, kChunkBits = 16;
    const auto& [first, counts, split] = symbols;
    const int margin = share_ < 1 ? kWidestGap : 0, size = counts.size() - 1;
    const int likeliest = std::max_element(counts.begin(), counts.end() - 1) - counts.begin();
    const int reach = (PrefixTree::kMostSymbols - 2) / 2 - margin;
    int low = likeliest, high = likeliest;
    for (int i = likeliest; i >= 0 && low - i <= kWidestGap && likeliest - i <= 3 * reach / 2; --i)
      low = counts[i] > 0 ? i : low;
    for (int i = likeliest; i < size && i - high <= kWidestGap && i - low <= 2 * reach; ++i)
      high = counts[i] > 0 ? i : high;
    const int below = std::min<int64_t>(margin, int64_t{first} + low);
    const int leaves = below + high - low + 1 + margin / 2 + 1;
    int weights[PrefixTree::kMostSymbols], escaped = sample_.size();
    std::fill_n(weights, leaves, 0);
    for (int i = low; i <= high; ++i) escaped -= weights[below + i - low] = counts[i];
    weights[leaves - 1] = escaped;
    TreeChoice tree = {split, {first + low - below, PrefixTree::For({weights, leaves})}, 0};
    // A symbol takes two bits to describe, and one for each that its length differs from the
    // last's. Rounding its node's bitmaps up takes about three.
    const PrefixTree::Lengths& lengths = tree.code.tree.lengths();
    const int64_t population = sample_.population(), blocks = 1 + population / kTreeBlockSize;
    int64_t framing = leaves * (2 + 3 * blocks);
    for (int i = 1; i < leaves; ++i) framing += std::abs(lengths[i] - lengths[i - 1]);
    double bits = escaped * (key_bits_ - split.plain_bits + 4) + framing * share_;
    // Further chunks do so too, for the symbols that each holds, and have a few bytes of framing.
    const double of_a_chunk = 1.0 * chunk_size_ / sample_.size();
    double for_each_chunk = kChunkBits;
    for (int i = 0; i < leaves; ++i) {
      for_each_chunk += kNodeBits * std::min(weights[i] * of_a_chunk, 1.0);
      bits += weights[i] * lengths[i] + (weights[i] > 0) * Overfit(share_);
    }
    bits += for_each_chunk * FurtherChunks(population, chunk_size_) * share_;
    tree.bits = split.plain_bits + bits / sample_.size();
    return tree;
  }

  const Sample& sample_;
  const double share_;
  const int key_bits_;
  const int64_t chunk_size_;
  int coarsest_, best_ = 0;
  SymbolCounts splits_[kMost];
  double bits_of_tables_ = 0, bits_of_bins_;
  SmallScratch memory_;
};

}  // namespace

std::optional<TreeChoice> ChooseTree(const View& residuals, int64_t chunk_size, Split split,
                                     double share) {
  constexpr int kFiner = 2, kChoices = 4;
  const int key_size = SizeOf(residuals.type);
  const bool for_lanes = split.plain_bits < kFewestPlainBits;
  if (split.most_raw_bits > 0 || (for_lanes && chunk_size > kShortChunk)) return std::nullopt;
  if (const Split finer = {split.fold, std::max(split.plain_bits - kFiner, 0), 0};
      finer.Suits(8 * key_size))
    split = finer;
  const Sample sample(residuals.size(),
                      std::clamp<int64_t>(residuals.size() / 48, kLook, 16 * kLook));
  Scratch memory;
  void* const keys = memory.Get<char>(int64_t{sample.size()} * (8 + 4));
  auto* const symbols = static_cast<uint32_t*>(keys) + 2 * sample.size();
  sample.Gather(residuals, 0, keys);
  FindSymbols(keys, key_size, sample.size(), split, symbols);
  const SymbolWindow window(symbols, sample.size());
  std::vector<int> counts(window.size + 1);
  for (int i = 0; i < sample.size(); ++i) ++counts[window.PlaceOf(symbols[i])];
  const Choices choices({window.first, counts, split}, kChoices, sample, key_size, chunk_size);
  const double without =
      for_lanes ? std::min(choices.BitsOfBins(), choices.BitsOfTables()) : choices.BitsOfTables();
  return choices.TreeWithin(
      (1 + share) * without,
      for_lanes && chunk_size == residuals.size() ? choices.best() : choices.coarsest(), 0);
}

std::optional<TreeChoice> ChooseShortTree(const SymbolCounts& finest, const View& residuals,
                                          int64_t chunk_size, double spare_bits) {
  const Sample all(residuals.size(), residuals.size());
  const Choices choices(finest, Choices::kMost, all, SizeOf(residuals.type), chunk_size);
  const int best = choices.best();
  if (best == 0 && finest.split.plain_bits > 0) return std::nullopt;
  return choices.TreeWithin(choices.BitsOfBins() + spare_bits / all.size(), best,
                            std::max(best - 1, 0));
}

}  // namespace tf_entropy
