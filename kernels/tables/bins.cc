#include "kernels/tables/bins.h"

#include <algorithm>

#include "kernels/base/byte_io.h"

namespace tf_entropy {
namespace {

// Writes bits from the lowest of each byte up, or with no string only counts them.
class BitWriter {
 public:
  explicit BitWriter(std::string* out) : out_(out) {}

  int64_t size() const { return size_; }

  // The order's low bits are written as they are. The rest go first, as their width in unary and
  // then all but their leading one.
  void Number(uint64_t value, int order) {
    const int width = BitWidth(value >> order);
    Bits(0, width);
    Bits(1, 1);
    Bits(value >> order, std::max(width - 1, 0));
    Bits(value, order);
  }

 private:
  void Bits(uint64_t value, int count) {
    for (int i = 0; out_ != nullptr && i < count; ++i) {
      const int place = (size_ + i) % 8;
      if (place == 0) out_->push_back(0);
      out_->back() |= ((value >> i) & 1) << place;
    }
    size_ += count;
  }

  std::string* out_;
  int64_t size_ = 0;
};

// After a failed read ok() is false.
class BitReader {
 public:
  explicit BitReader(Bytes bytes) : bytes_(bytes) {}

  bool ok() const { return ok_; }
  int64_t left() const { return 8 * bytes_.size() - position_; }

  uint64_t Number(int order) {
    int width = 0;
    while (ok_ && Bits(1) == 0) ok_ &= ++width + order <= 64;
    if (!ok_) return 0;
    const uint64_t rest = width == 0 ? 0 : (uint64_t{1} << (width - 1)) | Bits(width - 1);
    return (rest << order) | Bits(order);
  }

  // A number of order 0 that must be at most `limit`.
  int64_t UpTo(int64_t limit) {
    const uint64_t value = Number(0);
    ok_ &= limit >= 0 && value <= static_cast<uint64_t>(limit);
    return ok_ ? value : 0;
  }

  uint64_t Bits(int count) {
    ok_ &= count <= left();
    uint64_t value = 0;
    for (int i = 0; ok_ && i < count; ++i, ++position_) {
      value |= static_cast<uint64_t>((bytes_[position_ / 8] >> (position_ % 8)) & 1) << i;
    }
    return value;
  }

