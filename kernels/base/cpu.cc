#include "kernels/base/cpu.h"

#include <atomic>
#include <cstdlib>
#include <cstring>

#if defined(__x86_64__)
#include <cpuid.h>
#include <xmmintrin.h>
#endif

namespace tf_entropy {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kIeeeMode = 0x1F80;
uint64_t FloatMode() { return _mm_getcsr(); }
void SetFloatMode(uint64_t mode) { _mm_setcsr(mode); }

// Everything that AVX2_FLAGS in flags.bzl lets the compiler use.
bool HasAvx2() {
  unsigned a, b, c = 0, d;
  __get_cpuid(1, &a, &b, &c, &d);
  return (c & bit_F16C) && (c & bit_PCLMUL) && (c & bit_POPCNT) && __builtin_cpu_supports("avx2") &&
         __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
}
#elif defined(__aarch64__)
constexpr uint64_t kIeeeMode = 0;
uint64_t FloatMode() {
  uint64_t mode;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void SetFloatMode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#error "tf-entropy supports x86-64 and 64-bit Arm"
#endif

Isa ChooseIsa() {
  const std::vector<Isa> supported = SupportedIsas();
  const char* wanted = std::getenv("TF_ENTROPY_ISA");
  for (Isa isa : supported) {
    if (wanted != nullptr && std::strcmp(wanted, IsaName(isa)) == 0) return isa;
  }
  return supported.back();
}

std::atomic<Isa>& Active() {
  static std::atomic<Isa> active{ChooseIsa()};
  return active;
}

}  // namespace

const char* IsaName(Isa isa) {
  return isa == Isa::kAvx2 ? "avx2" : isa == Isa::kNeon ? "neon" : "portable";
}

std::vector<Isa> SupportedIsas() {
#if defined(__x86_64__)
  if (!HasAvx2()) return {Isa::kPortable};
  return {Isa::kPortable, Isa::kAvx2};
#else
  return {Isa::kPortable, Isa::kNeon};
#endif
}

Isa ActiveIsa() { return Active().load(std::memory_order_relaxed); }

void SetIsaForTesting(Isa isa) { Active().store(isa); }

ScopedIeeeArithmetic::ScopedIeeeArithmetic() : saved_mode_(FloatMode()) { SetFloatMode(kIeeeMode); }

ScopedIeeeArithmetic::~ScopedIeeeArithmetic() { SetFloatMode(saved_mode_); }

}  // namespace tf_entropy
