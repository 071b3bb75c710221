"""An entropy layer with a mixture of Gaussians for each value."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tf_entropy import _loader
from tf_entropy._bounds import clamp
from tf_entropy._convert import TensorLike, as_floats, as_integers, as_streams
from tf_entropy._stream import shape_input
from tf_entropy.layers._entropy_layer import (
    SCALE_LIMITS,
    EntropyLayer,
    bits_per_item,
    broadcast_latents,
    checked_scale_range,
)
from tf_entropy.layers._likelihood import gaussian_log_mass

__all__ = ["GaussianMixtureConditional"]

# Keeps the log of a zero weight finite. It is the coder's resolution, so `bits` loses nothing.
_LEAST_SHARE = 2.0**-30

tf.no_gradient("TfEntropy>MixtureEncode")
tf.no_gradient("TfEntropy>MixtureDecode")


@keras.saving.register_keras_serializable(package="tf_entropy")
class GaussianMixtureConditional(EntropyLayer):
    """Codes each value with a mixture of Gaussians of its own.

    `scale`, `loc` and `weights` have a last axis of components, and otherwise broadcast with `y`,
    whose first axis is the batch. Weights are probabilities, not logits, and are divided by their
    sum. The coder uses no tables: it evaluates each mixture, with the same result on every machine.

    Args:
        scale_range: Scales are clamped to this range, which must lie within 1e-3 to 1e6. The
            gradient leads a scale outside it back in.
        seed: Makes the training noise repeatable.
    """

    def __init__(
        self, scale_range: Sequence[float] = (0.11, 256), *, seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(seed=seed, **kwargs)
        self.scale_range = checked_scale_range(scale_range)

    def call(
        self,
        y: TensorLike,
        scale: TensorLike,
        loc: TensorLike,
        weights: TensorLike,
        training: bool | None = False,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns `y_hat`, and the bits that each batch item costs.

        In training `y_hat` is `y` plus uniform noise. Otherwise it is `round(y)`, ties to even,
        with a straight-through gradient: a mixture has no one location to round about. A
        negative weight makes the bits NaN.
        """
        scale, loc = self._floats(scale, "scale"), self._floats(loc, "loc")
        weights = self._floats(weights, "weights")
        per_component = broadcast_latents(
            self._floats(y, "y")[..., None], scale=scale, loc=loc, weights=weights
        )
        if per_component.shape.rank == 1:
            raise ValueError("y is a scalar; its first axis must be the batch")
        y_hat = self._noisy_or_rounded(per_component[..., 0], training)

        # One weight may stand for all components, and then counts once for each.
        weights = weights * ops.ones(ops.shape(per_component)[-1:], self._working_dtype)
        # Logits must not pass for weights, and XLA has no assertions.
        weights = ops.where(weights < 0, math.nan, weights)
        shares = ops.maximum(weights / ops.sum(weights, axis=-1, keepdims=True), _LEAST_SHARE)
        log_masses = gaussian_log_mass(y_hat[..., None] - loc, clamp(scale, *self.scale_range))
        log_mass = ops.logsumexp(log_masses + ops.log(shares), axis=-1)
        return self._y_hat(y_hat, None), bits_per_item(log_mass)

    def compress(
        self, y: TensorLike, scale: TensorLike, loc: TensorLike, weights: TensorLike
    ) -> tf.Tensor:
        """One string for each batch item. Any `y` that rounds to an int32 can be coded."""
        return _loader.ops.tf_entropy_mixture_encode(
            self._floats(y, "y"), **self._model(scale, loc, weights)
        )

    def decompress(
        self,
        strings: TensorLike,
        scale: TensorLike,
        loc: TensorLike,
        weights: TensorLike,
        *,
        shape: TensorLike | None = None,
        max_elements: int = 2**30,
    ) -> tf.Tensor:
        """The `y_hat` of `training=False`.

        Args:
            strings: A vector from `compress`, of items of one shape.
            scale: As given to `compress`, bit for bit; so are `loc` and `weights`. Others that
                change the probability of a value are an error, as is any damage to the strings.
            loc: See `scale`.
            weights: See `scale`.
            shape: Each item's shape, in part or whole. It is checked, and becomes the static shape.
            max_elements: Strings that claim more values than this are refused.
        """
        values = _loader.ops.tf_entropy_mixture_decode(
            as_streams(strings, "strings"),
            **self._model(scale, loc, weights),
            shape=shape_input(shape),
            max_elements=as_integers(max_elements, "max_elements", tf.int64),
        )
        return self._y_hat(values, None)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "scale_range": self.scale_range}

    def _model(self, scale: TensorLike, loc: TensorLike, weights: TensorLike) -> dict[str, Any]:
        """The arguments that both ops take."""
        scale = as_floats(scale, "scale")
        if scale.dtype == tf.float64:  # A finite scale must stay so in float32.
            scale = tf.where(tf.math.is_finite(scale), ops.clip(scale, 0, SCALE_LIMITS[1]), scale)
        given = {"scale": scale, "loc": loc, "weights": weights}
        return {
            **{name: tf.cast(self._floats(x, name), tf.float32) for name, x in given.items()},
            "min_scale": self.scale_range[0],
            "max_scale": self.scale_range[1],
        }
