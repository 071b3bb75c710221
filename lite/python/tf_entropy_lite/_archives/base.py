"""An earlier version of the content, as files or as an archive. Both forms give the same bytes."""

import bisect
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from tf_entropy_lite import DataLossError
from tf_entropy_lite._archives.archive import OTHER_BASE, SIGNATURE, ArchiveReader
from tf_entropy_lite._archives.cutting import Part, parts_of
from tf_entropy_lite._archives.index import HISTORY_SIZE, MAX_PIECE_SIZE, Entry, Method
from tf_entropy_lite._archives.layout import (
    Bytes,
    File,
    Read,
    Runs,
    Shape,
    Tensor,
    file_at,
    read_runs,
)
from tf_entropy_lite._archives.readers import checkpoint, find_tensors

CACHE_SIZE = 8 * MAX_PIECE_SIZE
"""Of the decoded pieces of an archive."""


class Base:
    def __init__(self, files: list[File], read: Read, confine: bool) -> None:
        self._parts: dict[str, dict[tuple[Shape, Shape], Part]] = {}
        self._archive: _ArchivedContent | None = None
        if (files[0].size or 0) > len(SIGNATURE) and read(len(SIGNATURE), 0) == SIGNATURE:
            self._archive = _ArchivedContent(read, files[0].end)
            files, read = self._archive.reader.files, self._archive.read
            tensors = [entry.tensor for entry in self._archive.reader.entries]
        else:
            tensors, _ = find_tensors(files, read, confine)
        self._files = {file.path: file for file in files}
        self._in_order, self._read = files, read
        self._tensors = {t.name: t if t.same_as is None else tensors[t.same_as] for t in tensors}

    def match(self, tensors: Sequence[Tensor], files: Sequence[File]) -> list[str | None]:
        """For each tensor, the name of the base's that has its type and shape, and its name.

        Failing that, it may have that name in a file of another name, as a later checkpoint does.
        """
        own_paths = {file.path: file for file in files}
        by_name, by_inner_name = {}, {}
        for name, tensor in reversed(self._tensors.items()):
            if not tensor.kept:
                by_name[name, tensor.type_name, tensor.shape] = name
                by_inner_name[_inner(name, self._files), tensor.type_name, tensor.shape] = name
        return [
            by_name.get(t[:3], by_inner_name.get((_inner(t.name, own_paths), *t[1:3])))
            for t in tensors
        ]

    def box(self, entry: Entry, corner: Shape, shape: Shape) -> Bytes:
        """Of an entry's base, in the entry's order of axes and the machine's order of bytes."""
        wanted, own = entry.tensor, self._tensors.get(entry.base_name or "")
        if own is None or own.kept or own[1:3] != wanted[1:3]:
            raise DataLossError(
                f"{OTHER_BASE}: it has no {wanted.type_name} tensor of shape {wanted.shape}"
                f" named {str(entry.base_name)[:100]!r}"
            )
        parts = self._parts_of(own)
        is_inside = all(
            at + n <= size for at, n, size in zip(corner, shape, own.shape, strict=True)
        )
        if is_inside and (corner, shape) in parts and own.fortran_order == wanted.fortran_order:
            return own.swapped(read_runs(self._read, parts[corner, shape].runs))

        # The two are cut differently. What overhangs the tensor is 0, whatever the file has there.
        result = np.zeros(shape, f"u{own.item_size}")
        stop = [min(at + n, size) for at, n, size in zip(corner, shape, own.shape, strict=True)]
        result[_slices(corner, stop, corner)] = own.fill
        for part in parts.values():
            low = list(map(max, corner, part.corner))
            high = [min(a, at + n) for a, at, n in zip(stop, part.corner, part.shape, strict=True)]
            if all(map(int.__lt__, low, high)):
                values = np.frombuffer(own.swapped(read_runs(self._read, part.runs)), result.dtype)
                values = values.reshape(part.shape, order="F" if own.fortran_order else "C")
                result[_slices(low, high, corner)] = values[_slices(low, high, part.corner)]
        return result.tobytes("F" if wanted.fortran_order else "C")

    def bytes_at(self, runs: Runs, files: Sequence[File]) -> bytes | None:
        """What the file of the same path has at the same places, with zeros past its end."""
        first = runs[0][0]
        file = file_at(files, first)
        own = self._files.get(file.path)
        if own is None or first - file.offset >= (own.size or 0):
            return None

        def read(size: int, offset: int) -> bytes:
            start = own.offset + offset - file.offset
            return bytes(self._read(min(size, own.end - start), start)).ljust(size, b"\0")

        return bytes(read_runs(read, runs))

    def _parts_of(self, tensor: Tensor) -> dict[tuple[Shape, Shape], Part]:
        if tensor.name not in self._parts:
            parts = (
                self._archive.parts[tensor.name]
                if self._archive
                else parts_of(tensor, self._in_order)
            )
            self._parts[tensor.name] = {part[:2]: part for part in parts}
        return self._parts[tensor.name]


