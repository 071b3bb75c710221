"""Random access into a stream."""

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from tf_entropy_lite import _native
from tf_entropy_lite._calls import DataLossError
from tf_entropy_lite._convert import (
    Array,
    ArrayLike,
    Buffer,
    as_base,
    as_bytes,
    as_dtype,
    as_integers,
    as_shape,
    is_mapped,
    lasting,
)
from tf_entropy_lite._stream import stream_info
from tf_entropy_lite._tables import Tables, handle_of

Subscript: TypeAlias = Any
"""An integer, a slice, `...` or `None`, or a tuple of them."""
_Result = TypeVar("_Result")


class CompressedTensor:
    """A stream that is indexed like an array, decoding and verifying only the chunks it touches.

    `np.asarray` decodes it whole. It reads bytes and a read-only mmap in place, and copies any
    other `data` or `indexes`. If a mapped file is then rewritten, an access is a `DataLossError`.

    Args:
        data: A stream from `encode`, whose `chunk_shape` decides how much an access decodes.
        tables: Those that `encode` was given.
        indexes: Those that `encode` was given.
        base: The one that `encode` was given. It is read in place, and only where an access needs
            it, so a change to it is a `DataLossError`.
        dtype: As for `decode`.
        shape: The shape that the stream must have, with None for any size.
        max_elements: Refuses an access that would decode or return more values than this.
        threads: As for `decode`.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    _lasting = staticmethod(lasting)

    def __init__(
        self,
        data: Buffer,
        tables: Tables | None = None,
        *,
        indexes: ArrayLike | None = None,
        base: ArrayLike | None = None,
        dtype: DTypeLike | None = None,
        shape: ArrayLike | None = None,
        max_elements: int = 2**30,
        threads: int | None = None,
    ) -> None:
        info = stream_info(data)
        self.shape = info.shape
        self.dtype = info.dtype if dtype is None else as_dtype(dtype)
        self._tables, self._max_elements, self._threads = tables, max_elements, threads
        self._indexes = None if indexes is None else lasting(as_integers(indexes, "indexes"))
        self._base = as_base(base)
        sizes = None if shape is None else as_shape(shape, "shape")
        self._data = self._lasting(np.frombuffer(as_bytes(data, "data"), np.uint8))
        try:
            self._mapped_header = _native.stream_info(self._data) if is_mapped(self._data) else None
            self._handle = _native.compressed_open(
                self._data,
                handle_of(tables),
                self._indexes,
                self._base,
                self.dtype,
                sizes,
                max_elements,
                threads,
            )
        except BaseException:
            del self._data  # Through the traceback, it would keep an mmap open.
            raise

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        """The rows. They are decoded many at a time, and not a whole chunk for each."""
        starts = range(0, len(self), self._rows_per_read())
        return (row for start in starts for row in self[start : start + starts.step])

    def __reversed__(self) -> Iterator[Any]:
        starts = range(0, len(self), self._rows_per_read())
        return (row for start in starts[::-1] for row in self[start : start + starts.step][::-1])

    def __contains__(self, value: object) -> bool:
        """Whether any element equals `value`, as for an array."""
        return value in np.asarray(self)

    def __getitem__(self, subscript: Subscript) -> Any:
        """The values at `subscript`, as NumPy's basic indexing gives them."""
        ranges, rest = _split_subscript(subscript, self.shape)
        return self._read(ranges)[rest]

    def gather(self, rows: ArrayLike) -> Array:
        """Picks along the first axis. `rows` has any shape, and no negatives.

        A chunk is decoded once, however many of the rows lie in it.
        """
        return self._gather(as_integers(rows, "rows"))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a CompressedTensor cannot be an array without being decoded")
        return np.asarray(self._read([range(size) for size in self.shape]), dtype)

    def __eq__(self, other: object) -> Any:
        return np.asarray(self) == other

    def __ne__(self, other: object) -> Any:
        return np.asarray(self) != other

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"a CompressedTensor of {self.size} values is neither true nor false")
        return bool(np.asarray(self))

    def __reduce__(self) -> tuple[Any, ...]:
        options: dict[str, Any] = {
            "base": self._base,
            "dtype": self.dtype,
            "max_elements": self._max_elements,
            "threads": self._threads,
        }
        reopen = functools.partial(CompressedTensor, indexes=self._indexes, **options)
        return reopen, (self._unless_rewritten(bytes(self._data)), self._tables)

    def __repr__(self) -> str:
        return f"<tf_entropy_lite.CompressedTensor shape={self.shape} dtype={self.dtype.name}>"

    def _rows_per_read(self) -> int:
        return stream_info(self._data).chunk_shape[0]

    def _read(self, ranges: Sequence[range]) -> Array:
        """An array of full rank, given the places to take along each axis."""
        bounds = np.array([_bounds(places) for places in ranges], np.int64)
        return self._unless_rewritten(_native.compressed_slice(self._handle, bounds, self._threads))

    def _gather(self, rows: Array) -> Array:
        return self._unless_rewritten(_native.compressed_gather(self._handle, rows, self._threads))

    def _unless_rewritten(self, result: _Result) -> _Result:
        """Another stream may have this one's header and sound chunks, but not its digest."""
        if self._mapped_header and self._mapped_header != _native.stream_info(self._data):
            raise DataLossError("the mapped stream was rewritten after it was opened")
        return result


