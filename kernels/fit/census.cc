#include "kernels/fit/census.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <type_traits>

#include "kernels/base/vector_loop.h"
#include "kernels/fit/estimates.h"

namespace tf_entropy {
namespace {

// A sample of n values costs about 0.7 / n bit a value for each bin. One value in 64 keeps that
// near six bytes a bin, whatever the size, and takes a small part of the time of coding.
constexpr int64_t kValuesPerSample = 64;
constexpr int64_t kPilotSamples = 1 << 12;
// Each stretch is a cache miss. Past this many, each gives more values instead, up to eight bytes.
constexpr int64_t kMostStretches = 1 << 16;
// With a grain: a run from every so many values, until there are enough for any slope to show.
constexpr int64_t kCoarseRun = 16, kValuesPerCoarseRun = 192, kEnoughCoarseRuns = 1 << 12;

// So few are quicker to sort than to hash.
constexpr int64_t kFewToSort = 32;

// A hash table of counts.
class Tally {
 public:
  // Has room for `keys` different ones before it must grow.
  Tally(int grain, int keys) : high_bits_(-(int64_t{1} << grain)), shift_(63 - CeilLog2(keys)) {}

  int64_t size() const { return size_; }

  template <typename Key>
  void Add(const Key* keys, int count) {
    if (AddIfClose(keys, count)) return;
    // Collisions are mispredicted branches, so a table that is in long use stays nearly empty.
    const int64_t cells = rows_.size();
    if ((added_ += count) > 8 * cells && 16 * size_ > cells && cells <= kMostCellsToThin) Grow();
    Census::Row* rows = rows_.data();
    const int64_t high_bits = high_bits_;
    int shift = shift_;
    for (int i = 0; i < count; ++i) {
      Census::Row& row = rows[Home(keys[i] & high_bits, shift)];
      if (TE_LIKELY(((row.key ^ keys[i]) & high_bits) == 0 && row.count > 0)) {
        row.key |= keys[i];
        ++row.count;
        continue;
      }
      Insert({keys[i], 1});
      if (2 * size_ > static_cast<int64_t>(rows_.size())) Grow();
      rows = rows_.data();
      shift = shift_;
    }
  }

  std::vector<Census::Row> TakeRows() {
    size_t kept = 0;
    for (const Census::Row row : rows_) {
      rows_[kept] = row;
      kept += row.count > 0;
    }
    rows_.resize(kept);
    return std::move(rows_);
  }

 private:
  // Only keys made to collide need more. They go uncounted, which costs bytes but no time.
  static constexpr int kMostProbes = 64;
  static constexpr int kMostCellsToThin = 1 << 12;

  static size_t Home(int64_t key, int shift) {
    const uint64_t bits = key;
    return ((bits ^ (bits >> 32)) * kGoldenRatio) >> shift;
  }

  // Keys that lie close together need no hash. Neighbours use different counters, so that a run of
  // one key does not wait for its own stores.
  template <typename Key>
  bool AddIfClose(const Key* keys, int count) {
    constexpr int kSpan = 512, kCopies = 4;
    if (high_bits_ != -1 || count < kSpan) return false;
    using Bits = std::make_unsigned_t<Key>;
    const Bits first = static_cast<Bits>(keys[0]) - kSpan / 2;
    Bits distances = 0;
    VectorLoop(count, [&](int64_t i) { distances |= keys[i] - first; });
    if (distances >= kSpan) return false;
    uint16_t counts[kSpan][kCopies] = {};
    TE_UNROLL(4)
    for (int i = 0; i < count; ++i) ++counts[keys[i] - first][i & (kCopies - 1)];
    for (int i = 0; i < kSpan; ++i) {
      const int total = std::accumulate(counts[i], counts[i] + kCopies, 0);
      if (total > 0) Insert({static_cast<Key>(first + i), total});
      if (2 * size_ > static_cast<int64_t>(rows_.size())) Grow();
    }
    return true;
  }

