"""Entropy layers whose distribution has a scale and a location for each value."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from tf_entropy._bounds import clamp
from tf_entropy._convert import TensorLike, as_floats
from tf_entropy._loader import ops
from tf_entropy._tables import Tables
from tf_entropy.layers import _likelihood
from tf_entropy.layers._entropy_layer import (
    EntropyLayer,
    bits_per_item,
    broadcast_latents,
    checked_scale_range,
)

__all__ = ["GaussianConditional", "LaplaceConditional", "LogisticConditional"]

_RUNG = 1 << 20
"""How many float32 values lie between two scales that have tables, as in the ScaleIndexes op."""


@functools.lru_cache(maxsize=64)
def _ladder_tables(distribution: str, low: float, high: float) -> bytes:
    first, last = np.array([low, high], np.float32).view(np.int32)
    rungs = np.arange(first, last + _RUNG // 2 + 1, _RUNG, dtype=np.int32)
    with tf.init_scope():
        tables = getattr(Tables, distribution)(np.minimum(rungs, last).view(np.float32))
        return bytes(tables.data.numpy())


class _Conditional(EntropyLayer):
    _distribution: ClassVar[str]
    _log_mass: ClassVar[Callable[[tf.Tensor, tf.Tensor], tf.Tensor]]

    def __init__(
        self, scale_range: Sequence[float] = (0.11, 256), *, seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(seed=seed, **kwargs)
        self.scale_range = checked_scale_range(scale_range)

    def call(
        self,
        y: TensorLike,
        scale: TensorLike,
        loc: TensorLike | None = None,
        training: bool | None = False,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns `y_hat`, and the bits that each batch item costs.

        In training `y_hat` is `y` plus uniform noise. Otherwise it is `round(y - loc) + loc`, ties
        to even, with a straight-through gradient. `y`, `scale` and `loc` broadcast together.
        """
        y, scale = self._floats(y, "y"), self._floats(scale, "scale")
        loc = None if loc is None else self._floats(loc, "loc")
        y = broadcast_latents(y, scale=scale, loc=loc)
        residual = self._noisy_or_rounded(y if loc is None else y - loc, training)
        log_mass = type(self)._log_mass(residual, clamp(scale, *self.scale_range))
        return self._y_hat(residual, loc), bits_per_item(log_mass)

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

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "scale_range": self.scale_range}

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
        scale_range: Scales are clamped to this range, which must lie within 1e-3 to 1e6. The
            gradient leads a scale outside it back in.
        seed: Makes the training noise repeatable.
    """

    _distribution = "gaussian"
    _log_mass = _likelihood.gaussian_log_mass


@keras.saving.register_keras_serializable(package="tf_entropy")
class LaplaceConditional(_Conditional):
    """`GaussianConditional` with a density proportional to `exp(-abs(y - loc) / scale)`."""

    _distribution = "laplace"
    _log_mass = _likelihood.laplace_log_mass


@keras.saving.register_keras_serializable(package="tf_entropy")
class LogisticConditional(_Conditional):
    """`GaussianConditional` with the distribution function `sigmoid((y - loc) / scale)`."""

    _distribution = "logistic"
    _log_mass = _likelihood.logistic_log_mass
