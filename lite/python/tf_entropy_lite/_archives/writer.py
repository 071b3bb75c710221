"""Cuts a file into pieces, and codes them into an archive."""

import array
import itertools
from collections.abc import Iterator, Sequence

from tf_entropy_lite import _native
from tf_entropy_lite._archives.archive import END, HEADER, TRAILER, Read
from tf_entropy_lite._archives.index import (
    MAX_INDEX_SIZE,
    MAX_PIECE_SIZE,
    Entry,
    Piece,
    write_index,
)
from tf_entropy_lite._archives.input import CHANGED
from tf_entropy_lite._archives.layout import Block, Shape, Tensor
from tf_entropy_lite._archives.parallel import in_order

CHUNK_VALUES = 3 * 2**16
"""The unit of random access. With fewer, a row is read sooner, but the coder's state in each chunk
comes to a thousandth of the archive."""


def compress(
    read: Read, size: int, tensors: Sequence[Tensor], threads: int
) -> Iterator[tuple[bytes, int]]:
    """The archive in parts, each with the number of the file's bytes that it stands for."""
    entries = [Entry(tensor, []) for tensor in [_between(tensors, size), *tensors]]
    jobs = [(block, entry) for entry in entries for block in _cut(entry.tensor)]
    jobs.sort(key=lambda job: job[0].offset)

    def size_of(job: tuple[Block, Entry]) -> int:
        return job[1].tensor.bytes_in(job[0].shape)

    def code(job: tuple[Block, Entry]) -> bytes:
        block, (tensor, _) = job
        values = read(size_of(job), block.offset)
        if len(values) != size_of(job):
            raise ValueError(CHANGED)
        # Chunks hold whole rows of the tensor, whatever the order of its axes in the file.
        shapes = block.shape, _slab(block.shape, CHUNK_VALUES)
        shape, chunk_shape = (_packed(sizes[tensor.file_axes]) for sizes in shapes)
        return _native.encode_raw(tensor.swapped(values), tensor.stream_type, shape, chunk_shape)

    yield HEADER, 0
    position = len(HEADER)
    for job, stream in zip(jobs, in_order(code, jobs, size_of, threads), strict=True):
        block, entry = job
        digest = _native.stream_info(stream)[-1]
        entry.pieces.append(Piece(position, len(stream), digest, block.corner, block.shape))
        position += len(stream)
        yield stream, size_of(job)

    index = write_index(entries[0], entries[1:])
    if len(index) > MAX_INDEX_SIZE:
        raise ValueError(f"its index would take over {MAX_INDEX_SIZE:,} bytes")
    stream = _native.encode_raw(index, "uint8", _packed((len(index),)), None)
    yield stream + TRAILER.pack(position, END), 0


def _packed(shape: Shape) -> bytes:
    return array.array("q", shape).tobytes()


def _between(tensors: Sequence[Tensor], size: int) -> Tensor:
    """The bytes of a file that none of the blocks holds, as one vector."""
    spans = sorted((block.offset, t.bytes_in(block.shape)) for t in tensors for block in t.blocks)
    gaps, total, position = [], 0, 0
    for offset, length in [*spans, (size, 0)]:
        if gap := offset - position:
            gaps.append(Block(position, (total,), (gap,)))
            total += gap
        position = offset + length
    return Tensor("", "uint8", (total,), gaps)


def _cut(tensor: Tensor) -> Iterator[Block]:
    """The tensor's blocks, in parts that fit a piece."""
    axes = tensor.file_axes
    for offset, corner, shape in tensor.blocks:
        origin, sizes = corner[axes], shape[axes]
        slab = _slab(sizes, MAX_PIECE_SIZE // tensor.item_size)
        for start in itertools.product(*map(range, itertools.repeat(0), sizes, slab)):
            place = tuple(base + at for base, at in zip(origin, start, strict=True))
            box = tuple(min(step, n - at) for step, n, at in zip(slab, sizes, start, strict=True))
            yield Block(offset, place[axes], box[axes])
            offset += tensor.bytes_in(box)


def _slab(shape: Shape, limit: int) -> Shape:
    """The box that tiles `shape` in about equal runs of at most `limit` consecutive values."""
    slab = []
    for size in reversed(shape):
        parts = -(-size // limit)
        slab.append(-(-size // parts))
        limit = limit // size if parts == 1 else 1
    return tuple(reversed(slab))
