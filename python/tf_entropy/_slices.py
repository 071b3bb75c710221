"""NumPy-style reads and updates of slices."""

from typing import Any

import tensorflow as tf

from tf_entropy._compressed import CompressedTensor, stream_arguments, with_data
from tf_entropy._convert import TensorLike, as_tensor
from tf_entropy._keys import MASKS, Key, key_arguments
from tf_entropy._loader import ops
from tf_entropy._values import as_value

__all__ = ["at"]


class _Slice:
    """`te.at(x)[key]` for a tensor."""

    def __init__(self, x: tf.Tensor, key: Key) -> None:
        self._x = x
        self._key = key_arguments(key, x.shape)

    def get(self) -> tf.Tensor:
        """`x[key]`."""
        return ops.tf_entropy_slice_get(self._x, **self._key)

    def set(self, value: TensorLike) -> tf.Tensor:
        """`x` as it would be after `x[key] = value`."""
        return ops.tf_entropy_slice_set(self._x, value=as_value(value, self._x.dtype), **self._key)

    def add(self, value: TensorLike) -> tf.Tensor:
        """`x` as it would be after `x[key] += value`."""
        return ops.tf_entropy_slice_add(self._x, value=as_value(value, self._x.dtype), **self._key)


class _CompressedSlice:
    """`te.at(packed)[key]`."""

    def __init__(self, packed: CompressedTensor, key: Key) -> None:
        self._packed = packed
        self._arguments = key_arguments(key, packed.shape) | stream_arguments(packed)

    def get(self) -> tf.Tensor:
        """`packed[key]`."""
        return ops.tf_entropy_compressed_get(dtype=self._packed.dtype, **self._arguments)

    def set(self, value: TensorLike) -> CompressedTensor:
        """`packed` as it would be after `packed[key] = value`."""
        return self._updated(ops.tf_entropy_compressed_set, value)

    def add(self, value: TensorLike) -> CompressedTensor:
        """`packed` as it would be after `packed[key] += value`."""
        return self._updated(ops.tf_entropy_compressed_add, value)

    def _updated(self, op: Any, value: TensorLike) -> CompressedTensor:
        data = op(value=as_value(value, self._packed.dtype), **self._arguments)
        return with_data(self._packed, data)


class _Indexer:
    """`te.at(x)`, waiting for its key."""

    # Without this, Python would iterate by indexing, for ever where the shape is unknown.
    __iter__ = None

    def __init__(self, x: tf.Tensor | CompressedTensor) -> None:
        self._x = x

    def __getitem__(self, key: Key) -> _Slice | _CompressedSlice:
        if isinstance(self._x, CompressedTensor):
            return _CompressedSlice(self._x, key)
        return _Slice(self._x, key)


def at(x: TensorLike) -> _Indexer:
    """Reads or updates a slice of `x`: `te.at(x)[key].get()`, `.set(value)` or `.add(value)`.

    A key is what NumPy's basic indexing takes: integers, slices of any step, `...` and `None`.
    Scalar tensors may stand for integers and bounds. `value` broadcasts to the slice.

    `set` and `add` return the updated tensor and leave `x` as it is. Where nothing else needs `x`,
    as in a `tf.while_loop`, they reuse its memory and cost only the slice. Gradients flow to `x`
    and to `value`.

    Args:
        x: A tensor of any rank and of any numeric type or bool, or a `CompressedTensor`. Updating
            a `CompressedTensor` recodes the chunks that the key touches, and returns another.

    Raises:
        IndexError: An integer is known to be out of range, or the key has too many indexes.
        TypeError: The key holds anything else, or `value` has a type that `x` cannot hold.
    """
    if isinstance(x, CompressedTensor):
        return _Indexer(x)
    x = as_tensor(x, "x")
    if not (x.dtype.is_bool or x.dtype.is_integer or x.dtype.is_floating or x.dtype.is_complex):
        raise TypeError(f"x must hold numbers or bools, not {x.dtype.name}")
    return _Indexer(x)


def _key_of(op: tf.Operation) -> dict[str, Any]:
    bounds = dict(zip(("begin", "end", "strides"), op.inputs[1:4], strict=True))
    return bounds | {mask: op.get_attr(mask) for mask in MASKS}


def _value_gradient(op: tf.Operation, gradient: tf.Tensor) -> tf.Tensor:
    """The slice of `gradient`, summed over the axes along which the value was repeated."""
    part = ops.tf_entropy_slice_get(gradient, **_key_of(op))
    value = op.inputs[4]
    if value.shape.is_fully_defined() and value.shape == part.shape:
        return part
    shape = tf.shape(value, tf.int64)
    part_shape = tf.shape(part, tf.int64)
    # Leading axes of 1 that only the value has are not there to be summed.
    surplus = tf.maximum(tf.size(shape) - tf.size(part_shape), 0)
    _, repeated = tf.raw_ops.BroadcastGradientArgs(s0=part_shape, s1=shape[surplus:])
    # With int64 axes, the sum would have no gradient of its own.
    return tf.reshape(tf.reduce_sum(part, tf.cast(repeated, tf.int32)), shape)


@tf.RegisterGradient("TfEntropy>SliceGet")
def _get_gradient(op: tf.Operation, gradient: tf.Tensor) -> list[tf.Tensor | None]:
    zeros = tf.zeros_like(op.inputs[0])
    return [ops.tf_entropy_slice_set(zeros, value=gradient, **_key_of(op)), None, None, None]


@tf.RegisterGradient("TfEntropy>SliceSet")
def _set_gradient(op: tf.Operation, gradient: tf.Tensor) -> list[tf.Tensor | None]:
    outside = ops.tf_entropy_slice_set(gradient, value=tf.zeros([], gradient.dtype), **_key_of(op))
    return [outside, None, None, None, _value_gradient(op, gradient)]


@tf.RegisterGradient("TfEntropy>SliceAdd")
def _add_gradient(op: tf.Operation, gradient: tf.Tensor) -> list[tf.Tensor | None]:
    return [gradient, None, None, None, _value_gradient(op, gradient)]
