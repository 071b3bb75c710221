// A coding table, and the stored form of a list of them (docs/spec/streams.md).

#ifndef TF_ENTROPY_KERNELS_TABLES_TABLE_H_
#define TF_ENTROPY_KERNELS_TABLES_TABLE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/base/span.h"
#include "kernels/base/status.h"

namespace tf_entropy {

// From 12 bits up, a float32 division finds the encoder's quotient to within one.
inline constexpr int kMinTablePrecision = 12;
inline constexpr int kMaxTablePrecision = 16;
inline constexpr int64_t kMaxTableWidth = 65535;
inline constexpr int64_t kMaxTables = 32768;
// Over all the tables of a set. These bound the memory that its look-ups take.
inline constexpr int64_t kMaxTotalWidth = int64_t{1} << 24;
inline constexpr int64_t kMaxTotalSlots = int64_t{1} << 28;

// Values own the 2^precision slots in proportion to their probabilities. The escape owns the rest,
// at least one, and stands for every value that owns none.
struct Table {
  struct Owner {
    int32_t value;
    uint16_t count;  // Not zero.
  };

  int precision = kMinTablePrecision;
  // The owners lie among the `width` values from `offset` up, in rising order.
  int32_t offset = 0;
  int32_t width = 0;
  std::vector<Owner> owners;
};

// The error past kMaxTotalWidth.
Status TablesTooWide();

// Fails past the limits above.
Result<std::string> SerializeTables(Span<const Table> tables);

Result<std::vector<Table>> ParseTables(Bytes serialized);

// The checksum that ends serialized tables, or 0 if they are too short to have one.
uint32_t FingerprintOf(Bytes serialized);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_TABLES_TABLE_H_
