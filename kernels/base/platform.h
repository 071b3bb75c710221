// Everything that kernels/ asks of the compiler beyond C++17, wrapped once. GCC and Clang have it
// all, for any little-endian CPU.
//
// Every function here is always inlined. The linker keeps one copy of an ordinary inline function,
// and that could be the one from an AVX2 file.

#ifndef TF_ENTROPY_KERNELS_BASE_PLATFORM_H_
#define TF_ENTROPY_KERNELS_BASE_PLATFORM_H_

#include <cfloat>
#include <cstdint>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "stored bytes are read in place");
static_assert(FLT_EVAL_METHOD == 0, "wider intermediate floats would change stored bytes");

// The architecture, for `#if`. Where both are 0, only the plain C++ paths are built.
#if defined(__x86_64__)
#define TE_X86 1
#else
#define TE_X86 0
#endif
#if defined(__aarch64__)
#define TE_ARM 1
#else
#define TE_ARM 0
#endif

// The widest vector that the including file's compiler flags allow.
#if defined(__AVX512F__)
#define TE_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define TE_VECTOR_BYTES 32
#else
#define TE_VECTOR_BYTES 16
#endif

#define TE_INLINE inline __attribute__((always_inline))
#define TE_INLINE_LAMBDA __attribute__((always_inline))  // Goes after the parameters.
#define TE_NOINLINE __attribute__((noinline))
#define TE_COLD __attribute__((cold, noinline))  // For a function that only errors reach.
#define TE_FLATTEN __attribute__((flatten))      // Inlines all that the function calls.
#define TE_RESTRICT __restrict

#define TE_LIKELY(condition) __builtin_expect(static_cast<bool>(condition), true)
#define TE_UNLIKELY(condition) __builtin_expect(static_cast<bool>(condition), false)

#define TE_PRAGMA(text) _Pragma(#text)

// Goes before a loop. `count` is a literal.
#define TE_UNROLL(count) TE_PRAGMA(GCC unroll count)

// Goes before <immintrin.h> in an AVX-512 file: GCC 12 takes the undefined vectors in its own
// intrinsics for a mistake.
#if defined(__clang__)
#define TE_ALLOW_UNDEFINED_VECTORS
#else
#define TE_ALLOW_UNDEFINED_VECTORS                    \
  TE_PRAGMA(GCC diagnostic ignored "-Wuninitialized") \
  TE_PRAGMA(GCC diagnostic ignored "-Wmaybe-uninitialized")
#endif

// Makes the compiler store `variable` here and load it again, where it would have shuffled
// elements.
#define TE_KEEP_IN_MEMORY(variable) asm("" : "+m"(variable))

// Hides what is known of an integer or a pointer, so that arithmetic on it does not become a
// branch.
#define TE_KEEP_IN_REGISTER(variable) asm("" : "+r"(variable))

// A number that differs at each use, for names that a macro declares.
#define TE_UNIQUE_NUMBER __COUNTER__

namespace tf_entropy {

template <typename To, typename From>
TE_INLINE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof(to));
  return to;
}

// These four need a value that is not zero. The zeros are counted in the width of its type.
template <typename T>
TE_INLINE constexpr int CountLeadingZeros(T value) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8);
  return sizeof(T) == 4 ? __builtin_clz(value) : __builtin_clzll(value);
}

template <typename T>
TE_INLINE constexpr int CountTrailingZeros(T value) {
  return sizeof(T) <= 4 ? __builtin_ctz(value) : __builtin_ctzll(value);
}

template <typename T>
TE_INLINE constexpr int FloorLog2(T value) {
  return sizeof(T) <= 4 ? 31 - __builtin_clz(value) : 63 - __builtin_clzll(value);
}

template <typename T>
TE_INLINE constexpr int CeilLog2(T value) {
  return value > 1 ? FloorLog2(value - 1) + 1 : 0;
}

// The bits that it takes to write `value`: none for zero.
TE_INLINE constexpr int BitWidth(uint64_t value) { return FloorLog2(value | 1) + (value != 0); }

template <typename T>
TE_INLINE constexpr int PopCount(T value) {
  return sizeof(T) <= 4 ? __builtin_popcount(value) : __builtin_popcountll(value);
}

TE_INLINE constexpr uint16_t ByteSwap(uint16_t value) { return __builtin_bswap16(value); }
TE_INLINE constexpr uint32_t ByteSwap(uint32_t value) { return __builtin_bswap32(value); }
TE_INLINE constexpr uint64_t ByteSwap(uint64_t value) { return __builtin_bswap64(value); }

// Each stores the wrapped result, and says whether the exact one did not fit in its type.
template <typename A, typename B, typename Result>
TE_INLINE bool AddOverflows(A a, B b, Result* sum) {
  return __builtin_add_overflow(a, b, sum);
}

template <typename A, typename B, typename Result>
TE_INLINE bool SubtractOverflows(A a, B b, Result* difference) {
  return __builtin_sub_overflow(a, b, difference);
}

template <typename A, typename B, typename Result>
TE_INLINE bool MultiplyOverflows(A a, B b, Result* product) {
  return __builtin_mul_overflow(a, b, product);
}

// The upper half of the 128-bit product, whose lower half is a * b.
TE_INLINE constexpr uint64_t MultiplyHigh(uint64_t a, uint64_t b) {
#if defined(__SIZEOF_INT128__)
  return (static_cast<__uint128_t>(a) * b) >> 64;
#else
  const uint64_t a_low = a & UINT32_MAX, b_low = b & UINT32_MAX;
  const uint64_t first = (a >> 32) * b_low + ((a_low * b_low) >> 32);
  const uint64_t second = a_low * (b >> 32) + (first & UINT32_MAX);
  return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32);
#endif
}

// a * b + c, rounded once, so the same on every CPU: one instruction, or else a call to libm.
TE_INLINE float FusedMultiplyAdd(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
TE_INLINE double FusedMultiplyAdd(double a, double b, double c) { return __builtin_fma(a, b, c); }

// Hints that the cache line `offset` bytes from `address` will be needed. It need not exist.
TE_INLINE void Prefetch(const void* address, intptr_t offset = 0) {
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) + offset));
}

TE_INLINE void PrefetchToL2(const void* address, intptr_t offset = 0) {
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) + offset), 0, 2);
}

TE_INLINE void PrefetchToWrite(const void* address, intptr_t offset = 0) {
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) + offset), 1);
}

// kCount values with element-wise operators. vector.h builds on it.
template <typename T, int kCount>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kCount * sizeof(T))));
};

// Converts each element as static_cast would.
#define TE_CONVERT_VECTOR(vector, ...) __builtin_convertvector(vector, __VA_ARGS__)

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_BASE_PLATFORM_H_
