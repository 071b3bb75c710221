#ifndef TF_ENTROPY_KERNELS_CODERS_CODEBOOK_H_
#define TF_ENTROPY_KERNELS_CODERS_CODEBOOK_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "kernels/coders/bin_loops.h"
#include "kernels/coders/rans.h"
#include "kernels/tables/bins.h"

namespace tf_entropy {

// What a stream is coded with, prepared for that: tables of symbols, and the keys that the symbols
// stand for. Safe to share between threads.
//
// With given tables, or with bins of one key each that lie close together, a symbol is its key.
// Otherwise the codebook is binned: a symbol is the number of a bin, counted over all the tables.
class Codebook {
 public:
  explicit Codebook(SharedTables tables)
      : tables_(std::move(tables)), index_limit_(tables_->size()) {}
  explicit Codebook(const BinTables& tables);

  const TableSet& tables() const { return *tables_; }
  int64_t memory() const { return tables_->memory() + 128 * bins_.size() + 2 * index_limit_; }

  // One more than the largest index that has a table.
  int index_limit() const { return index_limit_; }
  // Turns indexes below that into numbers of tables. False if one has no table.
  bool Renumber(uint16_t* indexes, int count) const;

  // Escaped keys are stored as their distance from this one: the first of the likeliest symbol's.
  int64_t Anchor(int table) const {
    const DecodeEntry likeliest = (*tables_)[table].likeliest;
    return likeliest.start == 0 ? 0 : binned() ? firsts_[likeliest.value] : likeliest.value;
  }
  // What an average value takes, if the tables are right and used equally. Only for fitted ones.
  double expected_bits() const { return expected_bits_; }

  bool binned() const { return !bins_.empty(); }
  // Whether the keys of all bins fit int32, and leave its lowest to stand for those that do not.
  bool narrow() const { return narrow_; }
  // The most raw bits that a key has from bit `floor` up.
  int MostRawBits(int floor) const { return std::clamp(highest_ - floor, 0, widest_); }

  // The rest is for a binned codebook. Key is int32_t or int64_t, and fields are those of RawPass.

  // It is in no table, so it is escaped, and it has no raw bits.
  int32_t no_bin() const { return bins_.size() - 1; }

  // Finds each key's bin, and returns the union of their raw bits. The chunk has this many values.
  template <typename Key>
  uint64_t FindBins(int64_t values, const BlockInfo& block, const Key* keys, int32_t* symbols,
                    uint32_t* fields) const;
  // Gives each bin's first key. For int32 keys, `keys` must be `symbols`.
  template <typename Key>
  void OpenBins(const int32_t* symbols, int count, Key* keys, uint32_t* fields) const;

 private:
  template <typename Key>
  bool Holds(int32_t bin, Key key) const;
  int32_t SearchBin(int table, int64_t key) const;
  // Writes the first bin and the size of each value's table. Returns how many halvings leave one
  // bin.
  int StartSearches(const BlockInfo& block, int32_t* symbols, uint32_t* sizes) const;
  void PrepareGuesses(int key_bits, int64_t values) const;
  void GuessEveryKey(int key_bits, int key_shift, int cell_bits) const;

  SharedTables tables_;
  int index_limit_;
  std::vector<uint16_t> table_of_index_;  // Empty if every index has a table.
  double expected_bits_ = 0;

  std::vector<PackedBin> bins_;
  std::vector<int64_t> firsts_;
  int widest_ = 0, highest_ = 0;
  bool narrow_ = true;

  mutable std::once_flag guesses_once_;
  mutable std::vector<uint16_t> cells_;
  mutable BinGuesses guesses_ = {};
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_CODEBOOK_H_
