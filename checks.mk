# The C++ tests under sanitizers, on Arm and with AVX-512 emulated, and the fuzzers. These need
# Debian's clang, libclang-rt-dev, g++-aarch64-linux-gnu, qemu-user and libsimde-dev, or their like.

FUZZ_TARGETS ?= $(patsubst tests/fuzz/%_fuzz.cc,%,$(wildcard tests/fuzz/*_fuzz.cc))
FUZZ_SECONDS ?= 600
SANITIZERS := -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
COMPILE_SANITIZED := $(COMPILE) BUILD_DIR=build/asan CXX=clang++ \
  CXXFLAGS="$(CXXFLAGS) -O1 -gline-tables-only $(SANITIZERS)"

.PHONY: test-sanitizers test-threads test-arm test-avx512 fuzzers fuzz

fuzzers:
	$(COMPILE_SANITIZED) fuzzers

# Also replays the inputs in tests/fuzz/corpus.
test-sanitizers:
	$(COMPILE_SANITIZED) cc-tests fuzzers
	build/asan/cc_tests
	for name in $(FUZZ_TARGETS); do \
	  build/asan/tests/fuzz/$${name}_fuzz -verbosity=0 -runs=0 tests/fuzz/corpus/$$name || exit; \
	done

test-threads:
	$(COMPILE) BUILD_DIR=build/tsan CXX=clang++ CXXFLAGS="$(CXXFLAGS) -O1 -fsanitize=thread" cc-tests
	build/tsan/cc_tests

test-arm:
	$(COMPILE) BUILD_DIR=build/arm CXX=aarch64-linux-gnu-g++ LDFLAGS=-static cc-tests
	qemu-aarch64 build/arm/cc_tests

# Checks the results of the AVX-512 paths on a CPU with AVX2 alone.
test-avx512:
	$(COMPILE) emulated-tests
	build/native/emulated_tests

# `make fuzz FUZZ_TARGETS=stream FUZZ_SECONDS=60` runs one. A failing input lands in build/fuzz.
fuzz: $(addprefix fuzz-,$(FUZZ_TARGETS))

fuzz-%: fuzzers
	mkdir -p build/fuzz/$*
	build/asan/tests/fuzz/$*_fuzz -max_total_time=$(FUZZ_SECONDS) -timeout=60 -print_final_stats=1 \
	  -artifact_prefix=build/fuzz/$*- build/fuzz/$* tests/fuzz/corpus/$*
