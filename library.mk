# Compiles the op library against the TensorFlow that $(PYTHON) has, the C++ tests and the
# fuzzers.

include flags.bzl
unquote = $(subst ",,$(1))

PYTHON ?= python3
BUILD_DIR ?= build/native
LIBRARY_DIR ?= python/tf_entropy
COMPILE = $(CXX) $(call unquote,$(COMMON_FLAGS)) $(CXXFLAGS) -I. -MMD -MP

# Starts a command with one short line of progress in its place. V=1 prints the command.
step = $(if $(filter 1,$(V)),,@echo "  $(1)";)

# Instruction-set files compile to nothing on other architectures.
ifneq ($(findstring x86_64,$(shell $(CXX) -dumpmachine)),)
$(BUILD_DIR)/%_avx2.o: ISA_FLAGS = $(call unquote,$(AVX2_FLAGS))
$(BUILD_DIR)/%_avx512.o: ISA_FLAGS = $(call unquote,$(AVX2_FLAGS) $(AVX512_FLAGS))
$(BUILD_DIR)/%_avx512.emulated.o: ISA_FLAGS = $(call unquote,$(AVX2_FLAGS)) -O1 -Wno-psabi \
  -include tests/support/avx512_emulation.h
endif

CORE_OBJECTS := $(patsubst %.cc,$(BUILD_DIR)/%.o,$(wildcard kernels/*/*.cc kernels/*/*/*.cc))
C_API_OBJECTS := $(patsubst %.cc,$(BUILD_DIR)/%.o,$(wildcard lite/c/*.cc))
TEST_OBJECTS := $(patsubst %.cc,$(BUILD_DIR)/%.o,$(wildcard tests/*/*_test.cc tests/support/*.cc))
# Built a second time for tests/support/avx512_emulation.h, and linked with the others as they are.
NEED_AVX512 := $(filter %_avx512.o %/base/cpu.o,$(CORE_OBJECTS))
EMULATED_OBJECTS := $(NEED_AVX512:.o=.emulated.o)
FUZZERS := $(patsubst %.cc,$(BUILD_DIR)/%,$(wildcard tests/fuzz/*_fuzz.cc))

.DELETE_ON_ERROR:
.PHONY: library cc-tests emulated-tests fuzzers
cc-tests: $(BUILD_DIR)/cc_tests
emulated-tests: $(BUILD_DIR)/emulated_tests
fuzzers: $(FUZZERS)

$(BUILD_DIR)/%.o: %.cc flags.bzl
	@mkdir -p $(@D)
	$(call step,compiling $<) $(COMPILE) $(ISA_FLAGS) -c $< -o $@

$(BUILD_DIR)/%.emulated.o: %.cc flags.bzl
	@mkdir -p $(@D)
	$(call step,emulating $<) $(COMPILE) $(ISA_FLAGS) -DTE_EMULATE_AVX512 -c $< -o $@

$(BUILD_DIR)/cc_tests: $(TEST_OBJECTS) $(CORE_OBJECTS)
$(BUILD_DIR)/emulated_tests: $(TEST_OBJECTS) $(EMULATED_OBJECTS) \
  $(filter-out $(NEED_AVX512),$(CORE_OBJECTS))
$(BUILD_DIR)/cc_tests $(BUILD_DIR)/emulated_tests:
	$(call step,linking $@) $(CXX) $(CXXFLAGS) $^ $(LDFLAGS) -pthread -o $@

$(BUILD_DIR)/tests/fuzz/c_api_fuzz: $(C_API_OBJECTS)
$(FUZZERS): %: %.o $(CORE_OBJECTS)
	$(call step,linking $@) $(CXX) $(CXXFLAGS) -fsanitize=fuzzer $^ $(LDFLAGS) -o $@

-include $(CORE_OBJECTS:.o=.d) $(EMULATED_OBJECTS:.o=.d) $(TEST_OBJECTS:.o=.d) $(FUZZERS:=.d) \
  $(C_API_OBJECTS:.o=.d)

ifneq ($(filter library,$(MAKECMDGOALS)),)
TF_VERSION := $(shell $(PYTHON) tf_ops/build_flags.py version)
ifeq ($(TF_VERSION),)
$(error TensorFlow must be installed for $(PYTHON) before the ops can be built)
endif
OPS_DIR := $(BUILD_DIR)/tf-$(TF_VERSION)
OP_OBJECTS := $(patsubst tf_ops/%.cc,$(OPS_DIR)/%.o,$(wildcard tf_ops/*.cc tf_ops/*/*.cc))
LIBRARY := $(LIBRARY_DIR)/_ops_tf$(subst .,_,$(basename $(TF_VERSION))).so

library: $(LIBRARY)
	@:

$(OPS_DIR)/%.flags: tf_ops/build_flags.py
	@mkdir -p $(@D)
	$(call step,asking TensorFlow for its $* flags) $(PYTHON) $< $* > $@

# Precompiling TensorFlow's headers makes each op file build about three times as fast.
$(OPS_DIR)/tensorflow.h.gch: tf_ops/tensorflow.h flags.bzl $(OPS_DIR)/compile.flags
	@cp $< $(OPS_DIR)/tensorflow.h
	$(call step,compiling TensorFlow's headers) \
	  $(COMPILE) @$(OPS_DIR)/compile.flags -x c++-header $(OPS_DIR)/tensorflow.h -o $@

$(OP_OBJECTS): $(OPS_DIR)/%.o: tf_ops/%.cc $(OPS_DIR)/tensorflow.h.gch
	@mkdir -p $(@D)
	$(call step,compiling $<) \
	  $(COMPILE) @$(OPS_DIR)/compile.flags -include $(OPS_DIR)/tensorflow.h -c $< -o $@

$(LIBRARY): $(OP_OBJECTS) $(CORE_OBJECTS) $(OPS_DIR)/link.flags
	@mkdir -p $(@D)
	$(call step,linking $@) $(CXX) $(CXXFLAGS) -shared $(filter %.o,$^) @$(OPS_DIR)/link.flags $(LDFLAGS) -o $@

-include $(OP_OBJECTS:.o=.d)
endif
