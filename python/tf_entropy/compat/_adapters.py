"""Distributions made of another: with uniform noise added, or passed through a function."""

from typing import Any

import tensorflow as tf

from tf_entropy._base._convert import TensorLike
from tf_entropy.compat._deep_factorized import DeepFactorized
from tf_entropy.compat._distribution import (
    Distribution,
    Prior,
    call,
    first_implemented,
    lower_tail,
    quantization_offset,
    uniform,
    upper_tail,
)
from tf_entropy.compat._location_scale import LocationScale
from tf_entropy.compat._math import soft_round, soft_round_inverse
from tf_entropy.layers._keras import as_keras_reads, teach_keras_to_track_modules

# The least fall of a log tail that counts. A flat stretch must not cost infinitely many bits.
_LEAST_DROP = 1e-12


class Adapter(Distribution):
    """Has the shapes, the dtype and the tails of its `base`."""

    def __init__(self, base: Prior, name: str) -> None:
        super().__init__(name=name)
        self._base = base
        self.dtype, self.batch_shape = tf.as_dtype(base.dtype), tf.TensorShape(base.batch_shape)
        for shared in ("event_shape", "validate_args", "allow_nan_stats"):
            setattr(self, shared, getattr(base, shared, getattr(self, shared)))
        if self._learned():
            teach_keras_to_track_modules()

    @property
    def base(self) -> Prior:
        """The distribution that this one is made of."""
        return self._base

    def batch_shape_tensor(self) -> tf.Tensor:
        known = self.batch_shape.is_fully_defined()
        return super().batch_shape_tensor() if known else self.base.batch_shape_tensor()

    def _quantization_offset(self) -> tf.Tensor:
        return quantization_offset(self.base)

    def _lower_tail(self, tail_mass: float) -> tf.Tensor:
        return lower_tail(self.base, tail_mass)

    def _upper_tail(self, tail_mass: float) -> tf.Tensor:
        return upper_tail(self.base, tail_mass)


class UniformNoiseAdapter(Adapter):
    """`base` plus uniform noise of width 1. The density is the mass of `base` in a unit bin.

    `base` needs `dtype`, `batch_shape` and `log_cdf`. With `log_survival_function` too, the upper
    tail is as precise as the lower.
    """

    def __init__(self, base: Prior, name: str = "UniformNoiseAdapter") -> None:
        super().__init__(base, name)

    def log_prob(self, value: TensorLike) -> tf.Tensor:
        if isinstance(self.base, LocationScale):
            return self.base._log_bin_mass(value)
        value = self._floats(value)
        return _log_mass(self.base, value - 0.5, value + 0.5)

    def prob(self, value: TensorLike) -> tf.Tensor:
        value = self._floats(value)

        def difference() -> tf.Tensor:
            ends = value - 0.5, value + 0.5
            larger, smaller = _nearer_tails(self.base, "cdf", "survival_function", *ends)
            return larger - smaller

        if isinstance(self.base, DeepFactorized):  # It has a quicker and more precise way.
            return super().prob(value)
        return first_implemented(difference, lambda: tf.exp(self.log_prob(value)))

    def mean(self) -> tf.Tensor:
        return call(self.base, "mean")

    def sample(self, sample_shape: TensorLike = (), seed: Any = None) -> tf.Tensor:
        values = self.base.sample(sample_shape, seed=seed)
        return values + uniform(tf.shape(values), self.dtype, seed, 1)


