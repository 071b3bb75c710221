"""A repository of the headers and the framework library in the installed TensorFlow wheel."""

_FOLDERS = ["tensorflow", "tsl", "xla", "absl", "google", "Eigen", "unsupported", "ml_dtypes"]

_PRINT_FLAGS = "import json, build_flags as b; print(json.dumps(b.flags('compile') + b.flags('link')))"

_BUILD = """\
load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "framework",
    srcs = [{library}],
    textual_hdrs = glob(["include/**"]),
    defines = {defines},
    includes = ["include"],
    visibility = ["//visibility:public"],
)
"""

def _values(flags, prefix):
    return [flag.removeprefix(prefix) for flag in flags if flag.startswith(prefix)]

def _installed_tensorflow(ctx):
    python = ctx.getenv("PYTHON", "python3")
    script = ctx.path(Label("//:tf_ops/build_flags.py"))
    ctx.watch(script)
    result = ctx.execute([python, "-B", "-c", _PRINT_FLAGS], working_directory = str(script.dirname))
    if result.return_code:
        fail("{} must have TensorFlow installed; choose another with --repo_env=PYTHON=...\n{}"
            .format(python, result.stderr))
    flags = json.decode(result.stdout)

    package = ctx.path(_values(flags, "-L")[0])

    # Installing another version renames a folder here, which makes Bazel run this rule again.
    package.dirname.readdir(watch = "yes")

    library = _values(flags, "-l:")[0]
    ctx.symlink(package.get_child(library), library)
    for folder in _FOLDERS:
        ctx.symlink(package.get_child("include", folder), "include/" + folder)
    defines = [define.replace('"', '\\"') for define in _values(flags, "-D")]
    ctx.file("BUILD", _BUILD.format(library = repr(library), defines = repr(defines)))

installed_tensorflow = repository_rule(implementation = _installed_tensorflow, configure = True)
