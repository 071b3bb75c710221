// The codebook that a stream fits and carries, and its stored form (docs/spec/streams.md).
//
// A key splits into a bin, which is entropy-coded, and some bits that are stored as they are. That
// one idea serves every kind of data. Bins of one key make a histogram, or a dictionary if they lie
// far apart. Wide bins follow a smooth density of any scale, and for floats they come out as the
// exponent and the leading bits of the fraction.

#ifndef TF_ENTROPY_KERNELS_TABLES_BINS_H_
#define TF_ENTROPY_KERNELS_TABLES_BINS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/base/small_vector.h"
#include "kernels/tables/table.h"

namespace tf_entropy {

// Over all the tables of a codebook.
inline constexpr int64_t kMaxBins = int64_t{1} << 24;

// The keys that equal `first` but for their bits from `low` up to, and not including, `high`. The
// bits of `first` below `high` are zero, and `high` leaves out the sign.
struct Bin {
  bool operator==(const Bin& other) const {
    return first == other.first && low == other.low && high == other.high && count == other.count;
  }

  int64_t first;
  uint8_t low, high;
  uint16_t count;  // Its slots, as in a Table.
};

struct BinTable {
  bool operator==(const BinTable& other) const {
    return bins == other.bins && index == other.index && precision == other.precision;
  }

  int index = 0;  // Which values it is for.
  int precision = kMinTablePrecision;
  SmallVector<Bin, 2> bins;  // Rising. A key in none of them is escaped.
};

// By rising index. There is at least one.
using BinTables = std::vector<BinTable>;

std::string SerializeBins(const BinTables& tables);

// How many bits one table adds to that.
int64_t DescriptionBits(const BinTable& table);

// `key_bits` is 32 or 64.
Result<BinTables> ParseBins(Bytes serialized, int key_bits);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TABLES_BINS_H_
