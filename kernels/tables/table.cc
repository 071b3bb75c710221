#include "kernels/tables/table.h"

#include <algorithm>
#include <limits>

#include "kernels/base/byte_io.h"
#include "kernels/base/checksum.h"

namespace tf_entropy {
namespace {

constexpr uint8_t kMagic = 0xE4;
constexpr uint8_t kVersion = 1;

// Adds up a set of tables as it is written or read.
class Totals {
 public:
  Status Add(int64_t width, int precision) {
    width_ += width;
    slots_ += int64_t{1} << precision;
    if (width_ > kMaxTotalWidth) return TablesTooWide();
    if (slots_ > kMaxTotalSlots) {
      return InvalidArgument("the tables need more than ", kMaxTotalSlots,
                             " look-up slots in all; use fewer wide tables");
    }
    return {};
  }

 private:
  int64_t width_ = 0;
  int64_t slots_ = 0;
};

void AppendTable(const Table& table, std::string& out) {
  AppendFixed(out, table.precision, 1);
  AppendVarint(out, ZigZag(table.offset));
  AppendVarint(out, table.width);
  int64_t next = table.offset;
  const auto skip_to = [&](int64_t value) {
    if (value == next) return;
    AppendVarint(out, 0);
    AppendVarint(out, value - next - 1);
  };
  for (const Table::Owner owner : table.owners) {
    skip_to(owner.value);
    AppendVarint(out, owner.count);
    next = int64_t{owner.value} + 1;
  }
  skip_to(int64_t{table.offset} + table.width);
}

Status Malformed() { return DataLoss("tables are malformed"); }

Result<Table> ReadTable(ByteReader& reader, Totals& totals) {
  const int precision = reader.Fixed(1);
  const int64_t offset = UnZigZag(reader.Varint());
  const int64_t width = reader.Varint();
  if (precision < kMinTablePrecision || precision > kMaxTablePrecision || width > kMaxTableWidth ||
      offset != static_cast<int32_t>(offset) ||
      offset + width - 1 > std::numeric_limits<int32_t>::max()) {
    return Malformed();
  }
  TE_RETURN_IF_ERROR(totals.Add(width, precision));
  Table table{precision, static_cast<int32_t>(offset), static_cast<int32_t>(width), {}};
  int64_t escape = int64_t{1} << precision;
  for (int64_t i = 0; i < width; ++i) {
    const int64_t count = reader.Varint();
    const int64_t more_zeros = count == 0 ? reader.Varint() : 0;
    if (!reader.ok() || count >= escape || more_zeros >= width - i) return Malformed();
    if (count > 0) {
      table.owners.push_back({static_cast<int32_t>(offset + i), static_cast<uint16_t>(count)});
    }
    escape -= count;
    i += more_zeros;
  }
  const bool unused = escape == int64_t{1} << precision;
  if (unused && (width > 0 || precision != kMinTablePrecision)) return Malformed();
  return table;
}

}  // namespace

Status TablesTooWide() {
  return InvalidArgument("the tables span more than ", kMaxTotalWidth, " values in all");
}

Result<std::string> SerializeTables(Span<const Table> tables) {
  if (tables.size() > kMaxTables) {
    return InvalidArgument("there are ", tables.size(), " tables; the limit is ", kMaxTables);
  }
  std::string out = {static_cast<char>(kMagic), kVersion};
  AppendVarint(out, tables.size());
  Totals totals;
  for (const Table& table : tables) {
    TE_RETURN_IF_ERROR(totals.Add(table.width, table.precision));
    AppendTable(table, out);
  }
  AppendFixed(out, Crc32c(out.data(), out.size()), 4);
  return out;
}

Result<std::vector<Table>> ParseTables(Bytes serialized) {
  if (serialized.size() < 7 || serialized[0] != kMagic) {
    return InvalidArgument("tables does not hold the data of a Tables object");
  }
  if (serialized[1] != kVersion) {
    return DataLoss("tables have format version ", serialized[1], ", but this tf-entropy reads ",
                    kVersion, ": they are damaged, or need a newer tf-entropy");
  }
  if (Crc32c(serialized.data(), serialized.size() - 4) != FingerprintOf(serialized)) {
    return DataLoss("tables are damaged: their checksum does not match");
  }
  ByteReader reader(serialized.subspan(2, serialized.size() - 6));
  const int64_t count = reader.Varint();
  if (count > kMaxTables) return Malformed();
  std::vector<Table> tables;
  Totals totals;
  for (int64_t i = 0; i < count; ++i) {
    TE_ASSIGN_OR_RETURN(tables.emplace_back(), ReadTable(reader, totals));
  }
  if (!reader.ok() || !reader.rest().empty()) return Malformed();
  return tables;
}

uint32_t FingerprintOf(Bytes serialized) {
  if (serialized.size() < 4) return 0;
  return ByteReader(serialized.subspan(serialized.size() - 4)).Fixed(4);
}

}  // namespace tf_entropy
