"""Entropy layers with a mixture of distributions for each value."""

from typing import Any, ClassVar

import keras
import tensorflow as tf
from keras import ops

from tf_entropy import _loader
from tf_entropy._bounds import clamp
from tf_entropy._convert import TensorLike, as_floats, as_integers, as_streams
from tf_entropy._stream import shape_input
from tf_entropy.layers._bins import Bins, broadcast_mask, nan_where
from tf_entropy.layers._entropy_layer import (
    SCALE_LIMITS,
    Latents,
    ScaledEntropyLayer,
    broadcast_latents,
)
from tf_entropy.layers._likelihood import LOG_MASSES

__all__ = ["GaussianMixtureConditional"]

# Keeps the log of a zero weight finite. It is the coder's resolution, so `bits` loses nothing.
_LEAST_SHARE = 2.0**-30

tf.no_gradient("TfEntropy>MixtureEncode")
tf.no_gradient("TfEntropy>MixtureDecode")


class _Mixture(ScaledEntropyLayer):
    _distribution: ClassVar[str]

    def call(
        self,
        y: TensorLike,
        scale: TensorLike,
        loc: TensorLike,
        weights: TensorLike,
        training: bool | None = False,
        *,
        step: TensorLike = 1.0,
        where: TensorLike | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns `y_hat`, and the bits that each batch item costs.

        In training `y_hat` follows `rounding`. Otherwise it is `round(y / step) * step`, ties to
        even, with a straight-through gradient: a mixture has no one location to round about. A
        negative weight makes the bits NaN. `step` and `where` are those of `GaussianConditional`,
        and have no axis of components.
        """
        return self._quantize(self._latents(y, scale, loc, weights, step, where), training)

    def bits_per_value(
        self,
        y_hat: TensorLike,
        scale: TensorLike,
        loc: TensorLike,
        weights: TensorLike,
        *,
        step: TensorLike = 1.0,
        where: TensorLike | None = None,
    ) -> tf.Tensor:
        """What each value of `y_hat` costs. Over a batch item this sums to `bits`."""
        return self._bits_per_value(self._latents(y_hat, scale, loc, weights, step, where))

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
        return tf.cast(tf.cast(values, self._working_dtype), self.compute_dtype)

    def _latents(
        self,
        y: TensorLike,
        scale: TensorLike,
        loc: TensorLike,
        weights: TensorLike,
        step: TensorLike,
        where: TensorLike | None,
    ) -> Latents:
        scale, loc = self._floats(scale, "scale"), self._floats(loc, "loc")
        weights, step = self._floats(weights, "weights"), self._step(step)
        y = self._floats(y, "y")
        y = y if step is None else broadcast_latents(y, step=step)
        per_component = broadcast_latents(y[..., None], scale=scale, loc=loc, weights=weights)
        if per_component.shape.rank == 1:
            raise ValueError("y is a scalar; its first axis must be the batch")
        y = per_component[..., 0]
        bins = Bins(None, step, broadcast_mask(where, y))

        components = bins.per_component()
        scale, loc = clamp(components.in_steps(scale), *self.scale_range), components.in_steps(loc)
        # One weight may stand for all components, and then counts once for each.
        weights = components.kept(weights, 1.0) * tf.ones(tf.shape(per_component)[-1:], y.dtype)
        shares = tf.maximum(weights / tf.reduce_sum(weights, -1, keepdims=True), _LEAST_SHARE)
        # Logits must not pass for weights.
        log_shares = tf.math.log(shares) + nan_where(tf.less(weights, 0), y.dtype)

        def log_mass(residual: tf.Tensor) -> tf.Tensor:
            log_masses = LOG_MASSES[self._distribution](residual[..., None] - loc, scale)
            return tf.reduce_logsumexp(log_masses + log_shares, -1)

        return Latents(y, bins, log_mass)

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


@keras.saving.register_keras_serializable(package="tf_entropy")
class GaussianMixtureConditional(_Mixture):
    """Codes each value with a mixture of Gaussians of its own.

    `scale`, `loc` and `weights` have a last axis of components, and otherwise broadcast with `y`,
    whose first axis is the batch. Weights are probabilities, not logits, and are divided by their
    sum. The coder uses no tables: it evaluates each mixture, with the same result on every machine.

    The constructor's arguments are those of `GaussianConditional`.
    """

    _distribution = "gaussian"
