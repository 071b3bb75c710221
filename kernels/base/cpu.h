#ifndef TF_ENTROPY_KERNELS_BASE_CPU_H_
#define TF_ENTROPY_KERNELS_BASE_CPU_H_

#include <atomic>
#include <cstdint>
#include <vector>

#include "kernels/base/platform.h"

namespace tf_entropy {

enum class Isa { kPlain, kAvx2, kAvx512, kNeon };

const char* IsaName(Isa isa);

// What this CPU can run: kPlain first, the fastest last.
std::vector<Isa> SupportedIsas();

extern std::atomic<Isa> active_isa;  // Only so that reading it takes no call.

// The supported one that TF_ENTROPY_ISA names, or else the fastest.
TE_INLINE Isa ActiveIsa() { return active_isa.load(std::memory_order_relaxed); }

// The one way to pick an inner loop: evaluates the expression for the active instruction set. Those
// for other architectures are not compiled. `simd128` is for NEON, and for a WebAssembly module,
// which has no choice at run time: without its vectors it does not load.
#if TE_X86
#define TE_BY_ISA(plain, avx2, avx512, simd128) \
  (ActiveIsa() == Isa::kAvx512 ? (avx512) : ActiveIsa() == Isa::kAvx2 ? (avx2) : (plain))
#elif TE_ARM
#define TE_BY_ISA(plain, avx2, avx512, simd128) (ActiveIsa() == Isa::kNeon ? (simd128) : (plain))
#elif defined(__wasm_simd128__)
#define TE_BY_ISA(plain, avx2, avx512, simd128) (simd128)
#else
#define TE_BY_ISA(plain, avx2, avx512, simd128) (plain)
#endif

// Its usual forms. An AVX-512 CPU runs AVX2 loops where there are no wider ones.
#define TE_BY_X86(plain, avx2, avx512) TE_BY_ISA(plain, avx2, avx512, plain)
#define TE_IF_AVX2(avx2, plain) TE_BY_X86(plain, avx2, avx2)
#define TE_IF_AVX512(avx512, other) TE_BY_X86(other, other, avx512)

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
