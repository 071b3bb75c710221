"""Entropy layers with a mixture of distributions for each value."""

from collections.abc import Sequence
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from tf_entropy._base import _loader
from tf_entropy._base._bounds import clamp
from tf_entropy._base._convert import TensorLike, as_floats, as_streams, refuse_rounded_integers
from tf_entropy._stepwise import StepDecoder, StepEncoder, get_pass, put_pass
from tf_entropy._stream import limit_input, shape_input
from tf_entropy.layers._entropy_layer import (
    Latents,
    ScaledEntropyLayer,
    broadcast_latents,
)
from tf_entropy.layers._lattice import Lattice, broadcast_mask, nan_where
from tf_entropy.layers._likelihood import LOG_CDFS, LOG_MASSES, within_reach

__all__ = ["GaussianMixtureConditional", "LogisticMixtureConditional"]

# Keeps the log of a zero weight finite. It is the coder's resolution, so `bits` loses nothing.
_LEAST_SHARE = 2.0**-30

for _op in ("EncodeV2", "DecodeV2"):
    tf.no_gradient(f"TfEntropy>Mixture{_op}")


class _Mixture(ScaledEntropyLayer):
    _distribution: ClassVar[str]

    def __init__(
        self,
        scale_range: Sequence[float] = (0.11, 256),
        *,
        value_range: Sequence[float] | None = None,
        rounding: str = "noise",
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(scale_range, rounding=rounding, seed=seed, **kwargs)
        self.value_range = None if value_range is None else _checked_value_range(value_range)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "value_range": self.value_range}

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
        """One string for each batch item.

        Any `y / step` that rounds to an int32 can be coded, unless it is outside `value_range`.
        """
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
        return self._from_steps(symbols, arguments)

    def put(
        self,
        encoder: StepEncoder,
        y: TensorLike,
        scale: TensorLike,
        loc: TensorLike,
        weights: TensorLike,
        step: TensorLike = 1.0,
        where: TensorLike | None = None,
    ) -> tuple[tf.Tensor, StepEncoder]:
        """Appends a pass, and returns `y_hat` and the next encoder. See `Conditional.put`."""
        arguments = self._op_arguments(scale, loc, weights, step, where)
        op = _loader.ops.tf_entropy_step_encoder_put_mixture
        symbols, encoder = put_pass(op, encoder, self._floats(y, "y"), arguments)
        return self._from_steps(symbols, arguments), encoder

    def get(
        self,
        decoder: StepDecoder,
        scale: TensorLike,
        loc: TensorLike,
        weights: TensorLike,
        step: TensorLike = 1.0,
        where: TensorLike | None = None,
        shape: TensorLike | None = None,
    ) -> tuple[tf.Tensor, StepDecoder]:
        """Reads what `put` wrote, with its parameters bit for bit. See `Conditional.get`."""
        arguments = self._op_arguments(scale, loc, weights, step, where)
        op = _loader.ops.tf_entropy_step_decoder_get_mixture
        symbols, decoder = get_pass(op, decoder, shape, arguments)
        return self._from_steps(symbols, arguments), decoder

    def _from_steps(self, symbols: tf.Tensor, arguments: dict[str, Any]) -> tf.Tensor:
        y_hat = tf.cast(symbols, self._working_dtype)
        if arguments["step"]:  # Outside `where` the symbol is 0, and the step may be anything.
            y_hat = tf.math.multiply_no_nan(tf.stop_gradient(arguments["step"][0]), y_hat)
        return self._in_compute_dtype(y_hat)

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
            centred = residual[..., None] - loc
            log_masses = LOG_MASSES[self._distribution](centred, scale)
            if self.value_range is not None:
                lowest, highest = _at_ends(residual[..., None], components, self.value_range)
                # By symmetry, the upper tail is the lower one of the mirrored value.
                edge = (within_reach(tf.where(lowest, centred, -centred)) + 0.5) / scale
                tails = LOG_CDFS[self._distribution](edge)
                tails = tf.where(lowest & highest, tf.zeros_like(tails), tails)
                log_masses = tf.where(lowest | highest, tails, log_masses)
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
        """The arguments that all coding ops take."""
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
            "value_range": self.value_range or (),
        }


def _at_ends(
    residual: tf.Tensor, lattice: Lattice, value_range: tuple[float, float]
) -> tuple[tf.Tensor, tf.Tensor]:
    """Where `residual` rounds to the lowest value or less, and where to the highest or more."""
    if lattice.step is not None:  # The coder finds the ends in float32.
        lattice = lattice._replace(step=tf.cast(tf.stop_gradient(lattice.step), tf.float32))
    low, high = (
        tf.cast(tf.round(lattice.residual(tf.constant(end), exact=True)), residual.dtype)
        for end in value_range
    )
    return residual - low < 0.5, high - residual < 0.5


def _checked_value_range(value_range: Sequence[float]) -> tuple[float, float]:
    """The lowest and the highest value, as Python floats."""
    try:
        low, high = map(float, value_range)
    except (TypeError, ValueError):
        raise ValueError(f"value_range must be two numbers or None, not {value_range!r}") from None
    if not (max(-low, high) <= float(tf.float32.max) and np.float32(low) < np.float32(high)):
        raise ValueError(
            f"value_range is {value_range!r}; it must be (low, high) with low < high, "
            "both finite in float32"
        )
    refuse_rounded_integers(list(value_range), tf.float32, "value_range")
    return low, high


@keras.saving.register_keras_serializable(package="tf_entropy")
class GaussianMixtureConditional(_Mixture):
    """Codes each value with a mixture of Gaussians of its own.

    `scale`, `loc` and `weights` have a last axis of components, and otherwise broadcast with `y`,
    whose first axis is the batch. Weights are probabilities, not logits, and are divided by their
    sum. The coder uses no tables: it evaluates each mixture, with the same result on every machine.

    Args:
        value_range: The lowest and the highest value, in the units of `y`, such as `(0, 255)` for
            pixels. Each is rounded as `y` is, and takes all the mass beyond it, in `bits` and in
            coding. A value outside them cannot be coded.
        scale_range: As in `GaussianConditional`, and so are `rounding` and `seed`.
    """

    _distribution = "gaussian"


@keras.saving.register_keras_serializable(package="tf_entropy")
class LogisticMixtureConditional(_Mixture):
    """`GaussianMixtureConditional` with logistic components, as models of pixels often have."""

    _distribution = "logistic"
