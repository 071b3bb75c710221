"""The calls on files that differ between systems."""

import errno
import os
import select
from contextlib import suppress

DESCRIPTORS = "/dev/fd"
LINUX_DESCRIPTORS = "/proc/self/fd"
MAX_LINKS = 40


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    """Threads may share the descriptor. A mapping would end the process if the file were cut."""
    return os.pread(descriptor, size, offset)


def read_some(descriptor: int, size: int) -> bytes:
    """Empty only at the end.

    A pipe may have been made non-blocking by another process, which shares that setting.
    """
    while True:
        try:
            return os.read(descriptor, size)
        except BlockingIOError:
            select.select([descriptor], [], [])


def write_some(descriptor: int, data: memoryview) -> int:
    """How many bytes it wrote. It waits as `read_some` does."""
    while True:
        try:
            return os.write(descriptor, data)
        except BlockingIOError:
            select.select([], [descriptor], [])


def descriptor_named(path: str) -> int | None:
    """The number of the descriptor that a path such as /dev/fd/3 or /dev/stdout stands for."""
    place = path
    for _ in range(MAX_LINKS):
        folder, name = os.path.split(place)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath(DESCRIPTORS):
            # Python makes none of its own inheritable, so this keeps the command's files safe.
            if not os.path.exists(place) or not os.get_inheritable(int(name)):
                raise OSError(errno.EBADF, os.strerror(errno.EBADF), path)
            return int(name)
        if not os.path.islink(place):
            break
        place = os.path.join(folder, os.readlink(place))
    return None


def open_unnamed(folder: str, mode: int) -> int | None:
    """A new file that vanishes with the process unless it is given a name, if the system can."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(LINUX_DESCRIPTORS):
        with suppress(OSError):
            return os.open(folder or os.curdir, os.O_WRONLY | os.O_TMPFILE, mode)
    return None


def give_name(descriptor: int, path: str) -> None:
    """To a file from `open_unnamed`. Raises FileExistsError if the name is taken."""
    # Only with a `dir_fd`, which an absolute path ignores, does Python follow the link.
    os.link(f"{LINUX_DESCRIPTORS}/{descriptor}", path, src_dir_fd=descriptor)
