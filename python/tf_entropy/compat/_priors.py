"""Distributions with uniform noise of width 1 added, for the entropy models."""

import itertools
import math
from collections.abc import Iterable
from typing import Any, ClassVar

import keras
import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_int, cast_to, checked
from tf_entropy.layers._keras import TrackedModule, as_keras_reads, teach_keras_to_track_modules
from tf_entropy.layers._likelihood import LOG_MASSES, sigmoid_log_mass, within_reach

# A quantile is sought as sinh(t), which is as precise as the floats are, near zero and far from it.
_SEARCH_REACH = math.asinh(2.0**31)
_SEARCH_STEPS = 32


class Prior(TrackedModule):
    """A batch of scalar distributions. The density is the noiseless mass of a unit bin."""

    dtype: tf.DType
    batch_shape: tf.TensorShape
    _weights_of_lost_tables: bytes | None = None
    """As `load_checkpoint` left them, if it had no entropy model for this prior's saved tables."""

    def batch_shape_tensor(self) -> tf.Tensor:
        """`batch_shape` as a vector."""
        return tf.constant(self.batch_shape.as_list(), tf.int32)

    def log_prob(self, value: TensorLike) -> tf.Tensor:
        """The natural log of the density at `value`, which broadcasts with the batch."""
        raise NotImplementedError

    def prob(self, value: TensorLike) -> tf.Tensor:
        """The density at `value`."""
        return tf.exp(self.log_prob(value))

    def _tails(self, mass: float) -> tuple[tf.Tensor, tf.Tensor]:
        """The points below and above which `mass` lies before the noise. Medians, for 1/2."""
        raise NotImplementedError

    def _weight_bytes(self) -> bytes:
        with tf.init_scope():
            return b"".join(each.numpy().tobytes() for each in self._learned())

    def _floats(self, value: TensorLike) -> tf.Tensor:
        return cast_to(as_keras_reads(value), self.dtype)


