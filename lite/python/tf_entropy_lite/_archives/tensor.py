"""A tensor of an archive. Its pieces are boxes, and a read decodes from those that it meets."""

import bisect
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np

from tf_entropy_lite import CompressedTensor, DataLossError, decode
from tf_entropy_lite._archives.archive import ArchiveReader
from tf_entropy_lite._archives.coding import as_values
from tf_entropy_lite._archives.index import MAX_PIECE_SIZE, STREAMS, Entry, Piece
from tf_entropy_lite._archives.layout import Shape
from tf_entropy_lite._archives.parallel import in_order
from tf_entropy_lite._calls import dtype_named, usable_cores
from tf_entropy_lite._compressed import Subscript
from tf_entropy_lite._convert import Array

Task = tuple[int, Callable[[int | None], None]]
"""The size of a piece, and what decodes it into its place on so many threads."""


def run_tasks(tasks: Sequence[Task], threads: int | None) -> None:
    """Threads take whole pieces, unless there are too few to go round."""
    count = threads or usable_cores()
    if len(tasks) <= count or count == 1:
        for _, task in tasks:
            task(threads)
    else:
        for _ in in_order(lambda task: task[1](1), tasks, lambda task: task[0], count):
            pass


class _Piece(CompressedTensor):
    """Nobody else holds its stream, which therefore needs no copy."""

    _lasting = staticmethod(lambda array: array)


