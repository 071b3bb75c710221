"""The coding half of the mixture layers."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tf_entropy_lite import _native
from tf_entropy_lite._convert import Array, ArrayLike, Buffer, as_bytes, as_floats
from tf_entropy_lite._model import Model, as_mask, as_pair, optional_shape
from tf_entropy_lite._stepwise import StepDecoder, StepEncoder, code_pass
from tf_entropy_lite._tables import DISTRIBUTIONS

_KINDS = ("gaussian", "logistic")


class Mixture(Model):
    """Codes real values, each with a mixture of its own.

    A stream is what `te.layers.GaussianMixtureConditional` or its logistic kin write for one item
    of a batch. The decoder's parameters must equal the encoder's bit for bit.

    Args:
        distribution: Of the components: "gaussian" or "logistic".
        scale_range: As for `Conditional`.
        value_range: The least and the greatest value, which then take the tails' mass, as pixels
            do in PixelCNN++. A value outside it is an error.
        dtype: As for `Conditional`.
    """

    def __init__(
        self,
        distribution: str,
        scale_range: Sequence[float] = (0.11, 256),
        value_range: Sequence[float] | None = None,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        if distribution not in _KINDS:
            raise ValueError(f"distribution must be one of {_KINDS}, not {distribution!r}")
        scales = as_pair(scale_range, "scale_range")
        values = None if value_range is None else as_pair(value_range, "value_range")
        super().__init__(dtype)
        self._arguments = distribution, scales, values
        kind = DISTRIBUTIONS.index(distribution)
        self._handle = _native.mixture_new(kind, *scales, values, self._dtype)

    def compress(
        self,
        y: ArrayLike,
        scale: ArrayLike,
        loc: ArrayLike,
        weights: ArrayLike,
        *,
        step: ArrayLike | None = None,
        where: ArrayLike | None = None,
        threads: int | None = None,
    ) -> bytes:
        """Codes `round(y / step)`, ties to even.

        `scale`, `loc` and `weights` have a last axis of components, and otherwise broadcast with
        `y`. Weights are probabilities, not logits, and are divided by their sum. The other
        arguments are as for `Conditional.compress`.
        """
        components = self._components(scale, loc, weights, step, where)
        return _native.mixture_compress(self._handle, self._floats(y, "y"), components, threads)

    def decompress(
        self,
        data: Buffer,
        scale: ArrayLike,
        loc: ArrayLike,
        weights: ArrayLike,
        *,
        step: ArrayLike | None = None,
        where: ArrayLike | None = None,
        shape: ArrayLike | None = None,
        max_elements: int = 2**30,
        threads: int | None = None,
    ) -> Array:
        """Returns `round(y / step) * step`. `shape` and `max_elements` are as for `decode`.

        Raises:
            DataLossError: The stream is damaged, or the arguments are not those of `compress`.
        """
        components = self._components(scale, loc, weights, step, where)
        shape = optional_shape(shape)
        return _native.mixture_decompress(
            self._handle, as_bytes(data, "data"), components, shape, max_elements, threads
        )

    def put(
        self,
        encoder: StepEncoder,
        y: ArrayLike,
        scale: ArrayLike,
        loc: ArrayLike,
        weights: ArrayLike,
        *,
        step: ArrayLike | None = None,
        where: ArrayLike | None = None,
    ) -> tuple[Array, StepEncoder]:
        """Appends a pass, as `Conditional.put` does."""
        y, components = self._floats(y, "y"), self._components(scale, loc, weights, step, where)
        return code_pass(encoder, StepEncoder, _native.mixture_put, self._handle, y, components)

    def get(
        self,
        decoder: StepDecoder,
        scale: ArrayLike,
        loc: ArrayLike,
        weights: ArrayLike,
        *,
        step: ArrayLike | None = None,
        where: ArrayLike | None = None,
        shape: ArrayLike | None = None,
    ) -> tuple[Array, StepDecoder]:
        """Reads a pass, as `Conditional.get` does."""
        components = self._components(scale, loc, weights, step, where)
        shape = optional_shape(shape)
        return code_pass(decoder, StepDecoder, _native.mixture_get, self._handle, shape, components)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Mixture, dtype=self._dtype), self._arguments

    def __repr__(self) -> str:
        return "<tf_entropy_lite.Mixture {} scale_range={} value_range={}>".format(*self._arguments)

    def _components(
        self,
        scale: ArrayLike,
        loc: ArrayLike,
        weights: ArrayLike,
        step: ArrayLike,
        where: ArrayLike,
    ) -> tuple[Any, ...]:
        scale = as_floats(scale, "scale")
        if scale.dtype == np.float64:  # A finite scale must stay so in float32.
            scale = np.where(np.isfinite(scale), scale.clip(0, np.finfo(np.float32).max), scale)
        return (
            as_floats(scale, "scale", np.float32),
            as_floats(self._floats(loc, "loc"), "loc", np.float32),
            as_floats(self._floats(weights, "weights"), "weights", np.float32),
            None if step is None else self._floats(step, "step"),
            None if where is None else as_mask(where),
        )
