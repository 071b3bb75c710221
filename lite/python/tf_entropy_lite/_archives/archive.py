"""Reads an archive: a signature, a stream for each piece, the index as a stream, and a trailer."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from tf_entropy_lite import DataLossError, _native
from tf_entropy_lite._archives.index import (
    MAX_INDEX_SIZE,
    MAX_PIECE_SIZE,
    Entry,
    Index,
    Piece,
    damaged,
)
from tf_entropy_lite._archives.layout import Tensor
from tf_entropy_lite._archives.parallel import in_order

SIGNATURE = b"\x89TEA\r\n\x1a"
"""Like PNG's, it shows a transfer that took the file for text."""
VERSION = 2
"""Each extends the one before, so one reader serves all."""
HEADER = SIGNATURE + bytes([VERSION])
TRAILER = struct.Struct("<Q4s")
"""Where the index's stream starts, and `END`."""
END = b"TEA."

HEAD_SIZE = 2**14
"""Of a stream: it holds the header and the chunk index of all that the writer makes."""

Read = Callable[[int, int], bytes]
"""Like `os.pread`, from a size and an offset to bytes. On any thread."""


class ArchiveReader:
    """Reads the index at once, and a piece when it is asked for."""

    def __init__(self, read: Read, size: int) -> None:
        self._read = read
        self.size = size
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
            stream = self._stream(self._index_start, index_end - self._index_start, MAX_INDEX_SIZE)
            if _native.stream_info(stream)[1] != "uint8":
                raise DataLossError("it does not hold bytes")
            index = _native.decode_raw(stream, MAX_INDEX_SIZE)
        except ValueError as error:
            raise damaged(f"in its index: {error}") from error
        self.index = Index(index)

    @cached_property
    def entries(self) -> list[Entry]:
        return list(map(self.index.entry, self.index.names))

    @cached_property
    def _pieces(self) -> list[tuple[Piece, Tensor]]:
        """In the order of the archive, which is the file's."""
        entries = [self.index.between(), *(e for e in self.entries if e.tensor.same_as is None)]
        pairs = [(piece, tensor) for tensor, pieces in entries for piece in pieces]
        pairs.sort(key=lambda pair: pair[0].start)
        starts = [piece.start for piece, _ in pairs]
        ends = [piece.start + piece.size for piece, _ in pairs]
        if [*starts, self._index_start] != [len(HEADER), *ends]:
            raise damaged("the pieces in its index overlap or leave a gap")
        return pairs

    def file_size(self) -> int:
        return sum(tensor.bytes_in(piece.shape) for piece, tensor in self._pieces)

    def restore(self, threads: int) -> Iterator[bytes]:
        """The file, piece by piece."""

        def decode(pair: tuple[Piece, Tensor]) -> bytes:
            piece, tensor = pair
            with self.stream(piece, tensor) as stream:
                return tensor.swapped(_native.decode_raw(stream, MAX_PIECE_SIZE))

        return in_order(decode, self._pieces, lambda pair: pair[1].bytes_in(pair[0].shape), threads)

    @contextmanager
    def stream(self, piece: Piece, tensor: Tensor, ranges: Sequence[range] = ()) -> Iterator[Any]:
        """A piece's stream, checked against the index. Errors in decoding it name the tensor.

        Given a rising range for each of the stream's axes, it may lack the chunks outside them.
        """
        try:
            stream = self._stream(piece.start, piece.size, MAX_PIECE_SIZE, ranges)
            shape, type_name, *_, digest = _native.stream_info(stream)
            listed = piece.shape[tensor.file_axes], tensor.stream_type, piece.digest
            if (shape, type_name, digest) != listed:
                raise DataLossError("the stream is not the one that the index lists")
            yield stream
        except ValueError as error:
            name = f", in {tensor.name[:100]!r}" if tensor.name else ""
            raise damaged(f"from byte {piece.start:,}{name}: {error}") from error

    def _stream(
        self, start: int, size: int, most_content: int, ranges: Sequence[range] = ()
    ) -> Any:
        # A stream is never much larger than its content, so this bounds what a read allocates.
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
        data = self._read(size, offset)
        if len(data) != size:
            raise DataLossError("it was cut while it was open")
        return data
