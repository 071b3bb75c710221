// Everything that a stream without given tables learns from its tensor.

#ifndef TF_ENTROPY_KERNELS_FIT_FIT_PLAN_H_
#define TF_ENTROPY_KERNELS_FIT_FIT_PLAN_H_

#include "kernels/base/spares.h"
#include "kernels/fit/choose_context.h"
#include "kernels/fit/glance.h"

namespace tf_entropy {

struct Fitted {
  explicit Fitted(std::shared_ptr<Plan> plan = nullptr) : plan(std::move(plan)) {}
  explicit Fitted(FittedBins bins) : tables(std::move(bins.tables)), bytes(bins.bytes) {}

  std::shared_ptr<Plan> plan;  // May be null.
  BinTables tables;            // None with a tree.
  double bytes = 0;            // Expected for all the values, with the plan and the tables.
  // What the chunks code in place of the values, in their shape. It may lie in `memory`.
  OptionalView residuals;
  Spares::Loan memory;
};

// Fails only on an index that no table can have.
Result<Fitted> Fit(const Subject& subject, const Executor& executor);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_FIT_PLAN_H_
