#ifndef TF_ENTROPY_KERNELS_FIT_FIT_TABLES_H_
#define TF_ENTROPY_KERNELS_FIT_FIT_TABLES_H_

#include <string>

#include "kernels/base/executor.h"
#include "kernels/tensor/view.h"

namespace tf_entropy {

// Serialized tables that suit `values`: one for each index from 0 to the largest in `indexes`,
// which has the shape of `values`. Decoders rebuild these, so the result can never change. A stream
// that is given no tables uses FitBins.
Result<std::string> FitTables(const View& values, const OptionalView& indexes,
                              const Executor& executor);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_FIT_TABLES_H_
