"""Runs a binary as a test. Unlike cc_test, it needs no load path that depends on Bazel's version."""

def _binary_test(ctx):
    test = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = test, target_file = ctx.executable.binary, is_executable = True)
    return DefaultInfo(executable = test, runfiles = ctx.runfiles(ctx.files.data))

binary_test = rule(
    implementation = _binary_test,
    test = True,
    attrs = {
        "binary": attr.label(mandatory = True, executable = True, cfg = "target"),
        "data": attr.label_list(allow_files = True),
    },
)
