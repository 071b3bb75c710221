"""Output that is whole or absent, and that replaces nothing unasked."""

import argparse
import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-f", "--force", action="store_true", help="overwrite the output")


def check(target: Path, force: bool = False, sources: Iterable[Path] = ()) -> None:
    """Call this before the work, so that none is done in vain."""
    if target.exists() and any(path.exists() and target.samefile(path) for path in sources):
        raise ValueError(f"{target} is both the source and the target")
    if target.exists() and not target.is_file():
        raise ValueError(f"{target} is not a regular file")
    if os.path.lexists(target) and not force:
        raise ValueError(f"{target} exists already; --force overwrites it")
    if not target.parent.is_dir():
        raise ValueError(f"cannot write {target}: there is no folder {target.parent}")


@contextlib.contextmanager
def writing(target: Path, force: bool = False) -> Iterator[Path]:
    """A path to write to, with the target's name. Its file takes the target's place at the end."""
    place = target.resolve()
    try:
        with tempfile.TemporaryDirectory(prefix=".", dir=place.parent) as scratch:
            yield (draft := Path(scratch, target.name))
            check(target, force)
            draft.replace(place)
    except OSError as error:
        raise OSError(f"cannot write {target}: {error.strerror or error}") from error
