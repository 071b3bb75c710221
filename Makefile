# Every target sets up the Python packages that it needs. library.mk holds the compile rules.

PYTHON ?= python3
VENV ?= .venv
JOBS ?= $(shell nproc)
BIN := $(VENV)/bin
COMPILE := $(MAKE) --no-print-directory -f library.mk -j$(JOBS) PYTHON=$(BIN)/python
PYTEST := -m pytest -n $(JOBS) --dist loadfile
export PYTHONPATH := $(CURDIR)/python
export TF_CPP_MIN_LOG_LEVEL ?= 2

# `make V=1` prints every command.
ifneq ($(V),1)
.SILENT:
endif

CC_FILES = $(shell git ls-files --cached --others --exclude-standard "*.h" "*.c" "*.cc")

.PHONY: build run codec text test test-cc test-python test-examples bench lint format clean

build: $(VENV)/.has-test
	$(COMPILE) library

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installs one of the dependency groups in pyproject.toml.
.PRECIOUS: $(VENV)/.has-%
$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	echo "  installing the Python packages of the group '$*' into $(VENV)"
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

# TensorFlow would print notices of oneDNN, which the examples do not use, and of a missing GPU,
# which it logs as an error. Real errors are raised, so they still show.
run: export TF_ENABLE_ONEDNN_OPTS = 0
run text: export TF_CPP_MIN_LOG_LEVEL = 3
run: build
	$(BIN)/python examples/lossless_photo.py --force -o build/photo.te $(if $(IMAGE),"$$IMAGE")
	$(BIN)/python -m examples.image_codec.compare --force -o build/comparison.png $(if $(IMAGE),"$$IMAGE")

# Trains and exports an image codec on the folder PHOTOS: about an hour, unless STEPS is given.
# Its many small ops run faster side by side than each on several threads.
codec: build
	TF_NUM_INTRAOP_THREADS=1 $(BIN)/python -m examples.image_codec "$${FOLDER:-build/codec}" --force \
	  $(if $(PHOTOS),--train-on "$$PHOTOS") $(if $(STEPS),--steps $(STEPS))

# Compresses FILE with a pretrained language model, which it downloads, and decodes it again.
text: build
	$(BIN)/python -m examples.text_codec round-trip "$${FILE:-README.md}"

test: test-cc test-python

test-cc:
	$(COMPILE) cc-tests
	build/native/cc_tests

test-python: build
	$(BIN)/python $(PYTEST)

test-examples: build
	$(BIN)/python $(PYTEST) tests/examples

.venv-peer/.has-peer: pyproject.toml
	$(MAKE) VENV=.venv-peer .venv-peer/.has-tfc
	touch $@

build/htscodecs/usr:
	mkdir -p $(@D)
	cd $(@D) && apt-get download libhtscodecs2 && dpkg --extract libhtscodecs2_*.deb .

# `make bench ONLY="cdf ragged"` runs benchmarks/bench_cdf.py and bench_ragged.py alone.
bench: build $(VENV)/.has-bench .venv-peer/.has-peer build/htscodecs/usr
	$(BIN)/python benchmarks/run.py $(ONLY)

lint: $(VENV)/.has-test $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(CC_FILES)
	$(BIN)/mypy

format: $(VENV)/.has-lint
	$(BIN)/ruff check --quiet --fix-only .
	$(BIN)/ruff format --quiet .
	$(BIN)/clang-format -i $(CC_FILES)

clean:
	rm -rf build dist python/tf_entropy/*.so

include checks.mk release.mk
-include lite/lite.mk
