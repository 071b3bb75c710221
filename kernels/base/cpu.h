#ifndef TF_ENTROPY_KERNELS_BASE_CPU_H_
#define TF_ENTROPY_KERNELS_BASE_CPU_H_

#include <cstdint>
#include <vector>

#include "kernels/base/platform.h"

namespace tf_entropy {

enum class Isa { kPlain, kAvx2, kAvx512, kNeon };

const char* IsaName(Isa isa);

// What this CPU can run: kPlain first, the fastest last.
std::vector<Isa> SupportedIsas();

// The supported one that TF_ENTROPY_ISA names, or else the fastest.
Isa ActiveIsa();

// Whether to run AVX2 loops where there are no wider ones: under kAvx2 and under kAvx512.
bool UseAvx2();

void SetIsaForTesting(Isa isa);

// Rounds to nearest and keeps denormals while in scope. TensorFlow's pool threads flush denormals
// and the calling thread may not, and no result may depend on which one ran it.
class ScopedIeeeArithmetic {
 public:
  ScopedIeeeArithmetic();
  ~ScopedIeeeArithmetic();
  ScopedIeeeArithmetic(const ScopedIeeeArithmetic&) = delete;
  ScopedIeeeArithmetic& operator=(const ScopedIeeeArithmetic&) = delete;

 private:
  uint64_t saved_mode_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_BASE_CPU_H_
