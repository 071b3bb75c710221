#include <vector>

#include "kernels/base/byte_io.h"
#include "kernels/base/platform.h"
#include "kernels/fit/fit_tables.h"
#include "kernels/tables/build_tables.h"
#include "lite/c/arguments.h"

using namespace tf_entropy;
using namespace tf_entropy::lite;

namespace {

Result<te_tables> Prepared(Result<std::string> stored) {
  TE_RETURN_IF_ERROR(stored.status());
  TE_ASSIGN_OR_RETURN(SharedTables set, TableSet::Parse(AsBytes(*stored)));
  return te_tables{std::move(set), std::move(*stored)};
}

Result<std::vector<int64_t>> RowSplits(Span<const int64_t> lengths) {
  std::vector<int64_t> splits(lengths.size() + 1);
  for (int64_t row = 0; row < lengths.size(); ++row) {
    if (lengths[row] < 0 || AddOverflows(splits[row], lengths[row], &splits[row + 1])) {
      return InvalidArgument("lengths[", row, "] is ", lengths[row], ", which no row can have");
    }
  }
  return splits;
}

}  // namespace

te_status te_tables_from_scales(te_context* context, te_distribution distribution,
                                const float* scales, size_t count, te_tables** tables) {
  return CallToMake(context, tables, "tables", [&]() -> Result<te_tables> {
    TE_ASSIGN_OR_RETURN(const Distribution kind, DistributionOf(distribution));
    TE_ASSIGN_OR_RETURN(const Span<const float> all, ArrayOf(scales, count, "scales"));
    return Prepared(DistributionTables(kind, all, context->executor));
  });
}

te_status te_tables_from_pmf(te_context* context, const double* pmf, const int64_t* lengths,
                             const int32_t* offsets, size_t rows, te_tables** tables) {
  return CallToMake(context, tables, "tables", [&]() -> Result<te_tables> {
    TE_ASSIGN_OR_RETURN(const Span<const int64_t> sizes, ArrayOf(lengths, rows, "lengths"));
    TE_ASSIGN_OR_RETURN(const std::vector<int64_t> splits, RowSplits(sizes));
    TE_ASSIGN_OR_RETURN(const Span<const double> weights, ArrayOf(pmf, splits.back(), "pmf"));
    constexpr int32_t kNoOffset = 0;
    const Span<const int32_t> firsts(offsets ? offsets : &kNoOffset, offsets ? rows : 1);
    return Prepared(PmfTables(weights, splits, firsts, context->executor));
  });
}

te_status te_tables_from_data(te_context* context, const te_tensor* values,
                              const te_tensor* indexes, te_tables** tables) {
  return CallToMake(context, tables, "tables", [&]() -> Result<te_tables> {
    TE_ASSIGN_OR_RETURN(const View view, IntegersOf(values, "values"));
    TE_ASSIGN_OR_RETURN(OptionalView picks, IndexesOf(indexes));
    if (picks) {
      TE_ASSIGN_OR_RETURN(picks, picks->BroadcastTo(view.shape, "indexes", "values"));
    }
    return Prepared(FitTables(view, picks, context->executor));
  });
}

te_status te_tables_parse(te_context* context, te_bytes data, te_tables** tables) {
  return CallToMake(context, tables, "tables", [&]() -> Result<te_tables> {
    TE_ASSIGN_OR_RETURN(const Bytes stored, BytesOf(data, "data"));
    return Prepared(std::string(AsText(stored)));
  });
}

te_bytes te_tables_data(const te_tables* tables) {
  if (tables == nullptr) return {};
  return {tables->stored.data(), tables->stored.size()};
}

void te_tables_free(te_tables* tables) { delete tables; }
