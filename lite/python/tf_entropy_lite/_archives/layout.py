"""How files and tensors lie in the content: what the readers find, and an archive's index keeps."""

import array
import bisect
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

Shape = tuple[int, ...]

Bytes: TypeAlias = Any
"""`bytes`, or a vector of uint8 that spares a copy."""

Read = Callable[[int, int], Bytes]
"""Like `os.pread`, from a size and an offset to bytes. On any thread."""

Runs = Sequence[tuple[int, int]]
"""The offset and size of each of some runs of bytes, rising."""

ITEM_SIZES = {
    **dict.fromkeys(["bool", "int8", "uint8", "float8_e4m3fn", "float8_e5m2"], 1),
    **dict.fromkeys(["int16", "uint16", "float16", "bfloat16"], 2),
    **dict.fromkeys(["int32", "uint32", "float32"], 4),
    **dict.fromkeys(["int64", "uint64", "float64"], 8),
}
"""The types that are coded as tensors."""

MAX_RANK = 32
MAX_TENSORS = 2**17
MAX_BLOCKS = 2**17
"""In the whole content."""


class File(NamedTuple):
    """A file or a folder. The path is relative to the input, whose own is empty."""

    path: str
    offset: int
    size: int | None
    """None for a folder."""
    mode: int = 0
    time: int = 0
    """Of the last change, in nanoseconds."""

    @property
    def end(self) -> int:
        return self.offset + (self.size or 0)


class Block(NamedTuple):
    """A box of a tensor whose values follow each other in the file. It may overhang the tensor."""

    offset: int
    corner: Shape
    shape: Shape


class Tensor(NamedTuple):
    name: str
    type_name: str
    shape: Shape
    blocks: Sequence[Block] = ()
    fortran_order: bool = False
    big_endian: bool = False
    fill: int = 0
    """The bits of the values that no block holds."""
    kept: str = ""
    """Why it is kept as bytes, if it is. It then has no blocks."""
    same_as: int | None = None
    """If this is only another name, the number of the tensor that has the blocks."""

    @property
    def item_size(self) -> int:
        return ITEM_SIZES[self.type_name]

    @property
    def stream_type(self) -> str:
        """A file's bools may hold any byte, which must come back."""
        return "uint8" if self.type_name == "bool" else self.type_name

    @property
    def file_axes(self) -> slice:
        """Puts the axes in the order of the file and the streams, slowest first; and back."""
        return slice(None, None, -1 if self.fortran_order else 1)

    def bytes_in(self, box: Shape) -> int:
        return math.prod(box) * self.item_size

    def swapped(self, values: Bytes) -> Bytes:
        """From the file's byte order to the machine's, which is little-endian; and back."""
        if not self.big_endian:
            return values
        words = array.array({1: "B", 2: "H", 4: "I", 8: "Q"}[self.item_size], values)
        words.byteswap()
        return words.tobytes()

    def as_bytes(self, reason: str) -> "Tensor":
        return Tensor(self.name, self.type_name, self.shape, kept=reason)


def file_at(files: Sequence[File], offset: int) -> File:
    return files[bisect.bisect_right(files, offset, key=lambda file: file.offset) - 1]


def read_runs(read: Read, runs: Runs) -> Bytes:
    """With one call, since a piece's runs lie close together."""
    first = runs[0][0]
    span = read(sum(runs[-1]) - first, first)
    if len(runs) == 1:
        return span
    view = memoryview(span)
    return b"".join([view[offset - first : offset - first + size] for offset, size in runs])


def whole(offset: int, shape: Shape) -> list[Block]:
    """The blocks of a tensor that lies in one run of bytes."""
    return [Block(offset, (0,) * len(shape), shape)] if all(shape) else []


def are_sizes(sizes: object) -> bool:
    """Whether a header's value is a list of sizes or offsets."""
    if not isinstance(sizes, list | tuple) or set(map(type, sizes)) - {int}:
        return False
    return not sizes or bool(min(sizes) >= 0 and max(sizes) < 2**63)


def obstacle(tensor: Tensor) -> str:
    """Why no array has this tensor's type and shape, or "" if one can."""
    if tensor.type_name not in ITEM_SIZES:
        return "unknown type"
    if len(tensor.shape) > MAX_RANK:
        return f"over {MAX_RANK} axes"
    # NumPy refuses these even when another axis is empty.
    if tensor.bytes_in(tuple(filter(None, tensor.shape))) >= 2**63:
        return "impossible shape"
    return ""
