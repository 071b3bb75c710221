// Counts how often each table meets each value: in a grid if the values lie close together, or
// else by sorting. Large inputs are sampled, at places that depend on their size alone, so the
// constants here decide the tables' bytes.

#include "kernels/fit/fit_tables.h"

#include <algorithm>
#include <limits>
#include <mutex>
#include <vector>

#include "kernels/base/vector_loop.h"
#include "kernels/fit/keys.h"
#include "kernels/tables/build_tables.h"

namespace tf_entropy {
namespace {

constexpr int64_t kTaskSize = 64 * kBlockSize;
constexpr int kSampleRun = 64;
constexpr int kCountedRun = 1024;

// Sorting takes this many values, in all and for each table: enough to place the counts of a table.
constexpr int kLeastSample = 1 << 18, kSamplePerTable = 1 << 13;
// A lone table gains next to nothing from counting more values than this, in all and for each cell.
constexpr int64_t kEnoughCounted = 1 << 21, kEnoughPerCell = 4096;
// A grid is quicker than sorting while it has this many values for each cell, within bounds.
constexpr int64_t kValuesPerCell = 8, kFewCells = 256, kMostCells = 1 << 22;

struct Data {
  const View& values;
  const OptionalView& indexes;
  int64_t size;
};

// Reads values and their indexes side by side.
class PairReader {
 public:
  explicit PairReader(const Data& data)
      : format_(KeyFormat::ForTables(data.values.type)), values_(data.values, format_) {
    if (data.indexes) indexes_.emplace(*data.indexes);
  }

  // Calls visit(values, indexes or null, count) on each block of [begin, end).
  template <typename Visit>
  Status ForBlocks(int64_t begin, int64_t end, Visit visit) {
    for (; begin < end; begin += kBlockSize) {
      const int count = BlockCount(begin, end);
      TE_ASSIGN_OR_RETURN(const void* values, values_.Read(begin, count));
      const uint16_t* indexes = nullptr;
      if (indexes_) {
        TE_ASSIGN_OR_RETURN(indexes, indexes_->Read(begin, count, kMaxTables));
      }
      visit(static_cast<const int32_t*>(values), indexes, count);
    }
    return {};
  }

 private:
  const KeyFormat format_;
  KeyBlocks values_;
  std::optional<IndexBlocks> indexes_;
};

struct Extent {
  int32_t lowest = std::numeric_limits<int32_t>::max();
  int32_t highest = std::numeric_limits<int32_t>::min();
  int last_table = 0;

  void Include(const Extent& other) {
    *this = {std::min(lowest, other.lowest), std::max(highest, other.highest),
             std::max(last_table, other.last_table)};
  }