  void Insert(Census::Row added) {
    const size_t home = Home(added.key & high_bits_, shift_);
    for (int probe = 0; probe < kMostProbes; ++probe) {
      Census::Row& row = rows_[(home + probe * (probe + 1) / 2) & (rows_.size() - 1)];
      if (row.count > 0 && ((row.key ^ added.key) & high_bits_) != 0) continue;
      size_ += row.count == 0;
      row = {row.key | added.key, row.count + added.count};
      return;
    }
  }

  void Grow() {
    const std::vector<Census::Row> old = TakeRows();
    shift_ -= 2;
    rows_.assign(size_t{1} << (64 - shift_), {});
    size_ = 0;
    for (const Census::Row row : old) Insert(row);
  }

  const int64_t high_bits_;
  int shift_;
  std::vector<Census::Row> rows_ = std::vector<Census::Row>(size_t{1} << (64 - shift_));
  int64_t size_ = 0, added_ = 0;
};

// A radix sort, over only the bytes in which the keys differ.
void SortByKey(std::vector<Census::Row>& rows) {
  if (rows.size() < 128) {
    return std::sort(rows.begin(), rows.end(), [](auto a, auto b) { return a.key < b.key; });
  }
  uint64_t least =
      std::min_element(rows.begin(), rows.end(), [](auto a, auto b) { return a.key < b.key; })->key;
  uint64_t differing = 0;
  for (const Census::Row row : rows) differing |= row.key - least;
  std::vector<Census::Row> sorted(rows.size());
  for (int shift = CountTrailingZeros(differing); shift < BitWidth(differing); shift += 8) {
    const auto digit = [&](Census::Row row) { return ((row.key - least) >> shift) & 0xFF; };
    uint32_t starts[257] = {};
    for (const Census::Row row : rows) ++starts[digit(row) + 1];
    std::partial_sum(starts, starts + 256, starts);
    for (const Census::Row row : rows) sorted[starts[digit(row)]++] = row;
    rows.swap(sorted);
  }
}

// Each key finds its place by counting those below it, which takes no branch.
std::vector<Census::Row> RowsOfFew(Span<const int64_t> keys) {
  std::vector<Census::Row> rows(keys.size());
  for (const int64_t key : keys) {
    int64_t below = 0;
    for (const int64_t other : keys) below += other < key;
    rows[below] = {key, rows[below].count + 1};
  }
  rows.erase(
      std::remove_if(rows.begin(), rows.end(), [](Census::Row row) { return row.count == 0; }),
      rows.end());
  return rows;
}

std::optional<Census> Count(const View& values, const KeyFormat& format, int grain,
                            int64_t most_keys) {
  // Collisions are mispredicted branches, so a coarse table starts nearly empty.
  constexpr int kRoomForKeys = 128, kRoomForCoarseKeys = 1024;
  const int64_t size = values.size();
  KeyBlocks blocks(values, format);
  const auto finish = [&](std::vector<Census::Row> rows) {
    return Census{std::move(rows), size, size, grain};
  };
  if (size <= kFewToSort && grain == 0) {
    int64_t keys[kFewToSort];
    const void* read = *blocks.Read(0, size);
    format.wide() ? std::copy_n(static_cast<const int64_t*>(read), size, keys)
                  : std::copy_n(static_cast<const int32_t*>(read), size, keys);
    return finish(RowsOfFew({keys, size}));
  }
  Tally tally(grain, grain > 0 && size > 2 * kPilotSamples ? kRoomForCoarseKeys : kRoomForKeys);
  for (int64_t begin = 0; begin < size; begin += kBlockSize) {
    const int count = BlockCount(begin, size);
    const void* keys = *blocks.Read(begin, count);
    format.wide() ? tally.Add(static_cast<const int64_t*>(keys), count)
                  : tally.Add(static_cast<const int32_t*>(keys), count);
    if (tally.size() > most_keys) return std::nullopt;
  }
  Census census = finish(tally.TakeRows());
  SortByKey(census.rows);
  return census;
}

// Counts `run` values from each of place(0) to place(runs - 1).
template <typename Place>
Census CountAt(const View& values, const KeyFormat& format, int grain, int64_t runs, int run,
               Place place) {
  constexpr int kAhead = 16;
  BlockAccess access(values);
  Scratch sample;
  VisitSize(SizeOf(values.type), [&](auto zero) {
    using Element = decltype(zero);
    Element* next = sample.Get<Element>(runs * run);
    for (int64_t number = 0; number < runs; ++number) {
      if (number + kAhead < runs) Prefetch(access.At(place(number + kAhead)));
      const auto* from = static_cast<const Element*>(access.Read(place(number), run));
      for (int i = 0; i < run; ++i) *next++ = from[i];
    }
  });
  const View sampled = View::Dense(values.type, sample.Get<char>(0), {runs * run});
  Census census = *Count(sampled, format, grain, values.size());
  census.population = values.size();
  return census;
}

// A run from a scattered place in each of several equal stretches.
Census CountRuns(const View& values, const KeyFormat& format, int grain, int64_t stretches,
                 int run) {
  const int64_t length = values.size() / stretches, longer = values.size() % stretches;
  return CountAt(values, format, grain, stretches, run, [&](int64_t stretch) {
    return stretch * length + std::min(stretch, longer) +
           Scattered(stretch, length + (stretch < longer) - run + 1);
  });
}

// At least `wanted` single values, which repeat as often as if the tensor were shuffled. One from
// each stretch would not: sorted ids could all seem different. With the values as a matrix whose
// rows are each rotated, every column gives one from a scattered row, so no place is taken twice.
Census CountScattered(const View& values, const KeyFormat& format, int64_t wanted) {
  const int64_t rows = values.size() / wanted, columns = values.size() / rows;
  return CountAt(values, format, 0, columns, 1, [&](int64_t column) {
    const int64_t row = Scattered(column, rows),
                  rotated = column + Scattered(columns + row, columns);
    return row * columns + (rotated < columns ? rotated : rotated - columns);
  });
}

// How many low bits a small tensor's census can ignore: none, unless a probe finds its keys spread
// out. A dictionary that is worth having would give the probe several repeats.
int GrainOfSmall(const View& values, const KeyFormat& format) {
  constexpr int kFewestValues = 256, kClusterBits = 7;
  if (values.size() < kFewestValues || SizeOf(format.narrowest) < 4) return 0;
  const Census probe = CountScattered(values, format, 2.5 * std::sqrt(values.size()));
  const int64_t gaps = probe.counted - 1;
  if (static_cast<int64_t>(probe.rows.size()) <= gaps) return 0;
  int of_width[65] = {};
  for (int64_t i = 0; i < gaps; ++i)
    ++of_width[BitWidth(static_cast<uint64_t>(probe.rows[i + 1].key) - probe.rows[i].key)];
  std::partial_sum(of_width, of_width + 65, of_width);
  const int median = std::lower_bound(of_width, of_width + 65, gaps / 2) - of_width;
  return median > kClusterBits && of_width[median - kClusterBits] <= gaps / 32 + 1 ? median : 0;
}

}  // namespace

Census CountPilot(const View& values, const KeyFormat& format) {
  if (values.size() <= 2 * kPilotSamples)
    return *Count(values, format, GrainOfSmall(values, format), values.size());
  return CountScattered(values, format, kPilotSamples);
}

std::optional<Census> CountSample(const View& values, const KeyFormat& format, int grain) {
  const int64_t size = values.size(), wanted = size / kValuesPerSample;
  if (grain > 0) {
    const int64_t runs = std::min(size / kValuesPerCoarseRun, kEnoughCoarseRuns);
    if (runs * kCoarseRun <= kPilotSamples) return std::nullopt;
    return CountRuns(values, format, grain, std::max(runs, wanted / kCoarseRun), kCoarseRun);
  }
  if (wanted <= kPilotSamples) return std::nullopt;
  const int64_t stretches = std::min(wanted, kMostStretches);
  const int run = std::min<int64_t>(2 * wanted / stretches - 1, 8 / SizeOf(values.type));
  return run == 1 ? CountScattered(values, format, stretches)
                  : CountRuns(values, format, 0, stretches, run);
}

std::optional<Census> CountAll(const View& values, const KeyFormat& format, int64_t most_keys) {
  return Count(values, format, 0, most_keys);
}

}  // namespace tf_entropy
