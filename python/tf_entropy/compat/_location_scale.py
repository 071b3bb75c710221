"""The three symmetric families, without noise."""

import math
from typing import Any, ClassVar

import tensorflow as tf

from tf_entropy._base._convert import TensorLike, checked
from tf_entropy.compat._distribution import Distribution, is_stateful, uniform
from tf_entropy.layers._keras import is_variable, teach_keras_to_track_modules
from tf_entropy.layers._likelihood import LOG_MASSES, gaussian_log_cdf


class LocationScale(Distribution):
    """A subclass gives the functions of its member with location 0 and scale 1."""

    _family: ClassVar[str]

    def __init__(
        self,
        loc: TensorLike,
        scale: TensorLike,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
    ) -> None:
        super().__init__(name=type(self).__name__)
        types = [tf.as_dtype(each.dtype) for each in (loc, scale) if hasattr(each, "dtype")]
        tensor_types = [each.dtype for each in (loc, scale) if isinstance(each, tf.Tensor)]
        self.dtype = next((each for each in tensor_types + types if each.is_floating), tf.float32)
        # A variable is kept, to be read at each use. Checkpoints have these names.
        self._loc, self._scale = (x if is_variable(x) else self._floats(x) for x in (loc, scale))
        self.batch_shape = tf.broadcast_static_shape(self._loc.shape, self._scale.shape)
        self.validate_args, self.allow_nan_stats = bool(validate_args), allow_nan_stats
        if self._learned():
            teach_keras_to_track_modules()

    @property
    def loc(self) -> Any:
        return self._loc

    @property
    def scale(self) -> Any:
        return self._scale

    def batch_shape_tensor(self) -> tf.Tensor:
        return tf.broadcast_dynamic_shape(tf.shape(self.loc), tf.shape(self.scale))

    def log_prob(self, value: TensorLike) -> tf.Tensor:
        return self._unit_log_prob(self._standard(value)) - tf.math.log(self._current_scale())

    def log_cdf(self, value: TensorLike) -> tf.Tensor:
        return self._unit_log_cdf(self._standard(value))

    def cdf(self, value: TensorLike) -> tf.Tensor:
        # Tables come from this. It rounds as tensorflow-compression does, so that they agree.
        return self._unit_cdf(self._standard(value))

    def log_survival_function(self, value: TensorLike) -> tf.Tensor:
        return self._unit_log_cdf(-self._standard(value))

    def survival_function(self, value: TensorLike) -> tf.Tensor:
        return self._unit_survival(self._standard(value))

    def quantile(self, value: TensorLike) -> tf.Tensor:
        level = self._floats(value)
        below = self._distance(tf.where(level < 0.5, level, 1 - level))
        return self._floats(self.loc) + tf.where(level < 0.5, below, -below)

    def mean(self) -> tf.Tensor:
        return tf.broadcast_to(self._floats(self.loc), self.batch_shape_tensor())

    mode = mean

    def sample(self, sample_shape: TensorLike = (), seed: Any = None) -> tf.Tensor:
        leading = tf.reshape(tf.cast(sample_shape, tf.int32), [-1])
        unit = self._unit_sample(tf.concat([leading, self.batch_shape_tensor()], 0), seed)
        return self._floats(self.loc) + self._current_scale() * unit

    def _log_bin_mass(self, value: TensorLike) -> tf.Tensor:
        residual = self._floats(value) - self._floats(self.loc)
        return LOG_MASSES[self._family](residual, self._current_scale())

    def _upper_tail(self, tail_mass: float) -> tf.Tensor:
        return self._floats(self.loc) - self._distance(self._floats(tail_mass / 2))

    def _current_scale(self) -> tf.Tensor:
        scale = self._floats(self.scale)
        return checked(scale, scale > 0, "scale must be positive") if self.validate_args else scale

    def _standard(self, value: TensorLike) -> tf.Tensor:
        return (self._floats(value) - self._floats(self.loc)) / self._current_scale()

    def _distance(self, mass: tf.Tensor) -> tf.Tensor:
        """From `loc` to the quantile of a mass of at most 1/2."""
        return self._current_scale() * self._unit_quantile(mass)

    def _unit_log_cdf(self, x: tf.Tensor) -> tf.Tensor:
        log_tail = self._unit_log_tail(tf.where(x < 0, x, -x))
        return tf.where(x < 0, log_tail, tf.math.log1p(-tf.exp(log_tail)))

    def _unit_sample(self, shape: tf.Tensor, seed: Any) -> tf.Tensor:
        level = uniform(shape, self.dtype, seed, 0)
        return tf.sign(level) * self._unit_quantile(tf.maximum(0.5 - tf.abs(level), 2.0**-24))

    def _unit_survival(self, x: tf.Tensor) -> tf.Tensor:
        return self._unit_cdf(-x)

    def _unit_log_prob(self, x: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def _unit_cdf(self, x: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def _unit_log_tail(self, x: tf.Tensor) -> tf.Tensor:
        """The log CDF, for x <= 0."""
        raise NotImplementedError

    def _unit_quantile(self, mass: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError


class Normal(LocationScale):
    _family = "gaussian"

    def _unit_sample(self, shape: tf.Tensor, seed: Any) -> tf.Tensor:
        draw = tf.random.normal if is_stateful(seed) else tf.random.stateless_normal
        return draw(shape, dtype=self.dtype, seed=seed)

    def _unit_log_prob(self, x: tf.Tensor) -> tf.Tensor:
        return -(tf.square(x) + math.log(2 * math.pi)) / 2

    def _unit_cdf(self, x: tf.Tensor) -> tf.Tensor:
        reach = x * math.sqrt(0.5)
        return tf.where(tf.abs(x) < 1, 1 + tf.math.erf(reach), tf.math.erfc(-reach)) / 2

    def _unit_log_tail(self, x: tf.Tensor) -> tf.Tensor:
        return gaussian_log_cdf(x)

    def _unit_quantile(self, mass: tf.Tensor) -> tf.Tensor:
        return tf.math.ndtri(mass)


class Logistic(LocationScale):
    _family = "logistic"

    def _unit_log_prob(self, x: tf.Tensor) -> tf.Tensor:
        return -tf.nn.softplus(x) - tf.nn.softplus(-x)

    def _unit_cdf(self, x: tf.Tensor) -> tf.Tensor:
        return tf.sigmoid(x)

    def _unit_log_tail(self, x: tf.Tensor) -> tf.Tensor:
        return tf.math.log_sigmoid(x)

    def _unit_quantile(self, mass: tf.Tensor) -> tf.Tensor:
        return tf.math.log(mass / (1 - mass))


class Laplace(LocationScale):
    _family = "laplace"

    def _unit_log_prob(self, x: tf.Tensor) -> tf.Tensor:
        return -tf.abs(x) - math.log(2)

    def _unit_cdf(self, x: tf.Tensor) -> tf.Tensor:
        inside = -tf.math.expm1(tf.where(x < 0, x, -x)) / 2
        return tf.where(x < 0, 0.5 - inside, 0.5 + inside)

    def _unit_survival(self, x: tf.Tensor) -> tf.Tensor:
        return tf.where(x > 0, tf.exp(-abs(x) - math.log(2)), 1 - self._unit_cdf(x))

    def _unit_log_tail(self, x: tf.Tensor) -> tf.Tensor:
        return x - math.log(2)

    def _unit_quantile(self, mass: tf.Tensor) -> tf.Tensor:
        return tf.math.log(2 * mass)
