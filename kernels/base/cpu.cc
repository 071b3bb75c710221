#include "kernels/base/cpu.h"

#include <cfenv>
#include <cstdlib>
#include <cstring>

#if TE_X86
#include <cpuid.h>
#include <xmmintrin.h>
#endif

namespace tf_entropy {
namespace {

#if TE_X86
constexpr uint64_t kIeeeMode = 0x1F80;
uint64_t FloatMode() { return _mm_getcsr(); }
void SetFloatMode(uint64_t mode) { _mm_setcsr(mode); }

// What the CPU reports, and which registers the operating system saves. Asked directly, as the
// compiler's own test needs a run-time library that not every toolchain links.
struct Features {
  Features() {
    unsigned unused;
    __get_cpuid(1, &unused, &unused, &leaf1_ecx, &unused);
    __get_cpuid_count(7, 0, &unused, &leaf7_ebx, &leaf7_ecx, &unused);
    if (leaf1_ecx & bit_OSXSAVE) asm volatile("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
  }

  unsigned leaf1_ecx = 0, leaf7_ebx = 0, leaf7_ecx = 0, saved = 0;
};

bool HasAll(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// Everything that AVX2_FLAGS in flags.bzl lets the compiler use.
bool HasAvx2(const Features& cpu) {
  constexpr unsigned kYmmRegisters = 0x06;
  return HasAll(cpu.saved, kYmmRegisters) &&
         HasAll(cpu.leaf1_ecx, bit_AVX | bit_FMA | bit_F16C | bit_PCLMUL | bit_POPCNT) &&
         HasAll(cpu.leaf7_ebx, bit_AVX2 | bit_BMI | bit_BMI2);
}

// Likewise for AVX512_FLAGS.
bool HasAvx512(const Features& cpu) {
#ifdef TE_EMULATE_AVX512  // See tests/support/avx512_emulation.h.
  return true;
#endif
  constexpr unsigned kZmmAndMaskRegisters = 0xE0;
  return HasAll(cpu.saved, kZmmAndMaskRegisters) &&
         HasAll(cpu.leaf7_ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL) &&
         HasAll(cpu.leaf7_ecx, bit_AVX512VBMI | bit_AVX512VBMI2 | bit_AVX512VNNI);
}
#elif TE_ARM
constexpr uint64_t kIeeeMode = 0;
uint64_t FloatMode() {
  uint64_t mode;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void SetFloatMode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
// Standard C++ can set the rounding alone. WebAssembly has no other mode to set.
constexpr uint64_t kIeeeMode = FE_TONEAREST;
uint64_t FloatMode() { return std::fegetround(); }
void SetFloatMode(uint64_t mode) { std::fesetround(static_cast<int>(mode)); }
#endif

Isa ChooseIsa() {
  const std::vector<Isa> supported = SupportedIsas();
  const char* wanted = std::getenv("TF_ENTROPY_ISA");
  for (Isa isa : supported) {
    if (wanted != nullptr && std::strcmp(wanted, IsaName(isa)) == 0) return isa;
  }
  return supported.back();
}

}  // namespace

// Code that runs even before this is set gets the plain loops.
std::atomic<Isa> active_isa{ChooseIsa()};

const char* IsaName(Isa isa) {
  // Users know plain C++ by the first.
  static constexpr const char* kNames[] = {"portable", "avx2", "avx512", "neon"};
  return kNames[static_cast<int>(isa)];
}

std::vector<Isa> SupportedIsas() {
#if TE_X86
  static const Features cpu;
  if (!HasAvx2(cpu)) return {Isa::kPlain};
  if (!HasAvx512(cpu)) return {Isa::kPlain, Isa::kAvx2};
  return {Isa::kPlain, Isa::kAvx2, Isa::kAvx512};
#elif TE_ARM
  return {Isa::kPlain, Isa::kNeon};
#else
  return {Isa::kPlain};
#endif
}

void SetIsaForTesting(Isa isa) { active_isa = isa; }

ScopedIeeeArithmetic::ScopedIeeeArithmetic() : saved_mode_(FloatMode()) { SetFloatMode(kIeeeMode); }

ScopedIeeeArithmetic::~ScopedIeeeArithmetic() { SetFloatMode(saved_mode_); }

}  // namespace tf_entropy
