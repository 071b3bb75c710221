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

    @tf.custom_gradient
    def clamped(x: tf.Tensor) -> tuple[tf.Tensor, Callable[..., object]]:
        inside = tf.minimum(tf.maximum(x, low), high)

        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            upstream = tf.convert_to_tensor(upstream)
            leads_out = tf.sign(x - inside) * upstream < 0
            return tf.where(leads_out, tf.zeros([], upstream.dtype), upstream)

        return inside, gradient

    return clamped(x)


def broadcast_together(a: tf.Tensor, b: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """For the inputs of a custom gradient: it leaves the sums over broadcast axes to TensorFlow."""
    if a.shape.is_fully_defined() and a.shape == b.shape:
        return a, b
    known = tf.broadcast_static_shape(a.shape, b.shape)
    shape = tf.broadcast_dynamic_shape(tf.shape(a, tf.int64), tf.shape(b, tf.int64))
    a, b = tf.broadcast_to(a, shape), tf.broadcast_to(b, shape)
    a.set_shape(known)
    b.set_shape(known)
    return a, b


def _is_symbolic(*values: TensorLike) -> bool:
    return any(map(keras.backend.is_keras_tensor, values))


def _lower_bound(x: TensorLike, bound: TensorLike) -> tf.Tensor:
    x = as_exact_floats(x, "x")
    if is_plain_python(bound):
        bound = tf.constant(bound, tf.float64)
    bound = tf.cast(as_floats(bound, "bound"), x.dtype)
    return _maximum(*broadcast_together(x, bound))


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