class ArchivedTensor(CompressedTensor):
    """Values are moved as unsigned integers, which every copy leaves exact, NaNs included."""

    def __init__(
        self,
        reader: ArchiveReader,
        entry: Entry,
        max_elements: int,
        threads: int | None,
        reopen: Callable[[str], CompressedTensor],
    ) -> None:
        """`reopen` can be pickled, and finds a tensor by its name."""
        self._entry, self._reopen = entry, reopen
        self._tensor, self._pieces, _ = entry
        self.shape = self._tensor.shape
        self.dtype = dtype_named(self._tensor.type_name)
        self._bits = np.dtype(f"u{self.dtype.itemsize}")
        boxes = np.array([piece.corner + piece.shape for piece in self._pieces], np.int64)
        self._corners, self._shapes = boxes.reshape(len(boxes), 2, self.ndim).swapaxes(0, 1)
        self._reader = reader
        self._max_elements = max_elements
        self._threads = threads
        self._next_row = -1
        self._ahead: tuple[int, Array] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen, (self._tensor.name,)

    def __getitem__(self, subscript: Subscript) -> Any:
        """Parsing a subscript takes longer than copying a few rows that are already decoded."""
        if type(subscript) is slice and (ahead := self._ahead) and subscript.step is None:
            (first, rows), start, stop = ahead, subscript.start, subscript.stop
            if type(start) is type(stop) is int and first <= start < stop < first + len(rows):
                self._next_row = stop
                return rows[start - first : stop - first].copy()
        return super().__getitem__(subscript)

    def _rows_per_read(self) -> int:
        values = min(MAX_PIECE_SIZE // self.dtype.itemsize, self._max_elements)
        return max(values // max(math.prod(self.shape[1:]), 1), 1)

    def _read(self, ranges: Sequence[range]) -> Array:
        """A read of a few rows that continues the last one decodes further rows for the next."""
        if not ranges or not 0 < len(rows := ranges[0]) < self._rows_per_read() or rows.step != 1:
            return self._decoded(ranges)
        continues, self._next_row = rows.start == self._next_row, rows.stop
        first, known = self._ahead or (0, self._typed(self._filled((0, *self.shape[1:]))))
        if not first <= rows.start < rows.stop <= first + len(known):
            if not continues or tuple(map(len, ranges[1:])) != self.shape[1:]:
                return self._decoded(ranges)
            if not first <= rows.start < first + len(known):
                first, known = rows.start, known[:0]
            more = range(first + len(known), self._edge_after(rows))
            try:
                new = self._decoded([more, *map(range, self.shape[1:])])
            except DataLossError:  # The damage may lie beyond the rows that are wanted.
                return self._decoded(ranges)
            head = known[rows.start - first :]
            first, known = rows.start, np.concatenate([head, new]) if len(head) else new
        self._ahead = None if rows.stop == len(self) else (first, known)
        rest = (
            slice(r.start, None if r.stop < 0 else r.stop, r.step) if r else slice(0)
            for r in ranges[1:]
        )
        wanted: Subscript = (slice(rows.start - first, rows.stop - first), *rest)
        return np.array(known[wanted])

    @cached_property
    def _edges(self) -> list[int]:
        return sorted({min(piece.corner[0] + piece.shape[0], len(self)) for piece in self._pieces})

    def _edge_after(self, rows: range) -> int:
        """Where to stop reading ahead: at the end of a piece, if one is near."""
        most = min(2 * self._rows_per_read(), self._max_elements // max(self.size // len(self), 1))
        limit = min(rows.start + most, len(self))
        at = bisect.bisect_right(self._edges, limit)
        return self._edges[at - 1] if at and self._edges[at - 1] >= rows.stop else limit

    def _decoded(self, ranges: Sequence[range]) -> Array:
        finish, tasks = self._planned(ranges)
        run_tasks(tasks, self._threads)
        return finish()

    def _planned(self, ranges: Sequence[range]) -> tuple[Callable[[], Array], list[Task]]:
        result = self._filled(tuple(map(len, ranges)))
        rising = [r if r.step > 0 else r[::-1] for r in ranges]
        flips: Subscript = (*(slice(None, None, 1 if r.step > 0 else -1) for r in ranges), ...)
        target, tasks = result[flips], list[Task]()
        for piece in self._pieces_within(rising):
            spots = list(map(_within, rising, piece.corner, piece.shape))
            inner = [places for _, places in spots]
            if all(inner):
                place: Subscript = (*(part for part, _ in spots), ...)
                task = partial(self._decode_into, target[place], piece, inner)
                tasks.append((self._tensor.bytes_in(piece.shape), task))
        return partial(self._typed, result), tasks

    def _gather(self, rows: Array) -> Array:
        if not self.shape:
            raise ValueError("a scalar has no rows")
        run = range(int(rows[0]), int(rows[0]) + len(rows)) if rows.ndim == 1 and rows.size else ()
        if run and run[0] >= 0 and run[-1] < len(self) and rows.tolist() == list(run):
            return self._read([range(run[0], run[-1] + 1), *map(range, self.shape[1:])])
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

    def _decode_into(
        self, target: Array, piece: Piece, ranges: Sequence[range], threads: int | None
    ) -> None:
        tensor = self._tensor
        target, ranges = target.T if tensor.fortran_order else target, ranges[tensor.file_axes]
        shape = piece.shape[tensor.file_axes]
        if piece.method not in STREAMS:
            values = np.frombuffer(self._reader.values_of(piece, self._entry), self._bits)
            target[...] = values.reshape(shape)[
                tuple(slice(r.start, r.stop, r.step) for r in ranges)
            ]
        elif target.shape == shape:
            base, out = self._base_of(piece), target.view(dtype_named(tensor.stream_type))
            with self._reader.stream(piece, self._entry) as stream:
                decode(stream, base=base, out=out, threads=threads)
        else:
            with self._coded(piece, ranges, threads) as coded:
                target[...] = coded._read(ranges).view(self._bits)

    def _rows_of(self, piece: Piece, rising: Array) -> Array:
        ranges = [range(rising[0], rising[-1] + 1), *map(range, piece.shape[1:])]
        # In Fortran's order, the rows lie along the stream's last axis.
        if piece.method in STREAMS and not self._tensor.fortran_order:
            with self._coded(piece, ranges, self._threads) as coded:
                return coded.gather(rising).view(self._bits)
        span = np.empty(tuple(map(len, ranges)), self._bits)
        self._decode_into(span, piece, ranges, self._threads)
        rows: Array = span[rising - rising[0]]
        return rows

    @contextmanager
    def _coded(
        self, piece: Piece, ranges: Sequence[range], threads: int | None
    ) -> Iterator[CompressedTensor]:
        """A piece's stream, of which only `ranges` may be read."""
        base = self._base_of(piece)
        with self._reader.stream(piece, self._entry, ranges) as stream:
            yield _Piece(stream, base=base, threads=threads)

    def _base_of(self, piece: Piece) -> Array | None:
        old, tensor = self._reader.base_of(piece, self._entry), self._tensor
        shape = piece.shape[tensor.file_axes]
        return None if old is None else as_values(old, tensor.stream_type, shape)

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


def plan_whole(tensor: ArchivedTensor) -> tuple[Callable[[], Array], list[Task]]:
    """What gives all the values, once the tasks have run."""
    return tensor._planned([range(size) for size in tensor.shape])
