#include "kernels/coders/codebook.h"

#include <algorithm>
#include <type_traits>

#include "kernels/base/checksum.h"
#include "kernels/base/cpu.h"
#include "kernels/base/vector_loop.h"

namespace tf_entropy {
namespace {

constexpr uint16_t kNoTable = 0xFFFF;

int LowOf(uint32_t field) { return field & 0xFF; }
int HighOf(uint32_t field) { return (field >> 8) & 0xFF; }

// Whether the encoder's look-up, which has a place for every key in the span, would be small.
bool KeysCanBeSymbols(const BinTable& table, int64_t spare) {
  const Span<const Bin> bins = table.bins;
  if (bins.empty()) return true;
  const auto has_raw_bits = [](const Bin& bin) { return bin.high > bin.low; };
  if (std::any_of(bins.begin(), bins.end(), has_raw_bits)) return false;
  // The lowest int32 stays free, to stand for the int64 keys that do not fit.
  return bins.front().first > INT32_MIN && bins.back().first <= INT32_MAX &&
         bins.back().first - bins.front().first < 8 * static_cast<int64_t>(bins.size()) + spare;
}

// Linear between powers of two, which is near enough for an estimate.
double RoughLog2(uint32_t count) {
  const int whole = FloorLog2(count);
  return whole - 1 + static_cast<double>(count) / (1 << whole);
}

template <typename Key>
size_t CellOf(const BinGuesses& guesses, Key key) {
  using Bits = std::make_unsigned_t<Key>;
  return (static_cast<Bits>(key >> guesses.key_shift) * static_cast<Bits>(guesses.factor)) >>
         guesses.hash_shift;
}

size_t CellOf(const BinGuesses& guesses, int key_bits, int64_t key) {
  return key_bits == 64 ? CellOf(guesses, key) : CellOf<int32_t>(guesses, key);
}

}  // namespace

Codebook::Codebook(const BinTables& fitted) : index_limit_(fitted.back().index + 1) {
  // Among a few tables, finding bins is slow enough to be worth longer gaps.
  const int64_t spare = fitted.size() > 1 && fitted.size() <= 64 ? 1 << 13 : 64;
  const bool binned = !std::all_of(fitted.begin(), fitted.end(), [&](const BinTable& table) {
    return KeysCanBeSymbols(table, spare);
  });
  if (fitted.size() < static_cast<size_t>(index_limit_))
    table_of_index_.assign(index_limit_, kNoTable);
  std::vector<Table> tables;
  if (binned) bins_.reserve(fitted[0].bins.size() + 1), firsts_.reserve(bins_.capacity());
  for (const BinTable& each : fitted) {
    if (!table_of_index_.empty()) table_of_index_[each.index] = tables.size();
    Table& table = tables.emplace_back(Table{each.precision, 0, 0, {}});
    table.owners.reserve(each.bins.size());
    for (const Bin& bin : each.bins) {
      const double bits = each.precision - RoughLog2(bin.count) + (bin.high - bin.low);
      expected_bits_ += bits * bin.count / (int64_t{1} << each.precision) / fitted.size();
      const auto place = static_cast<uint32_t>(table.owners.size());
      table.owners.push_back({static_cast<int32_t>(binned ? bins_.size() : bin.first), bin.count});
      if (!binned) continue;
      bins_.push_back(
          {static_cast<uint32_t>(bin.first), bin.low | (bin.high << 8) | (place << 16)});
      firsts_.push_back(bin.first);
      widest_ = std::max(widest_, bin.high - bin.low);
      highest_ = std::max<int>(highest_, bin.high);
      narrow_ &= bin.first > INT32_MIN && bin.first <= INT32_MAX && bin.high < 32;
    }
    if (table.owners.empty()) continue;
    table.offset = table.owners.front().value;
    table.width = table.owners.back().value - table.offset + 1;
  }
  if (binned) {
    bins_.push_back({0, 0});
    firsts_.push_back(0);
  }
  tables_ = std::make_shared<const TableSet>(tables, 0, TableSet::kCarried);
}

bool Codebook::Renumber(uint16_t* indexes, int count) const {
  if (table_of_index_.empty()) return true;
  for (int i = 0; i < count; ++i) indexes[i] = table_of_index_[indexes[i]];
  return std::find(indexes, indexes + count, kNoTable) == indexes + count;
}

template <typename Key>
bool Codebook::Holds(int32_t bin, Key key) const {
  const uint32_t field = bins_[bin].field;
  const uint64_t raw_mask = (uint64_t{1} << HighOf(field)) - (uint64_t{1} << LowOf(field));
  return ((key ^ firsts_[bin]) & ~raw_mask) == 0;
}

int32_t Codebook::SearchBin(int table, int64_t key) const {
  int32_t bin = (*tables_)[table].offset, size = (*tables_)[table].width;
  if (size == 0) return no_bin();
  for (; size > 1; size -= size / 2) bin += -int32_t{firsts_[bin + size / 2] <= key} & (size / 2);
  return Holds(bin, key) ? bin : no_bin();
}

// A bin fills a cell for each value of key >> key_shift in it. Narrower bins then share cells, and
// much wider ones would need too many, so the shift is the one that leaves the most slots guessed.
void Codebook::PrepareGuesses(int key_bits, int64_t values) const {
  constexpr int kWidestGuessed = 5, kCellsPerFilled = 8, kMostCellBits = 18, kMostSpanBits = 16;
  const Span<const DecodeEntry> entries = tables_->EntriesOf(0).subspan(1);
  const auto cells_of = [&](int bin, int shift) {
    const int excess = HighOf(bins_[bin].field) - shift;
    return excess > kWidestGuessed ? 0 : 1 << std::max(excess, 0);
  };
  uint64_t highs = 0;
  for (int bin = 0; bin < no_bin(); ++bin) highs |= uint64_t{1} << HighOf(bins_[bin].field);
  int64_t most_guessed = -1, filled = 1;
  for (uint64_t left = highs; left != 0; left &= left - 1) {
    const int shift = CountTrailingZeros(left);
    int64_t guessed = 0, cells = 1, best_in_cell = 0;
    for (int bin = 0; bin < no_bin(); ++bin) {
      if (bin == 0 || (firsts_[bin] >> shift) != (firsts_[bin - 1] >> shift)) best_in_cell = 0;
      if (cells_of(bin, shift) == 0 || entries[bin].count <= best_in_cell) continue;
      guessed += entries[bin].count - std::exchange(best_in_cell, entries[bin].count);
      cells += cells_of(bin, shift);
    }
    if (guessed >= most_guessed) most_guessed = guessed, filled = cells, guesses_.key_shift = shift;
  }
  const int finest = CountTrailingZeros(highs), last = no_bin() - 1;
  const uint64_t span = static_cast<uint64_t>(firsts_[last]) - firsts_[0] +
                        ((uint64_t{1} << HighOf(bins_[last].field)) - 1);
  if (most_guessed < 0.95 * (1 << (*tables_)[0].precision) &&
      BitWidth(span >> finest) <= std::min(kMostSpanBits, CeilLog2(16 * values)))
    return GuessEveryKey(key_bits, finest, BitWidth(span >> finest | 1));
  const int cell_bits = std::min(CeilLog2(kCellsPerFilled * filled), kMostCellBits);
  guesses_.hash_shift = key_bits - cell_bits;
  // Returns about how many slots lost their cells to likelier bins.
  const auto fill = [&](uint64_t factor) {
    guesses_.factor = factor;
    cells_.assign(size_t{1} << cell_bits, kNoTable);
    double lost = 0;
    const auto weight = [&](int bin) {
      return 1.0 * entries[bin].count / cells_of(bin, guesses_.key_shift);
    };
    for (int bin = 0; bin < no_bin(); ++bin) {
      for (int64_t i = 0, size = cells_of(bin, guesses_.key_shift); i < size; ++i) {
        uint16_t& cell =
            cells_[CellOf(guesses_, key_bits, firsts_[bin] + (i << guesses_.key_shift))];
        if (cell != kNoTable) lost += std::min(weight(cell), weight(bin));
        if (cell == kNoTable || weight(bin) > weight(cell)) cell = bin;
      }
    }
    VectorLoop(cells_.size(),
               [all = cells_.data()](int64_t i) { all[i] = all[i] == kNoTable ? 0 : all[i]; });
    return lost;
  };
  // Keeping the low bits suits neighbouring bins, and the golden ratio scattered ones.
  const uint64_t keeps_low_bits = uint64_t{1} << guesses_.hash_shift;
  const double lost = fill(keeps_low_bits);
  if (lost > 1 && fill((kGoldenRatio >> (64 - key_bits)) | 1) > lost) fill(keeps_low_bits);
  guesses_.cells = cells_.data();
}

// For bins of all widths, as the ids of words have. The cells cover their whole span.
void Codebook::GuessEveryKey(int key_bits, int key_shift, int cell_bits) const {
  cells_.assign(size_t{1} << cell_bits, 0);
  guesses_ = {cells_.data(), key_shift, uint64_t{1} << (key_bits - cell_bits),
              key_bits - cell_bits};
  // A bin is aligned, so with the low bits for a hash its cells lie side by side.
  for (int bin = 0; bin < no_bin(); ++bin) {
    uint16_t* const first = &cells_[CellOf(guesses_, key_bits, firsts_[bin])];
    VectorLoop(1 << (HighOf(bins_[bin].field) - key_shift), [=](int64_t i) { first[i] = bin; });
  }
}

int Codebook::StartSearches(const BlockInfo& block, int32_t* symbols, uint32_t* sizes) const {
  uint32_t widest = 1;
  const auto start = [=, tables = &(*tables_)[0], none = no_bin()](int i, int number) {
    const TableSet::Summary& table = tables[number];
    symbols[i] = table.width == 0 ? none : table.offset;
    return sizes[i] = table.width;
  };
  if (block.indexes == nullptr && block.count > 0) {
    widest = std::max(start(0, 0), widest);
    VectorLoop(block.count, [=, first = symbols[0]](int64_t i) { symbols[i] = first; });
    VectorLoop(block.count, [=, size = sizes[0]](int64_t i) { sizes[i] = size; });
  } else {
    for (int i = 0, count = block.count; i < count; ++i)
      widest = std::max(start(i, block.indexes[i]), widest);
  }
  return CeilLog2(widest);
}

template <typename Key>
uint64_t Codebook::FindBins(int64_t values, const BlockInfo& block, const Key* keys,
                            int32_t* symbols, uint32_t* fields) const {
  constexpr int kFewestToGuess = 256;
  const bool searches =
      tables_->size() > 1 || values < std::clamp<int>(8 * no_bin(), kFewestToGuess, kBlockSize / 2);
  if (!searches) std::call_once(guesses_once_, [&] { PrepareGuesses(8 * sizeof(Key), values); });
  const int count = block.count, halvings = searches ? StartSearches(block, symbols, fields) : 0;
  uint64_t raw_bits = 0;
  const auto settle = [&](int i, int32_t bin) {
    symbols[i] = bin;
    fields[i] = bins_[bin].field;
    if (bin != no_bin()) raw_bits |= keys[i] ^ firsts_[bin];
  };
  int done = 0;
  if constexpr (sizeof(Key) == 4) {
    Escapes missed;
    uint8_t* const marks = missed.Reset(done = TE_IF_AVX2(count & -8, 0));
    raw_bits = TE_IF_AVX2(
        searches ? SearchBinsAvx2(bins_.data(), halvings, keys, done, symbols, fields, marks)
                 : GuessBinsAvx2(bins_.data(), guesses_, keys, done, symbols, fields, marks),
        (void(marks), 0u));
    missed.ForEach([&](int i) { settle(i, searches ? no_bin() : SearchBin(0, keys[i])); });
  }
  if (!searches) {
    const BinGuesses guesses = guesses_;
    for (int i = done; i < count; ++i) {
      const int32_t guess = guesses.cells[CellOf(guesses, keys[i])];
      settle(i, TE_LIKELY(Holds(guess, keys[i])) ? guess : SearchBin(0, keys[i]));
    }
    return raw_bits;
  }
  // The searches advance together, so that none waits for memory or ends in a mispredicted branch.
  const int64_t* const firsts = firsts_.data();
  for (int turn = 0; turn < halvings; ++turn) {
    for (int i = done; i < count; ++i) {
      const uint32_t half = fields[i] / 2;
      symbols[i] += -uint32_t{firsts[symbols[i] + half] <= keys[i]} & half;
      fields[i] -= half;
    }
  }
  for (int i = done; i < count; ++i) settle(i, Holds(symbols[i], keys[i]) ? symbols[i] : no_bin());
  return raw_bits;
}

template <typename Key>
void Codebook::OpenBins(const int32_t* symbols, int count, Key* keys, uint32_t* fields) const {
  int done = 0;
  if constexpr (sizeof(Key) == 4) {
    constexpr int kFewestForRegisters = 512;
    if (bins_.size() <= kMostBinsInRegisters && count >= kFewestForRegisters) {
      TE_IF_AVX512(OpenBinsAvx512(bins_.data(), bins_.size(), keys, done = count & -16, fields),
                   void());
    }
    if (done == 0) TE_IF_AVX2(OpenBinsAvx2(bins_.data(), keys, done = count & -8, fields), void());
  }
  for (int i = done; i < count; ++i) {
    fields[i] = bins_[symbols[i]].field;
    keys[i] = firsts_[symbols[i]];
  }
}

template uint64_t Codebook::FindBins(int64_t, const BlockInfo&, const int32_t*, int32_t*,
                                     uint32_t*) const;
template uint64_t Codebook::FindBins(int64_t, const BlockInfo&, const int64_t*, int32_t*,
                                     uint32_t*) const;
template void Codebook::OpenBins(const int32_t*, int, int32_t*, uint32_t*) const;
template void Codebook::OpenBins(const int32_t*, int, int64_t*, uint32_t*) const;

}  // namespace tf_entropy
