"""Reads an archive: a signature, the pieces, the index, and a trailer."""

import heapq
import struct
import zlib
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tf_entropy_lite import DataLossError, _native
from tf_entropy_lite._archives.coding import from_stream, from_zstd, stream_length
from tf_entropy_lite._archives.index import (
    HISTORY_SIZE,
    MAX_INDEX_SIZE,
    MAX_PIECE_SIZE,
    ON_BASE,
    STREAMS,
    Entry,
    Index,
    Method,
    Piece,
    damaged,
)
from tf_entropy_lite._archives.layout import Bytes, File, Read
from tf_entropy_lite._archives.parallel import in_order

if TYPE_CHECKING:
    from tf_entropy_lite._archives.base import Base

SIGNATURE = b"\x89TEA\r\n\x1a"
"""Like PNG's, it shows a transfer that took the file for text."""
VERSION = 2
"""Each extends the one before, so one reader serves all."""
HEADER = SIGNATURE + bytes([VERSION])
INDEX_CHECK = struct.Struct("<I")
TRAILER = struct.Struct("<Q4s")
"""Where the index starts, and `END`."""
END = b"TEA."

HEAD_SIZE = 2**14
"""Of a stream: it holds the header and the chunk index of all that the writer makes."""

OTHER_BASE = "the base is not the one that the archive was made with"


