# The compiler flags, read by both Bazel and make: keep each to one `NAME = "..."` line.

# No fused multiply-add and no fast math: stored bits must not depend on the CPU.
COMMON_FLAGS = "-std=c++17 -O2 -DNDEBUG -fPIC -fvisibility=hidden -ffp-contract=off -Wall -Wextra"

# For `*_avx2.cc` alone. kernels/base/cpu.cc checks for each of these at run time.
AVX2_FLAGS = "-mavx2 -mbmi -mbmi2 -mpopcnt -mf16c -mpclmul"
