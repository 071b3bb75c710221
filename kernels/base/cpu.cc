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
         __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi") &&
         __builtin_cpu_supports("bmi2");
}

// Likewise for AVX512_FLAGS.
bool HasAvx512() {
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2") &&
         __builtin_cpu_supports("avx512vnni");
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
  static constexpr const char* kNames[] = {"portable", "avx2", "avx512", "neon"};
  return kNames[static_cast<int>(isa)];
}

std::vector<Isa> SupportedIsas() {
#if defined(__x86_64__)
  if (!HasAvx2()) return {Isa::kPortable};
  if (!HasAvx512()) return {Isa::kPortable, Isa::kAvx2};
  return {Isa::kPortable, Isa::kAvx2, Isa::kAvx512};
#else
  return {Isa::kPortable, Isa::kNeon};
#endif
}

Isa ActiveIsa() { return Active().load(std::memory_order_relaxed); }

bool UseAvx2() {
  const Isa isa = ActiveIsa();
  return isa == Isa::kAvx2 || isa == Isa::kAvx512;
}

void SetIsaForTesting(Isa isa) { Active().store(isa); }

ScopedIeeeArithmetic::ScopedIeeeArithmetic() : saved_mode_(FloatMode()) { SetFloatMode(kIeeeMode); }

ScopedIeeeArithmetic::~ScopedIeeeArithmetic() { SetFloatMode(saved_mode_); }

}  // namespace tf_entropy
