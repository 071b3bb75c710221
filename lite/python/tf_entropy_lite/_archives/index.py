"""An archive's index: the files, and which box of which tensor each piece holds.

It is lines of JSON: the names, the outline, an entry for the bytes between the tensors, and one for
each tensor. So opening an archive parses only two lines, and reading a tensor one more. A further
name of a tensor has that tensor's number for its line.
"""

import json
from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property
from itertools import accumulate, chain
from typing import Any, NamedTuple

from tf_entropy_lite import DataLossError
from tf_entropy_lite._archives.layout import (
    MAX_TENSORS,
    File,
    Runs,
    Shape,
    Tensor,
    are_sizes,
    obstacle,
)

MAX_INDEX_SIZE = 2**26
MAX_PIECE_SIZE = 2**22
"""Bytes of content. It bounds what a thread holds at once, however large a tensor is."""
MAX_SPAN = 2**24
"""From a piece's first byte of content to its last. It bounds what waits to be written."""
HISTORY_SIZE = 2**21
PERMISSIONS = 0o777


class Method(IntEnum):
    STREAM = 0
    STREAM_ON_BASE = 1
    ZSTD = 2
    ZSTD_ON_BASE = 3
    ZSTD_ON_HISTORY = 4


ON_BASE = (Method.STREAM_ON_BASE, Method.ZSTD_ON_BASE)
STREAMS = (Method.STREAM, Method.STREAM_ON_BASE)


class Piece(NamedTuple):
    """Where coded bytes lie in the archive, and the box of a tensor that they hold."""

    start: int
    size: int
    digest: int
    corner: Shape
    shape: Shape
    method: int = Method.STREAM
    steps: Sequence[int] = ()
    """Bytes of content to skip and to take, in turn. Version 1 leaves them implied."""

    @property
    def runs(self) -> Runs:
        return list(zip(list(accumulate(self.steps))[::2], self.steps[1::2], strict=True))


def steps_of(runs: Runs) -> list[int]:
    steps, position = [], 0
    for offset, size in runs:
        steps += [offset - position, size]
        position = offset + size
    return steps


class Entry(NamedTuple):
    tensor: Tensor
    pieces: list[Piece]
    base_name: str | None = None
    """Of the tensor in the base that its pieces may refer to."""


def damaged(what: str) -> DataLossError:
    return DataLossError(f"the archive is damaged: {what}")


def write_index(files: Sequence[File], tree: Any, entries: Sequence[Entry]) -> bytes:
    """The first of the entries is that of the bytes between the tensors."""
    names = [entry.tensor.name for entry in entries[1:]]
    based = any(piece.method in ON_BASE for entry in entries for piece in entry.pieces)
    outline = [[[f.path, f.size, f.mode, f.time] for f in files], based, tree]
    rows = [
        [t.type_name, t.shape, t.fortran_order, t.big_endian, t.fill, t.kept, pieces, base_name]
        if t.same_as is None
        else t.same_as
        for t, pieces, base_name in entries
    ]
    lines = map(json.JSONEncoder(separators=(",", ":")).encode, [names, outline, *rows])
    return "\n".join(lines).encode()


