#include "kernels/coders/range_cdf.h"

#include <algorithm>
#include <cstring>

#include "kernels/base/platform.h"

namespace tf_entropy {
namespace {

// How many of the `count` steps from values[i] to values[i + 1] go down or, if `flat_too`, not up.
int64_t CountFalls(const int32_t* values, int64_t count, bool flat_too) {
  // A step that does not go up is one that does not go down when taken backwards.
  const int32_t* from = values + flat_too;
  const int32_t* to = values + !flat_too;
  using Elements = VectorOf<int32_t, 4>::Type;
  Elements elements = {};
  int64_t i = 0;
  for (; i + 16 <= count; i += 16) {
    TE_UNROLL(4)
    for (int part = 0; part < 16; part += 4) {
      Elements before, after;
      std::memcpy(&before, from + i + part, sizeof(before));
      std::memcpy(&after, to + i + part, sizeof(after));
      elements -= after < before;
    }
  }
  int64_t falls = int64_t{elements[0]} + elements[1] + elements[2] + elements[3];
  for (; i < count; ++i) falls += to[i] < from[i];
  return flat_too ? count - falls : falls;
}

// Two buckets a symbol leave little to search, but many large tables would not stay in the cache.
int BucketBits(const Cdf& cdf) {
  const int symbol_bits = CeilLog2(cdf.symbols);
  return std::min(cdf.precision, symbol_bits + (symbol_bits < 8));
}

}  // namespace

Result<CdfRules> CdfRules::Create(int64_t precision, int64_t debug_level) {
  TE_RETURN_IF_ERROR(CheckRangePrecision(precision, "precision"));
  if (debug_level != 0 && debug_level != 1) {
    return InvalidArgument("debug_level is ", debug_level, "; it must be 0 or 1");
  }
  return CdfRules{static_cast<int>(precision), debug_level == 1};
}

Status CdfRules::CheckLength(int64_t length, std::string_view name) const {
  if (length >= 2 + strict && length <= kMaxCdfSymbols + 1) return {};
  return InvalidArgument(name, " is ", length, "; a CDF must have from ", 2 + strict, " to ",
                         kMaxCdfSymbols + 1, " entries, one more than it has symbols");
}

Status CdfRules::CheckRows(Span<const int32_t> cdf, const Dims& dims, int64_t start, int64_t rows,
                           int64_t length) const {
  if (rows == 0) return {};
  const int32_t total = 1 << precision;
  const int64_t end = start + rows * length;
  // One flat pass serves rows of any length: sound ones fall only where the next row starts.
  int64_t faults = CountFalls(&cdf[start], end - start - 1, strict);
  for (int64_t row = start; row < end; row += length) {
    const int32_t last = cdf[row + length - 1];
    faults += cdf[row] != 0 || last > total || (strict && last != total);
    if (row + length < end) faults -= cdf[row + length] < last + int64_t{strict};
  }
  if (faults == 0) return {};

  for (int64_t at = start; at < end; ++at) {
    const auto fail = [&](const auto&... rule) {
      return InvalidArgument("cdf", FormatPlace(at, dims), " is ", cdf[at], "; ", rule...);
    };
    const int64_t column = (at - start) % length;
    if (column == 0) {
      if (cdf[at] != 0) return fail("a CDF must start at 0");
    } else if (cdf[at] > total) {
      return fail("a CDF of precision ", precision, " cannot exceed ", total);
    } else if (cdf[at] < cdf[at - 1]) {
      return fail("a CDF cannot fall, and the entry before is ", cdf[at - 1]);
    } else if (strict && cdf[at] == cdf[at - 1]) {
      return fail("with debug_level=1 a CDF must rise at every entry");
    } else if (strict && column == length - 1 && cdf[at] != total) {
      return fail("with debug_level=1 a CDF of precision ", precision, " must end at ", total);
    }
  }
  return {};
}

Status NoSymbolError(int64_t element, const Dims& dims) {
  return DataLoss("encoded holds no valid value for decoded", FormatPlace(element, dims),
                  "; it is damaged, or was written with other tables or another shape");
}

CdfIndex::CdfIndex(Span<const Cdf> tables) {
  int64_t bound_count = 0, bucket_count = 0;
  for (const Cdf& cdf : tables) {
    bound_count += cdf.symbols + 2;
    bucket_count += 1 << BucketBits(cdf);
  }
  bounds_.reset(new int32_t[bound_count]);
  buckets_.reset(new uint16_t[bucket_count]);
  tables_.reserve(tables.size());
  int32_t* bounds = bounds_.get();
  uint16_t* bucket = buckets_.get();
  for (const Cdf cdf : tables) {
    const int bits = BucketBits(cdf);
    Table table = {bounds, bucket, cdf.symbols, bits, 0, 0, 0};
    for (int32_t i = 0; i < cdf.symbols + 2; ++i) {
      bounds[i] = cdf.bounds[std::min(i, cdf.symbols)] << (kPrecision - cdf.precision);
    }
    int32_t symbol = 0;
    for (int32_t start = 0; start < 1 << kPrecision; start += 1 << (kPrecision - bits)) {
      while (symbol + 1 < cdf.symbols && bounds[symbol + 1] <= start) ++symbol;
      *bucket++ = std::min<int32_t>(symbol, UINT16_MAX);
    }
    // A symbol with more than half of the range must cover its middle.
    const int32_t half = bounds[cdf.symbols] / 2;
    const int32_t middle = FindSymbol(bounds, 0, cdf.symbols, half);
    if (bounds[middle + 1] - bounds[middle] > half) {
      table.likely_symbol = middle;
      table.likely_low = bounds[middle];
      table.likely_high = bounds[middle + 1];
    }
    tables_.push_back(table);
    bounds += cdf.symbols + 2;
  }
}

}  // namespace tf_entropy
