#include "kernels/coders/table_set.h"

#include <algorithm>
#include <numeric>

#include "kernels/base/byte_io.h"

namespace tf_entropy {
namespace {

constexpr int64_t kCacheBytes = int64_t{256} << 20;
constexpr size_t kCacheEntries = 128;

uint32_t EscapeCount(const Table& table) {
  return (1u << table.precision) - std::accumulate(table.counts.begin(), table.counts.end(), 0u);
}

}  // namespace

struct TableSet::Encoding {
  explicit Encoding(const std::vector<Table>& all) {
    for (const Table& table : all) {
      tables.push_back({table.offset, static_cast<uint32_t>(table.counts.size()),
                        static_cast<uint32_t>(entries.size()),
                        static_cast<uint32_t>(table.precision)});
      uint32_t start = EscapeCount(table);
      const uint32_t escape = start << 16;
      for (uint32_t count : table.counts) {
        entries.push_back(count == 0 ? escape : start | count << 16);
        start += count;
      }
      entries.push_back(escape);
    }
    lookup = {tables.data(), entries.data()};
  }

  std::vector<EncodeTable> tables;
  std::vector<uint32_t> entries;
  EncodeLookup lookup;
};

struct TableSet::Decoding {
  explicit Decoding(const std::vector<Table>& all) {
    // Where each table's entries begin. Empty tables share one entry and one run of slots.
    std::vector<std::pair<uint32_t, size_t>> runs;
    uint32_t slot_count = 0, empty_table = 0;
    for (const Table& table : all) {
      if (table.counts.empty() && empty_table != 0) {
        tables.push_back(empty_table);
        continue;
      }
      tables.push_back((slot_count + 31) / 32 * 32 + table.precision);
      if (table.counts.empty()) empty_table = tables.back();
      slot_count = tables.back() + (1 << table.precision);
      runs.emplace_back(tables.back(), entries.size());
      AddEntries(table);
    }
    const bool narrow = entries.size() <= 65536;
    narrow ? FillSlots(runs, slot_count, narrow_slots) : FillSlots(runs, slot_count, wide_slots);
    lookup = {tables.data(),
              narrow ? narrow_slots.data() : nullptr,
              narrow ? nullptr : wide_slots.data(),
              entries.data(),
              nullptr,
              0};
    if (all.size() == 1) Pack(all[0]);
  }

  void AddEntries(const Table& table) {
    uint16_t start = EscapeCount(table);
    entries.push_back({0, start, 0});
    for (size_t i = 0; i < table.counts.size(); ++i) {
      if (table.counts[i] == 0) continue;
      entries.push_back({start, table.counts[i], table.offset + static_cast<int32_t>(i)});
      start += table.counts[i];
    }
  }

  template <typename Slot>
  void FillSlots(const std::vector<std::pair<uint32_t, size_t>>& runs, uint32_t slot_count,
                 std::vector<Slot>& slots) {
    slots.resize(slot_count);
    for (auto [table, entry] : runs) {
      Slot* next = &slots[table];
      for (Slot* end = next + (1 << (table & 31)); next != end; ++entry) {
        next = std::fill_n(next, entries[entry].count, entry);
      }
    }
  }

  void Pack(const Table& table) {
    const auto fits = [](const DecodeEntry& entry) { return entry.count < 4096; };
    if (table.counts.size() > 255 || !std::all_of(entries.begin(), entries.end(), fits)) return;
    lookup.packed_base = static_cast<uint32_t>(table.offset) - 1;
    packed.resize(1 << table.precision);
    for (const DecodeEntry entry : entries) {
      const uint32_t symbol = entry.start == 0 ? 0 : entry.value - lookup.packed_base;
      for (uint32_t within = 0; within < entry.count; ++within) {
        packed[entry.start + within] = entry.count | within << 12 | symbol << 24;
      }
    }
    lookup.packed = packed.data();
  }

  std::vector<uint32_t> tables;
  std::vector<uint16_t> narrow_slots;
  std::vector<uint32_t> wide_slots;
  std::vector<DecodeEntry> entries;
  std::vector<uint32_t> packed;
  DecodeLookup lookup;
};

Result<std::shared_ptr<const TableSet>> TableSet::Parse(Bytes serialized) {
  TE_ASSIGN_OR_RETURN(std::vector<Table> tables, ParseTables(serialized));
  return std::make_shared<const TableSet>(serialized, std::move(tables));
}

TableSet::TableSet(Bytes serialized, std::vector<Table> tables)
    : serialized_(serialized.begin(), serialized.end()),
      tables_(std::move(tables)),
      memory_(serialized.size()) {
  for (const Table& table : tables_) memory_ += 16 * table.counts.size() + (6 << table.precision);
}

const EncodeLookup& TableSet::encode_lookup() const {
  std::call_once(encoding_once_, [this] { encoding_ = std::make_shared<Encoding>(tables_); });
  return encoding_->lookup;
}

const DecodeLookup& TableSet::decode_lookup() const {
  std::call_once(decoding_once_, [this] { decoding_ = std::make_shared<Decoding>(tables_); });
  return decoding_->lookup;
}

// Never destroyed: TensorFlow's threads may outlive static destructors.
TableCache& TableCache::Given() {
  static auto* cache = new TableCache;
  return *cache;
}

TableCache& TableCache::Carried() {
  static auto* cache = new TableCache;
  return *cache;
}

std::shared_ptr<const TableSet> TableCache::Find(Bytes serialized) {
  const uint32_t fingerprint = FingerprintOf(serialized);
  const std::lock_guard<std::mutex> lock(mutex_);
  for (auto each = newest_first_.begin(); each != newest_first_.end(); ++each) {
    const TableSet& tables = **each;
    if (tables.fingerprint() == fingerprint && AsText(tables.serialized()) == AsText(serialized)) {
      newest_first_.splice(newest_first_.begin(), newest_first_, each);
      return *each;
    }
  }
  return nullptr;
}

Result<std::shared_ptr<const TableSet>> TableCache::Get(Bytes serialized) {
  if (auto known = Find(serialized)) return known;
  TE_ASSIGN_OR_RETURN(std::shared_ptr<const TableSet> tables, TableSet::Parse(serialized));
  const std::lock_guard<std::mutex> lock(mutex_);
  newest_first_.push_front(tables);
  memory_ += tables->memory();
  // A codec uses a few sets in turn, so that many stay however large they are.
  while (newest_first_.size() > (memory_ > kCacheBytes ? 4 : kCacheEntries)) {
    memory_ -= newest_first_.back()->memory();
    newest_first_.pop_back();
  }
  return tables;
}

}  // namespace tf_entropy
