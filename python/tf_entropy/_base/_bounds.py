"""Bounds whose gradients lead back into the allowed range."""

from collections.abc import Callable

import keras
import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_exact_floats, as_floats, is_plain_python

__all__ = ["lower_bound"]


def lower_bound(x: TensorLike, bound: TensorLike) -> tf.Tensor:
    """`maximum(x, bound)`, with a gradient that lets `x` climb back over the bound.

    With `tf.maximum`, a value that falls below the bound gets no gradient and stays there. Here it
    gets the gradient whenever a descent step would raise it. `bound` gets the usual gradient.

    Args:
        x: Floats, or a symbolic Keras tensor.
        bound: Floats that broadcast with `x`. They are cast to its dtype.
    """
    return _LowerBound()(x, bound) if _is_symbolic(x, bound) else _lower_bound(x, bound)


def clamp(x: tf.Tensor, low: float, high: float) -> tf.Tensor:
    """`x` held between two bounds, each with the gradient of `lower_bound`."""
    return -_lower_bound(-_lower_bound(x, low), -high)


def _is_symbolic(*values: TensorLike) -> bool:
    return any(map(keras.backend.is_keras_tensor, values))


def _lower_bound(x: TensorLike, bound: TensorLike) -> tf.Tensor:
    x = as_exact_floats(x, "x")
    if is_plain_python(bound):
        bound = tf.constant(bound, tf.float64)
    bound = tf.cast(as_floats(bound, "bound"), x.dtype)
    # Broadcasting outside the custom gradient leaves the sums over broadcast axes to TensorFlow.
    shape = tf.broadcast_dynamic_shape(tf.shape(x, tf.int64), tf.shape(bound, tf.int64))
    bounded = _maximum(tf.broadcast_to(x, shape), tf.broadcast_to(bound, shape))
    bounded.set_shape(tf.broadcast_static_shape(x.shape, bound.shape))
    return bounded


@tf.custom_gradient
def _maximum(x: tf.Tensor, bound: tf.Tensor) -> tuple[tf.Tensor, Callable[..., object]]:
    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        upstream = tf.convert_to_tensor(upstream)
        zero = tf.zeros([], upstream.dtype)
        below = x < bound
        return tf.where(below & (upstream > 0), zero, upstream), tf.where(below, upstream, zero)

    return tf.maximum(x, bound), gradient


@keras.saving.register_keras_serializable(package="tf_entropy", name="LowerBound")
class _LowerBound(keras.Operation):
    """`lower_bound` as a node of a functional model."""

    def call(self, x: TensorLike, bound: TensorLike) -> tf.Tensor:
        return _lower_bound(x, bound)
