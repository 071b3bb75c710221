"""NumPy-style reads and updates of slices."""

from typing import Any

import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_tensor
from tf_entropy._base._loader import ops
from tf_entropy._base._private import tracing_for_xla
from tf_entropy._indexing._subscript import (
    MASKS,
    Subscript,
    entry_arguments,
    subscript_arguments,
    subscript_entries,
)
from tf_entropy._indexing._values import as_value
from tf_entropy._indexing._xla import XlaSlice
from tf_entropy._stream._compressed import CompressedTensor, stream_arguments, with_data

__all__ = ["at"]


def _apply(method: str, x: tf.Tensor, subscript: dict[str, Any], **value: tf.Tensor) -> tf.Tensor:
    """Runs the op for "get", "set" or "add". Subscripts with arrays have ops of their own."""
    family = "indexed" if "arrays" in subscript else "slice"
    return getattr(ops, f"tf_entropy_{family}_{method}")(x, **subscript, **value)


class _Slice:
    """`te.at(x)[subscript]` for a tensor."""

    def __init__(self, x: tf.Tensor, subscript: Subscript) -> None:
        self._x = x
        self._entries = subscript_entries(subscript, x.shape, arrays=True)

    def get(self) -> tf.Tensor:
        """`x[subscript]`."""
        return self._run("get")

    def set(self, value: TensorLike) -> tf.Tensor:
        """`x` as it would be after `x[subscript] = value`."""
        return self._run("set", value=as_value(value, self._x.dtype))

    def add(self, value: TensorLike) -> tf.Tensor:
        """`x` as it would be after `np.add.at(x, subscript, value)`."""
        return self._run("add", value=as_value(value, self._x.dtype))

    def _run(self, method: str, **value: tf.Tensor) -> tf.Tensor:
        if tracing_for_xla():
            return getattr(XlaSlice(self._x, self._entries), method)(**value)
        try:
            return _apply(method, self._x, entry_arguments(self._entries), **value)
        except tf.errors.InvalidArgumentError as error:
            raise ValueError(error.message) from None  # As NumPy does, and tracing.


class _CompressedSlice:
    """`te.at(packed)[subscript]`."""

    def __init__(self, packed: CompressedTensor, subscript: Subscript) -> None:
        self._packed = packed
        self._arguments = subscript_arguments(subscript, packed.shape) | stream_arguments(packed)

    def get(self) -> tf.Tensor:
        """`packed[subscript]`."""
        return ops.tf_entropy_compressed_get(dtype=self._packed.dtype, **self._arguments)

    def set(self, value: TensorLike) -> CompressedTensor:
        """`packed` as it would be after `packed[subscript] = value`."""
        return self._updated(ops.tf_entropy_compressed_set, value)

    def add(self, value: TensorLike) -> CompressedTensor:
        """`packed` as it would be after `packed[subscript] += value`."""
        return self._updated(ops.tf_entropy_compressed_add, value)

    def _updated(self, op: Any, value: TensorLike) -> CompressedTensor:
        try:
            data = op(value=as_value(value, self._packed.dtype), **self._arguments)
        except tf.errors.InvalidArgumentError as error:
            if "to the slice's shape" in error.message:  # The same class as for a tensor.
                raise ValueError(error.message) from None
            raise
        return with_data(self._packed, data)


class _Indexer:
    """`te.at(x)`, waiting for its subscript."""

    # Without this, Python would iterate by indexing, for ever where the shape is unknown.
    __iter__ = None

    def __init__(self, x: tf.Tensor | CompressedTensor) -> None:
        self._x = x

    def __getitem__(self, subscript: Subscript) -> _Slice | _CompressedSlice:
        if isinstance(self._x, CompressedTensor):
            return _CompressedSlice(self._x, subscript)
        return _Slice(self._x, subscript)


