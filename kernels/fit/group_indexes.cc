#include "kernels/fit/group_indexes.h"

#include <algorithm>
#include <numeric>

#include "kernels/base/vector_loop.h"
#include "kernels/fit/classes.h"
#include "kernels/fit/estimates.h"

namespace tf_entropy {
namespace {

// Up to this many tables of small integers are quick as they are.
constexpr size_t kFewTables = 64;
constexpr double kBitsOfSmall = 6;
// The share of the size that the speed is worth.
constexpr double kForSpeed = 0.003;

struct Group {
  int64_t count = 0, sum = 0;  // Of its symbols.
};

Result<std::vector<Group>> SumGroups(const View& residuals, const View& indexes, Split split) {
  std::vector<Group> groups;
  BlockAccess access(residuals);
  uint32_t symbols[kBlockSize];
  const auto add = [&](int64_t begin, const uint16_t* block, int count) {
    groups.resize(std::max<size_t>(groups.size(), RangeOf(block, count).max + 1));
    FindSymbols(access.Read(begin, count), SizeOf(residuals.type), count, split, symbols);
    Group* const all = groups.data();
    for (int first = 0; first < count; first += kGroupSize) {
      // Along a row of one index, each sum would wait for the one before.
      const int end = std::min(first + kGroupSize, count);
      if (block[first] == block[end - 1] &&
          std::equal(block + first + 1, block + end, block + first)) {
        all[block[first]].count += end - first;
        all[block[first]].sum += GroupSignal(symbols + first, end - first);
        continue;
      }
      for (int i = first; i < end; ++i) ++all[block[i]].count, all[block[i]].sum += symbols[i];
    }
  };
  TE_RETURN_IF_ERROR(ForIndexBlocks(indexes, kMaxTables, add));
  return groups;
}

Context ClassesOf(const std::vector<Group>& groups, const View& residuals) {
  // The vector decoders hold the places of 16 tables in registers.
  constexpr int64_t kValuesPerClass = 2048, kClasses = 16;
  const int64_t classes = std::min(residuals.size() / kValuesPerClass, kClasses);
  Context context;
  context.by_index = true, context.place_axis = residuals.shape.size();
  context.place_classes.resize(groups.size());
  std::iota(context.place_classes.begin(), context.place_classes.end(), 0);
  if (static_cast<int64_t>(groups.size()) <= 2 * classes) return context;
  // One that does not occur follows the one before, which is the shortest to describe.
  std::vector<int64_t> signals;
  const Group* last = &groups.back();
  for (const Group& group : groups) {
    if (group.count > 0) last = &group;
    signals.push_back(static_cast<double>(last->sum) / last->count * kGroupSize);
  }
  context.place_classes = ClassesOfPlaces(signals, classes, 1);
  return context;
}

double BitsWith(const BinTable& table, Split split, const View& residuals) {
  std::vector<uint32_t> symbols(residuals.size());
  FindSymbols(residuals.data, SizeOf(residuals.type), symbols.size(), split, symbols.data());
  double bits = 0;
  for (const uint32_t symbol : symbols) {
    const auto is_before = [key = static_cast<int32_t>(symbol)](Bin bin) {
      return bin.first < key;
    };
    const auto bin = std::partition_point(table.bins.begin(), table.bins.end(), is_before);
    const bool has_bin = bin != table.bins.end() && bin->first == static_cast<int32_t>(symbol);
    bits += split.plain_bits + split.RawBitsOf(symbol) + table.precision +
            (has_bin ? -TimesLog2(bin->count) / bin->count : 8);
  }
  return bits;
}

// The first residuals of a few indexes meet both the shared tables and bins of their own.
Result<bool> LosesLittle(const View& residuals, const View& indexes,
                         const std::vector<Group>& groups, const Plan& plan,
                         const BinTables& shared) {
  const int64_t population = residuals.size(), key_size = SizeOf(residuals.type);
  const int64_t size = groups.size();
  std::vector<int> occurring;
  for (int index = 0; index < size; ++index) {
    if (groups[index].count > 0) occurring.push_back(index);
  }
  const int64_t choices = occurring.size(),
                picks = std::min(std::clamp<int64_t>(population >> 12, 8, 32), choices);
  const int64_t taken = std::clamp<int64_t>(population >> 10, 256, 1024);
  std::vector<int16_t> wanted(size);
  for (int64_t pick = 0; pick < picks; ++pick) {
    const int64_t first = pick * choices / picks, end = (pick + 1) * choices / picks;
    const int64_t index = occurring[first + Scattered(pick, end - first)];
    wanted[index] = std::min(taken, groups[index].count);
  }
  std::vector<std::string> kept(size);
  BlockAccess access(residuals);
  TE_RETURN_IF_ERROR(
      ForIndexBlocks(indexes, size, [&](int64_t begin, const uint16_t* block, int count) {
        const auto is_wanted = [left = wanted.data()](uint16_t index) { return left[index] > 0; };
        const uint16_t* const end = block + count;
        for (auto next = block; (next = std::find_if(next, end, is_wanted)) != end; ++next) {
          --wanted[*next];
          kept[*next].append(access.At(begin + (next - block)), key_size);
        }
      }));
  const int64_t shared_bytes = SerializeBins(shared).size() + plan.Serialize(false).size();
  double with_own = 0, with_shared = 8.0 * shared_bytes * picks / choices;
  for (int64_t index = 0; index < size; ++index) {
    if (kept[index].empty()) continue;
    const int64_t count = kept[index].size() / key_size;
    Scratch aligned;
    const View own = View::Dense(residuals.type, aligned.Get<int64_t>(count), {count});
    kept[index].copy(own.data, kept[index].size());
    const FittedBins bins = *FitBins(own, {}, KeyFormat::Of(own.type, {}), {});
    const double weight = 1.0 * groups[index].count / count,
                 described = DescriptionBits(bins.tables[0]);
    with_own += (8 * bins.bytes - described) * weight + described;
    const size_t table = std::min<size_t>(plan.context.place_classes[index], shared.size() - 1);
    with_shared += BitsWith(shared[table], *plan.split, own) * weight;
  }
  return with_shared < (1 + kForSpeed) * with_own;
}

}  // namespace

Result<std::optional<FittedBins>> GroupIndexes(const Subject& subject, const View& residuals,
                                               const Survey& survey, Plan& plan) {
  const std::optional<FittedBins> none;
  Plan grouped = plan;
  grouped.split = survey.BestSplit();
  TE_ASSIGN_OR_RETURN(const auto groups, SumGroups(residuals, *subject.indexes, *grouped.split));
  if (groups.size() <= (survey.bits() < kBitsOfSmall ? kFewTables : 1)) return none;
  grouped.context = ClassesOf(groups, residuals);
  FittedBins bins = FitSymbolTables(subject, residuals, grouped, survey);
  TE_ASSIGN_OR_RETURN(const bool suits,
                      LosesLittle(residuals, *subject.indexes, groups, grouped, bins.tables));
  if (!suits) return none;
  plan = std::move(grouped);
  return std::optional(std::move(bins));
}

}  // namespace tf_entropy
