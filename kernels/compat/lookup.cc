#include "kernels/compat/lookup.h"

#include <cstdlib>

namespace tf_entropy::compat {
namespace {

// Reads the table that starts at `at`, which is below `end`, and moves `at` past its padding.
Result<LookupTable> ParseTable(Span<const int32_t> lookup, const Dims& dims, int64_t& at,
                               int64_t end) {
  const auto fail = [&](int64_t place, const auto&... rule) {
    return InvalidArgument("lookup", FormatPlace(place, dims), " is ", lookup[place], "; ",
                           rule...);
  };
  const int64_t header = lookup[at];
  if (header == 0 || std::abs(header) > kMaxRangePrecision) {
    return fail(at, "a table must start with its precision, from 1 to 16 or from -1 to -16");
  }
  const int precision = std::abs(header);
  const int32_t total = 1 << precision;
  const int64_t first = ++at;
  if (at == end) return fail(at - 1, "a CDF must follow this header");
  if (lookup[at] != 0) return fail(at, "a CDF must start at 0");
  while (lookup[at] != total) {
    if (++at == end || lookup[at] < lookup[at - 1] || lookup[at] > total) {
      return fail(at - (at == end), "a CDF of precision ", precision, " must reach exactly ", total,
                  " without falling. If the op PmfToQuantizedCdf made it, use "
                  "the pmf_to_quantized_cdf of compat, which fills the total");
    }
  }
  if (at - first > kMaxCdfSymbols) {
    return fail(at, "its CDF has more than ", kMaxCdfSymbols, " symbols");
  }
  const int32_t symbols = at - first;
  while (at < end && lookup[at] == total) ++at;
  return LookupTable{{&lookup[first], symbols, precision}, symbols - (header < 0)};
}

}  // namespace

Status CheckLookupShape(const PartialShape& lookup) {
  if (!lookup) return {};
  if (lookup->size() != 1 && lookup->size() != 2) {
    return InvalidArgument("lookup must be a vector or a matrix, but has shape ",
                           FormatDims(*lookup));
  }
  if (lookup->front() == 0 || lookup->back() == 0) {
    return InvalidArgument("lookup of shape ", FormatDims(*lookup), " holds no table");
  }
  return {};
}

Result<std::vector<LookupTable>> ParseLookup(Span<const int32_t> lookup, const Dims& dims) {
  TE_RETURN_IF_ERROR(CheckLookupShape(dims));
  const bool in_rows = dims.size() == 2;
  std::vector<LookupTable> tables;
  for (int64_t at = 0; at < lookup.size();) {
    const int64_t end = in_rows ? at + dims[1] : lookup.size();
    TE_ASSIGN_OR_RETURN(const LookupTable table, ParseTable(lookup, dims, at, end));
    if (in_rows && at < end) {
      return InvalidArgument("lookup", FormatPlace(at, dims), " is ", lookup[at], "; only ",
                             1 << table.precision, " may pad a row after its CDF");
    }
    tables.push_back(table);
  }
  return tables;
}

}  // namespace tf_entropy::compat
