# Compiles the C libraries, their tests, the Python module and the WebAssembly module, on top of the
# rules for kernels/. Run it from the folder above, as the Makefile does. CMakeLists.txt builds the
# module for `pip install`.

include library.mk

# What $(CXX) compiles for: linux, windows or macos.
SYSTEM ?= linux
OUT ?= build/lite/$(SYSTEM)
LITE_DIR := $(BUILD_DIR)/lite
objects_of = $(patsubst %.cc,$(BUILD_DIR)/%.o,$(wildcard $(1)))

# The folders of kernels/ that are not for TensorFlow alone.
FOLDERS := base tensor tables coders fit stream stepwise mixture
LITE_OBJECTS := $(C_API_OBJECTS) $(filter $(foreach name,$(FOLDERS),$(BUILD_DIR)/kernels/$(name)/%),$(CORE_OBJECTS))
-include $(wildcard $(LITE_DIR)/*/*.d $(LITE_DIR)/*/*/*.d)

.PHONY: shared-library static-library c-tests python-module wasm

# Visibility alone would leave the standard library's templates exported.
$(LITE_DIR)/te.map $(LITE_DIR)/PyInit.map: $(LITE_DIR)/%.map:
	@mkdir -p $(@D)
	@echo '{ global: $*_*; local: *; };' > $@

# ---- C ----

SHARED_linux := $(OUT)/libtf_entropy.so
SHARED_windows := $(OUT)/tf_entropy.dll
SHARED_macos := $(OUT)/libtf_entropy.dylib
SHARED := $(SHARED_$(SYSTEM))
$(SHARED_linux): SYSTEM_FLAGS = -Wl,--version-script=$(LITE_DIR)/te.map,-soname,$(@F),-z,defs
$(SHARED_windows): SYSTEM_FLAGS = -Wl,--out-implib,$(@:.dll=.lib)
$(SHARED_macos): SYSTEM_FLAGS = -Wl,-install_name,@rpath/$(@F)

shared-library: $(SHARED)
	@:

$(SHARED): $(LITE_OBJECTS) $(LITE_DIR)/te.map
	@mkdir -p $(@D)
	$(call step,linking $@) \
	  $(CXX) $(CXXFLAGS) -shared $(filter %.o,$^) $(SYSTEM_FLAGS) $(LDFLAGS) -pthread -o $@

static-library: $(OUT)/libtf_entropy.a
	@:

# One object in which all else is local, so that no symbol can clash with a program's own. objcopy
# makes a unique symbol local only by way of a weak one.
$(OUT)/libtf_entropy.a: WHOLE = $(LITE_DIR)/tf_entropy.o
$(OUT)/libtf_entropy.a: $(LITE_OBJECTS)
	@mkdir -p $(@D)
	$(call step,linking $@) $(LD) -r --force-group-allocation $^ -o $(WHOLE) && \
	  objcopy $$(nm $(WHOLE) | sed -n 's/.* u /--weaken-symbol=/p') $(WHOLE) && \
	  objcopy --wildcard --keep-global-symbol='te_*' $(WHOLE) && \
	  $(AR) rcs $@ $(WHOLE)

COMPILE_C99 = $(CC) -std=c99 -pedantic -Wall -Wextra -Werror -Ilite/include
ifeq ($(SYSTEM),linux)
EXAMPLE_LIBRARY := $(OUT)/libtf_entropy.a
EXAMPLE_FLAGS := $(EXAMPLE_LIBRARY) -lstdc++ -lm -pthread
SHARED_FLAGS := $(SHARED) -Wl,-rpath,'$$ORIGIN'
else
EXAMPLE_LIBRARY := $(SHARED)
SHARED_FLAGS := $(SHARED:.dll=.lib)
EXAMPLE_FLAGS := $(SHARED_FLAGS)
endif

c-tests: $(OUT)/example $(OUT)/vectors_test $(OUT)/c_api_test
	@:

$(OUT)/example: lite/example.c $(EXAMPLE_LIBRARY)
	$(call step,compiling $<) $(COMPILE_C99) $< $(EXAMPLE_FLAGS) $(LDFLAGS) -o $@

$(OUT)/vectors_test: lite/tests/c/vectors_test.c $(SHARED)
	$(call step,compiling $<) $(COMPILE_C99) $< $(SHARED_FLAGS) $(LDFLAGS) -o $@

$(OUT)/c_api_test: $(call objects_of,lite/tests/c/*.cc tests/support/testing.cc) $(LITE_OBJECTS)
	@mkdir -p $(@D)
	$(call step,linking $@) $(CXX) $(CXXFLAGS) $^ $(LDFLAGS) -pthread -o $@

# ---- Python ----

MODULE_DIR ?= lite/python/tf_entropy_lite
MODULE_OBJECTS := $(call objects_of,lite/python/native/*.cc)

python-module: $(MODULE_DIR)/_native.abi3.so
	@:

$(MODULE_OBJECTS): COMPILE += \
  -isystem "$$("$(PYTHON)" -c 'import sysconfig; print(sysconfig.get_path("include"))')" \
  -isystem "$$("$(PYTHON)" -c 'import numpy; print(numpy.get_include())')"

$(MODULE_DIR)/_native.abi3.so: $(MODULE_OBJECTS) $(LITE_OBJECTS) $(LITE_DIR)/PyInit.map
	@mkdir -p $(@D)
	$(call step,linking $@) $(CXX) $(CXXFLAGS) -shared $(filter %.o,$^) \
	  -Wl,--version-script=$(filter %.map,$^) $(LDFLAGS) -pthread -o $@

# ---- WebAssembly ----

# The linker drops what the TypeScript files never name.
JS_SOURCES := $(wildcard lite/js/*.ts)
JS_CALLS = $(shell grep -ohE '("|\bc\.)te_\w+' $(JS_SOURCES) | grep -o 'te_.*' | sort -u)
WASM_OBJECTS := $(LITE_DIR)/js/glue.o \
  $(filter-out %/base/format_number.o %/thread_pool.o %_avx2.o %_avx512.o,$(LITE_OBJECTS))

wasm: $(OUT)/tf_entropy.wasm
	@:

$(OUT)/tf_entropy.wasm: $(WASM_OBJECTS) $(JS_SOURCES)
	@mkdir -p $(@D)
	$(call step,linking $@) $(CXX) -O2 $(CXXFLAGS) $(WASM_OBJECTS) $(LDFLAGS) --no-entry \
	  -sSTANDALONE_WASM -sTOTAL_STACK=1MB -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=2GB \
	  -sWARN_ON_UNDEFINED_SYMBOLS=0 -sEXPORTED_FUNCTIONS=$$(printf '_%s,' $(JS_CALLS))_malloc,_free \
	  -o $@
