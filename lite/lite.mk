# The adapters that need no TensorFlow: C, Python and JavaScript. Each target installs the tools
# that it lacks, from PyPI or with apt-get. library.mk, beside this file, holds the compile rules.

LITE := $(MAKE) --no-print-directory -f lite/library.mk -j$(JOBS) PYTHON=$(BIN)/python
export PYTHONPATH := $(PYTHONPATH):$(CURDIR)/lite/python

# $(call need,COMMAND,PACKAGES) installs Debian's packages unless the command is there.
APT = $(if $(filter 0,$(shell id -u)),,sudo) env DEBIAN_FRONTEND=noninteractive apt-get -qq
need = command -v $(1) >/dev/null || { echo "  installing $(2)"; \
  $(APT) update && $(APT) install -y --no-install-recommends $(2) >/dev/null; }

# $(call for_bench,NAME,TARGETS) gives the targets unless ONLY leaves that benchmark out.
for_bench = $(if $(filter $(1),$(or $(ONLY),$(1))),$(2))

.PHONY: test-lite lite-c test-lite-c test-lite-sanitizers lite-python test-lite-python lite-wheel \
  test-lite-install lite-js test-lite-js photo-page test-lite-browser lite-windows lite-macos \
  test-lite-windows long-vectors

test-lite: test-lite-c test-lite-python test-lite-js

# ---- C ----

# $(call run_c_tests,FOLDER,LAUNCHER)
run_c_tests = $(2) $(1)/example && $(2) $(1)/vectors_test tests/vectors && $(2) $(1)/c_api_test

lite-c:
	$(LITE) shared-library static-library

test-lite-c:
	$(LITE) c-tests
	$(call run_c_tests,build/lite/linux)
	lite/tests/c/exports.sh build/lite/linux

test-lite-sanitizers:
	$(COMPILE_SANITIZED:library.mk=lite/library.mk) OUT=build/asan build/asan/c_api_test
	build/asan/c_api_test

# ---- Python ----

lite-python: $(VENV)/.has-lite
	$(LITE) python-module

# What the native library writes, for the builds that other compilers make.
long-vectors: lite-python
	$(BIN)/python lite/tests/write_long_vectors.py build/lite/vectors

# The examples in the manual and the benchmarks use it too.
test-python test-versions bench: lite-python

test-lite-python: build lite-python
	$(BIN)/python -m pytest lite/tests --ignore lite/tests/browser

# The wheel is built from the sdist, which shows that the sdist is whole.
lite-wheel: $(VENV)/.has-wheel $(VENV)/.has-lite
	rm -rf build/lite/dist build/lite/wheel
	$(BIN)/python -m build --no-isolation --outdir build/lite/wheel lite
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir build/lite/dist \
	  build/lite/wheel/*.whl
	mv build/lite/wheel/*.tar.gz build/lite/dist

# `make test-lite-install PYTHONS="python3.10 python3.13"` tries the one wheel under each.
test-lite-install: lite-wheel build
	TF_ENTROPY_PREBUILT=1 $(BIN)/python -m build --no-isolation --skip-dependency-check --wheel \
	  --outdir build/lite/wheel
	lite/tests/install.sh $(or $(PYTHONS),$(PYTHON))

# ---- JavaScript ----

VERSION = $(shell sed -n 's/.*define TE_VERSION "\(.*\)"/\1/p' lite/include/tf_entropy.h)
WASM_FLAGS := -fno-pic -fwasm-exceptions -msimd128 -mbulk-memory -mnontrapping-fptoint -msign-ext

lite-js:
	$(call need,em++,emscripten)
	$(call need,tsc,node-typescript)
	$(LITE) BUILD_DIR=build/wasm OUT=build/lite/js CXX=em++ CXXFLAGS="$(CXXFLAGS) $(WASM_FLAGS)" wasm
	tsc --project lite/js --outDir build/lite/js
	cp LICENSE build/lite/js
	sed 's/@VERSION@/$(VERSION)/' lite/js/package.json >build/lite/js/package.json
	cp lite/js/example/photo.html build/lite/js/example

bench: $(call for_bench,lite,lite-js)

test-lite-js: lite-js long-vectors
	tsc --project lite/tests/js
	node --test lite/tests/js/*.test.mjs

photo-page: run lite-js
	cp build/photo.te build/lite/js/example
	echo "Open http://127.0.0.1:8000/example/photo.html"
	$(BIN)/python -m http.server 8000 --bind 127.0.0.1 --directory build/lite/js

test-lite-browser: lite-js $(VENV)/.has-browser
	$(call need,chromium,chromium fonts-dejavu-core)
	$(MAKE) --no-print-directory run IMAGE=
	$(BIN)/python -m pytest lite/tests/browser

# ---- Windows and macOS ----

# $(call cross,SYSTEM,TARGET) compiles with Zig's clang, which brings each system's headers.
ZIG = $(BIN)/python -m ziglang
cross = $(LITE) SYSTEM=$(1) BUILD_DIR=build/$(2) OUT=build/lite/$(2) LDFLAGS=-s \
  CC="$(ZIG) cc -target $(2)" CXX="$(ZIG) c++ -target $(2)" CXXFLAGS="$(CXXFLAGS) -g0"
WINDOWS := x86_64-windows-gnu
MACOS ?= aarch64-macos
WINE := WINEPREFIX=$(CURDIR)/build/wine WINEDEBUG=-all wine

lite-windows: $(VENV)/.has-cross
	$(call cross,windows,$(WINDOWS)) shared-library

lite-macos: $(VENV)/.has-cross
	$(call cross,macos,$(MACOS)) shared-library

test-lite-windows: $(VENV)/.has-cross long-vectors
	$(call need,wine,wine wine64)
	$(call cross,windows,$(WINDOWS)) c-tests cc-tests
	$(call run_c_tests,build/lite/$(WINDOWS),$(WINE))
	$(WINE) build/lite/$(WINDOWS)/vectors_test build/lite/vectors
	$(WINE) build/$(WINDOWS)/cc_tests

include lite/archives.mk
