"""Opens what a program names as an archive or a base: a path, or a file object."""

import functools
import io
import os
import threading
import weakref
from typing import TYPE_CHECKING, BinaryIO, TypeAlias

from tf_entropy_lite import DataLossError
from tf_entropy_lite import _system as system
from tf_entropy_lite._archives.layout import File, Read

if TYPE_CHECKING:
    from tf_entropy_lite._archives.base import Base

Place: TypeAlias = str | os.PathLike[str] | BinaryIO

PATHS = (str, bytes, os.PathLike)


def lasting(place: Place) -> Place:
    """The same place, whatever the current folder of the process that opens it."""
    return os.path.realpath(place) if isinstance(place, PATHS) else place


def open_file(place: Place, name: str) -> tuple[Read, int]:
    """What reads it, and its size. A path stays open for as long as that function lives."""
    if isinstance(place, PATHS):
        with open(place, "rb", buffering=0) as file:
            descriptor = os.dup(file.fileno())
        read = functools.partial(system.read_at, descriptor)
        weakref.finalize(read, os.close, descriptor).atexit = False  # A later handler may read.
        return read, os.fstat(descriptor).st_size
    if isinstance(place, io.TextIOBase) or not all(hasattr(place, a) for a in ("read", "seek")):
        kind = type(place).__name__
        raise TypeError(f"{name} must be a path or a seekable binary file, not {kind}")
    place.seek(0, os.SEEK_END)
    return functools.partial(_read_object, place, threading.Lock()), place.tell()


def open_base(place: Place) -> "Base":
    from tf_entropy_lite._archives.base import Base
    from tf_entropy_lite._archives.input import Input

    if isinstance(place, PATHS) and os.path.isdir(place):
        folder = Input(os.fsdecode(os.path.realpath(place)))
        return Base(folder.files, folder.read_noting, confine=False)
    read, size = open_file(place, "base")

    def read_exactly(size: int, offset: int) -> bytes:
        if len(data := bytes(read(size, offset))) != size:
            raise DataLossError("the base was cut while it was open")
        return data

    return Base([File("", 0, size)], read_exactly, confine=False)


def _read_object(file: BinaryIO, lock: threading.Lock, size: int, offset: int) -> bytes:
    parts = []
    with lock:
        file.seek(offset)
        while size and (part := file.read(size)):  # A raw file may give less than it has.
            parts.append(part)
            size -= len(part)
    return b"".join(parts)
