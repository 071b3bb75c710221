#ifndef TF_ENTROPY_KERNELS_CODERS_TABLE_SET_H_
#define TF_ENTROPY_KERNELS_CODERS_TABLE_SET_H_

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "kernels/coders/rans_lanes.h"
#include "kernels/models/table.h"

namespace tf_entropy {

// Parsed tables with their look-ups, each prepared on first use. Safe to share between threads.
class TableSet {
 public:
  static Result<std::shared_ptr<const TableSet>> Parse(Bytes serialized);

  TableSet(Bytes serialized, std::vector<Table> tables);

  int64_t size() const { return tables_.size(); }
  const Table& operator[](int64_t i) const { return tables_[i]; }
  Bytes serialized() const { return serialized_; }
  uint32_t fingerprint() const { return FingerprintOf(serialized_); }
  // At most this many bytes, with both look-ups prepared.
  int64_t memory() const { return memory_; }

  const EncodeLookup& encode_lookup() const;
  const DecodeLookup& decode_lookup() const;

 private:
  struct Encoding;
  struct Decoding;

  std::vector<uint8_t> serialized_;
  std::vector<Table> tables_;
  int64_t memory_;
  mutable std::once_flag encoding_once_, decoding_once_;
  mutable std::shared_ptr<const Encoding> encoding_;
  mutable std::shared_ptr<const Decoding> decoding_;
};

// The table sets used most recently, found by their bytes.
class TableCache {
 public:
  // For the tables that users pass.
  static TableCache& Given();
  // For those that streams carry, so that a batch of them cannot evict the others.
  static TableCache& Carried();

  Result<std::shared_ptr<const TableSet>> Get(Bytes serialized);

 private:
  std::shared_ptr<const TableSet> Find(Bytes serialized);

  std::mutex mutex_;
  std::list<std::shared_ptr<const TableSet>> newest_first_;
  int64_t memory_ = 0;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_TABLE_SET_H_
