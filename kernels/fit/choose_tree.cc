#include "kernels/fit/choose_tree.h"

#include <algorithm>

#include "kernels/coders/rans.h"
#include "kernels/fit/estimates.h"
#include "kernels/fit/survey.h"

namespace tf_entropy {
namespace {

// How many more times a tree starts anew in chunks of this size than in one.
int64_t FurtherChunks(int64_t population, int64_t chunk_size) {
  return chunk_size < kTreeBlockSize ? (population - 1) / chunk_size : 0;
}

// The code for these counts of the symbols from `first` up, and one entry more.
TreeChoice TreeFor(std::vector<double> counts, uint32_t first, Split split, const Sample& sample,
                   int key_size, int64_t chunk_size) {
  // A sample misses rare symbols, and an escape is slow, so those near the seen ones get codes too.
  constexpr int kWidestGap = 6;
  constexpr double kNodeBits = 4.5, kChunkBits = 16;
  const int margin = sample.share() < 1 ? kWidestGap : 0, size = counts.size() - 1;
  const int likeliest = std::max_element(counts.begin(), counts.end() - 1) - counts.begin();
  const int reach = (PrefixTree::kMostSymbols - 2) / 2 - margin;
  int low = likeliest, high = likeliest;
  for (int i = likeliest; i >= 0 && low - i <= kWidestGap && likeliest - i <= 3 * reach / 2; --i)
    low = counts[i] > 0 ? i : low;
  for (int i = likeliest; i < size && i - high <= kWidestGap && i - low <= 2 * reach; ++i)
    high = counts[i] > 0 ? i : high;
  const int below = std::min<int64_t>(margin, int64_t{first} + low);
  std::vector<double> weights(below + high - low + 1 + margin / 2 + 1);
  double escaped = sample.size();
  for (int i = low; i <= high; ++i) escaped -= weights[below + i - low] = counts[i];
  weights.back() = escaped;
  std::vector<double> smoothed = weights;
  for (double& weight : smoothed) weight = std::max(weight, 0.25);
  TreeCode code = {first + low - below,
                   *PrefixTree::Of(PrefixTree::LengthsFor(std::move(smoothed)))};
  // Each symbol takes about three bits to describe, and as many to round its node's bitmaps up.
  const double blocks = 1 + sample.population() / kTreeBlockSize;
  double bits = escaped * (8 * key_size - split.plain_bits + 4) +
                weights.size() * 3 * (1 + blocks) * sample.share();
  // Further chunks do so too, for the symbols that each holds, and have a few bytes of framing.
  double for_each_chunk = kChunkBits;
  for (const double weight : weights)
    for_each_chunk += kNodeBits * std::min(weight * chunk_size / sample.size(), 1.0);
  bits += for_each_chunk * FurtherChunks(sample.population(), chunk_size) * sample.share();
  for (size_t i = 0; i < weights.size(); ++i)
    bits += weights[i] * code.tree.lengths()[i] + (weights[i] > 0) * Overfit(sample.share());
  return TreeChoice{split, std::move(code), split.plain_bits + bits / sample.size()};
}

}  // namespace

std::optional<TreeChoice> ChooseTree(const View& residuals, int64_t chunk_size, Split split,
                                     double share) {
  constexpr int kFiner = 2, kChoices = 4;
  constexpr double kDoubt = 0.4;  // A few times the variance of what a tree loses on one value.
  const int key_size = SizeOf(residuals.type);
  if (split.most_raw_bits > 0 || split.plain_bits < kFewestPlainBits) return std::nullopt;
  if (Split{split.fold, split.plain_bits - kFiner, 0}.Suits(8 * key_size))
    split.plain_bits -= kFiner;
  const Sample sample(residuals.size(),
                      std::clamp<int64_t>(residuals.size() / 48, kLook, 16 * kLook));
  Scratch memory;
  void* const keys = memory.Get<char>(int64_t{sample.size()} * (8 + 4));
  auto* const symbols = static_cast<uint32_t*>(keys) + 2 * sample.size();
  sample.Gather(residuals, 0, keys);
  FindSymbols(keys, key_size, sample.size(), split, symbols);
  const SymbolWindow window(symbols, sample.size());
  std::vector<int> fine(window.size + 1);
  for (int i = 0; i < sample.size(); ++i) ++fine[window.PlaceOf(symbols[i])];

  // The tables' cost is found on this same sample, so that chance cancels.
  const int64_t chunks = 1 + FurtherChunks(residuals.size(), chunk_size),
                each = residuals.size() / chunks;
  const double lanes_bits =
      24.0 * chunks *
      ChooseLanes(each, each * ((each < kBlockSize ? 0 : split.plain_bits) + 5) / 8, true);
  std::vector<double> counts[kChoices];
  double least_bits = 8 * key_size;
  for (int merged = 0; merged < kChoices; ++merged) {
    const uint32_t first = window.first >> merged;
    counts[merged].resize(((window.first + window.size - 1) >> merged) - first + 2);
    for (uint32_t i = 0; i < window.size; ++i)
      counts[merged][((window.first + i) >> merged) - first] += fine[i];
    double bits =
        TimesLog2(sample.size()) + lanes_bits * sample.share() + fine.back() * 8 * key_size;
    for (const double count : counts[merged])
      bits +=
          (count > 0) * (kBitsPerBin * sample.share() + Overfit(sample.share())) - TimesLog2(count);
    least_bits = std::min(least_bits, split.plain_bits + merged + bits / sample.size());
  }
  for (int merged = kChoices - 1; merged >= 0; --merged) {
    const Split coarse = {split.fold, split.plain_bits + merged, 0};
    if (coarse.plain_bits >= 8 * key_size) continue;
    TreeChoice tree = TreeFor(std::move(counts[merged]), window.first >> merged, coarse, sample,
                              key_size, chunk_size);
    const double excess = (1 + share) * least_bits - tree.bits;
    if (excess > 0 && excess * excess * sample.size() > kDoubt * (1 - sample.share())) return tree;
  }
  return std::nullopt;
}

}  // namespace tf_entropy