 private:
  Bytes bytes_;
  int64_t position_ = 0;
  bool ok_ = true;
};

// A column is one number for each of several bins, all of one order. It starts with that order plus
// one, or is a lone 0 if all its numbers are. Counts have no such short form: at a bit or more for
// each bin, a short stream cannot describe a large codebook.
using Column = std::vector<uint64_t>;
enum class Zeros { kFree, kSpelledOut };

int BestOrder(const Column& column) {
  int64_t of_width[65] = {};
  int widest = 0;
  for (uint64_t value : column) {
    ++of_width[BitWidth(value)];
    widest = std::max(widest, BitWidth(value));
  }
  int best = 0;
  int64_t fewest_bits = INT64_MAX;
  for (int order = 0; order <= std::min(widest, 63); ++order) {
    int64_t bits = 2 * BitWidth(order + 1);
    for (int width = 0; width <= widest; ++width) {
      bits += of_width[width] * (order + std::max(2 * (width - order), 1));
    }
    if (bits < fewest_bits) fewest_bits = bits, best = order;
  }
  return best;
}

void WriteColumn(const Column& column, Zeros zeros, BitWriter& out) {
  if (column.empty()) return;
  const auto is_zero = [](uint64_t value) { return value == 0; };
  if (zeros == Zeros::kFree && std::all_of(column.begin(), column.end(), is_zero)) {
    return out.Number(0, 0);
  }
  const int order = BestOrder(column);
  out.Number(order + (zeros == Zeros::kFree), 0);
  for (uint64_t value : column) out.Number(value, order);
}

Column ReadColumn(int64_t size, Zeros zeros, BitReader& in) {
  Column column(size);
  if (size == 0) return column;
  const int order = zeros == Zeros::kFree ? in.UpTo(64) - 1 : in.UpTo(63);
  for (int64_t i = 0; order >= 0 && i < size; ++i) column[i] = in.Number(order);
  return column;
}

// The first place after `before` that a bin of this `high` could take, in units of its size.
uint64_t PlaceAfter(const Bin& before, int high) {
  const int64_t last = before.first + static_cast<int64_t>((uint64_t{1} << before.high) - 1);
  return static_cast<uint64_t>(last >> high) + 1;
}

void WriteTable(const BinTable& table, BitWriter& out) {
  out.Number(table.bins.size(), 0);
  if (table.bins.empty()) return;
  out.Number(table.precision - kMinTablePrecision, 0);
  Column lows, highs, gaps, counts;
  Bin before = {};
  for (const Bin& bin : table.bins) {
    if (&bin == table.bins.data()) {
      out.Number(bin.low, 0);
      out.Number(bin.high - bin.low, 0);
      out.Number(ZigZag(bin.first >> bin.high), 0);
    } else {
      lows.push_back(ZigZag(bin.low - before.low));
      highs.push_back(ZigZag(bin.high - before.high));
      gaps.push_back((bin.first >> bin.high) - PlaceAfter(before, bin.high));
    }
    counts.push_back(ZigZag(bin.count - before.count));
    before = bin;
  }
  for (const Column* column : {&lows, &highs, &gaps}) WriteColumn(*column, Zeros::kFree, out);
  WriteColumn(counts, Zeros::kSpelledOut, out);
}

// False if the table is malformed. Sums wrap, and are checked afterwards.
bool ReadTable(BitReader& in, int key_bits, int64_t most_bins, BinTable& table) {
  const int64_t size = in.UpTo(std::min({most_bins, kMaxTableWidth, in.left()}));
  if (size == 0) return in.ok();
  table.precision += in.UpTo(kMaxTablePrecision - kMinTablePrecision);
  uint64_t low = in.UpTo(key_bits), high = low + in.UpTo(key_bits), count = 0;
  int64_t place = UnZigZag(in.Number(0));
  const Column lows = ReadColumn(size - 1, Zeros::kFree, in);
  const Column highs = ReadColumn(size - 1, Zeros::kFree, in);
  const Column gaps = ReadColumn(size - 1, Zeros::kFree, in);
  const Column counts = ReadColumn(size, Zeros::kSpelledOut, in);
  uint64_t free_slots = uint64_t{1} << table.precision;
  for (int64_t i = 0; i < size; ++i) {
    if (i > 0) {
      low += UnZigZag(lows[i - 1]);
      high += UnZigZag(highs[i - 1]);
    }
    count += UnZigZag(counts[i]);
    if (low > high || high >= static_cast<uint64_t>(key_bits)) return false;
    if (count == 0 || count >= free_slots) return false;
    if (i > 0) {
      const uint64_t earliest = PlaceAfter(table.bins.back(), high);
      place = earliest + gaps[i - 1];
      if (place <= static_cast<int64_t>(earliest - 1)) return false;
    }
    if (const int64_t sign = place >> (key_bits - 1 - high); sign != 0 && sign != -1) return false;
    table.bins.push_back({static_cast<int64_t>(static_cast<uint64_t>(place) << high),
                          static_cast<uint8_t>(low), static_cast<uint8_t>(high),
                          static_cast<uint16_t>(count)});
    free_slots -= count;
  }
  return in.ok();
}

}  // namespace

std::string SerializeBins(const BinTables& tables) {
  std::string serialized;
  BitWriter out(&serialized);
  out.Number(tables.size() - 1, 0);
  int next_index = 0;
  for (const BinTable& table : tables) {
    out.Number(table.index - next_index, 0);
    next_index = table.index + 1;
    WriteTable(table, out);
  }
  return serialized;
}

int64_t DescriptionBits(const BinTable& table) {
  BitWriter counter(nullptr);
  WriteTable(table, counter);
  return counter.size();
}

Result<BinTables> ParseBins(Bytes serialized, int key_bits) {
  BitReader in(serialized);
  BinTables tables(in.UpTo(std::min(kMaxTables - 1, in.left())) + 1);
  int64_t next_index = 0, bins = 0;
  bool sound = true;
  for (BinTable& table : tables) {
    table.index = next_index + in.UpTo(kMaxTables - 1 - next_index);
    next_index = table.index + 1;
    sound = sound && ReadTable(in, key_bits, kMaxBins - bins, table);
    bins += table.bins.size();
  }
  if (sound && in.left() < 8 && in.Bits(in.left()) == 0) return tables;
  return DataLoss("the model that the stream carries is malformed");
}

}  // namespace tf_entropy
