"""Checks a NumPy-style subscript, and turns it into the arguments of our slice ops."""

import operator
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tf_entropy._base._convert import as_tensor, holds_tensors

Subscript: TypeAlias = Any
"""An integer, a slice, `...` or `None`, or a tuple of them. Scalar tensors count as integers.

A subscript into a dense tensor may also hold integer arrays and boolean masks.
"""

Entry: TypeAlias = Any
"""A checked member of a subscript: `...`, `None`, an integer, a slice of integers, or an array.

An integer is a Python `int` if its value is known, or else an int64 scalar. An array is a tensor
of bool, int32 or int64.
"""

MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
_MAX_LENGTH = 64


class OutOfRangeError(IndexError):
    """An index that is known to lie outside its tensor."""

    # AutoGraph re-raises other IndexErrors as its own StagingError.
    __init__ = Exception.__init__


class MalformedSubscriptError(OutOfRangeError, ValueError):
    """A subscript that fits no tensor of this shape: an IndexError to NumPy, and a bad argument."""


class IndexTypeError(OutOfRangeError, TypeError):
    """An index of the wrong type: an IndexError to NumPy, and a bad argument."""


def is_array(entry: Entry) -> bool:
    """Whether `entry` is a mask or an integer array. A scalar would select the same as either."""
    return bool(tf.is_tensor(entry) and (entry.dtype.is_bool or entry.shape.rank != 0))


def is_mask(entry: Entry) -> bool:
    return tf.is_tensor(entry) and bool(entry.dtype.is_bool)


def axes_taken(entry: Entry) -> Any:
    """How many axes of the tensor `entry` indexes, or None for a mask of unknown rank."""
    return entry.shape.rank if is_mask(entry) else int(entry is not None and entry is not ...)


def _clipped(number: int) -> int:
    # No axis is as long as 2^63, so clipping changes no result.
    return max(-(2**63), min(number, 2**63 - 1))


def _as_int64(tensor: tf.Tensor) -> tf.Tensor:
    if tensor.dtype == tf.uint64:
        largest = tf.constant(tf.int64.max, tf.uint64)
        tensor = tf.where(tf.less(tensor, largest), tensor, largest)
    return tf.cast(tensor, tf.int64)


def _widened(leaf: Any) -> Any:
    is_integer = tf.is_tensor(leaf) and tf.as_dtype(leaf.dtype).is_integer
    return _as_int64(tf.convert_to_tensor(leaf)) if is_integer else leaf


def _integer(entry: Any, name: str) -> int | tf.Tensor:
    if tf.is_tensor(entry):
        tensor = as_tensor(entry, name)
        if not tensor.dtype.is_integer:
            raise IndexTypeError(f"{name} must hold integers, not {tensor.dtype.name}")
        if not tensor.shape.is_compatible_with([]):
            raise IndexTypeError(f"{name} must be a scalar, but has shape {tensor.shape}")
        entry = tf.get_static_value(tensor)
        if entry is None:
            return _as_int64(tensor if tensor.shape.rank == 0 else tf.ensure_shape(tensor, []))
    if isinstance(entry, bool | np.bool_):
        raise IndexTypeError(f"{name} must be an integer, not a bool")
    try:
        return _clipped(operator.index(entry))
    except TypeError:
        raise IndexTypeError(f"{name} must be an integer, not {entry!r}") from None


def _integer_or_array(entry: Any, name: str) -> Entry:
    is_list = isinstance(entry, list | tuple | range)
    if not (is_list or isinstance(entry, bool) or hasattr(entry, "__array__")):
        return _integer(entry, name)
    if not holds_tensors(entry):
        entry = np.asarray(entry)
        if is_list and entry.size == 0:
            entry = entry.astype(np.int64)
        if entry.dtype.kind not in "biu":
            raise IndexTypeError(f"{name} must hold integers or bools, not {entry.dtype}")
        if entry.ndim == 0 and entry.dtype != bool:
            return _integer(entry, name)
        if entry.dtype.kind == "u":  # Here, so that the values stay known when tracing.
            entry = np.minimum(entry.astype(np.uint64), np.uint64(tf.int64.max)).astype(np.int64)
    elif is_list:  # They would all take the type of the first.
        entry = tf.nest.map_structure(_widened, entry)
    tensor = as_tensor(entry, name)
    if not (tensor.dtype.is_integer or tensor.dtype.is_bool):
        raise IndexTypeError(f"{name} must hold integers or bools, not {tensor.dtype.name}")
    if not is_array(tensor):
        return _integer(tensor, name)
    return tensor if tensor.dtype in (tf.bool, tf.int32, tf.int64) else _as_int64(tensor)


def _slice(entry: slice, name: str) -> slice:
    parts = {"start": entry.start, "stop": entry.stop, "step": entry.step}
    start, stop, step = (
        None if part is None else _integer(part, f"the {role} of {name}")
        for role, part in parts.items()
    )
    if isinstance(step, int) and step == 0:
        raise ValueError(f"the step of {name} cannot be zero")
    return slice(start, stop, step)


