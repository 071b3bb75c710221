"""The rules of the architecture that can be read off the folders and the sources."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FOLDERS = ["base", "tensor", "tables", "coders", "fit", "stream", "mixture", "stepwise"]
FOLDERS += ["indexing", "ragged", "portable", "quant", "compat"]
"""Of kernels/. Each uses only those before it."""

SOURCES = {
    path.relative_to(ROOT).as_posix(): re.sub(r"//.*", "", path.read_text(encoding="utf-8"))
    for folder in ("kernels", "tf_ops", "lite/c", "lite/include")
    for path in (ROOT / folder).rglob("*")
    if path.suffix in (".h", ".cc")
}

# Where each rule holds, what breaks it, and an example of that.
RULES = {
    "builtins are wrapped in platform.h": (
        r"kernels/(?!base/platform\.h)|tf_ops/",
        r"__builtin|__attribute__|__restrict|__u?int128|__x86_64__|__aarch64__|#pragma",
        "__builtin_clz(x)",
    ),
    "TE_BY_ISA picks the instruction set": (
        r"kernels/(?!base/cpu\.)",
        r"\bActiveIsa\(",
        "if (ActiveIsa() == Isa::kAvx2)",
    ),
    "any CPU builds": (r"kernels/", r"#error", "#error unknown CPU"),
    "the core's messages speak no language's syntax": (
        r"kernels/",
        # te.portable is the cure for drift whichever language reads the stream.
        r'"[^"\n]*(\b(te|tel|tf|np)\.(?!portable)\w|=True|=False|=None)[^"\n]*"',
        '"pass ragged=True"',
    ),
    "only an adapter keeps a cache": (r"kernels/", r"\bstatic\b[^;(]*Cache\b", "static Cache<T> x"),
    "op inputs are read by name": (
        r"tf_ops/",
        r"\b(input|input_tensor|input_dtype)\(\d|\(context, \d+, \d",
        "context->input(2)",
    ),
    "kernels derive from Op, which reports exhausted memory": (
        r"tf_ops/(?!base/op_support\.h)",
        r"public (tensorflow::)?OpKernel\b",
        "class Mine : public OpKernel {",
    ),
}


def may_include(source, header):
    (top, folder, *_), (their_top, their_folder, *_) = source.split("/"), f"{header}/".split("/")
    if header == "lite/include/tf_entropy.h":  # It holds the version.
        return top != "kernels"
    if their_top != "kernels":
        return top != "kernels" and (top == "tf_ops") == (their_top in ("tf_ops", "tensorflow"))
    if their_folder == "compat":
        return "compat" in source
    return top != "kernels" or FOLDERS.index(their_folder) <= FOLDERS.index(folder)


def test_each_folder_uses_only_those_before_it():
    assert folders("kernels") == set(FOLDERS)
    includes = [
        (source, header)
        for source, text in SOURCES.items()
        for header in re.findall(r'#include "(.*)"', text)
    ]
    assert ("tf_ops/tables/cdf_op.cc", "tf_ops/base/op_support.h") in includes
    assert [pair for pair in includes if not may_include(*pair)] == []


@pytest.mark.parametrize(
    "pair",
    [
        ("kernels/tables/a.cc", "kernels/coders/b.h"),
        ("kernels/base/a.cc", "tensorflow/core/b.h"),
        ("tf_ops/a.cc", "kernels/compat/b.h"),
        ("tf_ops/a.cc", "lite/c/b.h"),
        ("lite/c/a.cc", "tf_ops/b.h"),
    ],
)
def test_an_include_against_the_order_is_seen(pair):
    assert not may_include(*pair)


@pytest.mark.parametrize("rule", RULES)
def test_the_sources_keep_to(rule):
    scope, fault, example = RULES[rule]
    assert re.search(fault, example)
    assert [
        f"{source}: {found[0]}"
        for source, text in SOURCES.items()
        if re.match(scope, source) and (found := re.search(fault, text))
    ] == []


def folders(path):
    return {each.name for each in (ROOT / path).iterdir() if each.is_dir()} - {"__pycache__"}


def test_a_feature_has_one_name_everywhere():
    package = ROOT / "python/tf_entropy"
    in_python = folders(package) | {each.stem for each in package.glob("*.py")} - {"__init__"}
    rooms = set(FOLDERS) - {"tensor", "fit"}  # These two serve the others, and have no op.
    assert folders("tf_ops") == rooms
    # The mixture is a Keras layer, so it stands in layers/.
    assert {name.removeprefix("_") for name in in_python} == (
        rooms - {"mixture"} | {"layers", "superseded"}
    )
    no_rooms = {"data", "examples", "fuzz", "peer", "product", "release", "support", "vectors"}
    assert rooms <= folders("tests") - no_rooms <= {*FOLDERS, "layers"}


def test_no_test_module_imports_another():
    assert [
        path.name
        for path in ROOT.glob("tests/*/*.py")
        if re.search(r"^\s*(from|import) test_", path.read_text(encoding="utf-8"), re.MULTILINE)
    ] == []
