"""The log of a distribution's mass on a unit bin, for training.

Each function works in the log domain and never subtracts nearly equal masses, so values and
gradients stay finite and useful far out in the tails and at very wide scales. No stored bit depends
on them.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from keras import ops

from tf_entropy._base._bounds import broadcast_together
from tf_entropy._base._private import call_unchecked

# Nothing farther can be coded, and the cap keeps squares finite in float32.
_FARTHEST = 2.0**31

# Up to this many scales from the mean, and in bins this many scales wide, a difference of Gaussian
# tails neither underflows nor cancels in float32.
_LAST_PLAIN_START = 12.0
_LEAST_PLAIN_WIDTH = 1 / 8

# Over less than this share of its distance from 0, a float32 log CDF changes by mostly rounding.
_NARROWEST_SHARE = 2.0**-10
# The least fall of a log CDF that counts. A flat stretch must not cost infinitely many bits.
_LEAST_DROP = 1e-9
# About the log of the least float32, which stands for that of a tail that underflows.
_LOG_OF_NO_TAIL = -88.0

# A least-squares fit, highest power first, that makes `_log_scaled_normal_tail` good to 4e-7.
_NORMAL_TAIL_FIT = (
    -6.7054059e-04,
    -3.47210357e-05,
    4.44424338e-03,
    1.64905228e-03,
    -2.16194282e-02,
    -2.8180132e-02,
    1.15026128e-01,
    7.41447956e-01,
    -1.50520995,
)


def as_one_call(formula: tuple[Any, ...], *tensors: tf.Tensor) -> tf.Tensor:
    """`formula[0](*formula[1:], *tensors)`, for a function that reads nothing but its arguments.

    The tensors have one dtype. In eager mode it runs as a graph that takes any shapes, since
    starting its many ops one by one costs far more than their work on a small input.
    """
    if not tf.executing_eagerly():
        return formula[0](*formula[1:], *tensors)
    return call_unchecked(_traced(formula, len(tensors), tensors[0].dtype), tensors)


@functools.lru_cache(32)
def _traced(formula: tuple[Any, ...], count: int, dtype: tf.DType) -> Any:
    specs = [tf.TensorSpec(None, dtype)] * count
    function = tf.function(functools.partial(formula[0], *formula[1:]), autograph=False)
    return function.get_concrete_function(*specs)


def gaussian_log_mass(x: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    """Log of a zero-mean Gaussian's mass between `x - 1/2` and `x + 1/2`."""
    if x.dtype.size < 4:
        wide = gaussian_log_mass(tf.cast(x, tf.float32), tf.cast(scale, tf.float32))
        return tf.cast(wide, x.dtype)
    return _gaussian_log_mass(*broadcast_together(x, scale))


@tf.custom_gradient
def _gaussian_log_mass(x: tf.Tensor, scale: tf.Tensor) -> tuple[tf.Tensor, Callable[..., object]]:
    """Its gradient is written out, in far fewer ops than TensorFlow would derive."""
    # Lengths are in units of sqrt(2) scales, where the density is exp(-t**2) / sqrt(pi).
    distance, width = tf.minimum(tf.abs(x), _FARTHEST), math.sqrt(0.5) / scale
    near = (distance - 0.5) * width
    far, square = near + width, tf.square(near)
    plain = (near < _LAST_PLAIN_START * math.sqrt(0.5)) & (scale < 1 / _LEAST_PLAIN_WIDTH)
    # Elsewhere the density at near + u counts as exp(-square - 2 * rate * u). The rate follows its
    # limits in narrow bins and far out, and a fit between them that keeps the mass good to 1e-5.
    start = tf.nn.relu(near)
    slope = start * width
    narrowness = tf.exp((-0.1052 * slope - 0.4809) * slope)
    rate = near + 0.5 / (start + 0.1055 + (math.sqrt(4.5) * scale - 0.1055) * narrowness)
    fall = tf.minimum(rate * width * -2, 1) + 1e-30  # Neither 0 nor, where it is unused, too large.
    mean_height = tf.math.expm1(fall) / fall
    # Twice the mass, times exp(taken_out).
    twice = tf.where(
        plain,
        tf.math.erfc(near) - tf.math.erfc(far),
        mean_height * width * (2 / math.sqrt(math.pi)),
    )
    taken_out = tf.where(plain, tf.zeros([], x.dtype), square)

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # The density at the near end over the mass, and its relative change across the bin.
        ratio = tf.exp(taken_out - square) / twice * width * (2 / math.sqrt(math.pi))
        ratio *= tf.convert_to_tensor(upstream)
        change = tf.math.expm1((near + far) * -width)
        return ratio * change * tf.sign(x), ratio * (far * change + width) * -math.sqrt(2)

    return tf.math.log(0.5 * twice) - taken_out, gradient