def at(x: TensorLike) -> _Indexer:
    """Reads or updates a slice of `x`: `te.at(x)[key].get()`, `.set(value)` or `.add(value)`.

    A key is what NumPy takes: integers, slices of any step, `...`, `None`, and for a dense `x`
    integer arrays and boolean masks. Tensors may stand for any of the numbers and arrays. `value`
    broadcasts to the slice. Where a position repeats, `add` adds each value, and `set` keeps the
    last.

    On a dense `x` this also works under XLA, which can raise no error at run time. There a mistake,
    such as an index out of range, gives NaN, or the integer farthest from 0: in the places that
    `get` cannot read, and in the whole result of an update.

    `set` and `add` return the updated tensor and leave `x` as it is. Where nothing else needs `x`,
    as in a `tf.while_loop`, they reuse its memory and cost only the slice. Gradients flow to `x`
    and to `value`.

    Args:
        x: A tensor of any rank and of any numeric type or bool, or a `CompressedTensor`. Updating
            a `CompressedTensor` recodes the chunks that the key touches, and returns another.

    Raises:
        IndexError: An index is known to be out of range, or the key does not fit the shape of `x`.
        ValueError: A step is 0, or `value` does not broadcast to the slice.
        TypeError: The key holds anything else, or `value` has a type that `x` cannot hold.
    """
    if isinstance(x, CompressedTensor):
        return _Indexer(x)
    x = as_tensor(x, "x")
    if not (x.dtype.is_bool or x.dtype.is_integer or x.dtype.is_floating or x.dtype.is_complex):
        raise TypeError(f"x must hold numbers or bools, not {x.dtype.name}")
    return _Indexer(x)


def _subscript_of(op: tf.Operation) -> dict[str, Any]:
    subscript = dict(zip(("begin", "end", "strides"), op.inputs[1:4], strict=True))
    subscript |= {mask: op.get_attr(mask) for mask in MASKS}
    if op.type.startswith("TfEntropy>Indexed"):
        subscript["arrays"] = op.inputs[-len(op.get_attr("Tarrays")) :]
        subscript["array_mask"] = op.get_attr("array_mask")
    return subscript


def _gradients(op: tf.Operation, x: tf.Tensor, part: tf.Tensor | None = None) -> list[Any]:
    """One for each input, given those of `x` and of the slice that an update writes."""
    gradients = [x, None, None, None] + ([] if part is None else [_summed_to(op.inputs[4], part)])
    return gradients + [None] * (len(op.inputs) - len(gradients))


def _summed_to(value: tf.Tensor, part: tf.Tensor) -> tf.Tensor:
    """`part`, summed over the axes along which `value` was repeated to fill it."""
    if value.shape.is_fully_defined() and value.shape == part.shape:
        return part
    shape = tf.shape(value, tf.int64)
    part_shape = tf.shape(part, tf.int64)
    # Leading axes of 1 that only the value has are not there to be summed.
    surplus = tf.maximum(tf.size(shape) - tf.size(part_shape), 0)
    _, repeated = tf.raw_ops.BroadcastGradientArgs(s0=part_shape, s1=shape[surplus:])
    # With int64 axes, the sum would have no gradient of its own.
    return tf.reshape(tf.reduce_sum(part, tf.cast(repeated, tf.int32)), shape)


def _without_overwritten(part: tf.Tensor, x: tf.Tensor, subscript: dict[str, Any]) -> tf.Tensor:
    """`part`, with 0 wherever a later place of it has the same position in `x`."""
    turns = tf.reshape(tf.range(tf.size(part, tf.int64)), tf.shape(part, tf.int64))
    last = _apply("set", tf.zeros_like(x, tf.int64), subscript, value=turns)
    return tf.where(tf.equal(_apply("get", last, subscript), turns), part, tf.zeros([], part.dtype))


@tf.RegisterGradient("TfEntropy>SliceGet")
@tf.RegisterGradient("TfEntropy>IndexedGet")
def _get_gradient(op: tf.Operation, gradient: tf.Tensor) -> list[Any]:
    subscript = _subscript_of(op)
    method = "add" if "arrays" in subscript else "set"
    return _gradients(op, _apply(method, tf.zeros_like(op.inputs[0]), subscript, value=gradient))


@tf.RegisterGradient("TfEntropy>SliceSet")
@tf.RegisterGradient("TfEntropy>IndexedSet")
def _set_gradient(op: tf.Operation, gradient: tf.Tensor) -> list[Any]:
    subscript = _subscript_of(op)
    part = _apply("get", gradient, subscript)
    if any(array.dtype.is_integer for array in subscript.get("arrays", ())):
        part = _without_overwritten(part, gradient, subscript)
    return _gradients(
        op, _apply("set", gradient, subscript, value=tf.zeros([], gradient.dtype)), part
    )


@tf.RegisterGradient("TfEntropy>SliceAdd")
@tf.RegisterGradient("TfEntropy>IndexedAdd")
def _add_gradient(op: tf.Operation, gradient: tf.Tensor) -> list[Any]:
    return _gradients(op, gradient, _apply("get", gradient, _subscript_of(op)))
