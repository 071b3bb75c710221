"""Codes content into an archive, each piece by the method that suits it."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from tf_entropy_lite._archives import coding
from tf_entropy_lite._archives.archive import END, HEADER, INDEX_CHECK, TRAILER
from tf_entropy_lite._archives.coding import (
    Coded,
    as_stream,
    as_zstd,
    seems_to_repeat,
    zstd_may_beat,
)
from tf_entropy_lite._archives.cutting import Part, parts_between, parts_of, slab
from tf_entropy_lite._archives.guess import typed_runs
from tf_entropy_lite._archives.index import (
    HISTORY_SIZE,
    MAX_INDEX_SIZE,
    Entry,
    Method,
    Piece,
    steps_of,
    write_index,
)
from tf_entropy_lite._archives.layout import ITEM_SIZES, Bytes, File, Runs, Tensor
from tf_entropy_lite._archives.parallel import in_order

if TYPE_CHECKING:
    from tf_entropy_lite._archives.base import Base


class Content(Protocol):
    files: list[File]

    def fetch(self, runs: Runs) -> Callable[[], Bytes]:
        """Called in the order of the content. The result is then called on any thread."""


class Job(NamedTuple):
    entry: Entry
    part: Part
    values: Callable[[], Bytes]
    history: Callable[[], Bytes] | None


def compress(
    content: Content,
    tensors: Sequence[Tensor],
    threads: int,
    base: "Base | None" = None,
    tree: dict[str, Any] | None = None,
) -> Iterator[tuple[bytes, int]]:
    """The archive in parts, each with the number of the content's bytes that it stands for."""
    gaps = list(parts_between(content.files, tensors))
    between = Entry(Tensor("", "uint8", (sum(gap.shape[0] for gap in gaps),)), [])
    base_names = base.match(tensors, content.files) if base else [None] * len(tensors)
    entries = [Entry(tensor, [], name) for tensor, name in zip(tensors, base_names, strict=True)]
    parts = [(between, gap) for gap in gaps]
    parts += [(entry, part) for entry in entries for part in parts_of(entry.tensor, content.files)]
    parts.sort(key=lambda pair: pair[1].runs[0])
    # Where a long run of bytes had to be cut, zstd may look back over the cut.
    cuts = {sum(gap.runs[0]) for gap in gaps if gap.runs[0][1] >= HISTORY_SIZE}
    cuts -= {file.end for file in content.files}

    def jobs() -> Iterator[Job]:
        for entry, part in parts:
            offset, history = part.runs[0][0], None
            if entry is between and offset in cuts:
                history = content.fetch([(offset - HISTORY_SIZE, HISTORY_SIZE)])
            yield Job(entry, part, content.fetch(part.runs), history)

    def code(job: Job) -> list[tuple[Part, Coded]]:
        entry, part = job.entry, job.part
        if entry is between:
            return _code_bytes(job, base.bytes_at(part.runs, content.files) if base else None)
        based = base and entry.base_name is not None
        old = base.box(entry, part.corner, part.shape) if base and based else None
        return [(part, _code_tensor(entry.tensor, part, job.values(), old))]

    yield HEADER, 0
    position = len(HEADER)
    results = in_order(code, jobs(), lambda job: job.entry.tensor.bytes_in(job.part.shape), threads)
    for (entry, _), result in zip(parts, results, strict=True):
        for (corner, shape, runs), coded in result:
            size, steps = len(coded.data), steps_of(runs)
            entry.pieces.append(
                Piece(position, size, coded.digest, corner, shape, coded.method, steps)
            )
            position += size
            yield coded.data, coded.length

    index = write_index(content.files, tree, [between, *entries])
    if len(index) > MAX_INDEX_SIZE:
        raise ValueError(f"its index would take over {MAX_INDEX_SIZE:,} bytes")
    frame = as_zstd(index).data
    yield frame + INDEX_CHECK.pack(zlib.crc32(frame)) + TRAILER.pack(position, END), 0


def _code_tensor(tensor: Tensor, part: Part, values: Bytes, old: Bytes | None) -> Coded:
    values, axes = tensor.swapped(values), tensor.file_axes
    # Chunks hold whole rows of the tensor, whatever the order of its axes in the file.
    chunk_shape = slab(part.shape, coding.CHUNK_VALUES)[axes]
    stream = as_stream(values, tensor.stream_type, part.shape[axes], chunk_shape, old)
    if seems_to_repeat(values) and zstd_may_beat(len(stream.data), values):
        frame = as_zstd(values)
        if len(frame.data) < 0.99 * len(stream.data):  # It has no chunks to read alone.
            return frame
    return stream


def _code_bytes(job: Job, old: bytes | None) -> list[tuple[Part, Coded]]:
    """As the numbers that they seem to be, or all as one zstd frame if that is smaller."""
    data, whole = bytes(job.values()), job.part
    runs = list(typed_runs(data)) if len(whole.runs) == 1 else [(0, len(data), "uint8")]
    results = []
    for start, stop, type_name in runs:
        values, old_values = data[start:stop], None if old is None else old[start:stop]
        shape = (len(values) // ITEM_SIZES[type_name],)
        coded = as_stream(values, type_name, shape, slab(shape, coding.CHUNK_VALUES), old_values)
        part = whole
        if len(runs) > 1:
            size = len(values)
            part = Part((whole.corner[0] + start,), (size,), [(whole.runs[0][0] + start, size)])
            if type_name == "uint8":
                coded = min(coded, as_zstd(values), key=_size)
        results.append((part, coded))

    size = sum(_size(coded) for _, coded in results)
    if runs[0][1:] != (len(data), "uint8") and not zstd_may_beat(size, data):
        return results
    frames = [
        as_zstd(data, Method.ZSTD_ON_HISTORY, job.history()) if job.history else as_zstd(data)
    ]
    if old is not None:
        frames.append(as_zstd(data, Method.ZSTD_ON_BASE, old))
    frame = min(frames, key=_size)
    return [(whole, frame)] if _size(frame) < size else results


def _size(coded: Coded) -> int:
    return len(coded.data)