def _slices(low: Sequence[int], high: Sequence[int], origin: Shape) -> tuple[slice, ...]:
    return tuple(slice(a - at, max(a, b) - at) for a, b, at in zip(low, high, origin, strict=True))


def _inner(name: str, files: dict[str, File]) -> str:
    """A tensor's name without its file's path or its checkpoint's prefix."""
    path = ""
    for step in name.split("/")[:-1] if files[""].size is None else []:
        path += step
        file = files.get(path) or files.get(path + checkpoint.INDEX_SUFFIX)
        if file and file.size is not None:
            return name[len(path) + 1 :]
        path += "/"
    return name


class _ArchivedContent:
    """Random access to the content of an archive, from any thread."""

    def __init__(self, read: Read, size: int) -> None:
        try:
            self.reader = ArchiveReader(read, size)
            self._pieces = self.reader.pieces
        except DataLossError as error:
            raise DataLossError(f"in the base: {error}") from error
        if self.reader.index.needs_base:
            raise ValueError("the base was itself made against a base: decompress it first")
        self._runs = sorted(self._places())
        self._cache: OrderedDict[int, Bytes] = OrderedDict()
        self._cached_size = 0
        self._cache_lock, self._chain_lock = threading.Lock(), threading.RLock()

    @cached_property
    def parts(self) -> dict[str, list[Part]]:
        parts: dict[str, list[Part]] = {entry.tensor.name: [] for entry in self.reader.entries}
        for piece, entry in self._pieces:
            if entry is not self.reader.between:
                parts[entry.tensor.name].append(Part(piece.corner, piece.shape, list(piece.runs)))
        return parts

    def read(self, size: int, offset: int) -> bytes:
        results = []
        at = bisect.bisect_right(self._runs, offset, key=lambda run: run[0]) - 1
        while size:
            start, length, number, inside = self._runs[at]
            skipped = offset - start
            taken = min(size, length - skipped)
            results.append(self._decoded(number)[inside + skipped : inside + skipped + taken])
            size, offset, at = size - taken, offset + taken, at + 1
        return b"".join(results)

    def _places(self) -> Iterator[tuple[int, int, int, int]]:
        """Each run's offset and size, its piece's number, and its offset in that piece."""
        for number, (piece, _) in enumerate(self._pieces):
            inside = 0
            for offset, size in piece.runs:
                yield offset, size, number, inside
                inside += size

    def _decoded(self, number: int) -> Bytes:
        if (data := self._cache.get(number)) is not None:
            return data
        if not self._is_chained(number):
            return self._decode(number)
        with self._chain_lock:  # Forward from the last that is known, so that nothing recurses far.
            first = number
            while first and self._is_chained(first - 1) and first - 1 not in self._cache:
                first -= 1
            try:
                for each in range(first, number + 1):
                    data = self._cache.get(each) or self._decode(each)
            except RecursionError:
                raise DataLossError("in the base: its pieces refer too far back") from None
        return data

    def _is_chained(self, number: int) -> bool:
        return self._pieces[number][0].method == Method.ZSTD_ON_HISTORY

    def _decode(self, number: int) -> Bytes:
        piece, entry = self._pieces[number]
        size = min(HISTORY_SIZE, piece.steps[0]) if self._is_chained(number) else 0
        history = self.read(size, piece.steps[0] - size)
        try:
            data = self.reader.content_of(piece, entry, history)
        except DataLossError as error:
            raise DataLossError(f"in the base: {error}") from error
        with self._cache_lock:
            self._cached_size += len(data) - len(self._cache.pop(number, b""))
            self._cache[number] = data
            while self._cached_size > CACHE_SIZE:
                self._cached_size -= len(self._cache.popitem(last=False)[1])
        return data
