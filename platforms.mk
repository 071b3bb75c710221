# The wheels for other platforms, cross-built and then run from their installation. Each platform's
# folder holds its Python in root/, and that Python's packages in site/. The Makefile includes this.

ARM := $(CURDIR)/build/linux-arm
WIN := $(CURDIR)/build/windows
MAC := $(CURDIR)/build/macos

# Debian 12's, which is also the one that is fetched for the others.
CROSS_PYTHON := 3.11
$(ARM)/% test-lite-arm test-ops-arm: TAGS = manylinux2014_aarch64 \
  $(shell seq -f manylinux_2_%g_aarch64 17 36)
$(WIN)/%: TAGS := win_amd64
$(MAC)/%: TAGS := macosx_11_0_arm64
INSTALL_INTO = $(BIN)/python -m pip install --quiet --upgrade --only-binary=:all: \
  --python-version $(CROSS_PYTHON) $(addprefix --platform ,$(TAGS)) --target

APT_FOR_ARM := apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 \
  -o Dir::State=$(ARM)/apt -o Dir::State::status=$(ARM)/apt/status -o Dir::Cache=$(ARM)/apt

$(ARM)/root/.ready: | $(BIN)/python
	mkdir -p $(ARM)/apt/lists/partial $(ARM)/apt/archives/partial
	touch $(ARM)/apt/status
	$(APT_FOR_ARM) update
	$(APT_FOR_ARM) install --yes --download-only --no-install-recommends \
	  python$(CROSS_PYTHON) libpython$(CROSS_PYTHON)-dev libstdc++6
	for package in $(ARM)/apt/archives/*.deb; do dpkg --extract $$package $(@D) || exit; done
	$(BIN)/python -m compileall -q $(@D)/usr/lib/python$(CROSS_PYTHON)
	touch $@

$(WIN)/root/.ready: CONDA_PLATFORM := win-64
$(MAC)/root/.ready: CONDA_PLATFORM := osx-arm64
$(WIN)/root/.ready $(MAC)/root/.ready:
	command -v micromamba >/dev/null || { echo "This target needs micromamba." >&2; exit 1; }
	micromamba create --yes --quiet --prefix $(@D) --override-channels --channel conda-forge \
	  --platform $(CONDA_PLATFORM) python=$(CROSS_PYTHON)
	touch $@

# pip judges a requirement's conditions by this machine, so it misses pytest's need of colorama.
$(ARM)/site/.ready $(WIN)/site/.ready: PACKAGES := --group lite pip pytest colorama zarr
$(MAC)/site/.ready: PACKAGES := numpy
%/site/.ready: $(VENV)/.has-cross
	$(INSTALL_INTO) $(@D) $(PACKAGES)
	touch $@

.PRECIOUS: $(ARM)/tf%/.ready
$(ARM)/tf%/.ready: $(VENV)/.has-cross
	$(INSTALL_INTO) $(@D) 'tensorflow==$*.*'
	touch $@

# The Arm Python takes this script for its executable, so that it can start another.
$(ARM)/python: $(ARM)/root/.ready
	$(call need,command -v qemu-aarch64,qemu-user)
	printf '#!/bin/sh\nPYTHONHOME=%s exec qemu-aarch64 -L %s -0 %s %s "$$@"\n' \
	  $(<D)/usr $(<D) $@ $(<D)/usr/bin/python$(CROSS_PYTHON) >$@
	chmod +x $@

# Wine's own C runtime lacks functions that NumPy calls, and its Python starts only between pipes.
NATIVE_RUNTIME := ucrtbase=n,b
$(WIN)/python: $(WIN)/root/.ready
	$(call need,command -v wine,wine and wine64)
	printf '#!/bin/bash\nset -o pipefail\n: | PYTHONPATH=%s %s %s "$$@" 2>&1 | cat\n' \
	  $(WIN)/site '$(call wine_with,$(NATIVE_RUNTIME))' $(<D)/python.exe >$@
	chmod +x $@

# $(call cross_wheel,FOLDER,SYSTEM,TAG,COMPILER,HEADERS) builds tf_entropy_lite into FOLDER/dist.
cross_wheel = rm -rf $(1)/dist && $(WITH_TOOLS) CXX="$(4)" \
  CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) _PYTHON_HOST_PLATFORM=$(3) \
  $(BIN)/python -m build --wheel --no-isolation --outdir $(1)/dist lite -Cbuild-dir=$(1)/objects \
  -Cinstall.strip=false -Ccmake.python-hints=false -Ccmake.define.CMAKE_SYSTEM_NAME=$(2) \
  -Ccmake.define.Python_INCLUDE_DIR=$(1)/root/$(5) \
  -Ccmake.define.Python_NumPy_INCLUDE_DIR=$(1)/site/numpy/_core/include
ZIG_PYTHON := $(abspath $(BIN))/python
ARM_CXX := aarch64-linux-gnu-g++
# $(call repair_for_arm,WHEEL) gives it the tag of the oldest glibc that it runs on.
repair_for_arm = $(WITH_TOOLS) auditwheel repair --exclude libtensorflow_framework.so.2 \
  --ldpaths $(ARM)/root/lib/aarch64-linux-gnu:$(ARM)/root/usr/lib/aarch64-linux-gnu \
  --wheel-dir $(ARM)/dist $(1) && rm $(1)

# Leaves the checkout's packages off the path.
INSTALLED_PYTEST := -m pytest -p no:cacheprovider -o pythonpath=tests/support
# $(call exchange,FOLDER,PYTHON,COMMAND) passes streams and archives there and back.
exchange = rm -rf $(1)/exchange && \
  $(BIN)/python lite/tests/exchange.py $(1)/exchange $(BIN)/python -m tf_entropy_lite && \
  $(2) lite/tests/exchange.py $(1)/exchange $(3) && \
  $(BIN)/python lite/tests/exchange.py $(1)/exchange $(BIN)/python -m tf_entropy_lite

## Build and run the wheels for another platform

linux-arm: test-lite-arm test-ops-arm ## Both wheels, in build/linux-arm/dist, run under qemu

test-lite-arm: ARM_PYTHON := PYTHONPATH=$(ARM)/site $(ARM)/python
test-lite-arm: $(ARM)/python $(ARM)/site/.ready lite-python
	$(call need,command -v $(ARM_CXX),g++-aarch64-linux-gnu)
	$(call cross_wheel,$(ARM),Linux,linux_aarch64,$(ARM_CXX) -s \
	  -idirafter $(ARM)/root/usr/include,usr/include/python$(CROSS_PYTHON))
	$(call repair_for_arm,$(ARM)/dist/*-linux_aarch64.whl)
	$(INSTALL_INTO) $(ARM)/site --no-deps $(ARM)/dist/tf_entropy_lite-*.whl
	$(ARM_PYTHON) $(INSTALLED_PYTEST) lite/tests/python/test_lite_vectors.py
	$(call exchange,$(ARM),$(ARM_PYTHON),$(ARM)/python $(ARM)/site/bin/tf-entropy)

ARM_TESTS := tests/product/test_vectors.py tests/product/test_same_everywhere.py \
  tests/stream/test_stream_golden.py tests/stepwise/test_stepwise.py::test_golden_stream \
  tests/mixture/test_mixture.py::test_golden_stream $(addprefix tests/layers/test_entropy_coding.py::, \
  test_conditional_round_trip_is_exact test_strings_of_the_first_release_decode)

# It shares the objects of kernels/ with test-arm.
test-ops-arm: $(ARM)/python $(ARM)/site/.ready $(TF_MINORS:%=$(ARM)/tf%/.ready)
	$(call need,command -v $(ARM_CXX),g++-aarch64-linux-gnu)
	for minor in $(TF_MINORS); do PYTHONPATH=$(ARM)/tf$$minor $(COMPILE) PYTHON=$(ARM)/python \
	  CXX=$(ARM_CXX) BUILD_DIR=build/arm LIBRARY_DIR=$(ARM)/libraries library || exit; done
	TF_ENTROPY_PREBUILT=$(ARM)/libraries _PYTHON_HOST_PLATFORM=linux_aarch64 \
	  $(BIN)/python -m build --no-isolation --skip-dependency-check --wheel --outdir $(ARM)/dist
	$(call repair_for_arm,$(ARM)/dist/*-linux_aarch64.whl)
	$(INSTALL_INTO) $(ARM)/site --no-deps $(ARM)/dist/tf_entropy-*.whl
	for minor in $(TF_MINORS); do PYTHONPATH=$(ARM)/tf$$minor:$(ARM)/site \
	  $(ARM)/python $(INSTALLED_PYTEST) $(ARM_TESTS) || exit; done

# lite/CMakeLists.txt names the compiler, as it does for pip on Windows. Wine cannot run that build
# itself, since its NtLockFile refuses the arguments that zig.exe passes.
windows: $(WIN)/python $(WIN)/site/.ready lite-python ## tf_entropy_lite, in build/windows/dist, run under Wine
	$(call cross_wheel,$(WIN),Windows,win_amd64,,include) \
	  -Ccmake.define.Python_EXECUTABLE=$(ZIG_PYTHON) \
	  -Ccmake.define.Python_SABI_LIBRARY=$(WIN)/root/libs/python3.lib
	$(WIN)/python -m pip install --quiet --upgrade --no-index --no-deps --target $(WIN)/site \
	  $(WIN)/dist/*.whl
	$(call exchange,$(WIN),$(WIN)/python,$(WIN)/site/bin/tf-entropy.exe)
	$(WIN)/python $(INSTALLED_PYTEST) lite/tests/python lite/tests/archives \
	  --ignore lite/tests/python/test_lite_against_ops.py

# Zig links no bundles, and Python loads a shared library just as well.
macos: $(MAC)/root/.ready $(MAC)/site/.ready ## tf_entropy_lite, in build/macos/dist, but not run
	$(call cross_wheel,$(MAC),Darwin,macosx_11_0_arm64,$(ZIG_PYTHON) -m ziglang c++ -O2 -s -target \
	  aarch64-macos.11.0,include/python$(CROSS_PYTHON)) -Ccmake.define.CMAKE_MODULE_LINKER_FLAGS=-shared