class Index:
    """Checks the names when it is made, and all else when it is asked for."""

    def __init__(self, data: bytes, version: int) -> None:
        first, *self._lines = data.split(b"\n", MAX_TENSORS + 2)
        self._version = version
        names = _parse(first)
        if not isinstance(names, list) or set(map(type, names)) - {str}:
            raise damaged("its index does not start with names")
        match _parse(self._lines.pop(0)) if version > 1 and self._lines else [None, False, None]:
            case [files, bool(needs_base), None | dict() as tree]:
                self._files: object = files
                self.needs_base: bool = needs_base
                self.tree: dict[str, Any] | None = tree
            case _:
                raise damaged("its index has no outline")
        self.names = dict(zip(names, range(len(names)), strict=True))
        self._linked: dict[int, Entry] = {}  # A long entry may have very many names.
        if not len(self.names) == len(names) == len(self._lines) - 1:
            raise damaged("its index does not name each tensor once")

    @cached_property
    def files(self) -> list[File]:
        """Empty in version 1. No path leads out of the first, nor through a file."""
        if self._version == 1:
            return []
        if not isinstance(self._files, list) or not self._files:
            raise damaged("its index lists no file")
        files: dict[str, File] = {}
        offset = 0
        for row in self._files:
            match row:
                case [str(path), None | int() as size, int(mode), int(time)] if (
                    are_sizes([size or 0, abs(time)])
                    and 0 <= mode <= PERMISSIONS
                    and _may_follow(path, files)
                ):
                    files[path] = File(path, offset, size, mode, time)
                    offset += size or 0
                case _:
                    raise damaged(f"its index cannot be right about the file {str(row)[:100]}")
        return list(files.values())

    def between(self) -> Entry:
        """The content's bytes that belong to no coded tensor."""
        entry = self._entry("", _parse(self._lines[0]), is_between=True)
        if entry.tensor.type_name != "uint8" or len(entry.tensor.shape) != 1:
            raise damaged("its index cannot be right about the bytes between the tensors")
        return entry

    def entry(self, name: str) -> Entry:
        number = self.names[name]
        row = _parse(self._lines[1 + number])
        if type(row) is int and 0 <= row < number:
            if row not in self._linked:
                self._linked[row] = self._entry(name, _parse(self._lines[1 + row]))
            entry = self._linked[row]
            return entry._replace(tensor=entry.tensor._replace(name=name, same_as=row))
        return self._entry(name, row)

    def _entry(self, name: str, row: object, is_between: bool = False) -> Entry:
        match [*row, None] if self._version == 1 and isinstance(row, list) else row:
            case [
                str(kind),
                list(shape),
                bool(fortran),
                bool(big),
                int(fill),
                str(kept),
                list(rows),
                None | str() as base_name,
            ]:
                tensor = Tensor(name, kind, tuple(shape), (), fortran, big, fill, kept)
                methods = {Method.STREAM, Method.ZSTD}
                if is_between:
                    methods.add(Method.ZSTD_ON_HISTORY)
                if self.needs_base and (is_between or base_name is not None):
                    methods.update(ON_BASE)
                if are_sizes(shape) and (not rows if kept else _is_codable(tensor)):
                    pieces = _pieces(rows, tensor, self._version) if rows else []
                    if len(pieces) == len(rows) and methods >= {p.method for p in pieces}:
                        return Entry(tensor, pieces, base_name)
        raise damaged(f"its index cannot be right about {name[:100]!r}")


def _parse(line: bytes) -> Any:
    try:
        return json.loads(line.decode())
    except (ValueError, RecursionError):
        raise damaged("its index is not JSON") from None


def _may_follow(path: str, earlier: dict[str, File]) -> bool:
    if not earlier:
        return not path
    folder, slash, name = path.rpartition("/")
    is_inside = folder in earlier and earlier[folder].size is None and bool(folder) == bool(slash)
    return is_inside and path not in earlier and name not in ("", ".", "..") and "\0" not in name


def _is_codable(tensor: Tensor) -> bool:
    return not obstacle(tensor) and 0 <= tensor.fill < 256**tensor.item_size


def _pieces(rows: list[Any], tensor: Tensor, version: int) -> list[Piece]:
    """Empty if one is impossible. Checking by columns is quicker, and a first read waits for it."""
    try:
        starts, sizes, digests, corners, boxes, *rest = zip(*rows, strict=True)
        methods, steps = rest if version > 1 else ((), (), *rest)
    except (TypeError, ValueError):
        return []
    vectors = corners + boxes
    if set(map(type, vectors + steps)) - {list} or set(map(len, vectors)) - {len(tensor.shape)}:
        return []
    if not are_sizes([*starts, *sizes, *digests, *methods, *chain.from_iterable(vectors + steps)]):
        return []
    lengths = list(map(tensor.bytes_in, boxes))
    if not 0 < min(lengths) <= max(lengths) <= MAX_PIECE_SIZE:
        return []
    if not all(map(_are_steps, steps, lengths)):
        return []
    return list(map(Piece, starts, sizes, digests, map(tuple, corners), map(tuple, boxes), *rest))


def _are_steps(steps: list[int], length: int) -> bool:
    taken = steps[1::2]
    fits = sum(taken) == length and sum(steps[1:]) <= MAX_SPAN
    return fits and len(steps) % 2 == 0 and all(taken)
