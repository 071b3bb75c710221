"""Input that allows random access, and does not change unnoticed."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from tf_entropy_lite._archives import system
from tf_entropy_lite._archives.output import STANDARD

CHANGED = "it changed while it was read"

COPY_SIZE = 2**18


@contextmanager
def open_input(path: str) -> Iterator[BinaryIO]:
    """A pipe is first copied to a file that has no name."""
    with open(os.dup(0) if path == STANDARD else path, "rb") as file:
        status = os.fstat(file.fileno())
        # The files of /proc and their like have content, but a size of 0.
        if stat.S_ISREG(status.st_mode) and status.st_size and file.tell() == 0:
            yield file
            return
        if path != STANDARD and (stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode)):
            raise ValueError("is a device, not a file")
        import tempfile

        with tempfile.TemporaryFile() as copy:
            with unchanged(file):
                while part := system.read_some(file.fileno(), COPY_SIZE):
                    copy.write(part)
            copy.flush()
            yield copy


@contextmanager
def unchanged(file: BinaryIO) -> Iterator[None]:
    """Raises at the end if the file was written to meanwhile."""
    before = _stamp(file)
    if before:
        # A write through a mapping sets the times only if its page has been saved since the last.
        with suppress(OSError):  # Some file systems save nothing.
            os.fsync(file.fileno())
    yield
    if _stamp(file) != before:
        raise ValueError(CHANGED)


def _stamp(file: BinaryIO) -> tuple[int, int, int] | None:
    """Anyone can set the mtime back, but not the ctime."""
    status = os.fstat(file.fileno())
    if not stat.S_ISREG(status.st_mode) or file.writable():  # That is the copy of a pipe.
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
