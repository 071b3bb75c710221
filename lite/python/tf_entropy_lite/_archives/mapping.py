"""`tel.open`: an archive as a mapping from names to tensors that decode only what is read."""

import functools
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from tf_entropy_lite import CompressedTensor, DataLossError
from tf_entropy_lite._archives.archive import ArchiveReader
from tf_entropy_lite._archives.parallel import MAX_THREADS
from tf_entropy_lite._archives.places import Place, lasting, open_base, open_file
from tf_entropy_lite._archives.tensor import ArchivedTensor


class Archive(Mapping[str, CompressedTensor]):
    """The tensors of an archive, by name. `tel.open` makes one."""

    def __init__(
        self,
        reader: ArchiveReader,
        max_elements: int,
        threads: int | None,
        reopen: Callable[[str], CompressedTensor],
    ) -> None:
        self._reopen = reopen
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
        return {tensor.name: tensor.kept for tensor, *_ in self._reader.entries if tensor.kept}

    def __getitem__(self, name: str) -> ArchivedTensor:
        if name not in self._tensors:
            entry = self._reader.index.entry(name)
            if kept := entry.tensor.kept:
                raise KeyError(f"{name!r} is kept as bytes ({kept}): decompress the archive for it")
            tensor = ArchivedTensor(
                self._reader, entry, self._max_elements, self._threads, self._reopen
            )
            self._tensors[name] = tensor
        return self._tensors[name]

    def __iter__(self) -> Iterator[str]:
        return (tensor.name for tensor, *_ in self._reader.entries if not tensor.kept)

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
    path: Place, base: Place | None = None, *, max_elements: int = 2**30, threads: int | None = None
) -> Archive:
    """Opens an archive that `tf-entropy compress` or `tel.save` wrote, and reads only its index.

    Args:
        path: Of the archive; or a seekable binary file that holds it, and must stay open.
        base: What it was made against: a file, a folder or an archive of one.
        max_elements: Refuses an access that would return more values than this.
        threads: The most that an access uses, by default one for each core.

    Raises:
        DataLossError: The file is no archive, or is cut or damaged. Damage to a tensor's values,
            a later cut or another base shows when they are read.
    """
    max_elements = _count(max_elements, "max_elements", 0)
    threads = as_threads(threads)
    reader = ArchiveReader(*open_file(path, "path"), None if base is None else open_base(base))
    reader.require_base("base")
    places = lasting(path), None if base is None else lasting(base)
    reopen = functools.partial(_reopen, *places, max_elements, threads, reader.fingerprint)
    return Archive(reader, max_elements, threads, reopen)


def _reopen(
    path: Place, base: Place | None, limit: int, threads: int | None, fingerprint: int, name: str
) -> CompressedTensor:
    """Unpickles a tensor."""
    archive = open(path, base, max_elements=limit, threads=threads)
    if archive._reader.fingerprint != fingerprint:
        raise DataLossError(f"the archive {path!r} has changed since its tensor was pickled")
    return archive[name]


def as_threads(threads: int | None) -> int | None:
    return None if threads is None else _count(threads, "threads", 1, MAX_THREADS)


def _count(value: int, name: str, least: int, most: int = 2**63 - 1) -> int:
    """Checked here, since an error while a piece is decoded counts as damage."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not least <= value <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {value}")
    return int(value)
