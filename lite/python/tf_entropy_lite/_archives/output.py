"""Output that appears whole or not at all."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from tf_entropy_lite._archives import system

Write = Callable[[bytes], None]

STANDARD = "-"
"""Stands for standard input or output."""

PERMISSIONS = 0o777

WRITE_SIZE = 2**18
"""Linux clears as much memory as one call brings and then fills it, so it should fit the cache."""


def descriptor_of(path: str) -> int | None:
    """If an output is one that the command was started with, its number."""
    return 1 if path == STANDARD else system.descriptor_named(path)


def open_output(
    path: str, source: os.stat_result | None, force: bool
) -> AbstractContextManager[Write]:
    """A new file takes its owner, group, permissions and time from `source`."""
    if (descriptor := descriptor_of(path)) is not None:
        name = "standard output" if path == STANDARD else path
        with _naming(name):
            return _writing(os.dup(descriptor), name)
    if os.path.isdir(path):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    if os.path.exists(path) and not os.path.isfile(path):
        if stat.S_ISBLK(os.stat(path).st_mode):
            _refuse_existing(path, force)
        # A rename would put a file in the place of a pipe or of /dev/null.
        return _writing(os.open(path, os.O_WRONLY), path)
    return _replacing(path, source, force)


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[system.write_some(descriptor, rest[:WRITE_SIZE]) :]


@contextmanager
def _replacing(path: str, source: os.stat_result | None, force: bool) -> Iterator[Write]:
    _refuse_existing(path, force)
    folder = os.path.dirname(path)
    temporary = os.path.join(folder, f".tf-entropy-{os.urandom(8).hex()}")
    mode = source.st_mode & PERMISSIONS if source else 0o666
    try:
        descriptor = system.open_unnamed(folder, mode)
        unnamed = descriptor is not None
        if descriptor is None:
            with _naming(path):
                descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        with _writing(descriptor, path) as write:
            yield write
            if source:
                _copy_status(source, descriptor)
            if unnamed:
                with _naming(path):
                    with suppress(FileExistsError):  # Only a rename replaces a file.
                        system.give_name(descriptor, path)
                        return
                    system.give_name(descriptor, temporary)
        _refuse_existing(path, force)
        with _naming(path):
            os.replace(temporary, path)
    finally:
        with suppress(OSError):
            os.unlink(temporary)


def _copy_status(source: os.stat_result, descriptor: int) -> None:
    with suppress(OSError):  # Some file systems keep neither.
        os.utime(descriptor, ns=(source.st_atime_ns, source.st_mtime_ns))
        os.fchmod(descriptor, source.st_mode & PERMISSIONS)
    with suppress(OSError):  # A member may give the group, but only root the owner.
        os.fchown(descriptor, -1, source.st_gid)
        os.fchown(descriptor, source.st_uid, -1)


@contextmanager
def _writing(descriptor: int, name: str) -> Iterator[Write]:
    def write(data: bytes) -> None:
        with _naming(name):
            write_all(descriptor, data)

    try:
        yield write
    finally:
        with _naming(name):
            os.close(descriptor)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    """Blames an error on the output, and not on the input or a temporary file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, name) from error


def _refuse_existing(path: str, force: bool) -> None:
    if not force and os.path.lexists(path):
        raise OSError(errno.EEXIST, "already exists; -f overwrites it", path)
