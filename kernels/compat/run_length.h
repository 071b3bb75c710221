// The run-length code of RunLengthEncode and RunLengthGammaEncode: runs of zeros, and the signs and
// magnitudes of the values between them.

#ifndef TF_ENTROPY_KERNELS_COMPAT_RUN_LENGTH_H_
#define TF_ENTROPY_KERNELS_COMPAT_RUN_LENGTH_H_

#include <cstdint>

#include "kernels/base/span.h"
#include "kernels/base/status.h"
#include "kernels/coders/range_coder.h"

namespace tf_entropy::compat {

struct RunLengthCode {
  // Rice parameters, or negative for the gamma code.
  int run_code = -1;
  int magnitude_code = -1;
  bool runs_of_non_zeros = false;

  static Result<RunLengthCode> Create(int64_t run_length_code, int64_t magnitude_code,
                                      bool use_run_length_for_non_zeros);

  // Refuses data whose code could fill any memory.
  Status CheckSize(Span<const int32_t> data) const;

  // The gamma code of magnitudes has no room for -2^31, which is an error.
  Status Encode(Span<const int32_t> data, const ByteSink& sink) const;

  // Whatever follows the last value is ignored, or with `check_end` an error.
  Status Decode(Bytes code, Span<int32_t> data, bool check_end = false) const;
};

}  // namespace tf_entropy::compat

#endif  // TF_ENTROPY_KERNELS_COMPAT_RUN_LENGTH_H_
