#include "kernels/fit/fit_bins.h"

#include <numeric>

#include "kernels/base/vector_loop.h"

namespace tf_entropy {
namespace {

BinChoice FitTable(const View& values, const KeyFormat& format, int64_t tables) {
  const int key_bits = 8 * SizeOf(format.key_type());
  const Census pilot = CountPilot(values, format);
  if (pilot.counted == pilot.population) return ChooseBins(pilot, key_bits, tables);
  const std::optional<Census> sample = CountSample(values, format, UsefulGrain(pilot, key_bits));
  const BinChoice choice = ChooseBins(sample ? *sample : pilot, key_bits, tables);
  if (!WorthCountingAll(sample && sample->grain == 0 ? *sample : pilot, key_bits, choice)) {
    return choice;
  }
  const std::optional<Census> all =
      CountAll(values, format, MostKeysToCount(values.size(), choice));
  // Even if it promises more bits: a sample that was lucky promises too few.
  return all ? ChooseBins(*all, key_bits, tables) : choice;
}

// A copy of the values in which those of each index lie together.
class Groups {
 public:
  Status Fill(const View& values, const View& indexes) {
    type_ = values.type;
    TE_RETURN_IF_ERROR(
        ForIndexBlocks(indexes, kMaxTables, [&](int64_t, const uint16_t* block, int count) {
          starts_.resize(std::max<size_t>(starts_.size(), RangeOf(block, count).max + 2));
          int64_t* const counts = &starts_[1];
          for (int i = 0; i < count; ++i) ++counts[block[i]];
        }));
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    std::vector<int64_t> next = starts_;
    BlockAccess access(values);
    return VisitSize(SizeOf(type_), [&](auto zero) {
      using Element = decltype(zero);
      Element* grouped = memory_.Get<Element>(values.size());
      data_ = reinterpret_cast<char*>(grouped);
      return ForIndexBlocks(indexes, size(), [&](int64_t begin, const uint16_t* block, int count) {
        const auto* elements = static_cast<const Element*>(access.Read(begin, count));
        int64_t* const places = next.data();
        Element* const to = grouped;
        for (int i = 0; i < count; ++i) to[places[block[i]]++] = elements[i];
      });
    });
  }

  int size() const { return starts_.size() - 1; }
  int64_t CountOf(int index) const { return starts_[index + 1] - starts_[index]; }
  View operator[](int index) const {
    return View::Dense(type_, data_ + starts_[index] * SizeOf(type_), {CountOf(index)});
  }

 private:
  DType type_;
  std::vector<int64_t> starts_;
  Scratch memory_;
  char* data_;
};

}  // namespace

Result<FittedBins> FitBins(const View& values, const OptionalView& indexes, const KeyFormat& format,
                           const Executor& executor) {
  if (!indexes) {
    return FittedBins::Of(FitTable(values, format, 1), values.size());
  }
  Groups groups;
  TE_RETURN_IF_ERROR(groups.Fill(values, *indexes));
  BinTables tables;
  for (int index = 0; index < groups.size(); ++index) {
    if (groups.CountOf(index) > 0) tables.emplace_back().index = index;
  }
  std::vector<double> bits(tables.size());
  executor.ForEach(tables.size(), [&](int64_t i, int) {
    const int index = tables[i].index;
    BinChoice choice = FitTable(groups[index], format, tables.size());
    tables[i] = {index, choice.table.precision, std::move(choice.table.bins)};
    bits[i] = std::min(choice.bits, 8.0 * (SizeOf(format.key_type()) + 1)) * groups.CountOf(index);
  });
  return FittedBins{std::move(tables), std::accumulate(bits.begin(), bits.end(), 0.0) / 8};
}

}  // namespace tf_entropy
