#include "kernels/fit/glance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/base/byte_io.h"
#include "kernels/fit/choose_context.h"
#include "kernels/fit/estimates.h"

namespace tf_entropy {
namespace {

// Whether finer bins might beat these bits: if the steps from key to key are short, or keys repeat.
template <typename Key>
bool FinerBinsMayPay(const Key* keys, int count, int low, int bits) {
  // They take longer to describe too, so the steps must be shorter by this much.
  constexpr int kLeastGain = 80;
  if (bits <= kLeastGain) return false;
  int steps = 0, repeats = -1;  // The first key meets itself.
  uint8_t last_with_hash[256] = {};
  for (int i = 0; i < count; ++i) {
    const uint64_t key = keys[i], hash = (key * kGoldenRatio) >> 56;
    steps += FloorLog2((ZigZag(key - (i > 0 ? keys[i - 1] : 0)) >> low) | 1);
    repeats += keys[last_with_hash[hash]] == keys[i];
    last_with_hash[hash] = i;
  }
  const int different = count - repeats;
  const double dictionary =
      count * TimesLog2(different) / different + different * (kBitsPerBin - 2 + 1.0 * bits / count);
  const int saved_by_repeat = std::max<int>(bits / count - kBitsPerBin, 1);
  return bits > steps - repeats * saved_by_repeat + kLeastGain ||
         bits > dictionary + kLeastGain / 4;
}

template <typename Key>
std::optional<BinChoice> BinsBySign(const Key* keys, int count, int stored_bits) {
  // Roughly what a table takes with its size and the lane's state, and with its first count.
  constexpr int kBitsOfTable = 64, kBitsOfWideBin = 12;
  // For the negative keys, and for the others.
  Key in_any[2] = {}, in_all[2] = {-1, -1}, negatives = 0;
  VectorLoop(count, [&](int64_t i) {
    const Key key = keys[i], sign = key >> (8 * sizeof(Key) - 1);
    in_any[0] |= key & sign, in_all[0] &= key | ~sign;
    in_any[1] |= key & ~sign, in_all[1] &= key | sign;
    negatives -= sign;
  });
  const int of_sign[] = {static_cast<int>(negatives), static_cast<int>(count - negatives)};
  const int low = CountTrailingZeros(in_any[0] | in_any[1] | (uint64_t{1} << 63));
  const int size = (of_sign[0] > 0) + (of_sign[1] > 0);
  const auto slots = static_cast<uint16_t>(((1 << kMinTablePrecision) - 1) >> (size - 1));
  BinTable table;
  int bits = (size - 1) * count;
  for (const int sign : {0, 1}) {
    if (of_sign[sign] == 0) continue;
    const auto high = static_cast<uint8_t>(BitWidth(in_any[sign] ^ in_all[sign]));
    const Bin bin = {static_cast<int64_t>(static_cast<uint64_t>(in_all[sign] >> high) << high),
                     std::min<uint8_t>(low, high), high, slots};
    bits +=
        kBitsOfWideBin + 2 * BitWidth(ZigZag(bin.first >> high)) + of_sign[sign] * (high - bin.low);
    table.bins.push_back(bin);
  }
  const int to_beat = stored_bits * count - kBitsOfTable;
  if (FinerBinsMayPay(keys, count, low, std::min(bits, to_beat))) return std::nullopt;
  if (bits >= to_beat) return BinChoice{{}, stored_bits + 8.0};
  return BinChoice{std::move(table), 1.0 * (bits + kBitsOfTable) / count};
}

// Whether keys equal each other more often than if any two had this chance.
bool RepeatOften(const void* keys, int key_size, int count, double chance) {
  constexpr int kHashBits = 10, kCountBits = 8;
  const Sample sample(count, std::min(4 * kGroupSize + count / 16, 512));
  uint32_t cells[1 << kHashBits] = {};  // More bits of the last key's hash, and then its count.
  int pairs = 0;
  VisitSize(key_size, [&](auto zero) {
    sample.ForRuns([&](int, int64_t begin, int size) {
      for (const uint64_t key : Span(static_cast<const decltype(zero)*>(keys) + begin, size)) {
        const uint64_t hash = key * kGoldenRatio;
        uint32_t& cell = cells[hash >> (64 - kHashBits)];
        const uint32_t tag = static_cast<uint32_t>(hash >> 30) << kCountBits, seen = cell - tag;
        const uint32_t before = seen >> kCountBits == 0 ? seen : 0;
        pairs += before, cell = tag + before + 1;
      }
    });
  });
  const double expected = chance * sample.size() * (sample.size() - 1) / 2;
  return pairs > 1.3 * expected + 3 * std::sqrt(expected) + 1.5;
}

// Whether a difference along some axis might take fewer bits than these.
bool NeighboursMayPredict(const void* keys, const View& like, double bits) {
  // What a normal difference takes over the mean width of such.
  constexpr double kOverWidth = 1.4;
  constexpr int kLeastSavedBits = 24;
  const int key_size = SizeOf(like.type), count = like.size();
  const auto are_near = [&](int distance, int wanted) {
    const int steps = count - distance, runs = steps > wanted ? 4 : 1,
              length = std::min(steps, wanted) / runs;
    int widths = kLeastSavedBits;
    for (int run = 0; run < runs; ++run) {
      const char* const first = static_cast<const char*>(keys) + run * (steps / runs) * key_size;
      widths += KeyLoopsOf(key_size).step_widths(first, length + distance, distance);
    }
    return widths < (bits - kOverWidth) * runs * length;
  };
  for (int axis = like.shape.size() - 1, stride = 1; axis >= 0; stride *= like.shape[axis--]) {
    if (like.shape[axis] > 1 &&
        are_near(stride, std::clamp<int>(count / 2, 256, kGlance) & -kGroupSize))
      return true;
  }
  // Up to four channels may take turns along one axis.
  return count >= 4 * kGroupSize && are_near(12, 4 * kGroupSize);
}

// Whether the group or the place of a symbol might tell over these bits of it. That is about the
// share of the symbols' variance that lies between the means of such.
bool ContextMaySave(const uint8_t* TE_RESTRICT symbols, Span<const int> counts, const Dims& shape,
                    double bits) {
  constexpr double kMostBitsPerShare = 2.5;
  const int count = NumElements(shape);
  double mean = 0, variance = 0;
  for (int i = 0; i < counts.size(); ++i)
    mean += i * counts[i], variance += 1.0 * i * i * counts[i];
  mean /= count, variance = variance / count - mean * mean;
  const auto may_save = [&](int size, int each, auto sum_of) {
    double squares = 0;
    for (int i = 0; i < size; ++i) {
      const double excess = sum_of(i) - each * mean;
      squares += excess * excess;
    }
    return kMostBitsPerShare * (squares / each - size * variance) > bits * variance * size * each;
  };
  // Groups tell the places of outer axes apart.
  for (int axis = shape.size() - 1, stride = 1; axis >= 0 && stride < kGroupSize;
       stride *= shape[axis--]) {
    const int size = shape[axis], span = stride * size;
    if (size == 1 || size > count / 64) continue;
    std::vector<int> sums(span);
    for (int row = 0; row < count; row += span)
      VectorLoop(span, [to = sums.data(), from = symbols + row](int64_t i) { to[i] += from[i]; });
    const auto of_place = [&](int i) {
      return std::accumulate(&sums[i * stride], &sums[i * stride] + stride, 0);
    };
    if (may_save(size, count / size, of_place)) return true;
  }
  return may_save(count / kGroupSize, kGroupSize, [&](int group) {
    uint16_t sum = 0;
    for (int i = 0; i < kGroupSize; ++i) sum += symbols[group * kGroupSize + i];
    return sum;
  });
}

// Counts folded keys in equal cells, which are as fine as the bulk of them allows.
class Histogram {
 public:
  Histogram(const void* folded, int key_size, int count, Outline span, Split::Fold fold,
            uint8_t* symbols) {
    for (int zooms = 0;; ++zooms) {
      const int shift = BitWidth((span.most - span.least) / std::clamp(count / 8, 48, kMostCells));
      const uint64_t first = span.least >> shift, size = (span.most >> shift) - first + 1;
      cells = {static_cast<uint32_t>(first),
               {counts_, static_cast<int64_t>(size + 1)},
               {fold, shift, 0}};
      KeyLoopsOf(key_size).to_bytes(folded, count, shift, first, size, symbols);
      std::fill_n(counts_, size + 1, 0);
      TE_UNROLL(4)
      for (int i = 0; i < count; ++i) ++counts_[symbols[i]];
      uint64_t low = 0, high = size - 1;
      for (int left = count / 64; low < high && (left -= counts_[low]) >= 0;) ++low;
      for (int left = count / 64; low < high && (left -= counts_[high]) >= 0;) --high;
      const uint64_t margin = (high - low) / 2;
      if (shift == 0 || zooms == 2 || 8 * margin >= size) return;
      span.least = std::max(span.least, (first + low - std::min(margin, low)) << shift);
      span.most =
          std::min(span.most, ((first + std::min(high + margin, size - 1) + 1) << shift) - 1);
    }
  }

