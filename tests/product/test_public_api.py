"""The public names are documented, and the ops stay as stored SavedModels hold them."""

import re

from google.protobuf import text_format
from harness import DATA, ROOT, our_ops
from public_names import MODULES, PUBLIC


def op_definitions():
    for registered in our_ops().values():
        op = type(registered).FromString(registered.SerializeToString())
        op.ClearField("summary")
        for part in (op, *op.input_arg, *op.output_arg, *op.attr):
            part.ClearField("description")
        yield text_format.MessageToString(op, as_one_line=True)


def test_op_definitions_are_pinned():
    """Lines of ops.txt are added, and change only to gain an attr with a default."""
    pinned, current = set((DATA / "ops.txt").read_text().splitlines()), set(op_definitions())
    assert not pinned - current, "this would break stored SavedModels"
    assert not current - pinned, "add these to ops.txt:\n" + "\n".join(current - pinned)


def test_nothing_else_looks_public():
    for module in MODULES.values():
        assert {name for name in vars(module) if name[0] != "_"} == set(module.__all__)


def test_the_reference_has_every_name():
    for path in PUBLIC:
        page = "guides/migration.md" if path.startswith("te.compat.") else "reference/api.md"
        name = path.removeprefix("te.compat.")
        assert re.search(rf"`{name}\b", (ROOT / "docs" / page).read_text()), path
    assert all(each.__doc__ for each in PUBLIC.values())
