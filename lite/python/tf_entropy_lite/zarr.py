"""A codec for Zarr 3 that stores each chunk as one stream. It needs the package `zarr`."""

import asyncio
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from zarr.abc.codec import ArrayBytesCodec
from zarr.registry import register_codec

from tf_entropy_lite._archives.layout import ITEM_SIZES
from tf_entropy_lite._calls import DataLossError
from tf_entropy_lite._convert import Array, as_real
from tf_entropy_lite._stream import decode, encode, stream_info

__all__ = ["Codec"]

_NAME = "tf_entropy"
"""In an array's metadata, and of the entry point by which Zarr finds the codec."""

_MIN_THREADED_SIZE = 2**14
"""A smaller chunk is coded sooner than it is handed to a thread."""


@dataclass(frozen=True)
class Codec(ArrayBytesCodec):
    """Pass it to `zarr.create_array` as `serializer`, with `compressors=None`.

    Args:
        tolerance: For floats: each finite value comes back within this distance, not exactly.
    """

    tolerance: float | None = None

    is_fixed_size = False

    def __post_init__(self) -> None:
        if self.tolerance is not None:
            tolerance = as_real(self.tolerance, "tolerance")
            if not 0 < tolerance < math.inf:
                raise ValueError(f"tolerance must be positive and finite, not {tolerance}")
            object.__setattr__(self, "tolerance", tolerance)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Codec":
        settings = data.get("configuration") or {}
        if data.get("name") != _NAME or set(settings) - {"tolerance"}:
            raise ValueError(f"{data} does not describe the codec {_NAME} of this release")
        return cls(**settings)

    def to_dict(self) -> dict[str, Any]:
        settings = {} if self.tolerance is None else {"tolerance": self.tolerance}
        return {"name": _NAME, "configuration": settings}

    def evolve_from_array_spec(self, array_spec: Any) -> "Codec":
        """Refuses a type when an array is made. Zarr would not call `validate` inside a shard."""
        self._check(array_spec.dtype.to_native_dtype())
        return self

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: Any) -> int:
        raise NotImplementedError("the size of a stream depends on its values")

    def _check(self, dtype: np.dtype[Any]) -> None:
        if dtype.name not in ITEM_SIZES:
            raise TypeError(f"dtype must be bool, an integer or a real float type, not {dtype}")
        if self.tolerance is not None and "float" not in dtype.name:
            raise TypeError(f"tolerance needs a float dtype, not {dtype}")

    def _encode_sync(self, chunk_data: Any, chunk_spec: Any) -> Any:
        # A whole chunk arrives in the type that was assigned, which need not be the array's.
        dtype = chunk_spec.dtype.to_native_dtype().newbyteorder("=")
        values: Array = np.asarray(chunk_data.as_numpy_array(), dtype)
        data = encode(values, tolerance=self.tolerance, threads=_threads(chunk_spec))
        return chunk_spec.prototype.buffer.from_bytes(data)

    def _decode_sync(self, chunk_data: Any, chunk_spec: Any) -> Any:
        data, dtype = chunk_data.as_numpy_array(), chunk_spec.dtype.to_native_dtype()
        info = stream_info(data)
        if (info.shape, info.dtype.name) != (tuple(chunk_spec.shape), dtype.name):
            raise DataLossError(
                f"a chunk holds {info.dtype} of shape {info.shape}, but the array's have"
                f" {dtype.name} of shape {chunk_spec.shape}"
            )
        values = decode(data, max_elements=math.prod(info.shape), threads=_threads(chunk_spec))
        return chunk_spec.prototype.nd_buffer.from_numpy_array(values.astype(dtype, copy=False))

    async def _encode_single(self, chunk_data: Any, chunk_spec: Any) -> Any:
        return await _run(self._encode_sync, chunk_data, chunk_spec)

    async def _decode_single(self, chunk_data: Any, chunk_spec: Any) -> Any:
        return await _run(self._decode_sync, chunk_data, chunk_spec)


register_codec(_NAME, Codec)  # For a package that is on the path without being installed.


def _threads(chunk_spec: Any) -> int | None:
    """Zarr codes many chunks at once, so only a large one is worth several threads."""
    return 1 if math.prod(chunk_spec.shape) < 2**22 else None


async def _run(function: Any, chunk_data: Any, chunk_spec: Any) -> Any:
    if math.prod(chunk_spec.shape) < _MIN_THREADED_SIZE:
        return function(chunk_data, chunk_spec)
    return await asyncio.to_thread(function, chunk_data, chunk_spec)
