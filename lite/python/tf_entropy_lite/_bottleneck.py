"""The coding half of a learned bottleneck."""

import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tf_entropy_lite import _native
from tf_entropy_lite._convert import Array, ArrayLike, Buffer, as_bytes
from tf_entropy_lite._model import Model, as_mask, optional_shape
from tf_entropy_lite._stepwise import StepDecoder, StepEncoder, code_pass
from tf_entropy_lite._tables import Tables, handle_of


class Bottleneck(Model):
    """Codes `round(y - median)` with a table for each channel.

    A stream is what `te.layers.EntropyBottleneck` writes for one item of a batch. The methods'
    arguments are as for `Conditional`.

    Args:
        tables: One for each element of `median`, in row-major order.
        median: Broadcasts to `y`, and so says where the channels are: its shape is `[channels]` if
            they come last, and `[channels, 1, 1]` for images with channels first.
        dtype: As for `Conditional`.
    """

    def __init__(self, tables: Tables, median: ArrayLike, *, dtype: DTypeLike = np.float32) -> None:
        super().__init__(dtype)
        self._tables, self._median = tables, self._floats(median, "median").copy()
        self._indexes = np.arange(self._median.size, dtype=np.int32).reshape(self._median.shape)
        self._handle = _native.conditional_from_tables(handle_of(tables))

    def compress(
        self,
        y: ArrayLike,
        *,
        where: ArrayLike | None = None,
        bare: bool = False,
        threads: int | None = None,
    ) -> bytes:
        """Codes `round(y - median)`, ties to even."""
        conditions = self._conditions(where, bare)
        return _native.conditional_compress(self._handle, self._floats(y, "y"), conditions, threads)

    def decompress(
        self,
        data: Buffer,
        *,
        where: ArrayLike | None = None,
        shape: ArrayLike | None = None,
        max_elements: int = 2**30,
        bare: bool = False,
        threads: int | None = None,
    ) -> Array:
        """Returns `round(y - median) + median`."""
        conditions, shape = self._conditions(where, bare), optional_shape(shape)
        return _native.conditional_decompress(
            self._handle, as_bytes(data, "data"), conditions, shape, max_elements, threads
        )

    def put(
        self, encoder: StepEncoder, y: ArrayLike, *, where: ArrayLike | None = None
    ) -> tuple[Array, StepEncoder]:
        """Appends a pass. Returns what `get` will, and the encoder to go on with."""
        y, conditions = self._floats(y, "y"), self._conditions(where)
        return code_pass(encoder, StepEncoder, _native.conditional_put, self._handle, y, conditions)

    def get(
        self, decoder: StepDecoder, *, shape: ArrayLike, where: ArrayLike | None = None
    ) -> tuple[Array, StepDecoder]:
        """Reads a pass of `shape`, and returns its values and the decoder to go on with."""
        shape, conditions = optional_shape(shape), self._conditions(where)
        return code_pass(
            decoder, StepDecoder, _native.conditional_get, self._handle, shape, conditions
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Bottleneck, dtype=self._dtype), (self._tables, self._median)

    def __repr__(self) -> str:
        return f"<tf_entropy_lite.Bottleneck channels={self._median.size}>"

    def _conditions(self, where: ArrayLike | None, bare: bool = False) -> tuple[Any, ...]:
        return self._indexes, self._median, None, None if where is None else as_mask(where), bare
