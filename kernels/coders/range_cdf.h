// The range coder's tables: checking them, and finding the symbol that a stream points at.

#ifndef TF_ENTROPY_KERNELS_CODERS_RANGE_CDF_H_
#define TF_ENTROPY_KERNELS_CODERS_RANGE_CDF_H_

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "kernels/base/platform.h"
#include "kernels/base/span.h"
#include "kernels/base/status.h"
#include "kernels/coders/range_coder.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy {

inline constexpr int64_t kMaxCdfSymbols = 1 << 30;

// A view of one table. Symbol s has the interval from bounds[s] to bounds[s + 1].
struct Cdf {
  const int32_t* bounds;
  int32_t symbols;
  int precision;
};

// Every CDF starts at 0, never falls and stays within 2^precision, or it could decode to other
// symbols than were coded. A strict one also has two symbols or more, rises at each, and ends at
// 2^precision.
struct CdfRules {
  int precision;
  bool strict;

  static Result<CdfRules> Create(int64_t precision, int64_t debug_level);

  // Checks the number of entries in a CDF, called `name` in errors.
  Status CheckLength(int64_t length, std::string_view name) const;

  // Checks `rows` CDFs of `length` entries each, from element `start` of the tensor `cdf`.
  Status CheckRows(Span<const int32_t> cdf, const Dims& dims, int64_t start, int64_t rows,
                   int64_t length) const;
};

// What decoding returns where the stream points past the end of a CDF, as no encoder's does.
inline constexpr int32_t kNoSymbol = -1;

Status NoSymbolError(int64_t element, const Dims& dims);

// The last of `count` symbols from `first` whose interval starts at or below `target`.
TE_INLINE int32_t FindSymbol(const int32_t* bounds, int32_t first, int32_t count, int32_t target) {
  while (count > 1) {
    const int32_t half = count / 2;
    first += bounds[first + half] <= target ? half : 0;
    count -= half;
  }
  return first;
}

// Whether FindSymbol gives `symbol` for its whole interval, as it does in every sound table. This
// proves a symbol safe to code from a few entries, whatever the others hold.
TE_INLINE bool IsFoundAgain(const Cdf& cdf, int32_t symbol) {
  const int32_t low = cdf.bounds[symbol], high = cdf.bounds[symbol + 1];
  bool found = low >= 0 && high <= (1 << cdf.precision);
  for (int32_t first = 0, count = cdf.symbols; count > 1; count -= count / 2) {
    const int32_t probe = first + count / 2;
    const int32_t is_before = (probe - symbol - 1) >> 31;  // A mask, as a branch would mispredict.
    found &= (cdf.bounds[probe] ^ is_before) >= ((~low & is_before) | (high & ~is_before));
    first += (count / 2) & is_before;
  }
  return found;
}

// Starts loading what IsFoundAgain will read. `symbol` may be out of range.
TE_INLINE void PrefetchPathTo(const Cdf& cdf, int32_t symbol) {
  int32_t first = 0, count = cdf.symbols;
  for (; count > 16; count -= count / 2) {
    Prefetch(cdf.bounds + first + count / 2);
    const int32_t is_before = (first + count / 2 - symbol - 1) >> 31;
    first += (count / 2) & is_before;
  }
  Prefetch(cdf.bounds + first);
  Prefetch(cdf.bounds + first + count);
}

// Decodes by bisection, for a table that is used too seldom to repay a CdfIndex. Safe even on one
// that has not been checked.
TE_INLINE int32_t DecodeSymbol(RangeDecoder& decoder, const Cdf& cdf) {
  const int32_t target = decoder.Peek(cdf.precision);
  const int32_t symbol = FindSymbol(cdf.bounds, 0, cdf.symbols, target);
  const uint32_t low = cdf.bounds[symbol], high = cdf.bounds[symbol + 1];
  if (uint32_t(target) < low || uint32_t(target) >= high || high > (1u << cdf.precision)) {
    return kNoSymbol;
  }
  decoder.Skip(low, high, cdf.precision);
  return symbol;
}

// Decodes in nearly constant time. Its size, and the time to build it, are linear in the tables'.
class CdfIndex {
 public:
  // The tables must have been checked.
  explicit CdfIndex(Span<const Cdf> tables);

  TE_INLINE int32_t Decode(RangeDecoder& decoder, int64_t table_number) const {
    const Table& table = tables_[table_number];
    // The first test needs nothing of the stream, so a wrong guess at it costs little.
    if (table.likely_high != 0 && decoder.IsNext(table.likely_low, table.likely_high, kPrecision)) {
      decoder.Skip(table.likely_low, table.likely_high, kPrecision);
      return table.likely_symbol;
    }
    // These too start while earlier symbols are still being decoded.
    Prefetch(table.buckets);
    Prefetch(table.buckets, 64);
    Prefetch(table.bounds + table.symbols / 2u);
    const int32_t first = table.buckets[decoder.PeekEarly(table.bucket_bits)];
    const int which = decoder.SkipEither(table.bounds + first, kPrecision);
    if (TE_LIKELY(which >= 0)) return first + which;
    return DecodeSymbol(decoder, {table.bounds, table.symbols, kPrecision});
  }

 private:
  // All bounds are scaled to this precision, which leaves every interval of the range as it is.
  static constexpr int kPrecision = kMaxRangePrecision;

  struct Table {
    // The last bound stands twice, so that every symbol is the first of a pair.
    const int32_t* bounds;
    // For each equal part of the range, a symbol that starts no later than the part does.
    const uint16_t* buckets;
    int32_t symbols;
    int bucket_bits;
    // A symbol likely enough to try before dividing; all 0 if there is none.
    int32_t likely_symbol;
    int32_t likely_low;
    int32_t likely_high;
  };

  std::vector<Table> tables_;
  std::unique_ptr<int32_t[]> bounds_;
  std::unique_ptr<uint16_t[]> buckets_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_RANGE_CDF_H_
