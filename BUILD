# `bazel build //:ops.so` builds the op library for the TensorFlow that `python3` has, or that
# `--repo_env=PYTHON=/path/to/python` has. `bazel test //:cc_tests` needs no TensorFlow.

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load("//:flags.bzl", "AVX2_FLAGS", "AVX512_FLAGS", "COMMON_FLAGS")
load("//bazel:binary_test.bzl", "binary_test")

COPTS = COMMON_FLAGS.split(" ")

cc_library(
    name = "kernels",
    srcs = glob(
        ["kernels/**/*.cc"],
        exclude = [
            "kernels/**/*_avx2.cc",
            "kernels/**/*_avx512.cc",
        ],
    ),
    hdrs = glob(["kernels/**/*.h"]),
    copts = COPTS,
    linkopts = ["-pthread"],
    linkstatic = True,
    visibility = ["//visibility:public"],
    deps = [
        ":kernels_avx2",
        ":kernels_avx512",
    ],
)

# These files compile to nothing on other architectures.
[cc_library(
    name = "kernels_" + isa,
    srcs = glob([
        "kernels/**/*_%s.cc" % isa,
        "kernels/**/*.h",
    ]),
    copts = COPTS + select({
        "@platforms//cpu:x86_64": flags.split(" "),
        "//conditions:default": [],
    }),
    linkstatic = True,
    # They may call back into :kernels, which comes first on the link line.
    alwayslink = True,
) for isa, flags in [
    ("avx2", AVX2_FLAGS),
    ("avx512", AVX2_FLAGS + " " + AVX512_FLAGS),
]]

# To use it, copy bazel-bin/ops.so to python/tf_entropy/_ops_tfMAJOR_MINOR.so.
cc_binary(
    name = "ops.so",
    srcs = glob([
        "tf_ops/**/*.cc",
        "tf_ops/**/*.h",
    ]) + ["lite/include/tf_entropy.h"],
    copts = COPTS,
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [
        ":kernels",
        "@installed_tensorflow//:framework",
    ],
)

cc_binary(
    name = "cc_tests_main",
    testonly = True,
    srcs = glob([
        "tests/*/*_test.cc",
        "tests/support/*.cc",
        "tests/support/*.h",
    ]),
    copts = COPTS,
    deps = [":kernels"],
)

binary_test(
    name = "cc_tests",
    binary = ":cc_tests_main",
    data = glob(
        ["tests/data/**"],
        allow_empty = True,
    ),
)
