"""What a prior is, and how its tails and its centre are found.

The methods have the names of tensorflow-probability's, so that its distributions serve as well.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tf_entropy._base._convert import TensorLike, cast_to
from tf_entropy.layers._keras import TrackedModule, as_keras_reads, learned_in

Prior: TypeAlias = Any
"""A `Distribution`, or any object with those of its members that are used."""

# A root is sought as sinh(t), which is as precise as the floats are, near zero and far from it.
_SEARCH_REACH = math.asinh(2.0**31)


class Distribution(TrackedModule):
    """A batch of scalar distributions. What one cannot compute raises `NotImplementedError`."""

    dtype: tf.DType
    batch_shape: tf.TensorShape
    event_shape = tf.TensorShape([])
    validate_args = False
    allow_nan_stats = True
    _weights_of_lost_tables: bytes | None = None
    """As `load_checkpoint` left them, if it had no entropy model for this prior's saved tables."""

    def batch_shape_tensor(self) -> tf.Tensor:
        """`batch_shape` as a vector."""
        return tf.constant(self.batch_shape.as_list(), tf.int32)

    def event_shape_tensor(self) -> tf.Tensor:
        """`event_shape` as a vector."""
        return tf.constant(self.event_shape.as_list(), tf.int32)

    def log_prob(self, value: TensorLike) -> tf.Tensor:
        """The natural log of the density at `value`, which broadcasts with the batch."""
        raise self._lacks("density")

    def prob(self, value: TensorLike) -> tf.Tensor:
        """The density at `value`."""
        return tf.exp(self.log_prob(value))

    def log_cdf(self, value: TensorLike) -> tf.Tensor:
        """The log of the mass below `value`."""
        raise self._lacks("distribution function")

    def cdf(self, value: TensorLike) -> tf.Tensor:
        """The mass below `value`."""
        return tf.exp(self.log_cdf(value))

    def log_survival_function(self, value: TensorLike) -> tf.Tensor:
        """The log of the mass above `value`."""
        raise self._lacks("survival function")

    def survival_function(self, value: TensorLike) -> tf.Tensor:
        """The mass above `value`."""
        return tf.exp(self.log_survival_function(value))

    def quantile(self, value: TensorLike) -> tf.Tensor:
        """The inverse of `cdf`."""
        raise self._lacks("quantile")

    def mode(self) -> tf.Tensor:
        """Where the density is greatest."""
        raise self._lacks("mode")

    def mean(self) -> tf.Tensor:
        """In the shape of the batch."""
        raise self._lacks("mean")

    def sample(self, sample_shape: TensorLike = (), seed: Any = None) -> tf.Tensor:
        """Random values, of shape `sample_shape + batch_shape`."""
        raise self._lacks("samples")

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {what}")

    def _learned(self) -> list[Any]:
        return learned_in([value for _, value in sorted(vars(self).items())])

    def _weight_bytes(self) -> bytes:
        with tf.init_scope():
            return b"".join(each.numpy().tobytes() for each in self._learned())

    def _floats(self, value: TensorLike) -> tf.Tensor:
        return cast_to(as_keras_reads(value), self.dtype)


def uniform(shape: tf.Tensor, dtype: tf.DType, seed: Any, draw: int) -> tf.Tensor:
    """From -1/2 to 1/2. `seed` is None, an integer or a pair, and each `draw` is independent."""
    if not is_stateful(seed):
        return tf.random.stateless_uniform(shape, tf.random.fold_in(seed, draw), -0.5, 0.5, dtype)
    return tf.random.uniform(shape, -0.5, 0.5, dtype, None if seed is None else seed + draw * 2**20)


def is_stateful(seed: Any) -> bool:
    """Whether `seed` is for TensorFlow's generators that keep a state."""
    return seed is None or isinstance(seed, int | np.integer)


def scalar_prior(prior: Prior, name: str) -> Prior:
    """`prior`, if it can be one."""
    missing = [each for each in ("dtype", "batch_shape") if not hasattr(prior, each)]
    if missing:
        raise TypeError(
            f"{name} must be a distribution, but {type(prior).__name__} has no {missing}"
        )
    if len(getattr(prior, "event_shape", ())):
        raise ValueError(f"{name} must be scalar, but has the event shape {prior.event_shape}")
    return prior


