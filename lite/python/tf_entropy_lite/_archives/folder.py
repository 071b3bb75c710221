"""Writes a folder that appears whole or not at all.

It is built under a new name that only its owner can enter, and everything in it is made anew. So no
link lies on the way to a file, and two names that the file system takes for one are an error.
"""

import errno
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress

from tf_entropy_lite import _system as system
from tf_entropy_lite._archives.layout import Bytes, File
from tf_entropy_lite._archives.output import naming, refuse_existing, temporary_beside

PRIVATE = 0o700


def write_folder(path: str, files: Sequence[File], content: Iterator[Bytes], force: bool) -> None:
    path = os.path.normpath(path) if os.path.basename(path) in ("", os.curdir) else path
    refuse_existing(path, force)
    new, old = temporary_beside(path), temporary_beside(path)
    try:
        _fill(new, path, files, content)
        refuse_existing(path, force)
        with naming(path):
            try:
                if force and os.path.lexists(path):
                    os.rename(path, old)
                os.rename(new, path)
            finally:
                if os.path.lexists(old) and not os.path.lexists(path):
                    os.rename(old, path)
    finally:
        _remove(new)
    _remove(old)


def _fill(root: str, shown: str, files: Sequence[File], content: Iterator[Bytes]) -> None:
    rest = memoryview(b"")
    for file in files:
        name = os.path.join(shown, file.path) if file.path else shown
        with naming(name):
            place = _place(root, file)
            if file.size is None:
                os.mkdir(place, PRIVATE)
                continue
            output = open(place, "xb")  # noqa: SIM115
        try:
            missing = file.size
            while missing:
                rest = rest or memoryview(next(content))
                with naming(name):
                    written = output.write(rest[:missing])
                rest, missing = rest[written:], missing - written
        finally:
            with naming(name):
                output.close()
    for file in reversed(files):  # A folder comes after all that it holds.
        place = _place(root, file)
        with suppress(OSError):  # Some file systems keep neither.
            os.utime(place, ns=(file.time, file.time))
        with suppress(OSError):
            os.chmod(place, file.mode)


def _place(root: str, file: File) -> str:
    """The index has checked the path by the archive's rules, but systems have further ones."""
    steps = file.path.split("/")
    if not all(map(system.is_file_name, steps)):
        raise OSError(errno.EINVAL, "is no name for a file on this system")
    return os.path.join(root, *steps)


def _remove(path: str) -> None:
    if os.path.islink(path) or not os.path.isdir(path):
        system.remove(path)
        return
    with suppress(OSError):  # Nothing can be removed from a folder that is read-only.
        os.chmod(path, PRIVATE)
        for parent, folders, _ in os.walk(path):
            for folder in (os.path.join(parent, name) for name in folders):
                if not os.path.islink(folder):
                    os.chmod(folder, PRIVATE)
    shutil.rmtree(path, onerror=lambda call, place, error: system.remove(place))
