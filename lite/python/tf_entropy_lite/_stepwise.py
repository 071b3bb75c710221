"""Coding for models whose next step depends on what was decoded."""

import threading
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from tf_entropy_lite import _native
from tf_entropy_lite._convert import Array, ArrayLike, Buffer, as_bytes, as_floats, as_integers

Coder = TypeVar("Coder", bound="_StepCoder")


class _StepCoder:
    """Each step moves the native coder on to a new object, so that an old one cannot be reused."""

    __slots__ = ("_handle", "_lock", "_threads")
    _used_up: str

    def __init__(self, handle: "_native.Handle", threads: int | None) -> None:
        self._handle: _native.Handle | None = handle
        self._lock = threading.Lock()
        self._threads = threads

    def __reduce__(self) -> NoReturn:
        """A copy would share the native coder, so its steps would move the original too."""
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled")

    def _current(self) -> "_native.Handle":
        if self._handle is None:
            raise ValueError(self._used_up)
        return self._handle

    def _advanced(self: Coder) -> Coder:
        following = object.__new__(type(self))
        following._lock, following._threads = self._lock, self._threads
        following._handle, self._handle = self._handle, None
        return following


class StepEncoder(_StepCoder):
    """Writes one stream: of symbols with a PMF each, and of the passes that models `put`.

    Args:
        threads: The most to use for one step, by default one for each core.
    """

    __slots__ = ()
    _used_up = "this encoder was already used: go on with the encoder that `put` returned"

    def __init__(self, *, threads: int | None = None) -> None:
        super().__init__(_native.step_encoder_new(), threads)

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
            return _native.step_encoder_finish(self._current(), self._threads)


class StepDecoder(_StepCoder):
    """Reads what a `StepEncoder` wrote.

    Damaged bytes are an error at once. Probabilities that differ from the encoder's are an error by
    the `get` that takes the last symbol.

    Args:
        data: What `StepEncoder.finish` returned.
        threads: The most to use for one pass of a model, by default one for each core.
    """

    __slots__ = ()
    _used_up = "this decoder was already used: go on with the decoder that `get` returned"

    def __init__(self, data: Buffer, *, threads: int | None = None) -> None:
        super().__init__(_native.step_decoder_new(as_bytes(data, "data")), threads)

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
        """How many symbols and values of passes are left."""
        with self._lock:
            return _native.step_decoder_remaining(self._current())

    def finish(self) -> None:
        """Fails if any are left, which no check has then covered."""
        with self._lock:
            _native.step_decoder_finish(self._current())


def code_pass(
    coder: Coder,
    kind: type[Coder],
    code: Callable[..., Array],
    model: "_native.Handle",
    operand: Array | None,
    fields: tuple[Any, ...],
) -> tuple[Array, Coder]:
    """Runs a native `put` or `get`, whose operand is `y` or a shape, and moves the coder on."""
    if not isinstance(coder, kind):
        name = "encoder" if issubclass(kind, StepEncoder) else "decoder"
        raise TypeError(f"{name} must be a tel.{kind.__name__}, not {type(coder).__name__}")
    with coder._lock:
        return code(coder._current(), model, operand, fields, coder._threads), coder._advanced()


def _as_pmf(pmf: ArrayLike) -> Array:
    masses = as_floats(pmf, "pmf")
    return masses.astype(np.float32) if masses.itemsize < 4 else masses
