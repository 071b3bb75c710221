#include "kernels/coders/table_set.h"

#include <algorithm>

namespace tf_entropy {
namespace {

// Searching for a value takes about as long as filling this many places of a look-up.
constexpr int64_t kPlacesPerSearch = 64;
// A carried look-up may have this many places, and one more for every two values.
constexpr int64_t kFreePlaces = 1 << 21;

// The last entry that passes, given that they pass up to some point. The first is never asked.
template <typename Passes>
const DecodeEntry& LastThat(Span<const DecodeEntry> entries, Passes passes) {
  const DecodeEntry* last = entries.data();
  for (int64_t size = entries.size(); size > 1; size -= size / 2) {
    last += -int64_t{passes(last[size / 2])} & (size / 2);
  }
  return *last;
}

}  // namespace

struct TableSet::Encoding {
  explicit Encoding(const TableSet& set) {
    const std::optional<IntegerRange> common = set.CommonRange();
    entries.reserve(set.encode_places_);
    for (int64_t number = 0; number < set.size(); ++number) {
      const Summary& table = set[number];
      const Span<const DecodeEntry> owners = set.EntriesOf(number);
      const int32_t offset = common ? common->low : table.offset;
      const uint32_t width = common ? common->high + 1 - common->low : table.width;
      const auto first = static_cast<uint32_t>(entries.size());
      tables.push_back({offset, width, first, static_cast<uint32_t>(table.precision)});
      entries.resize(first + width + 1, uint32_t{owners[0].count} << 16);
      for (const DecodeEntry owner : owners.subspan(1)) {
        entries[first + (owner.value - offset)] = owner.start | (uint32_t{owner.count} << 16);
      }
      if (common) even.precisions[number / 8] |= (table.precision - 1u) << (number % 8 * 4);
    }
    if (set.HasByteSymbols()) {
      std::fill_n(by_byte, 256, entries.back());
      for (int i = 0; i < set[0].width; ++i) by_byte[(set[0].offset + i) & 0xFF] = entries[i];
    }
    lookup = {tables.data(), entries.data(), centers.Fill(set) ? &centers : nullptr,
              common ? &even : nullptr, set.HasByteSymbols() ? by_byte : nullptr};
  }

  std::vector<EncodeTable> tables;
  std::vector<uint32_t> entries;
  TableCenters centers = {};
  EvenTables even = {};
  uint32_t by_byte[256];
  EncodeLookup lookup;
};

struct TableSet::Decoding {
  explicit Decoding(const TableSet& set) {
    lookup.entries = set.entries_.data();
    if (set.HasByteSymbols()) lookup.symbol_base = set.symbol_base();
    if (set.HasByteSymbols() && set[0].likeliest.count < 4096 && set.entries_[0].count < 4096) {
      Pack(set);
    } else if (set.entries_.size() <= 1 << 16) {
      lookup.narrow_slots = FillSlots(set, narrow_slots);
    } else {
      lookup.wide_slots = FillSlots(set, wide_slots);
    }
    if (set.HasGuesses()) Guess(set);
    lookup.table_count = tables.size();
    tables.resize(std::max(lookup.table_count, kFewTables));
    lookup.tables = tables.data();
    if (small.Fill(set)) lookup.small = &small;
    if (tree.Fill(set)) lookup.tree = &tree;
    if (centers.Fill(set)) lookup.centers = &centers;
  }

  template <typename Slot>
  const Slot* FillSlots(const TableSet& set, std::vector<Slot>& slots) {
    slots.reserve(set.total_slots_ + 32 * set.size());
    uint32_t empty_table = 0;  // All share one run of slots.
    for (int64_t number = 0; number < set.size(); ++number) {
      const Summary& table = set[number];
      if (table.entry_count == 1 && empty_table != 0) {
        tables.push_back(empty_table);
        continue;
      }
      slots.resize(slots.size() + (table.precision - slots.size()) % 32);
      tables.push_back(slots.size());
      if (table.entry_count == 1) empty_table = slots.size();
      for (uint32_t i = table.first_entry; i < table.first_entry + table.entry_count; ++i) {
        slots.insert(slots.end(), set.entries_[i].count, i);
      }
    }
    return slots.data();
  }

  void Guess(const TableSet& set) {
    guesses.reserve(set.size() << kStretchBits);
    for (const Summary& table : set.tables_) {
      const DecodeEntry* entry = &set.entries_[table.first_entry];
      for (int step = 1 << (table.precision - kStretchBits), slot = step / 2;
           slot < 1 << table.precision; slot += step) {
        while (entry->start + entry->count <= slot) ++entry;
        guesses.push_back(*entry);
      }
    }
    lookup.guesses = guesses.data();
  }

  void Pack(const TableSet& set) {
    const Span<const DecodeEntry> entries = set.EntriesOf(0);
    // Each entry writes whole groups, over which the next one writes.
    constexpr uint32_t kGroup = 8;
    uint32_t* const slots = packed.Get<uint32_t>(set.total_slots_ + kGroup);
    for (const DecodeEntry entry : entries) {
      uint32_t* group = slots + entry.start;
      uint32_t first = entry.count | (uint32_t{set.ByteSymbol(entry)} << 24);
      for (int left = entry.count; left > 0;
           left -= kGroup, group += kGroup, first += kGroup << 12) {
        for (uint32_t i = 0; i < kGroup; ++i) group[i] = first + (i << 12);
      }
    }
    lookup.packed = slots;
    tables = {static_cast<uint32_t>(set[0].precision)};
  }

