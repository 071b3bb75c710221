"""Cuts tensors, and the bytes between them, into parts that each fit a piece."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tf_entropy_lite._archives.index import MAX_PIECE_SIZE, MAX_SPAN
from tf_entropy_lite._archives.layout import File, Shape, Tensor, file_at

SMALL_GAP = 2**14
"""Shorter runs between a file's tensors are coded together."""


class Part(NamedTuple):
    """A box of a tensor, and the runs of content that hold its values."""

    corner: Shape
    shape: Shape
    runs: list[tuple[int, int]]


def parts_of(tensor: Tensor, files: Sequence[File]) -> list[Part]:
    """Blocks of a file that continue each other along the first axis are joined, as HDF5's rows."""
    parts: list[Part] = []
    for part in sorted(_slabs(tensor), key=lambda part: (part.corner[1:], part.corner)):
        if parts and _continues(parts[-1], part, tensor, files):
            corner, shape, runs = parts[-1]
            runs += part.runs
            parts[-1] = Part(corner, (shape[0] + part.shape[0], *shape[1:]), runs)
        else:
            parts.append(part)
    return parts


def parts_between(files: Sequence[File], tensors: Sequence[Tensor]) -> Iterator[Part]:
    """Of the vector of the bytes that no block holds. None reaches into a second file."""
    spans = [(block.offset, t.bytes_in(block.shape)) for t in tensors for block in t.blocks]
    spans += [(file.end, 0) for file in files]
    total = 0
    for runs in _groups(_gaps(spans)):
        length = sum(size for _, size in runs)
        yield Part((total,), (length,), runs)
        total += length


def slab(shape: Shape, limit: int) -> Shape:
    """The box that tiles `shape` in about equal runs of at most `limit` consecutive values."""
    sizes = []
    for size in reversed(shape):
        parts = -(-size // limit)
        sizes.append(-(-size // parts))
        limit = limit // size if parts == 1 else 1
    return tuple(reversed(sizes))


def _slabs(tensor: Tensor) -> Iterator[Part]:
    axes = tensor.file_axes
    for offset, corner, shape in tensor.blocks:
        if (length := tensor.bytes_in(shape)) <= MAX_PIECE_SIZE:
            yield Part(corner, shape, [(offset, length)])
            continue
        origin, sizes = corner[axes], shape[axes]
        steps = slab(sizes, MAX_PIECE_SIZE // tensor.item_size)
        for start in itertools.product(*map(range, itertools.repeat(0), sizes, steps)):
            place = tuple(base + at for base, at in zip(origin, start, strict=True))
            box = tuple(min(step, n - at) for step, n, at in zip(steps, sizes, start, strict=True))
            yield Part(place[axes], box[axes], [(offset, tensor.bytes_in(box))])
            offset += tensor.bytes_in(box)


def _continues(first: Part, second: Part, tensor: Tensor, files: Sequence[File]) -> bool:
    offset, size = second.runs[0]
    return (
        bool(first.shape)
        and not tensor.fortran_order
        and second.corner == (first.corner[0] + first.shape[0], *first.corner[1:])
        and second.shape[1:] == first.shape[1:]
        and tensor.bytes_in(first.shape) + size <= MAX_PIECE_SIZE
        and sum(first.runs[-1]) <= offset <= first.runs[0][0] + MAX_SPAN - size
        and offset < file_at(files, first.runs[0][0]).end
    )


def _gaps(spans: list[tuple[int, int]]) -> Iterator[tuple[int, int] | None]:
    """The runs that the spans leave, and None where a file ends."""
    position = 0
    for offset, length in sorted(spans):
        for start in range(position, offset, MAX_PIECE_SIZE):
            yield start, min(MAX_PIECE_SIZE, offset - start)
        if not length:
            yield None
        position = offset + length


def _groups(gaps: Iterable[tuple[int, int] | None]) -> Iterator[list[tuple[int, int]]]:
    small: list[tuple[int, int]] = []
    total = 0
    for gap in gaps:
        if gap and gap[1] >= SMALL_GAP:
            yield [gap]
            continue
        if small and (
            not gap or total + gap[1] > MAX_PIECE_SIZE or sum(gap) - small[0][0] > MAX_SPAN
        ):
            yield small
            small, total = [], 0
        if gap:
            small.append(gap)
            total += gap[1]