  int64_t width() const { return int64_t{highest} - lowest + 1; }
  int64_t cells() const { return width() * (last_table + 1); }
  // Data too spread out for a grid is sorted instead: all of it, or about this many values.
  int64_t sample_size() const { return std::max(kLeastSample, (last_table + 1) * kSamplePerTable); }
};

Result<Extent> FindExtent(const Data& data, const Executor& executor) {
  if (SizeOf(data.values.type) == 1 && !data.indexes) {
    return data.values.type == DType::kInt8 ? Extent{-128, 127} : Extent{0, 255};
  }
  Extent all;
  std::mutex mutex;
  TE_RETURN_IF_ERROR(executor.TryRanges(data.size, kTaskSize, [&](int64_t begin, int64_t end, int) {
    Extent part;
    Status status =
        PairReader(data).ForBlocks(begin, end, [&](auto values, auto indexes, int count) {
          const auto [lowest, highest] = RangeOf(values, count);
          part.Include({lowest, highest, indexes ? RangeOf(indexes, count).max : 0});
        });
    const std::lock_guard<std::mutex> lock(mutex);
    all.Include(part);
    return status;
  }));
  return all;
}

void AddCount(Histogram& histogram, int32_t value, double count) {
  histogram.values.push_back(value);
  histogram.weights.push_back(count);
}

// Adds a block to `copies` interleaved grids: repeats of one counter would wait on each other.
template <int kCopies>
void CountBlock(const int32_t* values, const uint16_t* indexes, int count, const Extent& extent,
                uint32_t* counts) {
  const int64_t lowest = extent.lowest, width = extent.width();
  const auto count_all = [&](auto cell) {
    int i = 0;
    for (; i + 8 <= count; i += 8) {
      TE_UNROLL(8)
      for (int j = 0; j < 8; ++j) ++counts[kCopies * cell(i + j) + j % kCopies];
    }
    for (; i < count; ++i) ++counts[kCopies * cell(i)];
  };
  if (indexes) return count_all([&](int i) { return indexes[i] * width + values[i] - lowest; });
  count_all([&](int i) { return values[i] - lowest; });
}

// The start of run number `run`. Each lies at a scattered place in its stride, so that no channel
// is left out.
int64_t RunStart(int64_t run, int64_t length, int64_t stride) {
  constexpr uint64_t kScatter = 2654435761;  // A prime near 2^32 over the golden ratio.
  return run * stride + (run * kScatter) % (stride - length + 1);
}

Status CountInGrid(const Data& data, const Extent& extent, const Executor& executor,
                   std::vector<Histogram>& histograms) {
  const int64_t cells = extent.cells();
  const int copies = cells <= 2048 && data.size >= 16 * cells ? 4 : 1;
  std::vector<int64_t> totals(cells);
  std::mutex mutex;
  const int64_t enough = std::max(kEnoughCounted, kEnoughPerCell * cells);
  const int64_t stride =
      kCountedRun * (data.indexes ? 1 : std::max<int64_t>(data.size / enough, 1));
  const auto count_runs = [&](int64_t first, int64_t last, int) {
    std::vector<uint32_t> counts(copies * cells);
    const auto add = [&](const int32_t* values, const uint16_t* indexes, int count) {
      (copies == 4 ? CountBlock<4> : CountBlock<1>)(values, indexes, count, extent, counts.data());
    };
    PairReader reader(data);
    for (int64_t run = first; run < last; ++run) {
      const int64_t begin = RunStart(run, kCountedRun, stride);
      TE_RETURN_IF_ERROR(reader.ForBlocks(begin, std::min(begin + kCountedRun, data.size), add));
    }
    const std::lock_guard<std::mutex> lock(mutex);
    for (int64_t cell = 0; cell < cells; ++cell) {
      for (int copy = 0; copy < copies; ++copy) totals[cell] += counts[copies * cell + copy];
    }
    return Status();
  };
  TE_RETURN_IF_ERROR(executor.TryRanges((data.size + stride - 1) / stride,
                                        std::max(kTaskSize, 16 * cells) / kCountedRun, count_runs));
  for (int64_t cell = 0; cell < cells; ++cell) {
    if (totals[cell] == 0) continue;
    AddCount(histograms[cell / extent.width()], extent.lowest + cell % extent.width(),
             totals[cell]);
  }
  return {};
}

Status CountBySorting(const Data& data, const Extent& extent, std::vector<Histogram>& histograms) {
  std::vector<int64_t> cells;
  PairReader reader(data);
  const auto add = [&](const int32_t* values, const uint16_t* indexes, int count) {
    for (int i = 0; i < count; ++i) {
      cells.push_back((indexes ? indexes[i] : 0) * extent.width() + values[i] - extent.lowest);
    }
  };
  const int64_t runs = extent.sample_size() / kSampleRun;
  const int64_t stride = std::max<int64_t>(kSampleRun, data.size / runs);
  for (int64_t run = 0; run * stride < data.size; ++run) {
    const int64_t begin = RunStart(run, kSampleRun, stride);
    TE_RETURN_IF_ERROR(reader.ForBlocks(begin, std::min(begin + kSampleRun, data.size), add));
  }
  std::sort(cells.begin(), cells.end());
  for (auto first = cells.begin(); first != cells.end();) {
    const auto end = std::find_if(first, cells.end(), [&](int64_t cell) { return cell != *first; });
    AddCount(histograms[*first / extent.width()], extent.lowest + *first % extent.width(),
             end - first);
    first = end;
  }
  return {};
}

// Small inputs are counted in full either way, so there the choice never shows.
bool SuitsGrid(const Data& data, const Extent& extent) {
  if (extent.cells() <= std::clamp(data.size / kValuesPerCell, kFewCells, kMostCells)) return true;
  // Many tables take a large sample, and a grid of no greater size is quicker.
  return extent.last_table > 0 &&
         extent.cells() <= std::min({data.size, extent.sample_size(), kMaxTotalWidth});
}

}  // namespace

Result<std::string> FitTables(const View& values, const OptionalView& indexes,
                              const Executor& executor) {
  const Data data{values, indexes, NumElements(values.shape)};
  std::vector<Histogram> histograms(1);
  if (data.size > 0) {
    TE_ASSIGN_OR_RETURN(const Extent extent, FindExtent(data, executor));
    histograms.resize(extent.last_table + 1);
    TE_RETURN_IF_ERROR(SuitsGrid(data, extent) ? CountInGrid(data, extent, executor, histograms)
                                               : CountBySorting(data, extent, histograms));
  }
  const auto histogram = [&](int64_t i) -> Result<Histogram> {
    histograms[i].fitted = true;
    return std::move(histograms[i]);
  };
  return BuildTables(histograms.size(), histogram, executor);
}

}  // namespace tf_entropy
