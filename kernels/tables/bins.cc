#include "kernels/tables/bins.h"

#include <algorithm>

#include "kernels/base/bit_io.h"
#include "kernels/base/byte_io.h"

namespace tf_entropy {
namespace {

// The first place after `before` that a bin of this `high` could take, in units of its size.
uint64_t PlaceAfter(const Bin& before, int high) {
  const int64_t last = before.first + static_cast<int64_t>((uint64_t{1} << before.high) - 1);
  return static_cast<uint64_t>(last >> high) + 1;
}

void WriteTable(const BinTable& table, BitWriter& out) {
  out.Number(table.bins.size(), 0);
  if (table.bins.empty()) return;
  out.Number(table.precision - kMinTablePrecision, 0);
  const Bin& first = table.bins[0];
  out.Number(first.low, 0);
  out.Number(first.high - first.low, 0);
  out.Number(ZigZag(first.first >> first.high), 0);
  Column column;
  column.reserve(table.bins.size());
  const auto write_steps = [&](Zeros zeros, auto step) {
    for (size_t i = 1; i < table.bins.size(); ++i)
      column.push_back(step(table.bins[i - 1], table.bins[i]));
    WriteColumn(column, zeros, out);
    column.clear();
  };
  write_steps(Zeros::kFree, [](Bin before, Bin bin) { return ZigZag(bin.low - before.low); });
  write_steps(Zeros::kFree, [](Bin before, Bin bin) { return ZigZag(bin.high - before.high); });
  write_steps(Zeros::kFree, [](Bin before, Bin bin) {
    return (bin.first >> bin.high) - PlaceAfter(before, bin.high);
  });
  column.push_back(ZigZag(first.count));
  write_steps(Zeros::kSpelledOut,
              [](Bin before, Bin bin) { return ZigZag(bin.count - before.count); });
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
  table.bins.reserve(size);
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
