"""Pins what programs may rely on. Lines of public_api.txt are added, and never changed.

The one exception is a line that gains an argument or an attr with a default.
"""

import inspect
import re

from google.protobuf import text_format
from harness import DATA, our_ops
from test_docs import ROOT

import tf_entropy as te
import tf_entropy_lite as tel

MODULES = {"te": te, "te.layers": te.layers, "te.quant": te.quant, "te.compat": te.compat}
PUBLIC = {
    f"{prefix}.{name}": getattr(module, name)
    for prefix, module in {**MODULES, "tel": tel}.items()
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}


def parameters(function):
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def members(path, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("tf_entropy")]
    special = ["__getitem__", "__init__"] if path in PUBLIC else []
    if cls is tel.Archive:  # Only `tel.open` makes one.
        special.remove("__init__")
    yield f"class {path}"
    fields = getattr(cls, "__annotations__", {})
    for name in {name for base in ours for name in vars(base)} | set(fields):
        member = getattr(cls, name, None)
        if name in special or not name.startswith("_"):
            is_method = inspect.isroutine(member) and callable(member)
            yield f"{path}.{name}{parameters(member) if is_method else ''}"


def current_lines():
    for path, each in {**PUBLIC, "te.at(x)[key]": type(te.at([0])[0])}.items():
        yield from members(path, each) if inspect.isclass(each) else [path + parameters(each)]
    for registered in our_ops().values():
        op = type(registered).FromString(registered.SerializeToString())
        op.ClearField("summary")
        for part in (op, *op.input_arg, *op.output_arg, *op.attr):
            part.ClearField("description")
        yield "op " + text_format.MessageToString(op, as_one_line=True)


def test_names_signatures_and_ops_are_pinned():
    pinned, current = set((DATA / "public_api.txt").read_text().splitlines()), set(current_lines())
    assert not pinned - current, "this would break programs"
    assert not current - pinned, "add these to public_api.txt:\n" + "\n".join(current - pinned)


def test_nothing_else_looks_public():
    for module in MODULES.values():
        assert {name for name in vars(module) if name[0] != "_"} == set(module.__all__)


def test_the_reference_has_every_name():
    for path in PUBLIC:
        pages = {"te.compat.": "migration.md", "tel.": "lite.md"}
        page = next((pages[prefix] for prefix in pages if path.startswith(prefix)), "api.md")
        name = path.removeprefix("te.compat.")
        assert re.search(rf"`{name}\b", (ROOT / "docs" / page).read_text()), path
    assert all(each.__doc__ for each in PUBLIC.values())
