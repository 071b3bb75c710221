"""Turns the bytes of one piece into a stream or a zstd frame, and back."""

import array
import math
import zlib
from typing import Any, NamedTuple

from tf_entropy_lite import DataLossError, _native
from tf_entropy_lite._archives.index import MAX_PIECE_SIZE, STREAMS, Method
from tf_entropy_lite._archives.layout import ITEM_SIZES, Bytes, Shape
from tf_entropy_lite._calls import dtype_named

CHUNK_VALUES = 3 * 2**16
"""The unit of random access. With fewer, a row is read sooner, but the coder's state in each chunk
comes to a thousandth of the archive."""

SAMPLE_SIZE = 2**17
HEAD_WORDS = 2**9

ROUGH_ZSTD_LEVEL = -1
ZSTD_LEVEL = 3
THOROUGH_ZSTD_LEVEL = 9
SMALL_FRAME = 100_000
"""Where more bytes shrink to fewer, zstd tries harder, to pay for the archive's index."""
WINDOW_LOG = 23
"""A whole piece, and a whole piece of the base before it."""


class Coded(NamedTuple):
    data: bytes
    method: Method
    length: int
    """Of the bytes that it stands for."""

    @property
    def digest(self) -> int:
        if self.method in STREAMS:
            return _native.stream_info(self.data)[-1]
        return zlib.crc32(self.data)


def as_stream(
    values: Bytes, type_name: str, shape: Shape, chunk_shape: Shape, base: Bytes | None = None
) -> Coded:
    if base is None:
        data = _native.encode_raw(values, type_name, _packed(shape), _packed(chunk_shape))
        return Coded(data, Method.STREAM, len(values))
    from tf_entropy_lite import encode

    new, old = (as_values(each, type_name, shape) for each in (values, base))
    data = encode(new, base=old, chunk_shape=chunk_shape, threads=1)
    return Coded(data, Method.STREAM_ON_BASE, len(values))


def from_stream(stream: Bytes, base: Bytes | None) -> Bytes:
    if base is None:
        return _native.decode_raw(stream, MAX_PIECE_SIZE)
    from tf_entropy_lite import decode

    shape, type_name, *_ = _native.stream_info(stream)
    return decode(stream, base=as_values(base, type_name, shape), threads=1).tobytes()


def as_values(values: Bytes, type_name: str, shape: Shape) -> Any:
    import numpy as np

    return np.frombuffer(values, dtype_named(type_name)).reshape(shape)


def stream_length(shape: Shape, type_name: str) -> int:
    return math.prod(shape) * ITEM_SIZES[type_name]


def as_zstd(values: Bytes, method: Method = Method.ZSTD, prefix: Bytes = b"") -> Coded:
    """`prefix` is what the frame may repeat. Its checksum then tells another from the right one."""
    import zstandard

    def frame_at(level: int) -> bytes:
        settings = {"window_log": WINDOW_LOG, "write_checksum": bool(prefix)}
        if method == Method.ZSTD_ON_BASE:
            settings["hash_log"] = 20  # Or it forgets the start of the base.
        parameters = zstandard.ZstdCompressionParameters.from_level(
            level, source_size=len(values), dict_size=len(prefix), **settings
        )
        coder = zstandard.ZstdCompressor(
            dict_data=_dictionary(prefix), compression_params=parameters
        )
        return bytes(coder.compress(values))

    frame = frame_at(ZSTD_LEVEL)
    if (
        len(values) >= SMALL_FRAME
        and len(frame) < min(SMALL_FRAME, len(values) // 2)
        and not prefix
    ):
        frame = min(frame, frame_at(THOROUGH_ZSTD_LEVEL), key=len)
    return Coded(frame, method, len(values))


def from_zstd(frame: bytes, lengths: range, prefix: Bytes = b"") -> bytes:
    import zstandard

    try:
        if zstandard.frame_content_size(frame) not in lengths:
            raise DataLossError("a zstd frame has the wrong size")
        return bytes(zstandard.ZstdDecompressor(dict_data=_dictionary(prefix)).decompress(frame))
    except zstandard.ZstdError as error:
        raise DataLossError(str(error)) from error


def seems_to_repeat(values: Bytes) -> bool:
    """From a few of the bytes: whether the middle ones repeat, or the first ones come again."""
    words = memoryview(values)[: len(values) // 8 * 8].cast("Q")
    if not set(words[:HEAD_WORDS]).isdisjoint(words[HEAD_WORDS::HEAD_WORDS]):
        return True
    sample = _middle(values)
    return _zstd_size(sample, ROUGH_ZSTD_LEVEL) < 0.98 * len(sample)


def zstd_may_beat(size: int, values: Bytes) -> bool:
    """By a rough pass, which takes as long as a copy where nothing repeats."""
    rough = _zstd_size(values, ROUGH_ZSTD_LEVEL)
    if rough >= 0.98 * len(values):
        return False
    sample = _middle(values)
    gain = _zstd_size(sample, ZSTD_LEVEL) / _zstd_size(sample, ROUGH_ZSTD_LEVEL)
    return rough * gain < 1.05 * size


def checksum(values: Bytes) -> bytes:
    """The end of a pack, whose CRC takes a fraction of the time of zlib's."""
    return _native.pack((values,), b"")[-5:]


def _middle(values: Bytes) -> Bytes:
    start = max(len(values) - SAMPLE_SIZE, 0) // 2
    return memoryview(values)[start : start + SAMPLE_SIZE]


def _zstd_size(values: Bytes, level: int) -> int:
    import zstandard

    settings = {"min_match": 7} if level == ROUGH_ZSTD_LEVEL else {}  # Floats have short ones.
    parameters = zstandard.ZstdCompressionParameters.from_level(
        level, source_size=len(values), window_log=WINDOW_LOG, **settings
    )
    return len(zstandard.ZstdCompressor(compression_params=parameters).compress(values))


def _dictionary(prefix: Bytes) -> Any:
    import zstandard

    kind = zstandard.DICT_TYPE_RAWCONTENT
    return zstandard.ZstdCompressionDict(prefix, dict_type=kind) if prefix else None


def _packed(shape: Shape) -> bytes:
    return array.array("q", shape).tobytes()
