"""Entropy layers with a mixture of distributions for each value."""

from typing import Any, ClassVar

import keras
import tensorflow as tf
from keras import ops

from tf_entropy._base import _loader
from tf_entropy._base._bounds import clamp
from tf_entropy._base._convert import TensorLike, as_floats, as_streams
from tf_entropy._stream import limit_input, shape_input
from tf_entropy.layers._entropy_layer import (
    Latents,
    ScaledEntropyLayer,
    broadcast_latents,
)
from tf_entropy.layers._lattice import Lattice, broadcast_mask, nan_where
from tf_entropy.layers._likelihood import LOG_MASSES

__all__ = ["GaussianMixtureConditional", "LogisticMixtureConditional"]

# Keeps the log of a zero weight finite. It is the coder's resolution, so `bits` loses nothing.
_LEAST_SHARE = 2.0**-30

for _op in ("EncodeV2", "DecodeV2"):
    tf.no_gradient(f"TfEntropy>Mixture{_op}")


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
        self,
        y: TensorLike,
        scale: TensorLike,
        loc: TensorLike,
        weights: TensorLike,
        *,
        step: TensorLike = 1.0,
        where: TensorLike | None = None,
    ) -> tf.Tensor:
        """One string for each batch item. Any `y / step` that rounds to an int32 can be coded."""
        return _loader.ops.tf_entropy_mixture_encode_v2(
            self._floats(y, "y"), **self._op_arguments(scale, loc, weights, step, where)
        )

    def decompress(
        self,
        strings: TensorLike,
        scale: TensorLike,
        loc: TensorLike,
        weights: TensorLike,
        *,
        step: TensorLike = 1.0,
        where: TensorLike | None = None,
        shape: TensorLike | None = None,
        max_elements: int = 2**30,
    ) -> tf.Tensor:
        """The `y_hat` of `training=False`.

        Args:
            strings: A vector from `compress`, of items of one shape.
            scale: As given to `compress`, bit for bit; so are the next four. Others that
                change the probability of a value are an error, as is any damage to the strings.
            loc: See `scale`.
            weights: See `scale`.
            step: See `scale`.
            where: See `scale`.
            shape: Each item's shape, in part or whole. It is checked, and becomes the static shape.
            max_elements: Strings that claim more values than this are refused.
        """
        arguments = self._op_arguments(scale, loc, weights, step, where)
        symbols = _loader.ops.tf_entropy_mixture_decode_v2(
            as_streams(strings, "strings"),
            **arguments,
            shape=shape_input(shape),
            max_elements=limit_input(max_elements),
        )
        y_hat = tf.cast(symbols, self._working_dtype)
        if arguments["step"]:  # Outside `where` the symbol is 0, and the step may be anything.
            y_hat = tf.math.multiply_no_nan(tf.stop_gradient(arguments["step"][0]), y_hat)
        return tf.cast(y_hat, self.compute_dtype)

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
        lattice = Lattice(None, step, broadcast_mask(where, y))

        components = lattice.per_component()
        scale, loc = clamp(components.in_steps(scale), *self.scale_range), components.in_steps(loc)
        # One weight may stand for all components, and then counts once for each.
        weights = components.kept(weights, 1.0) * tf.ones(tf.shape(per_component)[-1:], y.dtype)
        shares = tf.maximum(weights / tf.reduce_sum(weights, -1, keepdims=True), _LEAST_SHARE)
        # Logits must not pass for weights.
        log_shares = tf.math.log(shares) + nan_where(tf.less(weights, 0), y.dtype)

        def log_mass(residual: tf.Tensor) -> tf.Tensor:
            log_masses = LOG_MASSES[self._distribution](residual[..., None] - loc, scale)
            return tf.reduce_logsumexp(log_masses + log_shares, -1)

        return Latents(y, lattice, log_mass)

    def _op_arguments(
        self,
        scale: TensorLike,
        loc: TensorLike,
        weights: TensorLike,
        step: TensorLike,
        where: TensorLike | None,
    ) -> dict[str, Any]:
        """The arguments that both ops take."""
        scale = as_floats(scale, "scale")
        if scale.dtype == tf.float64:  # A finite scale must stay so in float32.
            scale = tf.where(tf.math.is_finite(scale), ops.clip(scale, 0, tf.float32.max), scale)
        given = {"scale": scale, "loc": loc, "weights": weights}
        return {
            **{name: tf.cast(self._floats(x, name), tf.float32) for name, x in given.items()},
            **self._options(step, where),
            "distribution": self._distribution,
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


@keras.saving.register_keras_serializable(package="tf_entropy")
class LogisticMixtureConditional(_Mixture):
    """`GaussianMixtureConditional` with logistic components, as models of pixels often have."""

    _distribution = "logistic"
