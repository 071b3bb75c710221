"""Coding for autoregressive models, which give a new PMF at each step."""

import threading
from typing import NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from tf_entropy_lite import _native
from tf_entropy_lite._convert import Array, ArrayLike, Buffer, as_bytes, as_floats, as_integers

Coder = TypeVar("Coder", bound="_StepCoder")


class _StepCoder:
    """Each step moves the native coder on to a new object, so that an old one cannot be reused."""

    _used_up: str

    def __init__(self, handle: "_native.Handle") -> None:
        self._handle: _native.Handle | None = handle
        self._lock = threading.Lock()

    def __reduce__(self) -> NoReturn:
        """A copy would share the native coder, so its steps would move the original too."""
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled")

    def _current(self) -> "_native.Handle":
        if self._handle is None:
            raise ValueError(self._used_up)
        return self._handle

    def _advanced(self: Coder) -> Coder:
        following = object.__new__(type(self))
        following.__dict__.update(self.__dict__)
        self._handle = None
        return following


class StepEncoder(_StepCoder):
    """Writes one stream, with a PMF of its own for every symbol.

    Args:
        threads: The most to use for the rows of one step, by default one for each core.
    """

    _used_up = "this encoder was already used: go on with the encoder that `put` returned"

    def __init__(self, *, threads: int | None = None) -> None:
        super().__init__(_native.step_encoder_new())
        self._threads = threads

    def put(self, symbols: ArrayLike, pmf: ArrayLike) -> "StepEncoder":
        """Appends symbols, and returns the encoder to go on with. This one is then used up.

        Args:
            symbols: Integers from 0 to `pmf.shape[-1] - 1`, of any shape, taken in row-major order.
            pmf: Probabilities (not logits), with one axis more than `symbols`. Each row is divided
                by its sum and quantized to 24 bits. A symbol of probability zero can be coded too.
        """
        symbols, pmf = as_integers(symbols, "symbols", np.int64), _as_pmf(pmf)
        with self._lock:
            _native.step_encoder_put(self._current(), symbols, pmf, self._threads)
            return self._advanced()

    def finish(self) -> bytes:
        """The stream of all that was put so far."""
        with self._lock:
            return _native.step_encoder_finish(self._current())


class StepDecoder(_StepCoder):
    """Reads what a `StepEncoder` wrote.

    Damaged bytes are an error at once. Probabilities that differ from the encoder's are an error by
    the `get` that takes the last symbol.
    """

    _used_up = "this decoder was already used: go on with the decoder that `get` returned"

    def __init__(self, data: Buffer) -> None:
        super().__init__(_native.step_decoder_new(as_bytes(data, "data")))

    def get(self, pmf: ArrayLike) -> tuple[NDArray[np.int32], "StepDecoder"]:
        """Reads symbols, and returns them with the next decoder. This one is then used up.

        Args:
            pmf: Any shape, then an axis of probabilities. Each row must equal the encoder's bit for
                bit, but rows may be grouped into steps differently.
        """
        pmf = _as_pmf(pmf)
        with self._lock:
            return _native.step_decoder_get(self._current(), pmf), self._advanced()

    def remaining(self) -> int:
        """How many symbols are left."""
        with self._lock:
            return _native.step_decoder_remaining(self._current())

    def finish(self) -> None:
        """Fails if symbols are left, which no check has then covered."""
        with self._lock:
            _native.step_decoder_finish(self._current())


def _as_pmf(pmf: ArrayLike) -> Array:
    masses = as_floats(pmf, "pmf")
    return masses.astype(np.float32) if masses.itemsize < 4 else masses
