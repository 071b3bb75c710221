# Read in place of MODULE.bazel under --noenable_bzlmod.

workspace(name = "tf_entropy")

load("//bazel:installed_tensorflow.bzl", "installed_tensorflow")

installed_tensorflow(name = "installed_tensorflow")
