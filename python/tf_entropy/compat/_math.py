"""Bounds and roundings whose gradients suit training."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_entropy._base import _bounds
from tf_entropy._base._convert import TensorLike, as_exact_floats, as_tensor, cast_to, one_of


def lower_bound(
    inputs: TensorLike,
    bound: TensorLike,
    gradient: str = "identity_if_towards",
    name: str = "lower_bound",
) -> tf.Tensor:
    """`maximum(inputs, bound)`. `bound` gets no gradient.

    Args:
        inputs: The values.
        bound: Broadcasts with them.
        gradient: What a value below the bound gets. `"identity_if_towards"`: the gradient, if a
            descent step would raise the value. `"identity"`: the gradient. `"disconnected"`: none.
        name: A name scope for the ops.
    """
    one_of(gradient, "gradient", "identity_if_towards", "identity", "disconnected")
    with tf.name_scope(name):
        x = as_tensor(inputs, "inputs")
        bound = tf.stop_gradient(cast_to(bound, x.dtype) if x.dtype.is_floating else bound)
        if gradient == "disconnected" or not x.dtype.is_floating:
            return tf.maximum(x, bound)
        if gradient == "identity":
            return tf.grad_pass_through(lambda x: tf.maximum(x, bound))(x + tf.zeros_like(bound))
        return _bounds.lower_bound(x, bound)


def upper_bound(
    inputs: TensorLike,
    bound: TensorLike,
    gradient: str = "identity_if_towards",
    name: str = "upper_bound",
) -> tf.Tensor:
    """`minimum(inputs, bound)`, the mirror image of `lower_bound`."""
    x = as_tensor(inputs, "inputs")
    if x.dtype.is_floating:
        return -lower_bound(-x, -cast_to(bound, x.dtype), gradient, name)
    return tf.minimum(x, bound, name)


def round_st(inputs: TensorLike, offset: TensorLike | None = None) -> tf.Tensor:
    """`round(inputs - offset) + offset`, with the gradient of `inputs` itself."""
    x = as_exact_floats(inputs, "inputs")
    shift = None if offset is None else cast_to(offset, x.dtype)
    rounded = tf.round(x) if shift is None else tf.round(x - shift) + shift
    return tf.stop_gradient(rounded) + zero_with_gradient(x)


def zero_with_gradient(x: tf.Tensor) -> tf.Tensor:
    """Zeros, whose gradient goes to `x` where that is finite."""
    finite = tf.where(tf.math.is_finite(x), x, tf.zeros([], x.dtype))
    return finite - tf.stop_gradient(finite)


def perturb_and_apply(
    f: Callable[..., tf.Tensor],
    x: TensorLike,
    *args: Any,
    u: TensorLike | None = None,
    x_plus_u: TensorLike | None = None,
    expected_grads: bool = True,
) -> tuple[tf.Tensor, tf.Tensor]:
    """`f(x + u, *args)` and `x + u`, for a function that works on each element alone.

    Args:
        f: The function.
        x: Floats.
        *args: Its other arguments.
        u: The noise. By default it is drawn uniformly from -1/2 to 1/2.
        x_plus_u: The sum, in place of `u`.
        expected_grads: Gives `x` the gradient of `f` averaged over such noise.
    """
    if u is not None and x_plus_u is not None:
        raise ValueError("give u or x_plus_u, not both")
    x = as_exact_floats(x, "x")
    if x_plus_u is None:
        x_plus_u = x + (tf.random.uniform(tf.shape(x), -0.5, 0.5, x.dtype) if u is None else u)
    if not expected_grads:
        return f(x_plus_u, *args), x_plus_u
    # Averaged over the noise, the derivative is the difference between the ends of the bin.
    slope = tf.stop_gradient(f(x + 0.5, *args) - f(x - 0.5, *args))
    slope = tf.where(tf.math.is_finite(slope), slope, tf.zeros([], slope.dtype))
    y = f(tf.stop_gradient(x_plus_u), *args)
    return y + slope * zero_with_gradient(tf.cast(x, y.dtype)), x_plus_u


def soft_round(x: TensorLike, alpha: TensorLike, eps: float = 1e-3) -> tf.Tensor:
    """A smooth `round` (Agustsson and Theis 2020), which sharpens as `alpha` grows.

    For an `alpha` below `eps` it is the identity.
    """
    x = as_exact_floats(x, "x")
    alpha = cast_to(alpha, x.dtype)
    sharpness, middle = tf.maximum(alpha, eps), tf.floor(x) + 0.5
    rounded = middle + tf.tanh(sharpness * (x - middle)) / (2 * tf.tanh(sharpness / 2))
    return tf.where(alpha < eps, x, rounded)


def soft_round_inverse(y: TensorLike, alpha: TensorLike, eps: float = 1e-3) -> tf.Tensor:
    """The inverse of `soft_round`."""
    y = as_exact_floats(y, "y")
    alpha = cast_to(alpha, y.dtype)
    sharpness, middle = tf.maximum(alpha, eps), tf.floor(y) + 0.5
    height = (y - middle) * (2 * tf.tanh(sharpness / 2))
    # At an integer, a large alpha rounds the height to -1, where atanh has no finite gradient.
    inside = tf.abs(height) < 1
    offset = tf.atanh(tf.where(inside, height, tf.zeros([], y.dtype))) / sharpness
    offset = tf.where(inside, tf.clip_by_value(offset, -0.5, 0.5), tf.sign(height) / 2)
    return tf.where(alpha < eps, y, middle + offset)


def soft_round_conditional_mean(y: TensorLike, alpha: TensorLike) -> tf.Tensor:
    """The mean of the values whose `soft_round`, plus uniform noise, could be `y`."""
    return soft_round_inverse(as_exact_floats(y, "y") - 0.5, alpha) + 0.5
