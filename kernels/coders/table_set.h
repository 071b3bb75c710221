#ifndef TF_ENTROPY_KERNELS_CODERS_TABLE_SET_H_
#define TF_ENTROPY_KERNELS_CODERS_TABLE_SET_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "kernels/coders/rans_lanes.h"
#include "kernels/tables/table.h"
#include "kernels/tensor/blocks.h"

namespace tf_entropy {

// Tables in a form that can be searched, and that is as large as their description. Look-ups are
// far faster but can be far larger, so each is prepared only once enough values have been coded to
// pay for it. Safe to share between threads.
class TableSet {
 public:
  // Tables that a stream carries may come from anyone, so their look-ups must also stay small
  // beside the values.
  enum Origin { kGiven, kCarried };

  struct Summary {
    int precision;
    int32_t offset, width;  // As in Table.
    uint32_t first_entry, entry_count;
    // The first of the values with the most slots, or else the escape.
    DecodeEntry likeliest;
  };

  static Result<std::shared_ptr<const TableSet>> Parse(Bytes serialized, Origin origin = kGiven);

  TableSet(Span<const Table> tables, uint32_t fingerprint, Origin origin);

  int64_t size() const { return tables_.size(); }
  const Summary& operator[](int64_t table) const { return tables_[table]; }
  uint32_t fingerprint() const { return fingerprint_; }
  // At most this many bytes, with both look-ups prepared.
  int64_t memory() const { return 16 * entries_.size() + 4 * encode_places_ + 6 * total_slots_; }

  // The escape's, and then the values' in rising order.
  Span<const DecodeEntry> EntriesOf(int64_t table) const {
    return {&entries_[tables_[table].first_entry], tables_[table].entry_count};
  }
  // The escape's if the value has no slots.
  const DecodeEntry& EntryOfValue(int64_t table, int32_t value) const;
  // In 1/256 bit, without an escape's bytes.
  int RoughCost(int64_t table, int32_t value) const;
  const DecodeEntry& EntryOfSlot(int64_t table, uint32_t slot) const;

  // Whether there is one table, whose entries have symbols of a byte. See DecodeLookup.
  bool HasByteSymbols() const { return size() == 1 && tables_[0].width <= UINT8_MAX; }
  uint32_t symbol_base() const { return static_cast<uint32_t>(tables_[0].offset) - 1; }
  uint8_t ByteSymbol(DecodeEntry entry) const {
    return entry.start == 0 ? 0 : entry.value - symbol_base();
  }

  // For coding this many more values. Null while searching is the cheaper way.
  const EncodeLookup* encode_lookup(int64_t values) const;
  const DecodeLookup* decode_lookup(int64_t values) const;

 private:
  struct Encoding;
  struct Decoding;

  template <typename Prepared>
  struct Lazy {
    std::atomic<int64_t> values{0};
    std::atomic<const Prepared*> ready{nullptr};
    std::mutex mutex;
    std::shared_ptr<const Prepared> owned;
  };

  template <typename Prepared>
  const Prepared* Prepare(Lazy<Prepared>& lazy, int64_t size, int64_t values) const;

  // Guesses serve many short messages with the same tables, as only given tables have. Empty tables
  // share their slots, so the guesses of many such would outgrow memory().
  bool HasGuesses() const {
    return origin_ == kGiven && size() > 1 && size() <= total_slots_ >> kMinTablePrecision;
  }
  // That of the values of all the tables, if it pays to pad them to it. See EvenTables.
  std::optional<IntegerRange> CommonRange() const;

  std::vector<Summary> tables_;
  std::vector<DecodeEntry> entries_;
  uint32_t fingerprint_;
  Origin origin_;
  int64_t encode_places_ = 0, total_slots_ = 0;
  mutable Lazy<Encoding> encoding_;
  mutable Lazy<Decoding> decoding_;
};

using SharedTables = std::shared_ptr<const TableSet>;

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_TABLE_SET_H_
