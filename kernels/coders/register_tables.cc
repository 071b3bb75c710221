#include "kernels/coders/register_tables.h"

#include <algorithm>

#include "kernels/coders/table_set.h"

namespace tf_entropy {
namespace {

// Slots are compared as int16, and a count must fit 16 bits when it is scaled up to precision 16.
bool IsLoneAndNarrow(const TableSet& tables, uint32_t most_entries) {
  return tables.HasByteSymbols() && tables[0].precision < 16 && tables[0].entry_count > 1 &&
         tables[0].entry_count <= most_entries;
}

}  // namespace

bool SmallTable::Fill(const TableSet& tables) {
  if (!IsLoneAndNarrow(tables, kEntries)) return false;
  const Span<const DecodeEntry> entries = tables.EntriesOf(0);
  for (int i = 0; i < kEntries; ++i) {
    const DecodeEntry entry = entries[std::min<int>(i, entries.size() - 1)];
    const int before = i < entries.size() ? entry.start - 1 : INT16_MAX;
    const int group = i / 4, place = i % 4;
    if (place > 0) {
      before_place[place - 1][group] = before;
      before_place[place - 1][4 + group] = before >> 8;
    } else if (group > 0) {
      before_group[group - 1] = before;
    }
    start_low[i] = entry.start;
    start_high[i] = entry.start >> 8;
    count_low[i] = entry.count;
    count_high[i] = entry.count >> 8;
    symbol[i] = tables.ByteSymbol(entry);
  }
  return true;
}

bool TableTree::Fill(const TableSet& tables) {
  if (!IsLoneAndNarrow(tables, kEntries)) return false;
  const Span<const DecodeEntry> entries = tables.EntriesOf(0);
  const auto start_of = [&](int i) {
    return i < entries.size() ? entries[i].start : 1 << tables[0].precision;
  };
  levels = std::max(CeilLog2(entries.size()) - 1, kFewestLevels);
  for (int level = 0; level < levels; ++level) {
    const int half = 1 << (levels - level);
    for (int node = 0; node < (1 << level); ++node) {
      before_right[level][node] = start_of((2 * node + 1) * half) - 1;
    }
  }
  for (int pair = 0; pair < (1 << levels); ++pair) {
    for (int i = 0; i < 3; ++i) starts[i][pair] = start_of(2 * pair + i);
  }
  for (int i = 0; i < entries.size(); ++i) symbol[i] = tables.ByteSymbol(entries[i]);
  return true;
}

bool TableCenters::Fill(const TableSet& tables) {
  if (tables.size() == 1) return false;
  std::fill_n(precision, kNoCenter + 1, kMinTablePrecision);
  std::fill_n(outside, kNoCenter + 1, 256);
  for (int number = 0; number < std::min<int64_t>(tables.size(), kNoCenter); ++number) {
    const TableSet::Summary& table = tables[number];
    const int32_t likeliest = table.likeliest.value;
    if (table.entry_count == 1 || likeliest <= INT16_MIN + kEntries) continue;
    if (likeliest >= INT16_MAX - kEntries) continue;
    const auto count_of = [&](int32_t value) {
      const DecodeEntry entry = tables.EntryOfValue(number, value);
      return entry.start == 0 ? 0 : entry.count;
    };
    int32_t first = likeliest, last = likeliest;
    while (last - first + 1 < kEntries && count_of(first - 1) + count_of(last + 1) > 0) {
      count_of(first - 1) > count_of(last + 1) ? --first : ++last;
    }
    before[0][number] = tables.EntryOfValue(number, first).start - 1;
    for (int i = 0; i < kEntries; ++i) {
      before[i + 1][number] = before[i][number] + (first + i <= last ? count_of(first + i) : 0);
    }
    first_value[number] = first;
    precision[number] = table.precision;
    outside[number] -= (256 * (before[kEntries][number] - before[0][number])) >> table.precision;
  }
  return true;
}

}  // namespace tf_entropy
