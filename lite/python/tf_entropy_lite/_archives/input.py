"""Input that allows random access, and does not change unnoticed."""

import errno
import functools
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tf_entropy_lite import _system as system
from tf_entropy_lite._archives.coding import checksum
from tf_entropy_lite._archives.layout import Bytes, File, Runs, file_at, read_runs
from tf_entropy_lite._archives.output import STANDARD
from tf_entropy_lite._archives.parallel import in_order

CHANGED = "it changed while it was read"

COPY_SIZE = 2**18


class Input:
    """A file, or a folder's files as one run of bytes. Links are followed."""

    def __init__(self, path: str, descriptor: int | None = None, is_copy: bool = False) -> None:
        """A file comes with its descriptor. A folder's files are opened for each read."""
        self.path = path
        self._descriptor = None if descriptor is None else system.Descriptor(descriptor)
        self.statuses = dict(_walk(path)) if descriptor is None else {"": os.fstat(descriptor)}
        self.files: list[File] = []
        for name, status in self.statuses.items():
            size = None if stat.S_ISDIR(status.st_mode) else status.st_size
            # A single file's mode and time are the archive's own.
            kept = (system.permissions(status), status.st_mtime_ns) if descriptor is None else ()
            self.files.append(File(name, self.files[-1].end if self.files else 0, size, *kept))
        self.size = self.files[-1].end
        self._watched = [] if is_copy else [file for file in self.files if file.size is not None]
        self._doubted: set[str] = set()
        self._checksums: list[tuple[Runs, bytes]] = []

    def read(self, size: int, offset: int) -> bytes:
        """From one file. It is short only if that was cut."""
        file = file_at(self.files, offset)
        with self._opened(file) as descriptor:
            return system.read_at(descriptor, size, offset - file.offset)

    def read_noting(self, size: int, offset: int) -> Bytes:
        """All of the bytes, which `unchanged` will vouch for."""
        return self._read_and_note([(offset, size)])

    def fetch(self, runs: Runs) -> Callable[[], Bytes]:
        return functools.partial(self._read_and_note, runs)

    def path_of(self, file: File) -> str:
        return os.path.join(self.path, file.path) if file.path else self.path

    @contextmanager
    def unchanged(self, threads: int) -> Iterator[None]:
        """Raises at the end if a file was written to meanwhile.

        Where its times may not show that, all that was fetched is read again and compared.
        """
        for file in self._watched:
            with self._opened(file) as descriptor:
                if not system.times_will_show_writes(descriptor):
                    self._doubted.add(file.path)
        yield
        for _ in in_order(self._compare, self._checksums, lambda pair: pair[0][0][1], threads):
            pass
        for file in self._watched:
            with self._opened(file) as descriptor:
                if system.stamp(os.fstat(descriptor)) != system.stamp(self.statuses[file.path]):
                    raise self._changed(file)

    def _read_exactly(self, size: int, offset: int) -> bytes:
        data = self.read(size, offset)
        if len(data) != size:
            raise self._changed(file_at(self.files, offset))
        return data

    def _read_and_note(self, runs: Runs) -> Bytes:
        data = read_runs(self._read_exactly, runs)
        if file_at(self.files, runs[0][0]).path in self._doubted:
            self._checksums.append((runs, checksum(data)))
        return data

    def _compare(self, noted: tuple[Runs, bytes]) -> None:
        runs, before = noted
        if checksum(read_runs(self._read_exactly, runs)) != before:
            raise self._changed(file_at(self.files, runs[0][0]))

    def _changed(self, file: File) -> Exception:
        return OSError(errno.EIO, CHANGED, None if self.path == STANDARD else self.path_of(file))

    @contextmanager
    def _opened(self, file: File) -> Iterator[int]:
        if self._descriptor is not None:
            yield self._descriptor
            return
        descriptor = system.open_to_read(self.path_of(file))
        try:
            yield descriptor
        except OSError as error:
            raise OSError(error.errno, error.strerror, self.path_of(file)) from error
        finally:
            os.close(descriptor)


@contextmanager
def open_input(path: str, folders: bool) -> Iterator[Input]:
    """A pipe is first copied to a file that has no name."""
    if path != STANDARD and os.path.isdir(path):
        if not folders:
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), path)
        yield Input(path)
        return
    with open(os.dup(0) if path == STANDARD else path, "rb") as file:
        descriptor = file.fileno()
        status = os.fstat(descriptor)
        # The files of /proc and their like have content, but a size of 0.
        if stat.S_ISREG(status.st_mode) and status.st_size and file.tell() == 0:
            yield Input(path, descriptor)
            return
        if path != STANDARD and (stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode)):
            raise OSError(errno.EINVAL, "is a device, not a file", path)
        import tempfile

        with tempfile.TemporaryFile() as copy:
            if stat.S_ISREG(status.st_mode) and status.st_size:  # Standard input, past its start.
                whole = Input(path, descriptor)
                with whole.unchanged(threads=1):
                    for at in range(file.tell(), whole.size, COPY_SIZE):
                        copy.write(whole.fetch([(at, min(COPY_SIZE, whole.size - at))])())
            else:
                while part := system.read_some(descriptor, COPY_SIZE):
                    copy.write(part)
            copy.flush()
            yield Input(path, copy.fileno(), is_copy=True)


def _walk(root: str) -> Iterator[tuple[str, os.stat_result]]:
    """In the order of their names, each folder before what it holds."""
    pending: list[tuple[str, tuple[os.stat_result, ...]]] = [("", ())]
    while pending:
        name, parents = pending.pop()
        path = os.path.join(root, name)
        status = os.stat(path)
        yield name, status
        if stat.S_ISDIR(status.st_mode):
            if any(os.path.samestat(status, parent) for parent in parents):
                raise OSError(errno.ELOOP, "is a link to a folder that holds it", path)
            prefix, inner = name and f"{name}/", (*parents, status)
            pending += [(prefix + child, inner) for child in sorted(os.listdir(path), reverse=True)]
        elif not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "is a socket, pipe or device, not a file", path)