  SymbolCounts cells;

 private:
  static constexpr int kMostCells = 128;

  int counts_[kMostCells + 2];  // The span may start inside a cell, and outliers have one.
};

}  // namespace

std::optional<BinChoice> BinsAtAGlance(const View& values, const KeyFormat& format) {
  KeyBlocks blocks(values, format);
  const int count = values.size(), stored_bits = 8 * SizeOf(format.narrowest);
  const void* const keys = *blocks.Read(0, count);
  return format.wide() ? BinsBySign(static_cast<const int64_t*>(keys), count, stored_bits)
                       : BinsBySign(static_cast<const int32_t*>(keys), count, stored_bits);
}

std::optional<TreeChoice> TreeAtAGlance(const View& view, Survey::Kind kind, int64_t chunk_size) {
  // Below this, the widths of steps hide runs.
  constexpr double kFewestBits = 2.5;
  // The share of the size that sparing the search is worth, and the bits besides.
  constexpr double kForSpeed = 0.001, kBitsForSpeed = 16;
  const int count = view.size(), key_size = SizeOf(view.type), key_bits = 8 * key_size;
  const KeyLoops& loops = KeyLoopsOf(key_size);
  const Sample all_keys(count, count);
  Scratch memory;
  char* const folded = memory.Get<char>(count * (2 * key_size + 1));
  const void* keys = view.data;
  if (!view.contiguous())
    all_keys.Gather(view, 0, folded + count * key_size), keys = folded + count * key_size;
  const Outline own = loops.outline(keys, count, 0);
  const bool folds = kind != Survey::kUnsigned && (own.least ^ own.most) >> (key_bits - 1) != 0;
  const Split::Fold fold = !folds                    ? Split::kKeep
                           : kind == Survey::kFloats ? Split::kRotate
                                                     : Split::kZigZag;
  loops.fold(keys, count, fold, folded);
  const Outline all = folds ? loops.outline(folded, count, 0) : own;
  if (Log2(all.most - all.least + 1.0) < kFewestBits) return std::nullopt;
  auto* const symbols = reinterpret_cast<uint8_t*>(folded + 2 * count * key_size);
  const Histogram histogram(folded, key_size, count, all, fold, symbols);
  const Split split = histogram.cells.split;
  const Span<const int> counts = histogram.cells.counts;
  // Only a floor leaves out low bits that are always zero.
  const int unused = std::min(CountTrailingZeros(own.used | uint64_t{1} << 63),
                              std::max(split.plain_bits - folds, 0));
  if (!split.Suits(key_bits) ||
      (unused > 0 && (split.plain_bits < 8 || split.fold == Split::kZigZag)))
    return std::nullopt;
  double bits = TimesLog2(count), pairs = 0;
  for (const int each : counts) bits -= TimesLog2(each), pairs += each * (each - 1);
  const int random_bits = split.plain_bits - unused;
  bits = (bits + counts.size() * kLog2E / 2) / count + random_bits;
  const double chance = pairs / (count * (count - 1.0)) / (uint64_t{1} << random_bits);
  const double spare_bits = kForSpeed * bits * count + kBitsForSpeed;
  // Zeros and clipped values lie at the ends, and may be too few for a sample to notice.
  const auto ends_repeat = [&] {
    const int by_chance =
        4 + (2 * (counts[0] + counts[counts.size() - 2]) >> std::min(random_bits, 30));
    return (loops.count_equal(folded, count, all.least, all.most) - by_chance) * random_bits >
           spare_bits;
  };
  const auto low_bit_is_biased = [&] {
    return BiasOf((unused > 0 ? loops.outline(keys, count, unused) : own).marked, count) > 0;
  };
  if (bits < kFewestBits || NeighboursMayPredict(keys, view, bits) ||
      (random_bits > 0 && (RepeatOften(keys, key_size, count, chance) || ends_repeat())) ||
      (random_bits > folds && low_bit_is_biased()) ||
      (count >= kFewestForContext &&
       ContextMaySave(symbols, counts, view.shape, kForContext * bits)))
    return std::nullopt;
  const double bias_of_signs = folds && split.plain_bits > 0 ? BiasOf(all.marked, count) : 0;
  std::optional<TreeChoice> tree =
      ChooseShortTree(histogram.cells, view, chunk_size, spare_bits - bias_of_signs);
  if (tree) tree->bits -= unused;
  return tree;
}

}  // namespace tf_entropy