  std::vector<uint32_t> tables;
  std::vector<uint16_t> narrow_slots;
  std::vector<uint32_t> wide_slots;
  std::vector<DecodeEntry> guesses;
  Scratch packed;
  SmallTable small = {};
  TableTree tree = {};
  TableCenters centers = {};
  DecodeLookup lookup = {};
};

Result<SharedTables> TableSet::Parse(Bytes serialized, Origin origin) {
  TE_ASSIGN_OR_RETURN(const std::vector<Table> tables, ParseTables(serialized));
  return std::make_shared<const TableSet>(tables, FingerprintOf(serialized), origin);
}

TableSet::TableSet(Span<const Table> tables, uint32_t fingerprint, Origin origin)
    : fingerprint_(fingerprint), origin_(origin) {
  tables_.reserve(tables.size());
  if (!tables.empty()) entries_.reserve(tables[0].owners.size() + 1);
  bool has_empty_table = false;
  for (const Table& table : tables) {
    uint32_t start = 1 << table.precision;
    for (const Table::Owner owner : table.owners) start -= owner.count;
    const auto first_entry = static_cast<uint32_t>(entries_.size());
    DecodeEntry likeliest = entries_.emplace_back(DecodeEntry{0, static_cast<uint16_t>(start), 0});
    for (const Table::Owner owner : table.owners) {
      entries_.push_back({static_cast<uint16_t>(start), owner.count, owner.value});
      if (likeliest.start == 0 || owner.count > likeliest.count) likeliest = entries_.back();
      start += owner.count;
    }
    tables_.push_back({table.precision, table.offset, table.width, first_entry,
                       static_cast<uint32_t>(table.owners.size() + 1), likeliest});
    encode_places_ += table.width;
    if (!table.owners.empty() || !std::exchange(has_empty_table, true)) total_slots_ += start;
  }
  encode_places_ += size();
  if (const std::optional<IntegerRange> common = CommonRange())
    encode_places_ = size() * (common->high + 2 - common->low);
}

std::optional<IntegerRange> TableSet::CommonRange() const {
  constexpr int64_t kMostWidth = 1 << 12, kMostPadding = 16;
  if (size() == 1 || size() > EvenTables::kMost) return std::nullopt;
  IntegerRange range = {INT32_MAX, INT32_MIN};
  int64_t places = 0;
  for (const Summary& table : tables_) {
    places += table.width + 1;
    if (table.width == 0) continue;
    range.low = std::min<int64_t>(range.low, table.offset);
    range.high = std::max(range.high, int64_t{table.offset} + table.width - 1);
  }
  const int64_t width = range.high + 1 - range.low;
  const bool pays = width > 0 && width <= kMostWidth && size() * width <= kMostPadding * places;
  return pays ? std::optional(range) : std::nullopt;
}

const DecodeEntry& TableSet::EntryOfValue(int64_t table, int32_t value) const {
  const Span<const DecodeEntry> entries = EntriesOf(table);
  const DecodeEntry& found =
      LastThat(entries, [=](DecodeEntry each) { return each.value <= value; });
  return found.value == value ? found : entries[0];
}

const DecodeEntry& TableSet::EntryOfSlot(int64_t table, uint32_t slot) const {
  return LastThat(EntriesOf(table), [=](DecodeEntry each) { return each.start <= slot; });
}

template <typename Prepared>
const Prepared* TableSet::Prepare(Lazy<Prepared>& lazy, int64_t size, int64_t values) const {
  if (const Prepared* ready = lazy.ready.load(std::memory_order_acquire)) return ready;
  const int64_t so_far = lazy.values += std::min(values, 2 * kMaxTotalSlots);
  if (size / kPlacesPerSearch > so_far || size > kMaxTotalSlots) return nullptr;
  if (origin_ == kCarried && size > kFreePlaces + so_far / 2) return nullptr;
  const std::lock_guard<std::mutex> lock(lazy.mutex);
  if (lazy.owned == nullptr) lazy.owned = std::make_shared<Prepared>(*this);
  return lazy.ready = lazy.owned.get();
}

int TableSet::RoughCost(int64_t table, int32_t value) const {
  const uint32_t count = EntryOfValue(table, value).count;
  // The logarithm, linear between powers of two, rounded so that a near-certain value is free.
  const int whole = FloorLog2(count);
  return 256 * (tables_[table].precision - whole + 1) - ((256 * count + (1 << whole) - 1) >> whole);
}

const EncodeLookup* TableSet::encode_lookup(int64_t values) const {
  const Encoding* encoding = Prepare(encoding_, encode_places_, values);
  return encoding ? &encoding->lookup : nullptr;
}

const DecodeLookup* TableSet::decode_lookup(int64_t values) const {
  const Decoding* decoding = Prepare(decoding_, total_slots_, values);
  return decoding ? &decoding->lookup : nullptr;
}

}  // namespace tf_entropy
