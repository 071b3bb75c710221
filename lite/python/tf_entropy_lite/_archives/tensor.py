"""A tensor of an archive. Its pieces are boxes, and a read decodes from those that it meets."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

import numpy as np

from tf_entropy_lite import CompressedTensor
from tf_entropy_lite._archives.archive import ArchiveReader
from tf_entropy_lite._archives.index import MAX_PIECE_SIZE, Entry, Piece
from tf_entropy_lite._archives.layout import Shape
from tf_entropy_lite._calls import dtype_named
from tf_entropy_lite._compressed import Subscript
from tf_entropy_lite._convert import Array


class _Piece(CompressedTensor):
    """Nobody else holds its stream, which therefore needs no copy."""

    _lasting = staticmethod(lambda array: array)


class ArchivedTensor(CompressedTensor):
    """Values are moved as unsigned integers, which every copy leaves exact, NaNs included."""

    def __init__(
        self, reader: ArchiveReader, entry: Entry, max_elements: int, threads: int | None
    ) -> None:
        self._tensor, self._pieces = entry
        self.shape = self._tensor.shape
        self.dtype = dtype_named(self._tensor.type_name)
        self._bits = np.dtype(f"u{self.dtype.itemsize}")
        boxes = np.array([piece.corner + piece.shape for piece in self._pieces], np.int64)
        self._corners, self._shapes = boxes.reshape(len(boxes), 2, self.ndim).swapaxes(0, 1)
        self._reader = reader
        self._max_elements = max_elements
        self._threads = threads

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a tensor of an archive cannot be pickled: pass the path, and open it there"
        )

    def _rows_per_read(self) -> int:
        values = min(MAX_PIECE_SIZE // self.dtype.itemsize, self._max_elements)
        return max(values // max(math.prod(self.shape[1:]), 1), 1)

    def _read(self, ranges: Sequence[range]) -> Array:
        result = self._filled(tuple(map(len, ranges)))
        rising = [r if r.step > 0 else r[::-1] for r in ranges]
        flips: Subscript = (*(slice(None, None, 1 if r.step > 0 else -1) for r in ranges), ...)
        target = result[flips]
        for piece in self._pieces_within(rising):
            spots = list(map(_within, rising, piece.corner, piece.shape))
            inner = [places for _, places in spots]
            if all(inner):
                target[tuple(part for part, _ in spots)] = self._slice_of(piece, inner)
        return self._typed(result)

    def _gather(self, rows: Array) -> Array:
        if not self.shape:
            raise ValueError("a scalar has no rows")
        order = rows.argsort(axis=None)
        rising = rows.ravel()[order]
        span = range(int(rising[0]), int(rising[-1]) + 1) if rows.size else range(0)
        if span.start < 0 or span.stop > len(self):
            wrong = span.start if span.start < 0 else span[-1]
            raise ValueError(f"rows holds {wrong}, which is out of range for {len(self)} rows")
        rising = rising.astype(np.int64)
        result = self._filled((rows.size, *self.shape[1:]))
        for piece in self._pieces_within([span, *map(range, self.shape[1:])]):
            box = [slice(at, at + size) for at, size in zip(piece.corner, piece.shape, strict=True)]
            start, stop = rising.searchsorted([box[0].start, min(box[0].stop, len(self))])
            if start < stop:
                # A row that is asked for many times is decoded once, overhang and all.
                distinct, repeats = np.unique(rising[start:stop], return_inverse=True)
                values = self._rows_of(piece, distinct - piece.corner[0])
                target = result[(slice(None), *box[1:])]
                inside: Subscript = (repeats, *map(slice, target.shape[1:]))
                target[order[start:stop]] = values[inside]
        return self._typed(result).reshape(rows.shape + self.shape[1:])

    def _pieces_within(self, rising: Sequence[range]) -> list[Piece]:
        """Those that meet the ranges' bounds."""
        if not all(rising):
            return []
        first, last = [r[0] for r in rising], [r[-1] for r in rising]
        meets = ((self._corners <= last) & (first - self._corners < self._shapes)).all(axis=1)
        return [self._pieces[at] for at in np.flatnonzero(meets)]

    def _slice_of(self, piece: Piece, ranges: Sequence[range]) -> Array:
        with self._coded(piece, ranges) as coded:
            values = coded._read(ranges[self._tensor.file_axes]).view(self._bits)
        return values.T if self._tensor.fortran_order else values

    def _rows_of(self, piece: Piece, rising: Array) -> Array:
        ranges = [range(rising[0], rising[-1] + 1), *map(range, piece.shape[1:])]
        if self._tensor.fortran_order:  # The rows lie along the stream's last axis.
            rows: Array = self._slice_of(piece, ranges)[rising - rising[0]]
            return rows
        with self._coded(piece, ranges) as coded:
            return coded.gather(rising).view(self._bits)

    @contextmanager
    def _coded(self, piece: Piece, ranges: Sequence[range]) -> Iterator[CompressedTensor]:
        """A piece, of which only `ranges` may be read."""
        whole = tuple(map(len, ranges)) == piece.shape
        wanted = () if whole else ranges[self._tensor.file_axes]
        with self._reader.stream(piece, self._tensor, wanted) as stream:
            yield _Piece(stream, threads=self._threads)

    def _filled(self, shape: Shape) -> Array:
        """A result, before any piece is read."""
        if (size := math.prod(shape)) > self._max_elements:
            raise ValueError(
                f"the result has {size} values, more than max_elements ({self._max_elements}):"
                " read a part, or raise that argument of tel.open"
            )
        result = np.zeros(shape, self._bits)
        if self._tensor.fill:
            result.fill(self._tensor.fill)
        return result

    def _typed(self, result: Array) -> Array:
        return result.astype(bool) if self.dtype == bool else result.view(self.dtype)


def _within(rising: range, start: int, size: int) -> tuple[slice, range]:
    """Which places lie among the `size` from `start`, and where they lie, counted from there."""
    first, stop = (
        max(0, -((rising.start - edge) // rising.step)) for edge in (start, start + size)
    )
    inside = rising[first:stop]
    return slice(first, stop), range(inside.start - start, inside.stop - start, inside.step)
