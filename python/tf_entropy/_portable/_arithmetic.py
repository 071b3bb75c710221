"""Wrappers of the portable ops. Rules may apply no other arithmetic to floats."""

from collections.abc import Callable
from typing import TypeAlias

import tensorflow as tf

from tf_entropy._base._loader import ops

Operand: TypeAlias = tf.Tensor | float
"""A number takes the type of the tensors beside it."""

REAL_TYPES = {tf.float16, tf.bfloat16, tf.float32, tf.float64}

SELU_SCALE = 1.0507009873554805
SELU_SCALE_TIMES_ALPHA = 1.7580993408473768

for _name in ("Cast", "Compare", "Conv", "Einsum", "Map", "Reduce", "Resample", "Scan", "Softmax"):
    tf.no_gradient(f"TfEntropy>Portable{_name}")


class NotPortable(Exception):
    """Says why an op is refused."""


def _tensors(*operands: Operand) -> list[tf.Tensor]:
    dtype = next(each.dtype for each in operands if isinstance(each, tf.Tensor))
    return [tf.convert_to_tensor(each, dtype) for each in operands]


def elementwise(function: str) -> Callable[..., tf.Tensor]:
    """One of the functions that kernels/portable/loops_impl.h names."""
    return lambda *inputs: ops.tf_entropy_portable_map(_tensors(*inputs), function=function)


def _comparison(function: str) -> Callable[[Operand, Operand], tf.Tensor]:
    return lambda a, b: ops.tf_entropy_portable_compare(*_tensors(a, b), function=function)


add, subtract, multiply, divide = map(elementwise, ("add", "subtract", "multiply", "divide"))
maximum, minimum, absolute, floor = map(elementwise, ("maximum", "minimum", "abs", "floor"))
less, less_equal, equal = map(_comparison, ("less", "less_equal", "equal"))


def where(condition: tf.Tensor, a: Operand, b: Operand) -> tf.Tensor:
    return tf.where(condition, *_tensors(a, b))


def cast(x: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return x if x.dtype == dtype else ops.tf_entropy_portable_cast(x, dtype=dtype)


def widened(x: tf.Tensor) -> tf.Tensor:
    """The ops compute in float32 or float64 alone."""
    return cast(x, tf.float32) if x.dtype in (tf.float16, tf.bfloat16) else x


def einsum(equation: str, a: Operand, b: Operand) -> tf.Tensor:
    return ops.tf_entropy_portable_einsum(*_tensors(a, b), equation=equation)


def reduce(function: str, x: tf.Tensor, axes: tf.Tensor, *, keep_dims: bool) -> tf.Tensor:
    return ops.tf_entropy_portable_reduce(x, axes, function=function, keep_dims=keep_dims)


def resample(
    function: str, x: tf.Tensor, axis: int, picks: tf.Tensor, factors: tf.Tensor | None = None
) -> tf.Tensor:
    """One of the functions that kernels/portable/resample.h names."""
    factors = tf.zeros([0], x.dtype) if factors is None else factors
    return ops.tf_entropy_portable_resample(x, picks, factors, function=function, axis=axis)


def scan(
    function: str, x: tf.Tensor, axis: tf.Tensor, *, exclusive: bool, reverse: bool
) -> tf.Tensor:
    return ops.tf_entropy_portable_scan(
        x, axis, function=function, exclusive=exclusive, reverse=reverse
    )


def softmax(log: bool, logits: tf.Tensor) -> tf.Tensor:
    return ops.tf_entropy_portable_softmax(logits, log=log)