def call(distribution: Prior, method: str, *arguments: Any) -> tf.Tensor:
    """A method that is missing counts as not implemented."""
    if not hasattr(distribution, method):
        raise NotImplementedError(f"{type(distribution).__name__} has no {method}")
    return getattr(distribution, method)(*arguments)


def first_implemented(*ways: Callable[[], Any]) -> Any:
    """The result of the first that does not raise `NotImplementedError`."""
    lacking = []
    for way in ways:
        try:
            return way()
        except NotImplementedError as error:
            lacking.append(str(error))
    raise NotImplementedError("; ".join(lacking))


def bisect(
    is_below: Callable[[tf.Tensor], tf.Tensor], shape: TensorLike, dtype: tf.DType, steps: int
) -> tf.Tensor:
    """The points, within the range of int32, at which `is_below` turns false."""

    def halve(t: tf.Tensor, step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        moved = tf.where(is_below(tf.sinh(t)), t + step, t - step)
        return tf.ensure_shape(moved, t.shape), step / 2

    start = tf.zeros(shape, dtype), tf.constant(_SEARCH_REACH / 2, dtype)
    t, _ = tf.while_loop(lambda *_: True, halve, start, maximum_iterations=steps)
    return tf.sinh(tf.stop_gradient(t))


def estimate_tails(
    func: Callable[[tf.Tensor], tf.Tensor], target: TensorLike, shape: TensorLike, dtype: Any
) -> tf.Tensor:
    """The `x` of this shape and dtype where `func(x)` is `target`, found by bisection.

    `func` works on each element alone, and either rises or falls.
    """
    dtype = tf.as_dtype(dtype)
    target, zeros = cast_to(target, dtype), tf.zeros(shape, dtype)
    # Comparisons pass over NaN, which a function may give outside its domain.
    probes = tf.stack([func(zeros + x) for x in (-(2.0**15), -1, 0.5, 1, 2.0**15)])
    falls = tf.reduce_any(probes[1:] < probes[:-1], 0)

    def is_below(x: tf.Tensor) -> tf.Tensor:
        y = func(x)
        return tf.where(tf.math.is_nan(y), x <= 0, tf.where(falls, y > target, y < target))

    return bisect(is_below, shape, dtype, 8 * dtype.size)


def quantization_offset(distribution: Prior) -> tf.Tensor:
    """From -1/2 to 1/2: how far from an integer the mode lies, or else the median or the mean.

    A method `_quantization_offset` of the distribution goes first. There is no gradient.
    """
    centre = first_implemented(
        lambda: call(distribution, "_quantization_offset"),
        lambda: call(distribution, "mode"),
        lambda: call(distribution, "quantile", 0.5),
        lambda: call(distribution, "mean"),
        lambda: tf.zeros([], distribution.dtype),
    )
    return tf.stop_gradient(centre - tf.round(centre))


def lower_tail(distribution: Prior, tail_mass: float) -> tf.Tensor:
    """The point with `tail_mass / 2` below it, by `_lower_tail`, `quantile` or `log_cdf`."""
    return _tail(distribution, tail_mass, "_lower_tail", tail_mass / 2, "log_cdf")


def upper_tail(distribution: Prior, tail_mass: float) -> tf.Tensor:
    """The mirror image of `lower_tail`, by `_upper_tail`, `quantile` or `log_survival_function`."""
    return _tail(distribution, tail_mass, "_upper_tail", 1 - tail_mass / 2, "log_survival_function")


def _tail(prior: Prior, tail_mass: float, own: str, level: float, log_mass: str) -> tf.Tensor:
    def search() -> tf.Tensor:
        target = tf.math.log(cast_to(tail_mass / 2, prior.dtype))
        known = tf.TensorShape(prior.batch_shape)
        shape = known if known.is_fully_defined() else prior.batch_shape_tensor()
        return estimate_tails(lambda x: call(prior, log_mass, x), target, shape, prior.dtype)

    ways = lambda: call(prior, own, tail_mass), lambda: call(prior, "quantile", level), search
    return tf.stop_gradient(first_implemented(*ways))