class _LocationScale(Prior):
    _family: ClassVar[str]

    def __init__(
        self,
        name: str | None = None,
        *,
        loc: TensorLike,
        scale: TensorLike,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
    ) -> None:
        super().__init__(name=name or type(self).__name__)
        types = [tf.as_dtype(each.dtype) for each in (loc, scale) if hasattr(each, "dtype")]
        tensor_types = [each.dtype for each in (loc, scale) if isinstance(each, tf.Tensor)]
        self.dtype = next((each for each in tensor_types + types if each.is_floating), tf.float32)
        # A variable is kept, to be read at each use.
        self.loc, self.scale = (
            each if isinstance(each, tf.Variable | keras.Variable) else self._floats(each)
            for each in (loc, scale)
        )
        self.batch_shape = tf.broadcast_static_shape(self.loc.shape, self.scale.shape)
        self.validate_args = bool(validate_args)
        if self._learned():
            teach_keras_to_track_modules()

    def batch_shape_tensor(self) -> tf.Tensor:
        return tf.broadcast_dynamic_shape(tf.shape(self.loc), tf.shape(self.scale))

    def log_prob(self, value: TensorLike) -> tf.Tensor:
        loc, scale = self._loc_and_scale()
        return LOG_MASSES[self._family](self._floats(value) - loc, scale)

    def prob(self, value: TensorLike) -> tf.Tensor:
        # Tables come from this. It rounds as tensorflow-compression does, so that they agree.
        loc, scale = self._loc_and_scale()
        value = self._floats(value)
        upper, lower = (value + 0.5 - loc) / scale, (value - 0.5 - loc) / scale
        from_above = self._unit_survival(lower) - self._unit_survival(upper)
        return tf.where(upper > 0, from_above, self._unit_cdf(upper) - self._unit_cdf(lower))

    def mean(self) -> tf.Tensor:
        """`loc`, in the shape of the batch."""
        return tf.broadcast_to(self._floats(self.loc), self.batch_shape_tensor())

    def sample(self, sample_shape: TensorLike = (), seed: int | None = None) -> tf.Tensor:
        """Random values, of shape `sample_shape + batch_shape`."""
        leading = tf.reshape(tf.cast(sample_shape, tf.int32), [-1])
        shape = tf.concat([[2], leading, self.batch_shape_tensor()], 0)
        level, noise = tf.unstack(tf.random.uniform(shape, -0.5, 0.5, self.dtype, seed), 2)
        distance = self._unit_quantile(tf.maximum(0.5 - tf.abs(level), 2.0**-24))
        loc, scale = self._loc_and_scale()
        return loc + scale * tf.sign(level) * distance + noise

    def _learned(self) -> list[tf.Variable | keras.Variable]:
        return [each for each in (self.loc, self.scale) if not isinstance(each, tf.Tensor)]

    def _tails(self, mass: float) -> tuple[tf.Tensor, tf.Tensor]:
        loc, scale = self._loc_and_scale()
        distance = scale * self._unit_quantile(self._floats(mass))
        return loc + distance, loc - distance

    def _loc_and_scale(self) -> tuple[tf.Tensor, tf.Tensor]:
        scale = self._floats(self.scale)
        if self.validate_args:
            scale = checked(scale, scale > 0, "scale must be positive")
        return self._floats(self.loc), scale

    def _unit_cdf(self, x: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def _unit_survival(self, x: tf.Tensor) -> tf.Tensor:
        return self._unit_cdf(-x)

    def _unit_quantile(self, mass: tf.Tensor) -> tf.Tensor:
        """For a mass of at most 1/2."""
        raise NotImplementedError


class NoisyNormal(_LocationScale):
    """A Gaussian of mean `loc` and deviation `scale`, plus uniform noise. Both may be trained."""

    _family = "gaussian"

    def _unit_cdf(self, x: tf.Tensor) -> tf.Tensor:
        reach = x * math.sqrt(0.5)
        return tf.where(tf.abs(x) < 1, 1 + tf.math.erf(reach), tf.math.erfc(-reach)) / 2

    def _unit_quantile(self, mass: tf.Tensor) -> tf.Tensor:
        return tf.math.ndtri(mass)


class NoisyLogistic(_LocationScale):
    """As `NoisyNormal`, with the distribution function `sigmoid((x - loc) / scale)`."""

    _family = "logistic"

    def _unit_cdf(self, x: tf.Tensor) -> tf.Tensor:
        return tf.sigmoid(x)

    def _unit_quantile(self, mass: tf.Tensor) -> tf.Tensor:
        return tf.math.log(mass / (1 - mass))


class NoisyLaplace(_LocationScale):
    """As `NoisyNormal`, with a density proportional to `exp(-abs(x - loc) / scale)`."""

    _family = "laplace"

    def _unit_cdf(self, x: tf.Tensor) -> tf.Tensor:
        inside = -tf.math.expm1(tf.where(x < 0, x, -x)) / 2
        return tf.where(x < 0, 0.5 - inside, 0.5 + inside)

    def _unit_survival(self, x: tf.Tensor) -> tf.Tensor:
        return tf.where(x > 0, tf.exp(-abs(x) - math.log(2)), 1 - self._unit_cdf(x))

    def _unit_quantile(self, mass: tf.Tensor) -> tf.Tensor:
        return tf.math.log(2 * mass)


class NoisyDeepFactorized(Prior):
    """The learned prior of Ballé et al. 2018, plus uniform noise.

    A Keras layer or model that holds it, or holds an entropy model with it, trains and saves it.

    Args:
        name: Of the module.
        batch_shape: There is one distribution for each element of this shape.
        num_filters: The widths of the hidden layers of the network behind each.
        init_scale: The rough width of the distributions before training.
        allow_nan_stats: Has no effect.
        dtype: Of the weights and the arithmetic.
    """

    def __init__(
        self,
        name: str = "NoisyDeepFactorized",
        *,
        batch_shape: Iterable[int] = (),
        num_filters: Iterable[int] = (3, 3),
        init_scale: float = 10,
        allow_nan_stats: bool = False,
        dtype: Any = tf.float32,
    ) -> None:
        super().__init__(name=name)
        teach_keras_to_track_modules()
        self.dtype = tf.as_dtype(dtype)
        self.batch_shape = tf.TensorShape([as_int(size, "batch_shape") for size in batch_shape])
        self.num_filters = tuple(as_int(width, "num_filters") for width in num_filters)
        self.init_scale = float(init_scale)
        if not self.init_scale > 0 or min(self.num_filters, default=1) < 1:
            raise ValueError(
                f"init_scale and num_filters must be positive, not {init_scale} and {num_filters}"
            )
        count = self.batch_shape.num_elements()
        slope = self.init_scale ** (-1 / (len(self.num_filters) + 1))
        self._matrices, self._biases, self._factors = [], [], []
        with tf.init_scope(), self.name_scope:
            for i, (fan_in, fan_out) in enumerate(itertools.pairwise((1, *self.num_filters, 1))):
                entry = self._floats(math.log(math.expm1(slope / fan_out)))
                matrix = tf.fill((count, fan_out, fan_in), entry)
                bias = tf.random.uniform((count, fan_out, 1), -0.5, 0.5, self.dtype)
                self._matrices.append(tf.Variable(matrix, name=f"matrix_{i}"))
                self._biases.append(tf.Variable(bias, name=f"bias_{i}"))
                if i < len(self.num_filters):
                    self._factors.append(tf.Variable(tf.zeros_like(bias), name=f"factor_{i}"))

    def log_prob(self, value: TensorLike) -> tf.Tensor:
        value = within_reach(self._floats(value)) + tf.zeros(self.batch_shape, self.dtype)
        rows = tf.transpose(tf.reshape(value, (-1, self.batch_shape.num_elements())))
        lower, upper = tf.split(self._logits(tf.concat([rows - 0.5, rows + 0.5], 1)), 2, 1)
        log_mass = sigmoid_log_mass(lower, tf.maximum(upper - lower, 1e-12))
        log_mass = tf.reshape(tf.transpose(log_mass), tf.shape(value))
        log_mass.set_shape(value.shape)
        return log_mass

    def _learned(self) -> list[tf.Variable | keras.Variable]:
        return list(self.variables)

    def _logits(self, rows: tf.Tensor) -> tf.Tensor:
        """Of the distribution functions, at a row of points for each."""
        x = rows[:, None, :]
        for i, (matrix, bias) in enumerate(zip(self._matrices, self._biases, strict=True)):
            x = tf.matmul(tf.nn.softplus(self._floats(matrix)), x) + self._floats(bias)
            if i < len(self._factors):
                x += tf.tanh(self._floats(self._factors[i])) * tf.tanh(x)
        return x[:, 0, :]

    def _tails(self, mass: float) -> tuple[tf.Tensor, tf.Tensor]:
        logit = math.log(mass / (1 - mass))
        targets = self._floats([logit, -logit])

        def bisect(t: tf.Tensor, step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return tf.where(self._logits(tf.sinh(t)) < targets, t + step, t - step), step / 2

        start = tf.zeros((self.batch_shape.num_elements(), 2), self.dtype)
        t, _ = tf.while_loop(
            lambda *_: True,
            bisect,
            (start, self._floats(_SEARCH_REACH / 2)),
            maximum_iterations=_SEARCH_STEPS,
        )
        lower, upper = tf.unstack(tf.sinh(tf.stop_gradient(t)), 2, 1)
        return tf.reshape(lower, self.batch_shape), tf.reshape(upper, self.batch_shape)
