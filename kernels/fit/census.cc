#include "kernels/fit/census.h"

#include <algorithm>
#include <cmath>
#include <cstring>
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
// Values of one byte have few bins, and take half as many.
constexpr int64_t kMostStretches = 1 << 16;
// With a grain: a run from every so many values, until there are enough for any slope to show.
constexpr int64_t kCoarseRun = 16, kValuesPerCoarseRun = 192, kEnoughCoarseRuns = 1 << 12;

// So few are quicker to sort than to hash.
constexpr int64_t kFewToSort = 32;

// Keys that lie close together need no hash, and no sorting.
template <typename Key>
std::optional<std::vector<Census::Row>> RowsOfClose(const Key* keys, int count) {
  // Neighbours use different counters, so that a run of one key does not wait for its own stores.
  constexpr int kMostSpan = 1024, kCopies = 4;
  using Bits = std::make_unsigned_t<Key>;
  Bits widths = 1;  // As wide as any distance from the first key, with its sign.
  VectorLoop(count, [&, first = static_cast<Bits>(keys[0])](int64_t i) {
    widths |= (keys[i] - first) ^ (keys[i] - first) << 1;
  });
  if (BitWidth(widths) > FloorLog2(std::min(kMostSpan, 8 * count))) return std::nullopt;
  const int span = 1 << BitWidth(widths);
  const Bits least = static_cast<Bits>(keys[0]) - span / 2;
  // The keys may wrap around.
  if (static_cast<Key>(least) > static_cast<Key>(least + span - 1)) return std::nullopt;
  uint16_t counts[kMostSpan][kCopies];
  std::memset(counts, 0, span * sizeof(*counts));
  TE_UNROLL(4)
  for (int i = 0; i < count; ++i) ++counts[(keys[i] - least) & (span - 1)][i & (kCopies - 1)];
  std::vector<Census::Row> rows(std::min(span, count) + 1);
  size_t size = 0;
  for (int i = 0; i < span; ++i) {
    const int total = counts[i][0] + counts[i][1] + counts[i][2] + counts[i][3];
    rows[size] = {static_cast<Key>(least + i), total}, size += total > 0;
  }
  rows.resize(size);
  return rows;
}

// A hash table of counts.
class Tally {
 public:
  // Has room for `keys` different ones before it must grow.
  Tally(int grain, int keys) : high_bits_(-(int64_t{1} << grain)), shift_(62 - CeilLog2(keys)) {
    rows_.reserve(keys + 1);
    rows_.push_back({});
  }

  int64_t size() const { return rows_.size() - 1; }

  template <typename Key>
  void Add(const Key* keys, int count) {
    if (const auto rows = high_bits_ == -1 ? RowsOfClose(keys, count) : std::nullopt) {
      for (const Census::Row row : *rows) Insert(row);
      return;
    }
    // Collisions are mispredicted branches, so a table that is in long use stays nearly empty.
    const int64_t cells = cells_.size();
    if ((added_ += count) > 4 * cells && 32 * size() > cells && cells <= kMostCellsToThin) Grow();
    const int64_t high_bits = high_bits_;
    for (int i = 0; i < count; ++i) {
      // Until a key is not in its first cell, nothing moves.
      const uint32_t* const places = cells_.data();
      Census::Row* const rows = rows_.data();
      for (const int shift = shift_; i < count; ++i) {
        const uint32_t place = places[Home(keys[i] & high_bits, shift)];
        if (TE_UNLIKELY(place == 0 || ((rows[place].key ^ keys[i]) & high_bits) != 0)) break;
        rows[place].key |= keys[i];
        ++rows[place].count;
      }
      if (i < count) Insert({keys[i], 1});
    }
  }

  std::vector<Census::Row> rows() const { return {rows_.begin() + 1, rows_.end()}; }

 private:
  // Only keys made to collide need more. They go uncounted, which costs bytes but no time.
  static constexpr int kMostProbes = 64;
  static constexpr int kMostCellsToThin = 1 << 13;

  static size_t Home(int64_t key, int shift) {
    const uint64_t bits = key;
    return ((bits ^ (bits >> 32)) * kGoldenRatio) >> shift;
  }

