# The compiler flags, read by both Bazel and make: keep each to one `NAME = "..."` line.

# No fused multiply-add and no fast math: stored bits must not depend on the CPU.
COMMON_FLAGS = "-std=c++17 -O2 -DNDEBUG -fPIC -fvisibility=hidden -ffp-contract=off -Wall -Wextra"

# For `*_avx2.cc` alone. kernels/base/cpu.cc checks for each of these at run time.
AVX2_FLAGS = "-mavx2 -mfma -mbmi -mbmi2 -mpopcnt -mf16c -mpclmul"

# For `*_avx512.cc` alone, on top of AVX2_FLAGS, and checked likewise. Ice Lake and Zen 4 have them.
AVX512_FLAGS = "-mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi -mavx512vbmi2 -mavx512vnni"
