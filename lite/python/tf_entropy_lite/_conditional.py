"""The coding half of the conditional entropy layers."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tf_entropy_lite import _native
from tf_entropy_lite._convert import (
    Array,
    ArrayLike,
    Buffer,
    as_array,
    as_bytes,
    as_dtype,
    as_floats,
    as_shape,
    is_plain_python,
    refuse_rounding,
)
from tf_entropy_lite._tables import DISTRIBUTIONS


class Conditional:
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
        try:
            low, high = map(float, scale_range)
        except (TypeError, ValueError):
            raise ValueError(f"scale_range must be two numbers, not {scale_range!r}") from None
        self._dtype = as_dtype(dtype)
        if self._dtype not in (np.float32, np.float64):
            raise TypeError(f"dtype must be float32 or float64, not {self._dtype}")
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
        conditions = self._conditions(scale, loc, step, where)
        values = self._floats(y, "y")
        return _native.conditional_compress(self._handle, values, *conditions, bare, threads)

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

        `shape` and `max_elements` are as for `decode`.

        Raises:
            DataLossError: The stream is damaged, or another model or scale would change a value.
                It cannot tell whether `loc` is right.
        """
        return _native.conditional_decompress(
            self._handle,
            as_bytes(data, "data"),
            *self._conditions(scale, loc, step, where),
            bare,
            None if shape is None else as_shape(shape, "shape"),
            max_elements,
            threads,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Conditional, dtype=self._dtype), self._arguments

    def __repr__(self) -> str:
        return "<tf_entropy_lite.Conditional {} scale_range={}>".format(*self._arguments)

    def _floats(self, value: ArrayLike, name: str) -> Array:
        if type(value) is np.ndarray and value.dtype == self._dtype:
            return value
        refuse_rounding(value, name, self._dtype)
        if self._dtype == np.float64 and is_plain_python(value):
            return np.array(value, np.float64)
        return as_floats(value, name, self._dtype)

    def _conditions(
        self, scale: ArrayLike, loc: ArrayLike, step: ArrayLike, where: ArrayLike
    ) -> tuple[Array, Array | None, Array | None, Array | None]:
        mask = None if where is None else as_array(where, "where")
        if mask is not None and mask.dtype != bool:
            raise TypeError(f"where must hold bools, not {mask.dtype.name}")
        return (
            self._floats(scale, "scale"),
            None if loc is None else self._floats(loc, "loc"),
            None if step is None else self._floats(step, "step"),
            mask,
        )
