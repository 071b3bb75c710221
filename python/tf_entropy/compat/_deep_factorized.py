"""The learned prior."""

import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_int
from tf_entropy.compat._distribution import Distribution, bisect
from tf_entropy.layers._keras import teach_keras_to_track_modules
from tf_entropy.layers._likelihood import sigmoid_log_mass, within_reach


class DeepFactorized(Distribution):
    """The learned distribution function of Ballé et al. 2018, without noise.

    A Keras layer or model that holds it, or holds an entropy model with it, trains and saves it.

    Args:
        batch_shape: There is one distribution for each element of this shape.
        num_filters: The widths of the hidden layers of the network behind each.
        init_scale: The rough width of the distributions before training.
        allow_nan_stats: Has no effect.
        dtype: Of the weights and the arithmetic.
        name: Of the module.
    """

    def __init__(
        self,
        batch_shape: Iterable[int] = (),
        num_filters: Iterable[int] = (3, 3),
        init_scale: float = 10,
        allow_nan_stats: bool = False,
        dtype: Any = tf.float32,
        name: str = "DeepFactorized",
    ) -> None:
        super().__init__(name=name)
        teach_keras_to_track_modules()
        self.allow_nan_stats = allow_nan_stats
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
        def of_rows(rows: tf.Tensor) -> tf.Tensor:
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(rows)
                logits = self._logits(rows)
            log_slope = tf.math.log(tape.gradient(logits, rows))
            return log_slope - tf.nn.softplus(logits) - tf.nn.softplus(-logits)

        return self._by_rows(of_rows, value)

    def log_cdf(self, value: TensorLike) -> tf.Tensor:
        return tf.math.log_sigmoid(self._by_rows(self._logits, value))

    def log_survival_function(self, value: TensorLike) -> tf.Tensor:
        return tf.math.log_sigmoid(-self._by_rows(self._logits, value))

    def _log_mass(self, lower: tf.Tensor, upper: tf.Tensor) -> tf.Tensor:
        """Between two points, with half the work of a difference of the functions above."""

        def of_rows(*ends: tf.Tensor) -> tf.Tensor:
            start, end = tf.split(self._logits(tf.concat(ends, 1)), 2, 1)
            return sigmoid_log_mass(start, tf.maximum(end - start, 1e-12))

        return self._by_rows(of_rows, lower, upper)

    def _by_rows(self, function: Callable[..., tf.Tensor], *values: TensorLike) -> tf.Tensor:
        """Applies a function that takes, and gives, a row of points for each distribution."""
        zeros, count = tf.zeros(self.batch_shape, self.dtype), self.batch_shape.num_elements()
        full = [within_reach(self._floats(value)) + zeros for value in values]
        rows = function(*(tf.transpose(tf.reshape(each, (-1, count))) for each in full))
        result = tf.reshape(tf.transpose(rows), tf.shape(full[0]))
        result.set_shape(full[0].shape)
        return result

    def _logits(self, rows: tf.Tensor) -> tf.Tensor:
        """Of the distribution functions, at a row of points for each."""
        x = rows[:, None, :]
        for i, (matrix, bias) in enumerate(zip(self._matrices, self._biases, strict=True)):
            x = tf.matmul(tf.nn.softplus(self._floats(matrix)), x) + self._floats(bias)
            if i < len(self._factors):
                x += tf.tanh(self._floats(self._factors[i])) * tf.tanh(x)
        return x[:, 0, :]

    def _quantization_offset(self) -> tf.Tensor:
        return self._tails(1)[0]

    def _lower_tail(self, tail_mass: float) -> tf.Tensor:
        return self._tails(tail_mass)[0]

    def _upper_tail(self, tail_mass: float) -> tf.Tensor:
        return self._tails(tail_mass)[1]

    def _tails(self, tail_mass: float) -> list[tf.Tensor]:
        logit = math.log(tail_mass / (2 - tail_mass))
        targets, shape = self._floats([logit, -logit]), (self.batch_shape.num_elements(), 2)
        ends = bisect(lambda x: self._logits(x) < targets, shape, self.dtype, 32)
        return [tf.reshape(each, self.batch_shape) for each in tf.unstack(ends, 2, 1)]