def _picks_shape(arrays: list[tf.Tensor]) -> tf.TensorShape:
    """What the arrays broadcast to. A mask stands for a vector of the places where it is true."""
    picks = tf.TensorShape([])
    for array in arrays:
        shape = array.shape
        if is_mask(array):
            known = tf.get_static_value(array) if len(arrays) > 1 else None
            shape = tf.TensorShape([None if known is None else np.count_nonzero(known)])
        try:
            picks = tf.broadcast_static_shape(picks, shape)
        except ValueError:
            problem = f"index arrays of shapes {picks} and {shape} cannot be broadcast together"
            raise MalformedSubscriptError(problem) from None
    return picks


def _known_extremes(entry: Entry) -> list[int]:
    known = tf.get_static_value(entry) if is_array(entry) else None
    return [] if known is None or known.size == 0 else [int(known.max()), int(known.min())]


def _check(entries: list[Entry], shape: tf.TensorShape) -> None:
    """Raises IndexError, which an op cannot, for what is already known to be wrong."""
    if sum(entry is ... for entry in entries) > 1:
        raise MalformedSubscriptError("a key can have only one ellipsis")
    picks_nothing = _picks_shape(list(filter(is_array, entries))).num_elements() == 0
    taken = list(map(axes_taken, entries))
    if shape.rank is None or None in taken:
        return
    if sum(taken) > shape.rank:
        raise MalformedSubscriptError(
            f"too many indexes: the key has {sum(taken)} for shape {shape}"
        )
    axis = 0
    for entry, count in zip(entries, taken, strict=True):
        if is_mask(entry):
            if not entry.shape.is_compatible_with(shape[axis : axis + count]):
                raise MalformedSubscriptError(
                    f"a mask of shape {entry.shape} does not match shape {shape} from axis {axis}"
                )
        elif count and shape[axis] is not None:
            size = shape[axis]
            extremes = [] if picks_nothing else _known_extremes(entry)
            for index in [entry] if isinstance(entry, int) else extremes:
                if not -size <= index < size:
                    problem = f"index {index} is out of range for axis {axis} of size {size}"
                    raise OutOfRangeError(problem)
        axis += shape.rank - sum(taken) if entry is ... else count


def subscript_entries(subscript: Subscript, shape: tf.TensorShape, *, arrays: bool) -> list[Entry]:
    """The members of a subscript into a tensor of `shape`. Only with `arrays` may it hold any."""
    entries = list(subscript) if isinstance(subscript, tuple) else [subscript]
    if len(entries) > _MAX_LENGTH:
        raise ValueError(f"the key has {len(entries)} entries; the limit is {_MAX_LENGTH}")
    index = _integer_or_array if arrays else _integer
    for position, entry in enumerate(entries):
        if entry is not None and entry is not ...:
            convert = _slice if isinstance(entry, slice) else index
            entries[position] = convert(entry, f"key[{position}]")
    _check(entries, shape)
    return entries


def _vector(numbers: list[int | tf.Tensor]) -> Any:
    if all(isinstance(n, int) for n in numbers):
        return np.array(numbers, np.int64)
    return tf.stack([tf.convert_to_tensor(n, tf.int64) for n in numbers])


def entry_arguments(entries: list[Entry]) -> dict[str, Any]:
    """What `tf.strided_slice` takes, and `arrays` and `array_mask` if the subscript holds any."""
    begin: list[int | tf.Tensor] = [0] * len(entries)
    end: list[int | tf.Tensor] = [0] * len(entries)
    strides: list[int | tf.Tensor] = [1] * len(entries)
    arguments: dict[str, Any] = dict.fromkeys(MASKS, 0)
    for position, entry in enumerate(entries):
        bit = 1 << position if position < 63 else -(2**63)  # A mask is a signed 64-bit attr.
        if entry is ...:
            arguments["ellipsis_mask"] |= bit
        elif entry is None:
            arguments["new_axis_mask"] |= bit
        elif isinstance(entry, slice):
            if entry.start is None:
                arguments["begin_mask"] |= bit
            else:
                begin[position] = entry.start
            if entry.stop is None:
                arguments["end_mask"] |= bit
            else:
                end[position] = entry.stop
            if entry.step is not None:
                strides[position] = entry.step
        elif is_array(entry):
            arguments["array_mask"] = arguments.get("array_mask", 0) | bit
            arguments.setdefault("arrays", []).append(entry)
        else:
            arguments["shrink_axis_mask"] |= bit
            begin[position] = entry
    return {"begin": _vector(begin), "end": _vector(end), "strides": _vector(strides), **arguments}


def subscript_arguments(subscript: Subscript, shape: tf.TensorShape) -> dict[str, Any]:
    """`begin`, `end`, `strides` and the five masks, for a subscript without arrays."""
    return entry_arguments(subscript_entries(subscript, shape, arrays=False))
