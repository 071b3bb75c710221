# The tests, the fuzzers and the benchmarks. The Makefile includes this file.

# A worker that runs out of tests takes over some of another's.
PYTEST := -m pytest -n $(JOBS) --dist worksteal -rfEs
CC_FILES = $(shell git ls-files --cached --others --exclude-standard "*.h" "*.c" "*.cc")

## Check a change

test: build lite-python ## The C++ and Python tests, and the manual's code and links
	$(COMPILE) cc-tests
	build/native/cc_tests
	$(BIN)/python $(PYTEST)

test-examples: build ## The tests of the programs in examples/
	$(BIN)/python $(PYTEST) tests/examples

# $(call run_c_tests,FOLDER,LAUNCHER)
run_c_tests = $(2) $(1)/example && $(2) $(1)/vectors_test tests/vectors && $(2) $(1)/c_api_test
# What the native library writes, for the builds that other compilers make.
WRITE_LONG_VECTORS := $(BIN)/python lite/tests/write_long_vectors.py build/lite/vectors

test-lite: build lite-python lite-js ## The tests of C, NumPy, the command and JavaScript
	$(call need,command -v node,nodejs)
	$(COMPILE_LITE) c-tests
	$(call run_c_tests,build/lite/linux)
	lite/tests/c/exports.sh build/lite/linux
	$(BIN)/python -m pytest lite/tests --ignore lite/tests/browser
	$(WRITE_LONG_VECTORS)
	tsc --project lite/tests/js
	node --test lite/tests/js/*.test.mjs

lint: $(VENV)/.has-test $(VENV)/.has-lint ## ruff, clang-format and mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(CC_FILES)
	$(BIN)/mypy

format: $(VENV)/.has-lint ## Rewrite the sources as lint wants them
	$(BIN)/ruff check --quiet --fix-only .
	$(BIN)/ruff format --quiet .
	$(BIN)/clang-format -i $(CC_FILES)

# $(call for_bench,NAME,TEXT) gives the text unless ONLY leaves that benchmark out.
for_bench = $(if $(filter $(1),$(or $(ONLY),$(1))),$(2))

build/htscodecs/usr:
	mkdir -p $(@D)
	cd $(@D) && apt-get download libhtscodecs2 && dpkg --extract libhtscodecs2_*.deb .

# tensorflow-compression and ZipNN each need an environment of their own.
bench: $(VENV)/.has-bench build/htscodecs/usr $(call for_bench,lite,lite-js)
bench: $(call for_bench,sweep,lite-c lite-js)
bench: build lite-python ## The benchmarks, or those of ONLY="cdf tensors"; TENSORS=a folder of .npy files; ROWS=a pattern for the sweep
	$(call for_bench,files,$(call need,command -v zstd,zstd))
	$(call for_bench,files,$(MAKE) --no-print-directory VENV=.venv-zipnn .venv-zipnn/.has-zipnn)
	$(MAKE) --no-print-directory VENV=.venv-peer .venv-peer/.has-tfc
	$(BIN)/python benchmarks/run.py $(ONLY)

# Some of those tests use tensorflow-probability, which stays out of our own environment.
build/tfp:
	$(BIN)/python -m pip install --quiet --no-deps --target $@ tensorflow-probability==0.25.0 \
	  attrs cloudpickle decorator dm-tree

test-tfc: build build/tfp ## tensorflow-compression's own tests, or those of ONLY, on te.compat
	$(MAKE) --no-print-directory VENV=.venv-peer .venv-peer/.has-tfc
	TF_USE_LEGACY_KERAS=1 PYTHONPATH=$(PYTHONPATH):build/tfp $(BIN)/python tests/peer/run_suite.py \
	  .venv-peer/lib/*/site-packages/tensorflow_compression $(ONLY)

## Check for memory errors and races

NEED_CLANG = $(call need,echo 'int main() {}' | \
  clang++ -fsanitize=address -x c++ - -o /dev/null,clang and libclang-rt-dev)
SANITIZED := BUILD_DIR=build/asan CXX=clang++ CXXFLAGS="$(CXXFLAGS) -O1 -gline-tables-only \
  -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all"
