# The native module of tf_entropy_lite, as `pip install` builds it.

cmake_minimum_required(VERSION 3.26)

# Visual C++ lacks the vector extensions that the core needs, and on Windows GCC misaligns AVX
# vectors on the stack. So Windows gets Zig's Clang, which pyproject.toml requires. It brings its
# own headers, and links its C++ library statically, so the wheel needs no DLL of the compiler's.
if(CMAKE_HOST_WIN32 OR CMAKE_SYSTEM_NAME STREQUAL "Windows")
  set(CMAKE_CXX_COMPILER
    "${Python_EXECUTABLE}" -m ziglang c++ -O2 -s -target native-windows-gnu -mcpu=baseline)
endif()
project(tf_entropy_lite LANGUAGES CXX)

# An sdist holds its own copy of what lies above this folder.
set(ROOT "${PROJECT_SOURCE_DIR}/repository")
if(NOT EXISTS "${ROOT}")
  cmake_path(GET PROJECT_SOURCE_DIR PARENT_PATH ROOT)
endif()

file(READ "${ROOT}/flags.bzl" flags)
foreach(name COMMON_FLAGS AVX2_FLAGS AVX512_FLAGS)
  string(REGEX MATCH "${name} = \"([^\"]*)\"" _ "${flags}")
  separate_arguments(${name} UNIX_COMMAND "${CMAKE_MATCH_1}")
endforeach()
set(CMAKE_CXX_FLAGS_RELEASE "")
add_compile_options(${COMMON_FLAGS})
include_directories("${ROOT}")

# The folders of kernels/ that are not for TensorFlow alone.
set(folders base tensor tables coders fit stream stepwise mixture)
list(TRANSFORM folders REPLACE ".+" "${ROOT}/kernels/\\0/*.cc")
file(GLOB_RECURSE sources ${folders} "${ROOT}/lite/c/*.cc")
add_library(core OBJECT ${sources})

# Instruction-set files compile to nothing on other architectures.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" FOR_X86)
foreach(source IN LISTS sources)
  if(FOR_X86 AND source MATCHES "_avx2\\.cc$")
    set_property(SOURCE "${source}" PROPERTY COMPILE_OPTIONS ${AVX2_FLAGS})
  elseif(FOR_X86 AND source MATCHES "_avx512\\.cc$")
    set_property(SOURCE "${source}" PROPERTY COMPILE_OPTIONS ${AVX2_FLAGS} ${AVX512_FLAGS})
  endif()
endforeach()

# A cross build cannot ask its Python, so it names the folders itself.
if(CMAKE_CROSSCOMPILING)
  find_package(Python REQUIRED COMPONENTS Development.SABIModule)
else()
  find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule NumPy)
endif()
find_package(Threads REQUIRED)

file(GLOB sources "${ROOT}/lite/python/native/*.cc")
Python_add_library(_native MODULE USE_SABI 3.10 ${sources})
target_include_directories(_native SYSTEM PRIVATE "${Python_NumPy_INCLUDE_DIR}")
target_link_libraries(_native PRIVATE core Threads::Threads)
if(NOT WIN32)
  set_property(TARGET _native PROPERTY SUFFIX .abi3.so)
endif()
if(LINUX)
  # Visibility alone would leave the standard library's templates exported.
  file(WRITE "${PROJECT_BINARY_DIR}/exports.map" "{ global: PyInit_*; local: *; };")
  target_link_options(_native PRIVATE "LINKER:--version-script=${PROJECT_BINARY_DIR}/exports.map")
endif()
install(TARGETS _native LIBRARY DESTINATION tf_entropy_lite)
