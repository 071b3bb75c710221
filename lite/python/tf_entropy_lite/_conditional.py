"""The coding half of the conditional entropy layers."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tf_entropy_lite import _native
from tf_entropy_lite._convert import Array, ArrayLike, Buffer, as_bytes
from tf_entropy_lite._model import Model, as_mask, as_pair, optional_shape
from tf_entropy_lite._stepwise import StepDecoder, StepEncoder, code_pass
from tf_entropy_lite._tables import DISTRIBUTIONS


class Conditional(Model):
    """Codes real values, each with a scale and a location of its own, as a hyperprior predicts.

    A stream is what `te.layers.GaussianConditional` or its kin write for one item of a batch, so
    the arrays here have no batch axis.

    Args:
        distribution: "gaussian", "laplace" or "logistic".
        scale_range: Scales are clamped to this range, which must lie within 1e-3 to 1e6.
        dtype: Of the arithmetic and the result. float64 matches a layer that has that type.
    """

    def __init__(
        self,
        distribution: str,
        scale_range: Sequence[float] = (0.11, 256),
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        if distribution not in DISTRIBUTIONS:
            raise ValueError(f"distribution must be one of {DISTRIBUTIONS}, not {distribution!r}")
        low, high = as_pair(scale_range, "scale_range")
        super().__init__(dtype)
        self._arguments = distribution, (low, high)
        self._handle = _native.conditional_new(DISTRIBUTIONS.index(distribution), low, high, None)

    def compress(
        self,
        y: ArrayLike,
        scale: ArrayLike,
        loc: ArrayLike | None = None,
        *,
        step: ArrayLike | None = None,
        where: ArrayLike | None = None,
        bare: bool = False,
        threads: int | None = None,
    ) -> bytes:
        """Codes `round((y - loc) / step)`, ties to even. The arrays broadcast together.

        Args:
            y: Finite values. An integer that `dtype` would round is an error.
            scale: In units of `y`.
            loc: 0 by default.
            step: The width of a bin, 1 by default.
            where: Bools. A value outside it is not coded, and decodes as 0.
            bare: As for `encode`.
            threads: As for `encode`.
        """
        conditions = self._conditions(scale, loc, step, where, bare)
        return _native.conditional_compress(self._handle, self._floats(y, "y"), conditions, threads)

    def decompress(
        self,
        data: Buffer,
        scale: ArrayLike,
        loc: ArrayLike | None = None,
        *,
        step: ArrayLike | None = None,
        where: ArrayLike | None = None,
        shape: ArrayLike | None = None,
        max_elements: int = 2**30,
        bare: bool = False,
        threads: int | None = None,
    ) -> Array:
        """Returns `round((y - loc) / step) * step + loc`, given the arguments of `compress`.

        Unless the stream is bare, they may have drifted, as a float32 network's results do on
        another machine. `shape` and `max_elements` are as for `decode`.

        Raises:
            DataLossError: A scale has drifted by more than a relative 1e-5 and picks another table,
                `loc` or `step` is wrong, or the stream is damaged.
        """
        conditions = self._conditions(scale, loc, step, where, bare)
        shape = optional_shape(shape)
        return _native.conditional_decompress(
            self._handle, as_bytes(data, "data"), conditions, shape, max_elements, threads
        )

    def put(
        self,
        encoder: StepEncoder,
        y: ArrayLike,
        scale: ArrayLike,
        loc: ArrayLike | None = None,
        *,
        step: ArrayLike | None = None,
        where: ArrayLike | None = None,
    ) -> tuple[Array, StepEncoder]:
        """Appends a pass of any size. Returns what `get` will, and the encoder to go on with."""
        # Converting would take a fifth of the time of a short pass.
        if (
            step is where is None
            and type(y) is type(scale) is type(loc) is np.ndarray
            and y.dtype is scale.dtype is loc.dtype is self._dtype
        ):
            conditions: tuple[Any, ...] = scale, loc, None, None, False
        else:
            y, conditions = self._floats(y, "y"), self._conditions(scale, loc, step, where)
        return code_pass(encoder, StepEncoder, _native.conditional_put, self._handle, y, conditions)

    def get(
        self,
        decoder: StepDecoder,
        scale: ArrayLike,
        loc: ArrayLike | None = None,
        *,
        step: ArrayLike | None = None,
        where: ArrayLike | None = None,
        shape: ArrayLike | None = None,
    ) -> tuple[Array, StepDecoder]:
        """Reads a pass, and returns its values and the decoder to go on with.

        `shape` is needed only where the other arguments don't give it. The errors of `decompress`
        come by the `get` that takes the last value.
        """
        shape, conditions = optional_shape(shape), self._conditions(scale, loc, step, where)
        return code_pass(
            decoder, StepDecoder, _native.conditional_get, self._handle, shape, conditions
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Conditional, dtype=self._dtype), self._arguments

    def __repr__(self) -> str:
        return "<tf_entropy_lite.Conditional {} scale_range={}>".format(*self._arguments)

    def _conditions(
        self,
        scale: ArrayLike,
        loc: ArrayLike,
        step: ArrayLike,
        where: ArrayLike,
        bare: bool = False,
    ) -> tuple[Any, ...]:
        return (
            self._floats(scale, "scale"),
            None if loc is None else self._floats(loc, "loc"),
            None if step is None else self._floats(step, "step"),
            None if where is None else as_mask(where),
            bare,
        )