CC_FUZZERS := $(patsubst tests/fuzz/%_fuzz.cc,%,$(wildcard tests/fuzz/*_fuzz.cc))

test-sanitizers: ## The C++ tests and the fuzzers' saved inputs, under ASan and UBSan
	$(NEED_CLANG)
	$(COMPILE) $(SANITIZED) cc-tests fuzzers
	build/asan/cc_tests
	for name in $(CC_FUZZERS); do \
	  build/asan/tests/fuzz/$${name}_fuzz -verbosity=0 -runs=0 tests/fuzz/corpus/$$name || exit; \
	done

test-lite-sanitizers: ## The tests of the C API, likewise
	$(NEED_CLANG)
	$(COMPILE_LITE) $(SANITIZED) OUT=build/asan build/asan/c_api_test
	build/asan/c_api_test

test-threads: ## The C++ tests under TSan
	$(NEED_CLANG)
	$(COMPILE) BUILD_DIR=build/tsan CXX=clang++ CXXFLAGS="$(CXXFLAGS) -O1 -fsanitize=thread" cc-tests
	build/tsan/cc_tests

# The last four feed files to the command. A failing input lands in build/fuzz.
FUZZ_TARGETS ?= $(CC_FUZZERS) archive safetensors checkpoint unknown
FUZZ_SECONDS ?= 600
FUZZ_OPTIONS = build/fuzz/$$name -max_total_time=$(FUZZ_SECONDS) -timeout=60 \
  -print_final_stats=1 -artifact_prefix=build/fuzz/$$name-

fuzz: lite-python $(VENV)/.has-fuzz ## Each fuzzer, or those of FUZZ_TARGETS, for FUZZ_SECONDS
	$(NEED_CLANG)
	$(COMPILE) $(SANITIZED) fuzzers
	mkdir -p $(addprefix build/fuzz/,$(FUZZ_TARGETS))
	for name in $(filter $(CC_FUZZERS),$(FUZZ_TARGETS)); do \
	  build/asan/tests/fuzz/$${name}_fuzz $(FUZZ_OPTIONS) tests/fuzz/corpus/$$name || exit; \
	done
	for name in $(filter-out $(CC_FUZZERS),$(FUZZ_TARGETS)); do \
	  $(BIN)/python lite/tests/archives/fuzz_files.py $$name $(FUZZ_OPTIONS) || exit; \
	done

## Check other platforms

test-arm: ## The C++ tests on Arm, under qemu
	$(call need,command -v aarch64-linux-gnu-g++,g++-aarch64-linux-gnu)
	$(call need,command -v qemu-aarch64,qemu-user)
	$(COMPILE) BUILD_DIR=build/arm CXX=aarch64-linux-gnu-g++ LDFLAGS=-static cc-tests
	qemu-aarch64 build/arm/cc_tests

test-avx512: ## The C++ tests with AVX-512 emulated, for a CPU that lacks it
	$(call need,$(CXX) -E -include simde/simde-common.h -x c++ /dev/null,libsimde-dev)
	$(COMPILE) emulated-tests
	build/native/emulated_tests

# Wine's debugger would end a program that crashes with the status 0.
wine_with = WINEPREFIX=$(CURDIR)/build/wine WINEDEBUG=-all WINEDLLOVERRIDES="winedbg.exe=d;$(1)" wine
WINE := $(call wine_with)

test-lite-windows: $(VENV)/.has-cross lite-python ## The C and C++ tests under Wine
	$(call need,command -v wine,wine and wine64)
	$(WRITE_LONG_VECTORS)
	$(call cross,windows,$(WINDOWS)) c-tests cc-tests
	$(call run_c_tests,build/lite/$(WINDOWS),$(WINE))
	$(WINE) build/lite/$(WINDOWS)/vectors_test build/lite/vectors
	$(WINE) build/$(WINDOWS)/cc_tests

test-lite-browser: lite-js $(VENV)/.has-browser ## The photo page in Chromium
	$(call need,command -v chromium,chromium and fonts-dejavu-core)
	$(MAKE) --no-print-directory run IMAGE=
	$(BIN)/python -m pytest lite/tests/browser

## Check a release

test-versions: $(TF_VENVS:=/.ready) lite-python ## The Python tests under each supported TensorFlow
	$(COMPILE_FOR_EACH_MINOR)
	rm -rf build/exchange
	for step in write read; do for venv in $(TF_VENVS); do \
	  $$venv/bin/python tests/release/exchange.py $$step build/exchange || exit; \
	done; done
	for venv in $(TF_VENVS); do for folder in tests tests/examples; do \
	  $$venv/bin/python $(PYTEST) $$folder || exit; \
	done; done

test-install: wheel ## The wheel, the sdist and a git URL, each in a clean environment
	PYTHON=$(PYTHON) tests/release/install.sh

test-lite-install: lite-wheel build ## The same for tf_entropy_lite, under each of PYTHONS
	TF_ENTROPY_PREBUILT=python/tf_entropy $(BIN)/python -m build --no-isolation \
	  --skip-dependency-check --wheel --outdir build/lite/wheel
	lite/tests/install.sh $(or $(PYTHONS),$(PYTHON))