def _bounds(places: range) -> tuple[int, int, int]:
    """As a slice, in which a stop of -1 would count from the end."""
    if len(places) <= 1:
        return places.start, places.start + len(places), 1
    return places.start, places.stop if places.stop >= 0 else -(2**63), places.step


def _split_subscript(
    subscript: Subscript, shape: tuple[int, ...]
) -> tuple[list[range], tuple[Any, ...]]:
    """The places that it takes along each axis, and a subscript that then drops and adds axes."""
    entries = subscript if isinstance(subscript, tuple) else (subscript,)
    ellipses = sum(entry is ... for entry in entries)
    indexed = sum(entry is not None for entry in entries) - ellipses
    if ellipses > 1:
        raise IndexError("a key can have only one ellipsis")
    if indexed > len(shape):
        raise IndexError(f"too many indexes: the key has {indexed} for shape {shape}")
    ranges = [range(size) for size in shape]
    rest = list(entries)
    axis = 0
    for position, entry in enumerate(entries):
        if entry is ...:
            axis += len(shape) - indexed
        elif entry is not None:
            ranges[axis] = _places(entry, f"key[{position}]", axis, shape[axis])
            rest[position] = slice(None) if isinstance(entry, slice) else 0
            axis += 1
    return ranges, tuple(rest)


def _places(entry: Any, name: str, axis: int, size: int) -> range:
    if isinstance(entry, slice):
        start, stop, step = (
            None if bound is None else _integer(bound, f"the {part} of {name}")
            for part, bound in (("start", entry.start), ("stop", entry.stop), ("step", entry.step))
        )
        if step == 0:
            raise ValueError(f"the step of {name} cannot be zero")
        return range(size)[start:stop:step]
    index = _integer(entry, name)
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of range for axis {axis} of size {size}")
    return range(index % size, index % size + 1)


def _integer(entry: Any, name: str) -> int:
    if type(entry) is int or isinstance(entry, np.integer):
        return int(entry)
    # PyTorch would make an index of a mask, or of any tensor with one element.
    if isinstance(entry, bool) or "bool" in str(getattr(entry, "dtype", "")):
        raise TypeError(f"{name} must be an integer, not a bool")
    many = isinstance(entry, list) or len(getattr(entry, "shape", ())) > 0
    if not many:
        with suppress(TypeError):
            return operator.index(entry)
    advice = "; `gather` picks rows" if many else ""
    raise TypeError(f"{name} must be an integer, not {type(entry).__name__}{advice}")
