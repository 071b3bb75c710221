// Everything that a stream without given tables learns from its tensor.

#ifndef TF_ENTROPY_KERNELS_FIT_FIT_PLAN_H_
#define TF_ENTROPY_KERNELS_FIT_FIT_PLAN_H_

#include "kernels/base/spares.h"
#include "kernels/fit/choose_context.h"

namespace tf_entropy {

struct Fitted {
  std::optional<Plan> plan;
  BinTables tables;  // None with a tree.
  double bytes;      // Expected for all the values, with the plan and the tables.
  // What the chunks code, in the tensor's shape: the values, or with a plan perhaps `memory`.
  View residuals;
  Spares::Loan memory;
};

// Fails only on an index that no table can have.
Result<Fitted> Fit(const Subject& subject, const Executor& executor);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_FIT_PLAN_H_
