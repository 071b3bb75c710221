# `make help` lists the targets. Each sets up the Python packages that it needs, and names a system
# package that it lacks. checks.mk holds the checks, platforms.mk the wheels for other platforms,
# and the two library.mk the compile rules.

PYTHON ?= python3
VENV ?= .venv
JOBS ?= $(shell nproc)
BIN := $(VENV)/bin
WITH_TOOLS = PATH="$(abspath $(BIN)):$$PATH"
COMPILE := $(MAKE) --no-print-directory -f library.mk -j$(JOBS) PYTHON=$(BIN)/python
COMPILE_LITE := $(COMPILE:library.mk=lite/library.mk)
export PYTHONPATH := $(CURDIR)/python:$(CURDIR)/lite/python
export TF_CPP_MIN_LOG_LEVEL ?= 2

# `make V=1` prints every command.
ifneq ($(V),1)
.SILENT:
endif

.DEFAULT_GOAL := build
# Targets whose names hold no dot or slash are commands.
.PHONY: $(shell grep -ohE '^[a-z0-9-]+:' Makefile checks.mk platforms.mk | tr -d :)

# $(call need,COMMAND,PACKAGES) stops, and names Debian's packages, unless the command succeeds.
need = { $(1); } >/dev/null 2>&1 || \
  { echo "make $@ needs Debian's $(2), or the like on your system." >&2; exit 1; }

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installs one of the dependency groups in pyproject.toml.
.PRECIOUS: $(VENV)/.has-%
$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	echo "  installing the Python packages of the group '$*' into $(VENV)"
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

## Try it

help: ## This list
	awk -F ':.* ## ' '/^## / { print "\n" substr($$0, 4) } \
	  /^[a-z0-9-]+:.* ## / { printf "  %-22s%s\n", $$1, $$2 }' Makefile checks.mk platforms.mk

# TensorFlow would print notices of oneDNN, which the examples do not use, and of a missing GPU,
# which it logs as an error. Real errors are raised, so they still show.
run: export TF_ENABLE_ONEDNN_OPTS = 0
run text: export TF_CPP_MIN_LOG_LEVEL = 3
run: build ## Compress a photo, or IMAGE, without loss and with the learned codec
	$(BIN)/python examples/lossless_photo.py --force -o build/photo.te $(if $(IMAGE),"$$IMAGE")
	$(BIN)/python -m examples.image_codec.compare --force -o build/comparison.png $(if $(IMAGE),"$$IMAGE")

# Its many small ops run faster side by side than each on several threads.
codec: build ## Train an image codec on the folder PHOTOS, for about an hour or for STEPS
	TF_NUM_INTRAOP_THREADS=1 $(BIN)/python -m examples.image_codec "$${FOLDER:-build/codec}" --force \
	  $(if $(PHOTOS),--train-on "$$PHOTOS") $(if $(STEPS),--steps $(STEPS))

text: build ## Compress FILE with a language model, which it downloads
	$(BIN)/python -m examples.text_codec round-trip "$${FILE:-README.md}"