def laplace_log_mass(x: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    """Log of a zero-mean Laplace distribution's mass between `x - 1/2` and `x + 1/2`."""
    central, inner, outer = _split_at_centre(x)
    width = 1 / scale
    central_mass = -(ops.expm1((inner - 0.5) * width) + ops.expm1(-(inner + 0.5) * width)) / 2
    outer_log_mass = (0.5 - outer) * width + (_log_one_minus_exp(width) - math.log(2))
    return ops.where(central, ops.log(central_mass), outer_log_mass)


def logistic_log_mass(x: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    """Log of a zero-mean logistic distribution's mass between `x - 1/2` and `x + 1/2`."""
    width = 1 / scale
    return sigmoid_log_mass((within_reach(x) - 0.5) * width, width)


LOG_MASSES = {
    "gaussian": gaussian_log_mass,
    "laplace": laplace_log_mass,
    "logistic": logistic_log_mass,
}


def gaussian_log_cdf(x: tf.Tensor) -> tf.Tensor:
    """Log of the standard normal distribution function, for x <= 0."""
    return _log_scaled_normal_tail(-x) - ops.square(x) / 2


def _gaussian_whole_log_cdf(x: tf.Tensor) -> tf.Tensor:
    left = x < 0
    log_tail = gaussian_log_cdf(ops.where(left, x, -x))
    return ops.where(left, log_tail, ops.log1p(-ops.exp(log_tail)))


LOG_CDFS = {"gaussian": _gaussian_whole_log_cdf, "logistic": tf.math.log_sigmoid}
"""For any x."""


def symmetric_log_mass(
    log_cdf: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor, scale: tf.Tensor
) -> tf.Tensor:
    """Log of the mass between `x - 1/2` and `x + 1/2`, from the left half of any log CDF.

    A bin too narrow for a difference of `log_cdf` is measured wider, and the result scaled back.
    """
    central, inner, outer = _split_at_centre(x)
    width = 1 / scale
    start = (outer - 0.5) * width
    measured = ops.maximum(width, _NARROWEST_SHARE * (1 + start))
    # A central bin is what two tails leave. Any other is the difference of two.
    near = ops.where(central, (0.5 - inner) * measured, start)
    ends = tf.stack([near, ops.where(central, (0.5 + inner) * measured, start + measured)])
    # Where the tail is zero its gradient is NaN, even if unused, so such ends are moved in.
    no_tail = tf.math.is_inf(log_cdf(-tf.stop_gradient(ends)))
    log_tails = log_cdf(-ops.where(no_tail, _NARROWEST_SHARE, ends))
    log_tails = ops.where(no_tail, _LOG_OF_NO_TAIL - ends, log_tails)
    near_tail, far_tail = tf.unstack(log_tails, 2)

    narrowing = width / measured
    central_mass = ops.maximum(-ops.expm1(near_tail) - ops.exp(far_tail), _LEAST_DROP) * narrowing
    drop = ops.maximum(near_tail - far_tail, _LEAST_DROP) * narrowing
    return ops.where(central, ops.log(central_mass), near_tail + _log_one_minus_exp(drop))


def sigmoid_log_mass(start: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    """`log(sigmoid(start + width) - sigmoid(start))`, for a positive width."""
    return _log_one_minus_exp(width) - ops.softplus(start) - ops.softplus(-start - width)


def within_reach(x: tf.Tensor) -> tf.Tensor:
    """`x`, cut to the range that can be coded."""
    return ops.clip(x, -_FARTHEST, _FARTHEST)


def _split_at_centre(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Whether the bin holds the mean, and a distance that is safe for the formula of each case."""
    distance = ops.abs(within_reach(x))
    central = distance < 0.5
    half = ops.cast(0.5, x.dtype)
    return central, ops.where(central, distance, half), ops.where(central, half, distance)


def _log_one_minus_exp(x: tf.Tensor) -> tf.Tensor:
    return ops.log(-ops.expm1(-x))


def _log_scaled_normal_tail(x: tf.Tensor) -> tf.Tensor:
    """`log(P(Z > x)) + x**2 / 2`, for a standard normal Z and x >= 0."""
    stretch = 1 + 0.3 * x
    argument = 2 / stretch - 1
    fit = _NORMAL_TAIL_FIT[0]
    for coefficient in _NORMAL_TAIL_FIT[1:]:
        fit = fit * argument + coefficient
    return fit - ops.log(stretch)