class ArchiveReader:
    """Reads the index at once, and a piece when it is asked for."""

    def __init__(self, read: Read, size: int, base: "Base | None" = None) -> None:
        self._read = read
        self.size = size
        self._base = base
        header = read(len(HEADER), 0)
        if not header or not SIGNATURE.startswith(header[: len(SIGNATURE)]):
            raise DataLossError("not a tf-entropy archive")
        if len(header) == len(HEADER) and not 1 <= header[-1] <= VERSION:
            raise DataLossError(
                f"the archive has version {header[-1]}: it is damaged, or needs a newer tf-entropy"
            )
        index_end = size - TRAILER.size
        trailer = read(TRAILER.size, index_end) if index_end >= len(HEADER) else b""
        if len(trailer) != TRAILER.size or not trailer.endswith(END):
            raise DataLossError("the archive is cut short, or its end is damaged")
        self._index_start: int = TRAILER.unpack(trailer)[0]
        try:
            coded = self._coded(self._index_start, index_end - self._index_start, MAX_INDEX_SIZE)
            index = _decode_index(coded, header[-1])
        except ValueError as error:
            raise damaged(f"in its index: {error}") from error
        self.fingerprint = zlib.crc32(coded[: -INDEX_CHECK.size])
        self.index = Index(index, header[-1])

    def require_base(self, argument: str) -> None:
        if self.index.needs_base and self._base is None:
            raise ValueError(f"the archive was made against a base: pass that as {argument}")

    @cached_property
    def entries(self) -> list[Entry]:
        return list(map(self.index.entry, self.index.names))

    @cached_property
    def between(self) -> Entry:
        return self.index.between()

    @cached_property
    def pieces(self) -> list[tuple[Piece, Entry]]:
        """In the order of the archive, which is that of their first bytes in the content."""
        entries = [self.between, *(e for e in self.entries if e.tensor.same_as is None)]
        pairs = [(piece, entry) for entry in entries for piece in entry.pieces]
        pairs.sort(key=lambda pair: pair[0].start)
        if not _tile([piece[:2] for piece, _ in pairs], len(HEADER), self._index_start):
            raise damaged("the pieces in its index overlap or leave a gap")
        if not self.index.files:
            return list(_one_after_another(pairs))
        firsts = [piece.steps[0] for piece, _ in pairs]
        runs = sorted(run for piece, _ in pairs for run in piece.runs)
        if firsts != sorted(firsts) or not _tile(runs, 0, self.index.files[-1].end):
            raise damaged("the pieces in its index do not make up its files")
        return pairs

    @cached_property
    def files(self) -> list[File]:
        return self.index.files or [File("", 0, sum(piece.steps[1] for piece, _ in self.pieces))]

    def content_size(self) -> int:
        """It checks first that the pieces hold as much."""
        return self.files[-1].end if self.pieces else 0

    def restore(self, threads: int) -> Generator[Bytes, None, None]:
        """The content, run by run."""

        def decode(pair: tuple[Piece, Entry]) -> Bytes | None:
            piece, entry = pair
            return None if piece.method == Method.ZSTD_ON_HISTORY else self.content_of(piece, entry)

        results = in_order(decode, self.pieces, lambda pair: sum(pair[0].steps[1::2]), threads)
        history = _History(any(p.method == Method.ZSTD_ON_HISTORY for p in self.between.pieces))
        waiting: list[tuple[int, Bytes]] = []
        position = 0
        for (piece, entry), data in zip(self.pieces, results, strict=True):
            rest = memoryview(data or self.content_of(piece, entry, history.last()))
            for offset, size in piece.runs:
                heapq.heappush(waiting, (offset, rest[:size]))
                rest = rest[size:]
            while waiting and waiting[0][0] == position:
                run = heapq.heappop(waiting)[1]
                position += len(run)
                history.add(run)
                yield run

    def content_of(self, piece: Piece, entry: Entry, history: bytes = b"") -> Bytes:
        """A piece's bytes as its file has them."""
        return entry.tensor.swapped(self.values_of(piece, entry, history))

    def values_of(self, piece: Piece, entry: Entry, history: bytes = b"") -> Bytes:
        """A piece's bytes in the machine's order."""
        old = self.base_of(piece, entry)
        if piece.method in STREAMS:
            with self.stream(piece, entry) as stream:
                return from_stream(stream, old)
        with _blaming(piece, entry):
            frame = self._coded(piece.start, piece.size, MAX_PIECE_SIZE)
            if zlib.crc32(frame) != piece.digest:
                raise DataLossError("the zstd frame is not the one that the index lists")
        with _blaming(piece, entry, base_too=old is not None):
            length = entry.tensor.bytes_in(piece.shape)
            return from_zstd(frame, range(length, length + 1), history if old is None else old)

    def base_of(self, piece: Piece, entry: Entry) -> Bytes | None:
        """The bytes that a piece was coded against, if any."""
        if piece.method not in ON_BASE:
            return None
        self.require_base("base")
        assert self._base
        if entry is not self.between:
            return self._base.box(entry, piece.corner, piece.shape)
        if (old := self._base.bytes_at(piece.runs, self.files)) is None:
            raise DataLossError(f"{OTHER_BASE}: it lacks a file, or has a shorter one")
        return old

    @contextmanager
    def stream(self, piece: Piece, entry: Entry, ranges: Sequence[range] = ()) -> Iterator[Any]:
        """A piece's stream, checked against the index. Errors in decoding it name the tensor.

        Given a rising range for each of the stream's axes, it may lack the chunks outside them.
        """
        with _blaming(piece, entry):
            stream = self._coded(piece.start, piece.size, MAX_PIECE_SIZE, ranges)
            shape, type_name, *_, digest = _native.stream_info(stream)
            tensor = entry.tensor
            if entry is self.between:
                fits = stream_length(shape, type_name) == piece.shape[0]
            else:
                fits = (shape, type_name) == (piece.shape[tensor.file_axes], tensor.stream_type)
            if not fits or digest != piece.digest:
                raise DataLossError("the stream is not the one that the index lists")
        with _blaming(piece, entry, base_too=piece.method in ON_BASE):
            yield stream

    def _coded(self, start: int, size: int, most_content: int, ranges: Sequence[range] = ()) -> Any:
        # A piece is never much larger than its content, so this bounds what a read allocates.
        if not 0 < size <= min(self.size - start, 2 * most_content):
            raise DataLossError("the stream has an impossible place or size")
        if ranges and size > 4 * HEAD_SIZE:
            with suppress(ValueError):  # The head is longer, or else the whole shows the damage.
                return self._chunks_within(start, size, ranges)
        return self._exactly(size, start)

    def _chunks_within(self, start: int, size: int, ranges: Sequence[range]) -> Any:
        """Reading all of a stream takes as long as decoding a chunk, and from a disk far longer."""
        import numpy as np

        stream = np.empty(size, np.uint8)

        def load(begin: int, end: int) -> None:
            stream.data[begin:end] = self._exactly(end - begin, start + begin)

        load(0, HEAD_SIZE)
        load(size - 1, size)
        shape, *_, chunk_shape, _ = _native.stream_info(stream)
        places = _native.stream_chunks(stream)
        first = last = 0
        for wanted, length, step in zip(ranges, shape, chunk_shape, strict=True):
            count = -(-length // step)
            first, last = first * count + wanted[0] // step, last * count + wanted[-1] // step
        if last >= len(places) or places[0, 0] > HEAD_SIZE:
            raise ValueError("the stream is not as the writer makes them")
        load(places[first, 0], places[last].sum())
        return stream

    def _exactly(self, size: int, offset: int) -> bytes:
        data: bytes = self._read(size, offset)
        if len(data) != size:
            raise DataLossError("it was cut while it was open")
        return data


class _History:
    """The content's latest bytes, if any piece will need them."""

    def __init__(self, needed: bool) -> None:
        self._runs: deque[Bytes] = deque(maxlen=None if needed else 0)
        self._size = 0

    def add(self, run: Bytes) -> None:
        self._runs.append(run)
        self._size += len(run)
        while self._runs and self._size - len(self._runs[0]) >= HISTORY_SIZE:
            self._size -= len(self._runs.popleft())

    def last(self) -> bytes:
        return b"".join([run[-HISTORY_SIZE:] for run in self._runs])[-HISTORY_SIZE:]


def _decode_index(coded: bytes, version: int) -> bytes:
    if version == 1:
        if _native.stream_info(coded)[1] != "uint8":
            raise DataLossError("it does not hold bytes")
        return _native.decode_raw(coded, MAX_INDEX_SIZE)
    frame = coded[: -INDEX_CHECK.size]
    if INDEX_CHECK.pack(zlib.crc32(frame)) != coded[len(frame) :]:
        raise DataLossError("its checksum is wrong")
    return from_zstd(frame, range(MAX_INDEX_SIZE + 1))


def _tile(runs: Sequence[tuple[int, int]], start: int, end: int) -> bool:
    return [*(offset for offset, _ in runs), end] == [start, *map(sum, runs)]


def _one_after_another(pairs: list[tuple[Piece, Entry]]) -> Iterator[tuple[Piece, Entry]]:
    """Adds the steps that version 1 implies."""
    offset = 0
    for piece, entry in pairs:
        size = entry.tensor.bytes_in(piece.shape)
        yield piece._replace(steps=(offset, size)), entry
        offset += size


@contextmanager
def _blaming(piece: Piece, entry: Entry, base_too: bool = False) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        name = f", in {entry.tensor.name[:100]!r}" if entry.tensor.name else ""
        place = f"from byte {piece.start:,}{name}"
        if base_too:
            raise DataLossError(f"{OTHER_BASE}, or the archive is damaged: {place}") from error
        raise damaged(f"{place}: {error}") from error
