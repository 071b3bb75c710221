"""Entropy layers whose distribution has a scale and a location for each value."""

import functools
from collections.abc import Sequence
from typing import ClassVar

import keras
import numpy as np
import tensorflow as tf

from tf_entropy._bounds import clamp
from tf_entropy._convert import TensorLike, as_floats
from tf_entropy._loader import ops
from tf_entropy._private import eagerly
from tf_entropy._tables import Tables
from tf_entropy.layers import _likelihood
from tf_entropy.layers._bins import Bins, broadcast_mask
from tf_entropy.layers._entropy_layer import Latents, ScaledEntropyLayer, broadcast_latents

__all__ = ["GaussianConditional", "LaplaceConditional", "LogisticConditional"]

_RUNG = 1 << 20
"""How many float32 values lie between two scales that have tables, as in the ScaleIndexes op."""


@functools.lru_cache(maxsize=64)
def _ladder_tables(distribution: str, low: float, high: float) -> bytes:
    first, last = np.array([low, high], np.float32).view(np.int32)
    rungs = np.arange(first, last + _RUNG // 2 + 1, _RUNG, dtype=np.int32)
    with eagerly():
        tables = getattr(Tables, distribution)(np.minimum(rungs, last).view(np.float32))
        return bytes(tables.data.numpy())


class _Conditional(ScaledEntropyLayer):
    _distribution: ClassVar[str]

    def call(
        self,
        y: TensorLike,
        scale: TensorLike,
        loc: TensorLike | None = None,
        training: bool | None = False,
        *,
        step: TensorLike = 1.0,
        where: TensorLike | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns `y_hat`, and the bits that each batch item costs.

        Args:
            y: The values. `y`, `scale`, `loc` and `step` broadcast together.
            scale: In the units of `y`.
            loc: The centre of each distribution; by default 0.
            training: If true, `y_hat` follows `rounding`. Otherwise it is
                `round((y - loc) / step) * step + loc`, ties to even, with a straight-through
                gradient.
            step: The width of a bin. In a tensor, one that is not positive makes the bits NaN.
            where: Bools that broadcast to the values. One outside them is 0 in `y_hat` and costs
                nothing, whatever it or its parameters hold.
        """
        return self._quantize(self._latents(y, scale, loc, step, where), training)

    def bits_per_value(
        self,
        y_hat: TensorLike,
        scale: TensorLike,
        loc: TensorLike | None = None,
        *,
        step: TensorLike = 1.0,
        where: TensorLike | None = None,
    ) -> tf.Tensor:
        """What each value of `y_hat` costs. Over a batch item this sums to `bits`."""
        return self._bits_per_value(self._latents(y_hat, scale, loc, step, where))

    def compress(
        self, y: TensorLike, scale: TensorLike, loc: TensorLike | None = None
    ) -> tf.Tensor:
        """One string per batch item.

        A NaN or an infinity, or a `y - loc` that does not fit int32, is an error.
        """
        indexes, loc = self._indexes(scale), self._floats(0.0 if loc is None else loc, "loc")
        y = broadcast_latents(self._floats(y, "y"), scale=indexes, loc=loc)
        return self._encode(y, loc, self._tables(), indexes)

    def decompress(
        self,
        strings: TensorLike,
        scale: TensorLike,
        loc: TensorLike | None = None,
        *,
        shape: Sequence[int | None] | None = None,
        max_elements: int = 2**30,
    ) -> tf.Tensor:
        """Exactly the `y_hat` of a call with `training=False`.

        Args:
            strings: What `compress` returned. All items must have the same shape.
            scale: The scales given to `compress`. Others that would change a value are an error.
            loc: The locations given to `compress`. They are added to the decoded integers, so the
                strings cannot tell whether they are right.
            shape: Each item's shape, in part or whole. It is checked, and becomes the static shape.
            max_elements: Strings that hold more values than this are refused.
        """
        loc = self._floats(0.0 if loc is None else loc, "loc")
        model = loc, self._tables(), self._indexes(scale)
        origins = (
            "the indexes come from scale, and the tables from the layer's kind and scale_range"
        )
        return self._decode(strings, *model, shape, max_elements, origins)

    def _log_mass(self, residual: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
        return _likelihood.LOG_MASSES[self._distribution](residual, scale)

    def _latents(
        self,
        y: TensorLike,
        scale: TensorLike,
        loc: TensorLike | None,
        step: TensorLike,
        where: TensorLike | None,
    ) -> Latents:
        scale, step = self._floats(scale, "scale"), self._step(step)
        loc = None if loc is None else self._floats(loc, "loc")
        y = broadcast_latents(self._floats(y, "y"), scale=scale, loc=loc, step=step)
        bins = Bins(loc, step, broadcast_mask(where, y))
        scale = clamp(bins.in_steps(scale), *self.scale_range)
        return Latents(y, bins, lambda residual: self._log_mass(residual, scale))

    def _tables(self) -> Tables:
        return Tables(tf.constant(_ladder_tables(self._distribution, *self.scale_range)))

    def _indexes(self, scale: TensorLike) -> tf.Tensor:
        scale = as_floats(scale, "scale")
        if scale.dtype != tf.float64:  # The op narrows those itself, without overflow.
            scale = tf.cast(scale, tf.float32)
        return ops.tf_entropy_scale_indexes(scale, *self.scale_range)


@keras.saving.register_keras_serializable(package="tf_entropy")
class GaussianConditional(_Conditional):
    """Codes each value with a Gaussian of its own scale and location, as a hyperprior predicts.

    Args:
        scale_range: `scale / step` is clamped to this range, which must lie within 1e-3 to 1e6.
            The gradient leads a scale outside it back in.
        rounding: What training does. `"noise"` adds uniform noise. `"ste"` rounds, with a
            straight-through gradient. `"mixed"` counts `bits` with noise, and rounds `y_hat`.
        seed: Makes the training noise repeatable.
    """

    _distribution = "gaussian"


@keras.saving.register_keras_serializable(package="tf_entropy")
class LaplaceConditional(_Conditional):
    """`GaussianConditional` with a density proportional to `exp(-abs(y - loc) / scale)`."""

    _distribution = "laplace"


@keras.saving.register_keras_serializable(package="tf_entropy")
class LogisticConditional(_Conditional):
    """`GaussianConditional` with the distribution function `sigmoid((y - loc) / scale)`."""

    _distribution = "logistic"
