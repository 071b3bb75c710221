"""Output that appears whole or not at all."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from tf_entropy_lite import _system as system
from tf_entropy_lite._archives.layout import Bytes

Write = Callable[[Bytes], None]

STANDARD = "-"
"""Stands for standard input or output."""

WRITE_SIZE = 2**18
"""Linux clears as much memory as one call brings and then fills it, so it should fit the cache."""


def descriptor_of(path: str) -> int | None:
    """If an output is one that the command was started with, its number."""
    return 1 if path == STANDARD else system.descriptor_named(path)


def open_output(
    path: str, source: os.stat_result | None, force: bool, mode: int = 0o666
) -> AbstractContextManager[Write]:
    """A new file takes its owner, group, permissions and time from `source`, or else has `mode`."""
    if (descriptor := descriptor_of(path)) is not None:
        name = "standard output" if path == STANDARD else path
        with naming(name):
            return _writing(os.dup(descriptor), name)
    if os.path.isdir(path):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    if os.path.exists(path) and not os.path.isfile(path):
        if stat.S_ISBLK(os.stat(path).st_mode):
            refuse_existing(path, force)
        # A rename would put a file in the place of a pipe or of /dev/null.
        return _writing(os.open(path, os.O_WRONLY | system.BINARY), path)
    return _replacing(path, source, force, mode)


def temporary_beside(path: str) -> str:
    return os.path.join(os.path.dirname(path), f".tf-entropy-{os.urandom(8).hex()}")


def write_all(descriptor: int, data: Bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[system.write_some(descriptor, rest[:WRITE_SIZE]) :]


@contextmanager
def _replacing(path: str, source: os.stat_result | None, force: bool, mode: int) -> Iterator[Write]:
    refuse_existing(path, force)
    folder = os.path.dirname(path)
    temporary = temporary_beside(path)
    mode = system.permissions(source) if source else mode
    try:
        descriptor = system.open_unnamed(folder, mode)
        unnamed = descriptor is not None
        if descriptor is None:
            with naming(path):
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | system.BINARY
                descriptor = os.open(temporary, flags, mode)
        with _writing(descriptor, path) as write:
            yield write
            if source:
                system.copy_status(source, descriptor)
            if unnamed:
                with naming(path):
                    with suppress(FileExistsError):  # Only a rename replaces a file.
                        system.give_name(descriptor, path)
                        return
                    system.give_name(descriptor, temporary)
        refuse_existing(path, force)
        with naming(path):
            os.replace(temporary, path)
    finally:
        system.remove(temporary)


@contextmanager
def _writing(descriptor: int, name: str) -> Iterator[Write]:
    def write(data: Bytes) -> None:
        with naming(name):
            write_all(descriptor, data)

    try:
        yield write
    finally:
        with naming(name):
            os.close(descriptor)


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Blames an error on the output, and not on the input or a temporary file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, name) from error


def refuse_existing(path: str, force: bool) -> None:
    if not force and os.path.lexists(path):
        raise OSError(errno.EEXIST, "already exists; -f overwrites it", path)