  // The key's cell, or an empty one for it. May be null.
  TE_INLINE uint32_t* CellOf(int64_t key) {
    const size_t home = Home(key & high_bits_, shift_);
    for (int probe = 0; probe < kMostProbes; ++probe) {
      uint32_t& cell = cells_[(home + probe * (probe + 1) / 2) & (cells_.size() - 1)];
      if (cell == 0 || ((rows_[cell].key ^ key) & high_bits_) == 0) return &cell;
    }
    return nullptr;
  }

  TE_INLINE void Insert(Census::Row added) {
    uint32_t* const cell = CellOf(added.key);
    if (cell == nullptr) return;
    if (*cell != 0) return rows_[*cell].key |= added.key, void(rows_[*cell].count += added.count);
    *cell = rows_.size();
    rows_.push_back(added);
    if (4 * size() > static_cast<int64_t>(cells_.size())) Grow();
  }

  TE_NOINLINE void Grow() {
    shift_ -= cells_.size() > kMostCellsToThin ? 1 : 2;
    cells_.assign(size_t{1} << (64 - shift_), 0);
    for (size_t place = 1; place < rows_.size(); ++place) {
      if (uint32_t* const cell = CellOf(rows_[place].key)) *cell = place;
    }
  }

  const int64_t high_bits_;
  int shift_;
  // Each is 0 or a place among the rows, of which the first is unused.
  std::vector<uint32_t> cells_ = std::vector<uint32_t>(size_t{1} << (64 - shift_));
  std::vector<Census::Row> rows_;
  int64_t added_ = 0;
};

// A radix sort, over only the bytes in which the keys differ.
void SortByKey(std::vector<Census::Row>& rows) {
  if (rows.size() < 48) {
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
  constexpr int64_t kRoomForKeys = 1024;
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
  if (size <= kBlockSize && grain == 0 && !format.wide()) {
    auto rows = RowsOfClose(static_cast<const int32_t*>(*blocks.Read(0, size)), size);
    if (rows && static_cast<int64_t>(rows->size()) <= most_keys) return finish(std::move(*rows));
  }
  Tally tally(grain, std::min(size, kRoomForKeys));
  // So that giving up early takes little time.
  const int step = std::clamp<int64_t>(most_keys + most_keys / 4, kFewToSort, kBlockSize);
  for (int64_t begin = 0; begin < size; begin += step) {
    const int count = std::min<int64_t>(step, size - begin);
    const void* keys = *blocks.Read(begin, count);
    format.wide() ? tally.Add(static_cast<const int64_t*>(keys), count)
                  : tally.Add(static_cast<const int32_t*>(keys), count);
    if (tally.size() > most_keys) return std::nullopt;
  }
  // Through a temporary, so that the table is freed before sorting takes more room.
  std::vector<Census::Row> rows = Tally(std::move(tally)).rows();
  SortByKey(rows);
  return finish(std::move(rows));
}

// Counts `run` values from each of place(0) to place(runs - 1).
template <typename Place>
Census CountAt(const View& values, const KeyFormat& format, int grain, int64_t runs, int run,
               Place place) {
  constexpr int kAhead = 32;
  BlockAccess access(values);
  Scratch sample;
  VisitSize(SizeOf(values.type), [&](auto zero) {
    using Element = decltype(zero);
    Element* next = sample.Get<Element>(runs * run);
    int64_t places[kAhead];
    for (int64_t number = 0; number < runs + kAhead; ++number) {
      int64_t& own = places[number % kAhead];
      if (number >= kAhead) {
        const auto* from = static_cast<const Element*>(access.Read(own, run));
        for (int i = 0; i < run; ++i) *next++ = from[i];
      }
      if (number < runs) Prefetch(access.At(own = place(number)));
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
  // Bytes are counted several times as quickly as they are sampled.
  if (values.size() <= (SizeOf(format.type) == 1 ? 8 : 2) * kPilotSamples)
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
  const int64_t stretches = std::min(wanted, kMostStretches / (SizeOf(values.type) == 1 ? 2 : 1));
  const int run = std::min<int64_t>(2 * wanted / stretches - 1, 8 / SizeOf(values.type));
  return run == 1 ? CountScattered(values, format, stretches)
                  : CountRuns(values, format, 0, stretches, run);
}

std::optional<Census> CountAll(const View& values, const KeyFormat& format, int64_t most_keys) {
  return Count(values, format, 0, most_keys);
}

}  // namespace tf_entropy
