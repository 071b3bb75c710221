"""`tel.open`: an archive as a mapping from names to tensors that decode only what is read."""

import builtins
import functools
import os
import weakref
from collections.abc import Iterator, Mapping

import numpy as np

from tf_entropy_lite import CompressedTensor
from tf_entropy_lite._archives import system
from tf_entropy_lite._archives.archive import ArchiveReader
from tf_entropy_lite._archives.parallel import MAX_THREADS
from tf_entropy_lite._archives.tensor import ArchivedTensor


class Archive(Mapping[str, CompressedTensor]):
    """The tensors of an archive, by name. `tel.open` makes one."""

    def __init__(self, reader: ArchiveReader, max_elements: int, threads: int | None) -> None:
        self._open_reader: ArchiveReader | None = reader
        self._tensors: dict[str, ArchivedTensor] = {}
        self._max_elements = max_elements
        self._threads = threads

    @property
    def _reader(self) -> ArchiveReader:
        if self._open_reader is None:
            raise ValueError("the archive is closed")
        return self._open_reader

    @functools.cached_property
    def kept(self) -> dict[str, str]:
        """The tensors that are kept as bytes, each with the reason. They are not among the keys."""
        return {tensor.name: tensor.kept for tensor, _ in self._reader.entries if tensor.kept}

    def __getitem__(self, name: str) -> CompressedTensor:
        if name not in self._tensors:
            entry = self._reader.index.entry(name)
            if kept := entry.tensor.kept:
                raise KeyError(f"{name!r} is kept as bytes ({kept}): decompress the archive for it")
            tensor = ArchivedTensor(self._reader, entry, self._max_elements, self._threads)
            self._tensors[name] = tensor
        return self._tensors[name]

    def __iter__(self) -> Iterator[str]:
        return (tensor.name for tensor, _ in self._reader.entries if not tensor.kept)

    def __len__(self) -> int:
        return len(self._reader.entries) - len(self.kept)

    def close(self) -> None:
        """Lets go of the file. It stays open for as long as a tensor taken from it lives."""
        self._open_reader = None
        self._tensors = {}

    def __enter__(self) -> "Archive":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def open(
    path: str | os.PathLike[str], *, max_elements: int = 2**30, threads: int | None = None
) -> Archive:
    """Opens an archive that `tf-entropy compress` wrote, and reads only its index.

    Args:
        path: Of the archive.
        max_elements: Refuses an access that would return more values than this.
        threads: The most that an access uses, by default one for each core.

    Raises:
        DataLossError: The file is no archive, or is cut or damaged. Damage to a tensor's values,
            or a later cut, shows when they are read.
    """
    max_elements = _count(max_elements, "max_elements", 0)
    threads = None if threads is None else _count(threads, "threads", 1, MAX_THREADS)
    with builtins.open(os.fspath(path), "rb", buffering=0) as file:
        descriptor = os.dup(file.fileno())
    read = functools.partial(system.read_at, descriptor)
    weakref.finalize(read, os.close, descriptor).atexit = False  # A later handler may still read.
    return Archive(ArchiveReader(read, os.fstat(descriptor).st_size), max_elements, threads)


def _count(value: int, name: str, least: int, most: int = 2**63 - 1) -> int:
    """Checked here, since an error while a piece is decoded counts as damage."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not least <= value <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {value}")
    return int(value)