def _nearer_tails(
    base: Prior, below: str, above: str, lower: tf.Tensor, upper: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The larger and the smaller tail of two points, on the side where they do not cancel."""
    left = call(base, below, upper), call(base, below, lower)
    try:
        right = call(base, above, lower), call(base, above, upper)
    except NotImplementedError:
        return left
    past_median = right[1] < left[0]
    return tf.where(past_median, right[0], left[0]), tf.where(past_median, right[1], left[1])


def _log_mass(base: Prior, lower: tf.Tensor, upper: tf.Tensor) -> tf.Tensor:
    if isinstance(base, DeepFactorized):
        return base._log_mass(lower, upper)
    if isinstance(base, MonotonicAdapter):
        return _log_mass(base.base, base.inverse_transform(lower), base.inverse_transform(upper))
    larger, smaller = _nearer_tails(base, "log_cdf", "log_survival_function", lower, upper)
    drop = tf.where(tf.math.is_inf(larger), tf.ones([], larger.dtype), larger - smaller)
    return larger + tf.math.log(-tf.math.expm1(-tf.maximum(drop, _LEAST_DROP)))


class MonotonicAdapter(Adapter):
    """The distribution of `transform(x)`, for a rising function that a subclass gives."""

    invertible = True
    """If not, the quantiles, the mode and the tails do not follow from those of `base`."""

    def __init__(self, base: Prior, name: str = "MonotonicAdapter") -> None:
        super().__init__(base, name)

    def transform(self, x: tf.Tensor) -> tf.Tensor:
        """The function."""
        raise self._lacks("transform")

    def inverse_transform(self, y: tf.Tensor) -> tf.Tensor:
        """The least `x` whose `transform` is at least `y`."""
        raise self._lacks("inverse_transform")

    def log_cdf(self, value: TensorLike) -> tf.Tensor:
        return self._of_base("log_cdf", value)

    def cdf(self, value: TensorLike) -> tf.Tensor:
        return self._of_base("cdf", value)

    def log_survival_function(self, value: TensorLike) -> tf.Tensor:
        return self._of_base("log_survival_function", value)

    def survival_function(self, value: TensorLike) -> tf.Tensor:
        return self._of_base("survival_function", value)

    def quantile(self, value: TensorLike) -> tf.Tensor:
        return self._moved(call(self.base, "quantile", value))

    def mode(self) -> tf.Tensor:
        return self._moved(call(self.base, "mode"))

    def sample(self, sample_shape: TensorLike = (), seed: Any = None) -> tf.Tensor:
        return self.transform(self.base.sample(sample_shape, seed=seed))

    def _quantization_offset(self) -> tf.Tensor:
        return self._moved(super()._quantization_offset())

    def _lower_tail(self, tail_mass: float) -> tf.Tensor:
        return self._moved(super()._lower_tail(tail_mass))

    def _upper_tail(self, tail_mass: float) -> tf.Tensor:
        return self._moved(super()._upper_tail(tail_mass))

    def _of_base(self, method: str, value: TensorLike) -> tf.Tensor:
        return call(self.base, method, self.inverse_transform(self._floats(value)))

    def _moved(self, point: tf.Tensor) -> tf.Tensor:
        if not self.invertible:
            raise self._lacks("such point, since it is not invertible")
        return self.transform(point)


class RoundAdapter(MonotonicAdapter):
    """The distribution of `round(x)`."""

    invertible = False

    def transform(self, x: tf.Tensor) -> tf.Tensor:
        return tf.round(x)

    def inverse_transform(self, y: tf.Tensor) -> tf.Tensor:
        return tf.math.ceil(y) - 0.5

    def _quantization_offset(self) -> tf.Tensor:
        return tf.zeros([], self.dtype)

    def _lower_tail(self, tail_mass: float) -> tf.Tensor:
        return tf.floor(lower_tail(self.base, tail_mass))

    def _upper_tail(self, tail_mass: float) -> tf.Tensor:
        return tf.math.ceil(upper_tail(self.base, tail_mass))


class SoftRoundAdapter(MonotonicAdapter):
    """The distribution of `soft_round(x, alpha)`."""

    def __init__(self, base: Prior, alpha: TensorLike, name: str = "SoftRoundAdapter") -> None:
        self._alpha = alpha  # First, so that it counts among what is learned.
        super().__init__(base, name)

    def transform(self, x: tf.Tensor) -> tf.Tensor:
        return soft_round(x, as_keras_reads(self._alpha))

    def inverse_transform(self, y: tf.Tensor) -> tf.Tensor:
        return soft_round_inverse(y, as_keras_reads(self._alpha))
