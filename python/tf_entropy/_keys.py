"""Turns a NumPy-style key into the arguments that `tf.strided_slice` and our slice ops take."""

import operator
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tf_entropy._convert import as_integers

Key: TypeAlias = Any
"""An integer, a slice, `...` or `None`, or a tuple of them. Scalar tensors count as integers."""

MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
_MAX_LENGTH = 64


class OutOfRangeError(IndexError):
    """An index that is known to lie outside its tensor."""

    # AutoGraph re-raises other IndexErrors as its own StagingError.
    __init__ = Exception.__init__


class MalformedKeyError(OutOfRangeError, ValueError):
    """A key that fits no tensor of this rank: an IndexError to NumPy, and a bad argument."""


def _integer(entry: Any, name: str) -> int | tf.Tensor:
    """A Python integer if the value is known, or else an int64 scalar."""
    if tf.is_tensor(entry):
        tensor = as_integers(entry, name)
        if not tensor.shape.is_compatible_with([]):
            raise TypeError(f"{name} must be a scalar, but has shape {tensor.shape}")
        entry = tf.get_static_value(tensor)
        if entry is None:
            return as_integers(tensor, name, tf.int64)
    if isinstance(entry, bool | np.bool_):
        raise TypeError(f"{name} must be an integer, not a bool")
    try:
        return operator.index(entry)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {entry!r}") from None


def _vector(entries: list[int | tf.Tensor]) -> Any:
    # No axis is as long as 2^63, so clipping changes no result.
    clipped = [max(-(2**63), min(n, 2**63 - 1)) if isinstance(n, int) else n for n in entries]
    if all(isinstance(n, int) for n in clipped):
        return np.array(clipped, np.int64)
    return tf.stack([tf.convert_to_tensor(n, tf.int64) for n in clipped])


def _check_range(entries: list[Any], shape: tf.TensorShape) -> None:
    """Raises IndexError, which an op cannot, for what is already known to be out of range."""
    used = [entry for entry in entries if entry is not None]
    indexed = sum(entry is not ... for entry in used)
    if len(used) - indexed > 1:
        raise MalformedKeyError("a key can have only one ellipsis")
    if shape.rank is None:
        return
    if indexed > shape.rank:
        raise MalformedKeyError(f"too many indexes: the key has {indexed} for shape {shape}")
    axis = 0
    for entry in used:
        size = shape[axis] if isinstance(entry, int) else None
        if size is not None and not -size <= entry < size:
            raise OutOfRangeError(f"index {entry} is out of range for axis {axis} of size {size}")
        axis += shape.rank - indexed if entry is ... else 1


def key_arguments(key: Key, shape: tf.TensorShape) -> dict[str, Any]:
    """`begin`, `end`, `strides` and the five masks, for a key into a tensor of `shape`."""
    entries = list(key) if isinstance(key, tuple) else [key]
    if len(entries) > _MAX_LENGTH:
        raise ValueError(f"the key has {len(entries)} entries; the limit is {_MAX_LENGTH}")
    begin: list[int | tf.Tensor] = [0] * len(entries)
    end: list[int | tf.Tensor] = [0] * len(entries)
    strides: list[int | tf.Tensor] = [1] * len(entries)
    masks = dict.fromkeys(MASKS, 0)
    for position, entry in enumerate(entries):
        bit = 1 << position if position < 63 else -(2**63)  # A mask is a signed 64-bit attr.
        name = f"key[{position}]"
        if entry is ...:
            masks["ellipsis_mask"] |= bit
        elif entry is None:
            masks["new_axis_mask"] |= bit
        elif isinstance(entry, slice):
            if entry.start is None:
                masks["begin_mask"] |= bit
            else:
                begin[position] = _integer(entry.start, f"the start of {name}")
            if entry.stop is None:
                masks["end_mask"] |= bit
            else:
                end[position] = _integer(entry.stop, f"the stop of {name}")
            if entry.step is not None:
                step = strides[position] = _integer(entry.step, f"the step of {name}")
                if isinstance(step, int) and step == 0:
                    raise ValueError(f"the step of {name} cannot be zero")
        else:
            masks["shrink_axis_mask"] |= bit
            entries[position] = begin[position] = _integer(entry, name)
    _check_range(entries, shape)
    return {"begin": _vector(begin), "end": _vector(end), "strides": _vector(strides), **masks}
