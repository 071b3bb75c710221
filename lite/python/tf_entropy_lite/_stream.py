"""Arrays to self-describing, checksummed streams, and back."""

import mmap
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tf_entropy_lite import _native
from tf_entropy_lite._calls import dtype_named
from tf_entropy_lite._convert import (
    Array,
    ArrayLike,
    Buffer,
    as_base,
    as_bytes,
    as_dtype,
    as_integers,
    as_real,
    as_shape,
    with_exact_floats,
)
from tf_entropy_lite._out import apart_from, check_out, is_same
from tf_entropy_lite._tables import Tables, handle_of


def encode(
    values: ArrayLike,
    tables: Tables | None = None,
    *,
    indexes: ArrayLike | None = None,
    base: ArrayLike | None = None,
    chunk_shape: ArrayLike | None = None,
    tolerance: float | None = None,
    bare: bool = False,
    threads: int | None = None,
) -> bytes:
    """Entropy-codes one array, into the bytes that `tf_entropy.encode` gives for it.

    Args:
        values: Of any shape. With `tables`, integers that fit int32. Without, any integers, bools,
            or floats of 8 to 64 bits; every bit comes back.
        tables: If None, the stream finds the structure of `values`, and carries its own tables.
        indexes: The number of each value's table; needed unless there is one table. Broadcasts to
            `values`. Without `tables`, they replace the search for structure.
        base: An earlier version of `values`, in its shape and type. The stream holds what changed,
            and decodes only with that base. Not with `tables`.
        chunk_shape: The tiles that the array is cut into, which `CompressedTensor` decodes one by
            one. It is clipped to the array, and None stands for a whole axis. By default only large
            arrays are cut, to keep all cores busy.
        tolerance: For floats: each finite value comes back within this distance, not exactly.
        bare: Write no header and no checksum, for items of a few bytes. Needs `tables`.
        threads: The most to use, by default one for each core. It never changes the result.
    """
    # Each Python call on the way would add a tenth to the time of a short item.
    return _native.encode(
        values if type(values) is np.ndarray else with_exact_floats(values, "values"),
        tables._handle if type(tables) is Tables else handle_of(tables),
        None if indexes is None else as_integers(indexes, "indexes"),
        None if base is None else as_base(base),
        None if chunk_shape is None else as_shape(chunk_shape, "chunk_shape"),
        None if tolerance is None else as_real(tolerance, "tolerance"),
        bare,
        threads,
    )


def decode(
    data: Buffer,
    tables: Tables | None = None,
    *,
    indexes: ArrayLike | None = None,
    base: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    shape: ArrayLike | None = None,
    max_elements: int = 2**30,
    bare: bool = False,
    out: Array | None = None,
    threads: int | None = None,
) -> Array:
    """Returns the values that `encode` was given.

    Args:
        data: A stream of any version, in any buffer.
        tables: Those that `encode` was given.
        indexes: Those that `encode` was given.
        base: The one that `encode` was given.
        dtype: By default the type that was encoded, or int32 for a bare stream. Integers go to any
            integer type that holds them.
        shape: The shape that the stream must have, with None for any size.
        max_elements: Refuses a stream that holds more values than this, before allocating them.
        bare: As given to `encode`. It needs the whole `shape`, and any bytes decode to some values.
        out: A writable NumPy array of the result's shape and type, which is filled and returned. It
            may be `base`. After an error, its values mean nothing.
        threads: As for `encode`.

    Raises:
        DataLossError: The stream is damaged, or was written with other tables, indexes or base.
    """
    indexes = None if indexes is None else as_integers(indexes, "indexes")
    base = None if base is None else as_base(base)
    room = None
    if out is not None:
        check_out(out)
        room = np.require(out, out.dtype.newbyteorder("="), ["ALIGNED", "ENSUREARRAY"])
        indexes = apart_from(room, indexes)
        base = base if is_same(room, base) else apart_from(room, base)
    values = _native.decode(
        as_bytes(data, "data") if room is None else apart_from(room, as_bytes(data, "data")),
        handle_of(tables),
        indexes,
        base,
        None if dtype is None else as_dtype(dtype),
        None if shape is None else as_shape(shape, "shape"),
        max_elements,
        bare,
        room,
        threads,
    )
    if out is None:
        return values
    if not is_same(values, out):
        out[...] = values
    return out


class StreamInfo(NamedTuple):
    """What a stream's header says."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    """The type that was encoded."""
    version: int
    chunks: int
    """How many chunks there are."""
    chunk_shape: tuple[int, ...]


def stream_info(data: Buffer) -> StreamInfo:
    """Reads and verifies the header of a stream. Decodes nothing."""
    shape, type_name, version, chunks, chunk_shape, _ = _native.stream_info(as_bytes(data, "data"))
    return StreamInfo(shape, dtype_named(type_name), version, chunks, chunk_shape)


def pack(strings: Iterable[Buffer], *, tag: str | Buffer = "") -> bytes:
    """Joins strings of bytes into one, under one checksum.

    Args:
        strings: Any number of them.
        tag: A model's name or hash. The checksum covers it, and it is not stored.
    """
    numbers = isinstance(strings, np.ndarray) and strings.ndim < 2 and strings.dtype.kind in "iu"
    if numbers or isinstance(strings, bytes | bytearray | memoryview | mmap.mmap | str):
        raise TypeError("strings must be a list of strings of bytes, not one")
    each = (as_bytes(string, f"strings[{i}]") for i, string in enumerate(strings))
    return _native.pack(tuple(each), _as_tag(tag))


def unpack(data: Buffer, *, tag: str | Buffer = "") -> list[bytes]:
    """Returns the strings that `pack` was given.

    Raises:
        DataLossError: `data` is damaged, or was packed with another tag.
    """
    places = _native.unpack(as_bytes(data, "data"), _as_tag(tag))
    whole = as_bytes(data, "data")
    return [bytes(whole[start : start + size]) for start, size in places.tolist()]


def _as_tag(tag: str | Buffer) -> bytes:
    return tag.encode() if isinstance(tag, str) else bytes(as_bytes(tag, "tag"))
