"""Rows of evenly spaced values."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_entropy._base._convert import (
    TensorLike,
    as_exact_floats,
    as_integers,
    as_tensor,
    has_python_floats,
    is_plain_python,
    refuse_rounded_integers,
)
from tf_entropy._base._loader import ops

__all__ = ["ragged_range"]

_FLOATS = (tf.float16, tf.bfloat16, tf.float32, tf.float64)
_INTEGERS = (tf.int8, tf.uint8, tf.int16, tf.uint16, tf.int32, tf.int64)


def ragged_range(
    starts: TensorLike,
    limits: TensorLike | None = None,
    deltas: TensorLike = 1,
    dtype: tf.DType | None = None,
    name: str | None = None,
    row_splits_dtype: tf.DType = tf.int64,
) -> tf.RaggedTensor:
    """Rows of evenly spaced values: `tf.ragged.range`, with a gradient and without float drift.

    Value `i` of a row is `start + i * delta`, computed wide and rounded once. The row ends before
    the first value that reaches its limit. Each input is a scalar or a vector: scalars broadcast,
    vectors must agree in length, and three scalars make one row.

    Args:
        starts: Each row's first value. If `limits` is None, these are the limits and rows start
            at 0.
        limits: Where each row ends. Its gradient is zero.
        deltas: Each row's step, which may be negative or infinite but not zero.
        dtype: Of the values: a float type, a signed integer type, uint8 or uint16. By default it
            is the widest among the tensors and arrays, and Python numbers are converted straight
            to it. Python numbers alone give int32, int64 or float32.
        name: A name for the op.
        row_splits_dtype: int64 or int32.

    Returns:
        A ragged tensor of shape `[rows, None]`.
    """
    inputs = {"starts": starts, "limits": limits, "deltas": deltas}
    if limits is None:
        inputs.update(starts=0, limits=starts)
    row_splits_dtype = _one_of(row_splits_dtype, (tf.int32, tf.int64), "row_splits_dtype")
    with tf.name_scope(name or "RaggedRange"):
        arguments = [_Argument(value, key) for key, value in inputs.items()]
        value_dtype = _one_of(
            _common_dtype(arguments) if dtype is None else dtype, _INTEGERS + _FLOATS, "dtype"
        )
        tensors = [argument.convert(value_dtype, asked=dtype is not None) for argument in arguments]
        row_splits, values = ops.tf_entropy_ragged_range(*tensors, Tsplits=row_splits_dtype)
        return tf.RaggedTensor.from_row_splits(values, row_splits, validate=False)


def _one_of(dtype: Any, allowed: tuple[tf.DType, ...], name: str) -> tf.DType:
    dtype = tf.as_dtype(dtype)
    if dtype not in allowed:
        names = ", ".join(each.name for each in allowed)
        raise TypeError(f"{name} must be one of {names}, not {dtype.name}")
    return dtype


class _Argument:
    """An input, which keeps its Python numbers unrounded until the values' dtype is known."""

    def __init__(self, value: TensorLike, name: str) -> None:
        self.value, self.name = value, name
        self.plain = is_plain_python(value)
        # A Python float asks for no more than float32, but may lie beyond its range.
        floats = has_python_floats(value)
        self.tensor = as_tensor(np.array(value, np.float64) if floats else value, name)
        if self.plain and self.tensor.shape.num_elements() == 0:
            self.tensor = as_integers(value, name)
        self.dtype = tf.float32 if floats else self.tensor.dtype
        if not (self.dtype.is_integer or self.dtype.is_floating):
            raise TypeError(f"{name} must hold real numbers, not {self.dtype.name}")

    def convert(self, dtype: tf.DType, asked: bool) -> tf.Tensor:
        """Rounds an integer to a float only if the caller `asked` for that dtype."""
        if dtype.is_integer:
            return as_integers(self.tensor, self.name, dtype)
        if not self.plain:
            if asked:
                return tf.cast(self.tensor, dtype)
            return as_exact_floats(self.tensor, self.name, dtype)
        if not asked:
            refuse_rounded_integers(self.value, dtype, self.name)
        with np.errstate(over="ignore"):
            return tf.constant(np.array(self.value, np.float64).astype(dtype.as_numpy_dtype))


def _common_dtype(arguments: list[_Argument]) -> tf.DType:
    # A Python integer beyond int32 widens the result, as it does in tf.ragged.range.
    typed = {each.dtype for each in arguments if not each.plain or each.dtype == tf.int64}
    floats = {dtype for dtype in typed if dtype.is_floating}
    if len(floats) == 1:
        return floats.pop()
    if any(each.dtype.is_floating for each in arguments):
        return tf.float64 if tf.float64 in floats else tf.float32
    if tf.uint32 in typed or tf.uint64 in typed:
        return tf.int64
    return tf.as_dtype(np.result_type(*(each.as_numpy_dtype for each in typed or [tf.int32])))


@tf.RegisterGradient("TfEntropy>RaggedRange")
def _gradient(op: tf.Operation, _: Any, values_gradient: tf.Tensor) -> list[tf.Tensor | None]:
    starts, limits, deltas = op.inputs
    if not starts.dtype.is_floating:
        return [None, None, None]
    splits = tf.cast(op.outputs[0], tf.int64)
    places = tf.range(splits[-1])
    rows = tf.searchsorted(splits[1:], places, side="right", out_type=tf.int64)
    steps = places - tf.gather(splits, rows)
    # Sums over long rows would drift or overflow in the values' own type.
    gradient = tf.cast(tf.convert_to_tensor(values_gradient), tf.float64)

    def sum_like(terms: tf.Tensor, source: tf.Tensor) -> tf.Tensor:
        # A scalar is one segment, which takes every row's terms.
        segments = rows * tf.cast(tf.rank(source), tf.int64)
        sums = tf.math.unsorted_segment_sum(terms, segments, tf.size(source, tf.int64))
        return tf.reshape(tf.cast(sums, source.dtype), tf.shape(source))

    return [
        sum_like(gradient, starts),
        tf.zeros_like(limits),
        sum_like(gradient * tf.cast(steps, tf.float64), deltas),
    ]
