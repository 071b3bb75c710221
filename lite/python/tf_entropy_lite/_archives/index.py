"""An archive's index: which box of which tensor each stream holds.

It is lines of JSON: the names, then an entry for the bytes between the tensors, then one for each
tensor. So opening an archive parses only the names, and reading a tensor one more line. A
further name of a tensor has that tensor's number for its line.
"""

import json
import math
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from tf_entropy_lite import DataLossError
from tf_entropy_lite._archives.layout import MAX_TENSORS, Shape, Tensor, are_sizes, obstacle

MAX_INDEX_SIZE = 2**26
MAX_PIECE_SIZE = 2**22
"""Bytes of the file. It bounds what a thread holds at once, however large a tensor is."""


class Piece(NamedTuple):
    """Where a stream lies in the archive, and the box of a tensor that it holds."""

    start: int
    size: int
    digest: int
    corner: Shape
    shape: Shape


class Entry(NamedTuple):
    tensor: Tensor
    pieces: list[Piece]


def damaged(what: str) -> DataLossError:
    return DataLossError(f"the archive is damaged: {what}")


def write_index(between: Entry, entries: Sequence[Entry]) -> bytes:
    names = [tensor.name for tensor, _ in entries]
    rows = [
        [t.type_name, t.shape, t.fortran_order, t.big_endian, t.fill, t.kept, pieces]
        if t.same_as is None
        else t.same_as
        for t, pieces in [between, *entries]
    ]
    return "\n".join(map(json.JSONEncoder(separators=(",", ":")).encode, [names, *rows])).encode()


class Index:
    """Checks the names when it is made, and an entry when it is asked for."""

    def __init__(self, data: bytes) -> None:
        first, *self._lines = data.split(b"\n", MAX_TENSORS + 1)
        names = _parse(first)
        if not isinstance(names, list) or set(map(type, names)) - {str}:
            raise damaged("its index does not start with names")
        self.names = dict(zip(names, range(len(names)), strict=True))
        self._linked: dict[int, Entry] = {}  # A long entry may have very many names.
        if not len(self.names) == len(names) == len(self._lines) - 1:
            raise damaged("its index does not name each tensor once")

    def between(self) -> Entry:
        """The file's bytes that belong to no coded tensor."""
        return _entry("", _parse(self._lines[0]))

    def entry(self, name: str) -> Entry:
        number = self.names[name]
        row = _parse(self._lines[1 + number])
        if type(row) is int and 0 <= row < number:
            if row not in self._linked:
                self._linked[row] = _entry(name, _parse(self._lines[1 + row]))
            tensor, pieces = self._linked[row]
            return Entry(tensor._replace(name=name, same_as=row), pieces)
        return _entry(name, row)


def _parse(line: bytes) -> object:
    try:
        return json.loads(line.decode())
    except (ValueError, RecursionError):
        raise damaged("its index is not JSON") from None


def _entry(name: str, row: object) -> Entry:
    match row:
        case [str(kind), list(shape), bool(fortran), bool(big), int(fill), str(kept), list(rows)]:
            tensor = Tensor(name, kind, tuple(shape), (), fortran, big, fill, kept)
            if are_sizes(shape) and (not rows if kept else _is_codable(tensor)):
                pieces = _pieces(rows, tensor) if rows else []
                if len(pieces) == len(rows):
                    return Entry(tensor, pieces)
    raise damaged(f"its index cannot be right about {name[:100]!r}")


def _is_codable(tensor: Tensor) -> bool:
    return not obstacle(tensor) and 0 <= tensor.fill < 256**tensor.item_size


def _pieces(rows: list[Any], tensor: Tensor) -> list[Piece]:
    """Empty if one is impossible. Checking by columns is quicker, and a first read waits for it."""
    try:
        starts, sizes, digests, corners, boxes = zip(*rows, strict=True)
    except (TypeError, ValueError):
        return []
    vectors = corners + boxes
    if set(map(type, vectors)) - {list} or set(map(len, vectors)) - {len(tensor.shape)}:
        return []
    if not are_sizes([*starts, *sizes, *digests, *chain.from_iterable(vectors)]):
        return []
    most_values = MAX_PIECE_SIZE // tensor.item_size
    if not all(0 < values <= most_values for values in map(math.prod, boxes)):
        return []
    return list(map(Piece, starts, sizes, digests, map(tuple, corners), map(tuple, boxes)))
