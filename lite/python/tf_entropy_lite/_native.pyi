from typing import Any, NewType, TypeAlias

import numpy as np
from numpy.typing import NDArray

Handle = NewType("Handle", object)
_Array: TypeAlias = NDArray[Any]
_Bytes: TypeAlias = bytes | NDArray[np.uint8]
_Shape: TypeAlias = NDArray[np.int64] | None
_Threads: TypeAlias = int | None

def encode(
    values: object,
    tables: Handle | None,
    indexes: _Array | None,
    base: _Array | None,
    chunk_shape: _Shape,
    tolerance: float | None,
    bare: bool,
    threads: _Threads,
    /,
) -> bytes: ...
def decode(
    data: _Bytes,
    tables: Handle | None,
    indexes: _Array | None,
    base: _Array | None,
    dtype: np.dtype[Any] | None,
    shape: _Shape,
    max_elements: int,
    bare: bool,
    out: _Array | None,
    threads: _Threads,
    /,
) -> _Array: ...
def encode_raw(
    values: bytes, type_name: str, shape: bytes, chunk_shape: bytes | None, /
) -> bytes: ...
def decode_raw(data: _Bytes, max_elements: int, /) -> bytes: ...
def stream_info(data: _Bytes, /) -> tuple[tuple[int, ...], str, int, int, tuple[int, ...], int]: ...
def stream_chunks(data: _Bytes, /) -> NDArray[np.int64]: ...
def pack(strings: tuple[_Bytes, ...], tag: _Bytes, /) -> bytes: ...
def unpack(data: _Bytes, tag: _Bytes, /) -> NDArray[np.int64]: ...
def compressed_open(
    data: _Bytes,
    tables: Handle | None,
    indexes: _Array | None,
    base: _Array | None,
    dtype: np.dtype[Any] | None,
    shape: _Shape,
    max_elements: int,
    threads: _Threads,
    /,
) -> Handle: ...
def compressed_slice(
    compressed: Handle, ranges: NDArray[np.int64], threads: _Threads, /
) -> _Array: ...
def compressed_gather(compressed: Handle, rows: _Array, threads: _Threads, /) -> _Array: ...
def tables_from_scales(
    distribution: int, scales: NDArray[np.float32], threads: _Threads, /
) -> Handle: ...
def tables_from_pmf(
    pmf: NDArray[np.float64],
    lengths: NDArray[np.int64],
    offsets: NDArray[np.int32],
    threads: _Threads,
    /,
) -> Handle: ...
def tables_from_data(values: _Array, indexes: _Array | None, threads: _Threads, /) -> Handle: ...
def tables_parse(data: _Bytes, /) -> Handle: ...
def tables_data(tables: Handle, /) -> bytes: ...
def conditional_new(
    distribution: int, least: float, greatest: float, threads: _Threads, /
) -> Handle: ...
def conditional_from_tables(tables: Handle | None, /) -> Handle: ...
def mixture_new(
    distribution: int,
    least: float,
    greatest: float,
    value_range: tuple[float, float] | None,
    dtype: np.dtype[Any],
    /,
) -> Handle: ...

# `fields` are those of te_conditions or te_components.
def conditional_compress(
    model: Handle, y: _Array, fields: tuple[Any, ...], threads: _Threads, /
) -> bytes: ...
def conditional_decompress(
    model: Handle,
    data: _Bytes,
    fields: tuple[Any, ...],
    shape: _Shape,
    max_elements: int,
    threads: _Threads,
    /,
) -> _Array: ...
def conditional_put(
    encoder: Handle, model: Handle, y: _Array, fields: tuple[Any, ...], threads: _Threads, /
) -> _Array: ...
def conditional_get(
    decoder: Handle, model: Handle, shape: _Shape, fields: tuple[Any, ...], threads: _Threads, /
) -> _Array: ...

mixture_compress = conditional_compress
mixture_decompress = conditional_decompress
mixture_put = conditional_put
mixture_get = conditional_get

def step_encoder_new() -> Handle: ...
def step_encoder_put(
    encoder: Handle, symbols: _Array, pmf: _Array, threads: _Threads, /
) -> None: ...
def step_encoder_finish(encoder: Handle, threads: _Threads, /) -> bytes: ...
def step_decoder_new(data: _Bytes, /) -> Handle: ...
def step_decoder_get(decoder: Handle, pmf: _Array, /) -> NDArray[np.int32]: ...
def step_decoder_remaining(decoder: Handle, /) -> int: ...
def step_decoder_finish(decoder: Handle, /) -> None: ...
def pmf_to_quantized_cdf(
    pmf: _Array, precision: int, normalize: bool, keep_zeros: bool, threads: _Threads, /
) -> NDArray[np.int32]: ...
def version() -> str: ...
def end_idle_threads() -> None: ...
