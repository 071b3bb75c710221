#include "kernels/stream/carried.h"

namespace tf_entropy {

Result<std::shared_ptr<const Carried>> ParseCarried(const Header& header) {
  Carried carried;
  Bytes rest = header.carried;
  DType coded = header.type;
  if (header.codebook == Header::kPlanned) {
    TE_ASSIGN_OR_RETURN(Plan plan, Plan::Parse(rest, header.type, header.grid.shape(),
                                               header.tolerance.has_value()));
    coded = plan.split ? DType::kInt32 : plan.ResidualType(header.type);
    carried.plan = std::make_shared<const Plan>(std::move(plan));
  }
  if (header.version == 1) {
    TE_ASSIGN_OR_RETURN(SharedTables tables, TableSet::Parse(rest, TableSet::kCarried));
    carried.codebook = std::make_shared<const Codebook>(std::move(tables));
  } else if (!carried.plan || !rest.empty()) {
    TE_ASSIGN_OR_RETURN(const BinTables bins, ParseBins(rest, SizeOf(coded) == 8 ? 64 : 32));
    carried.codebook = std::make_shared<const Codebook>(bins);
  }
  return std::make_shared<const Carried>(std::move(carried));
}

int64_t CodebookCache::MemoryOf(const Carried& carried) {
  const Plan* plan = carried.plan.get();
  return (carried.codebook ? carried.codebook->memory() : 0) +
         (plan ? 16 * plan->prediction.ranks.size() + 4 * plan->context.place_classes.size() : 0);
}

}  // namespace tf_entropy