# CompressAI comes without what it needs for data sets, which would replace this PyTorch.
torch: lite-python ## A hyperprior in PyTorch on the folder PHOTOS, the PyTorch tests, and CompressAI's speed
	$(MAKE) --no-print-directory VENV=.venv-torch .venv-torch/.has-torch
	.venv-torch/bin/python -m pip install --quiet --no-deps compressai==1.2.8
	.venv-torch/bin/python examples/torch_hyperprior.py $(if $(PHOTOS),"$$PHOTOS"/*)
	.venv-torch/bin/python -m pytest lite/tests/python/test_lite_arrays.py \
	  lite/tests/python/test_lite_torch.py -k 'torch or subscript_only'
	.venv-torch/bin/python benchmarks/versus_compressai.py

photo-page: run lite-js ## Serve a page that decodes the photo in the browser
	cp build/photo.te build/lite/js/example
	echo "Open http://127.0.0.1:8000/example/photo.html"
	$(BIN)/python -m http.server 8000 --bind 127.0.0.1 --directory build/lite/js

## Build for TensorFlow

build: $(VENV)/.has-test ## The op library, in place (the default)
	$(call need,$(CXX) --version,g++)
	$(COMPILE) library

# pyproject.toml states the same range.
TF_MINORS ?= 2.19 2.20 2.21 2.22
TF_VENVS := $(addprefix .venv-tf,$(TF_MINORS))
# One library for each minor, all linked from the same objects of kernels/.
COMPILE_FOR_EACH_MINOR = for venv in $(TF_VENVS); do \
  $(COMPILE) PYTHON=$$venv/bin/python library || exit; done

# The oldest TensorFlow is tested with the oldest Keras.
.venv-tf2.19/.ready: KERAS := keras==3.10.0
.PRECIOUS: .venv-tf%/.ready
.venv-tf%/.ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet 'pip>=25.1'
	$(@D)/bin/python -m pip install --quiet --group test-tools 'tensorflow-cpu==$*.*' $(KERAS)
	touch $@

# TensorFlow's own library is already loaded when ours is, so it stays out of the wheel.
wheel: $(TF_VENVS:=/.ready) $(VENV)/.has-wheel ## A wheel for every supported TensorFlow, in dist/
	$(COMPILE_FOR_EACH_MINOR)
	rm -rf dist build/wheel
	TF_ENTROPY_PREBUILT=python/tf_entropy $(BIN)/python -m build --no-isolation \
	  --skip-dependency-check --sdist --wheel --outdir build/wheel
	$(WITH_TOOLS) auditwheel repair --exclude libtensorflow_framework.so.2 \
	  --wheel-dir dist build/wheel/*.whl
	mv build/wheel/*.tar.gz dist
	$(BIN)/auditwheel show dist/*.whl

clean: ## Remove the op library, build/ and dist/
	rm -rf build dist python/tf_entropy/*.so

## Build without TensorFlow, into build/lite

lite-python: $(VENV)/.has-lite ## The module of tf_entropy_lite, in place
	$(call need,$(CXX) --version,g++)
	$(call need,test -f "$$($(BIN)/python -c \
	  'import sysconfig; print(sysconfig.get_path("include"))')/Python.h",python3-dev)
	$(COMPILE_LITE) python-module

# The wheel is built from the sdist, which shows that the sdist is whole.
lite-wheel: $(VENV)/.has-wheel $(VENV)/.has-lite ## The wheel of tf_entropy_lite
	rm -rf build/lite/dist build/lite/wheel
	$(WITH_TOOLS) $(BIN)/python -m build --no-isolation --outdir build/lite/wheel lite
	$(WITH_TOOLS) auditwheel repair --wheel-dir build/lite/dist build/lite/wheel/*.whl
	mv build/lite/wheel/*.tar.gz build/lite/dist

lite-c: ## The C library, shared and static
	$(call need,$(CXX) --version,g++)
	$(COMPILE_LITE) shared-library static-library

VERSION = $(shell sed -n 's/.*define TE_VERSION "\(.*\)"/\1/p' lite/include/tf_entropy.h)
WASM_FLAGS := -fno-pic -fwasm-exceptions -msimd128 -mbulk-memory -mnontrapping-fptoint -msign-ext

lite-js: ## The JavaScript package
	$(call need,command -v em++ && command -v tsc,emscripten and node-typescript)
	$(COMPILE_LITE) BUILD_DIR=build/wasm OUT=build/lite/js CXX=em++ \
	  CXXFLAGS="$(CXXFLAGS) $(WASM_FLAGS)" wasm
	tsc --project lite/js --outDir build/lite/js
	cp LICENSE build/lite/js
	sed 's/@VERSION@/$(VERSION)/' lite/js/package.json >build/lite/js/package.json
	cp lite/js/example/photo.html build/lite/js/example

# $(call cross,SYSTEM,TARGET) compiles with Zig's clang, which brings each system's headers.
ZIG = $(BIN)/python -m ziglang
cross = $(COMPILE_LITE) SYSTEM=$(1) BUILD_DIR=build/$(2) OUT=build/lite/$(2) LDFLAGS=-s \
  CC="$(ZIG) cc -target $(2)" CXX="$(ZIG) c++ -target $(2)" CXXFLAGS="$(CXXFLAGS) -g0"
WINDOWS := x86_64-windows-gnu
MACOS ?= aarch64-macos

lite-windows: $(VENV)/.has-cross ## The C library for Windows
	$(call cross,windows,$(WINDOWS)) shared-library

lite-macos: $(VENV)/.has-cross ## The C library for macOS
	$(call cross,macos,$(MACOS)) shared-library

include checks.mk platforms.mk
