"""Turns arguments into tensors without narrowing anything silently."""

import operator
from contextlib import suppress
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tf_entropy._base._private import captured_by_reference, tracing_for_xla

TensorLike: TypeAlias = Any
"""A tensor, a variable, a NumPy array, a number or nested lists of them."""


def leaf_types(value: TensorLike) -> set[type]:
    """The types in nested lists. It runs no Python for each member, since lists may be long."""
    found: set[type] = set()
    level = [value]
    while True:
        kinds = set(map(type, level))
        lists = {kind for kind in kinds if issubclass(kind, list | tuple | range)}
        found |= kinds - lists
        if not lists:
            return found
        if kinds != lists:
            level = [each for each in level if type(each) in lists]
        level = level[0] if len(level) == 1 else list(chain.from_iterable(level))


def _are_plain(kinds: set[type]) -> bool:
    return all(issubclass(kind, int | float) and not issubclass(kind, np.generic) for kind in kinds)


def is_plain_python(value: TensorLike) -> bool:
    """Whether `value` is made of Python numbers alone, and so has no dtype of its own."""
    return _are_plain(leaf_types(value))


def has_python_floats(value: TensorLike) -> bool:
    """Whether `value` is made of Python numbers alone, and some are floats."""
    kinds = leaf_types(value)
    return _are_plain(kinds) and any(issubclass(kind, float) for kind in kinds)


def holds_tensors(value: TensorLike) -> bool:
    """Whether `value` is a tensor, or nested lists with one in them."""
    if all(issubclass(kind, int | float | complex | np.generic) for kind in leaf_types(value)):
        return False
    return any(map(tf.is_tensor, tf.nest.flatten(value)))


def as_tensor(value: TensorLike, name: str) -> tf.Tensor:
    """Keeps the dtype. Python integers become int32 if they fit, and Python floats float32."""
    if isinstance(value, tf.Tensor):
        return value
    given, kinds = value, leaf_types(value)
    try:
        if kinds <= {int, float, bytes, str}:
            tensor = tf.constant(value)  # `convert_to_tensor` would look at each member in Python.
        else:
            if isinstance(value, list | tuple):
                value = _of_one_type(value, kinds, name)
            elif isinstance(value, np.ma.MaskedArray):
                refuse_masked(value)
            if isinstance(value, np.ndarray) and not value.dtype.isnative:
                value = value.astype(value.dtype.newbyteorder("="))
            tensor = tf.convert_to_tensor(value)
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{name} cannot be made a tensor: {error}") from error
    if isinstance(given, list | tuple) and (tensor.dtype.is_floating or tensor.dtype.is_complex):
        refuse_rounded_integers(given, tensor.dtype, name)
    return tensor


def as_exact_tensor(value: TensorLike, name: str) -> tf.Tensor:
    """`as_tensor`, but Python floats become float64 unless float32 holds them all exactly."""
    if isinstance(value, tf.Tensor) or not has_python_floats(value):
        return as_tensor(value, name)
    try:
        wide = np.array(value, np.float64)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{name} cannot be made a tensor: {error}") from error
    refuse_rounded_integers(value, tf.float64, name)
    with np.errstate(over="ignore"):
        narrow = wide.astype(np.float32)
    return tf.constant(narrow if np.array_equal(narrow, wide, equal_nan=True) else wide)


def _of_one_type(items: TensorLike, kinds: set[type], name: str) -> TensorLike:
    """Settles the type of a list that holds tensors or NumPy values.

    TensorFlow would wrap integers to fit the first tensor, and give NumPy values one type in eager
    mode and another when tracing.
    """
    if any(issubclass(kind, bytes | str) for kind in kinds):
        return items
    if not holds_tensors(items):
        from_numpy = any(issubclass(kind, np.ndarray | np.generic) for kind in kinds)
        return _without_loss(items) if from_numpy else items
    dtype = tf.as_dtype(next(filter(tf.is_tensor, tf.nest.flatten(items))).dtype)
    if not dtype.is_integer:
        return items
    return tf.nest.map_structure(lambda leaf: as_integers(leaf, name, dtype), items)


def refuse_masked(value: TensorLike) -> None:
    """NumPy and TensorFlow would read the values behind a mask, also in nested lists."""
    if any(issubclass(kind, np.ma.MaskedArray) for kind in leaf_types(value)) and any(
        map(np.ma.is_masked, tf.nest.flatten(value))
    ):
        raise ValueError("a masked array would lose its mask; call its method filled first")


def _without_loss(items: TensorLike) -> np.ndarray:
    """`np.asarray`, but an error where that would drop a mask or turn integers into floats."""
    refuse_masked(items)
    array = np.asarray(items)
    leaves = tf.nest.flatten(items) if array.dtype == np.float64 else None
    if leaves and all(np.asarray(leaf).dtype.kind in "biu" for leaf in leaves):
        raise ValueError("it mixes uint64 with signed integers; give them all one type")
    return array


def as_integers(value: TensorLike, name: str, dtype: tf.DType | None = None) -> tf.Tensor:
    """An integer tensor, of `dtype` if given. Floats and values that do not fit are errors."""
    tensor = as_tensor(value, name)
    if tensor is not value and tensor.shape.num_elements() == 0 and is_plain_python(value):
        return tf.zeros(tensor.shape, dtype or tf.int32)
    if not tensor.dtype.is_integer:
        raise TypeError(f"{name} must hold integers, not {tensor.dtype.name}")
    return tensor if dtype is None else checked_cast(tensor, dtype, name)


def as_floats(value: TensorLike, name: str) -> tf.Tensor:
    """For weights and scales. Python numbers are rounded to float32, and integers to float64."""
    tensor = as_tensor(value, name)
    if tensor.dtype.is_integer:
        return tf.cast(tensor, tf.float32 if is_plain_python(value) else tf.float64)
    if not tensor.dtype.is_floating:
        raise TypeError(f"{name} must hold real numbers, not {tensor.dtype.name}")
    return tensor


def as_exact_floats(value: TensorLike, name: str, dtype: tf.DType | None = None) -> tf.Tensor:
    """`as_floats`, cast to `dtype` if given. An integer that would be rounded is an error.

    XLA drops assertions, so there it becomes NaN unless it is known when tracing.
    """
    tensor = as_tensor(value, name)
    if not tensor.dtype.is_integer:
        return tf.cast(as_floats(tensor, name), dtype or tensor.dtype)
    dtype = dtype or (tf.float32 if is_plain_python(value) else tf.float64)
    floats, known = tf.cast(tensor, dtype), tf.get_static_value(tensor)
    if known is not None:
        refuse_rounded_integers(known, dtype, name)
        return floats
    # The largest integers round to one that their own type cannot hold.
    wide = tf.cast(floats, tf.float64)
    exact = (wide < float(tensor.dtype.max + 1)) & (wide >= float(tensor.dtype.min))
    exact &= tf.equal(tf.cast(wide, tensor.dtype), tensor)
    if tracing_for_xla():
        return tf.where(exact, floats, tf.constant(np.nan, dtype))
    return checked(floats, exact, _inexact(name, dtype))


def refuse_rounded_integers(value: TensorLike, dtype: tf.DType, name: str) -> None:
    """An error if `dtype` cannot hold a Python or NumPy integer in the nested `value`."""
    kinds = leaf_types(value)
    if all(issubclass(kind, float | np.floating) for kind in kinds):
        return
    if kinds <= {int, float}:  # Small integers fit, and that is quick to see.
        with suppress(ValueError, OverflowError):
            digits = 53 if dtype.real_dtype == tf.float64 else 24 if dtype.size >= 4 else 3
            if np.abs(np.array(value, np.float64)).max(initial=0) < 2**digits:
                return
    leaves = [leaf for leaf in tf.nest.flatten(value) if not isinstance(leaf, float)]
    arrays = [np.asarray(leaf) for leaf in leaves if isinstance(leaf, np.ndarray | np.generic)]
    arrays.append(np.array([leaf for leaf in leaves if isinstance(leaf, int)], object))
    for array in arrays:
        if array.dtype.kind not in "iuO":
            continue
        with np.errstate(over="ignore"):
            rounded = array.astype(np.float64).astype(dtype.as_numpy_dtype).real.astype(np.float64)
        # NumPy compares in float64, and Python exactly.
        doubtful = (rounded != array) | (np.abs(rounded) >= 2.0**53)
        for integer, result in zip(
            array[doubtful].tolist(), rounded[doubtful].tolist(), strict=True
        ):
            if integer != result:
                raise ValueError(f"{_inexact(name, dtype)}: {integer}")


def _inexact(name: str, dtype: tf.DType) -> str:
    return f"{name} has an integer that {dtype.name} cannot hold exactly"


def as_streams(value: TensorLike, name: str) -> tf.Tensor:
    """A string tensor, from bytes, any other buffer of them, or nested lists."""
    has_buffers = any(issubclass(kind, bytearray | memoryview) for kind in leaf_types(value))
    tensor = as_tensor(_with_bytes(value) if has_buffers else value, name)
    if isinstance(value, list | tuple | np.ndarray) and tensor.shape.num_elements() == 0:
        return tf.zeros(tensor.shape, tf.string)
    if tensor.dtype != tf.string:
        raise TypeError(f"{name} must hold bytes, not {tensor.dtype.name}")
    return captured_by_reference(tensor)


def _with_bytes(value: TensorLike) -> TensorLike:
    if isinstance(value, list | tuple):
        return list(map(_with_bytes, value))
    return bytes(value) if isinstance(value, bytearray | memoryview) else value


def as_shape(value: TensorLike, name: str) -> tf.Tensor:
    """An int32 or int64 vector, with -1 for None. Sizes that are known when tracing stay known."""
    if isinstance(value, list | tuple | tf.TensorShape):
        sizes = [-1 if size is None else size for size in value]
        if not any(map(tf.is_tensor, sizes)):
            return as_integers(sizes, name, tf.int64)
        return tf.stack([as_integers(size, name, tf.int64) for size in sizes])
    tensor = as_integers(value, name)
    if tensor.dtype != tf.int32:
        tensor = checked_cast(tensor, tf.int64, name)
    return tensor[None] if tensor.shape.rank == 0 else tensor


def checked_cast(tensor: tf.Tensor, dtype: tf.DType, name: str) -> tf.Tensor:
    """Casts between integer types. A value that does not fit is an error."""
    if tensor.dtype == dtype:
        return tensor
    if dtype.min <= tensor.dtype.min and tensor.dtype.max <= dtype.max:
        return tf.cast(tensor, dtype)
    problem = f"{name} has a value that does not fit {dtype.name}"
    known = tf.get_static_value(tensor)
    if known is not None:
        for extreme in (np.min(known, initial=0), np.max(known, initial=0)):
            if not dtype.min <= int(extreme) <= dtype.max:
                raise ValueError(f"{problem}: {extreme}")
        return tf.constant(np.asarray(known).astype(dtype.as_numpy_dtype))
    fits = (tf.reduce_min(tensor) >= max(dtype.min, tensor.dtype.min)) & (
        tf.reduce_max(tensor) <= min(dtype.max, tensor.dtype.max)
    )
    with tf.control_dependencies([tf.debugging.Assert(fits, [problem])]):
        return tf.cast(tensor, dtype)


def checked(tensor: tf.Tensor, holds: tf.Tensor, problem: str) -> tf.Tensor:
    """`tensor`, or an error unless all of `holds` is true."""
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(holds), [problem])]):
        return tf.identity(tensor)


def cast_to(value: TensorLike, dtype: tf.DType | str) -> tf.Tensor:
    """Casts, and reads Python numbers straight in `dtype`, so that they are rounded just once."""
    return tf.cast(tf.convert_to_tensor(value, dtype_hint=dtype), dtype)


def one_of(value: str, name: str, *allowed: str) -> str:
    """`value`, which must be among the `allowed` ones."""
    if value not in allowed:
        raise ValueError(f"{name} must be {' or '.join(map(repr, allowed))}, not {value!r}")
    return value


def as_int(value: Any, name: str) -> int:
    """A Python integer, for an op's attr."""
    try:
        if not isinstance(value, bool):
            return operator.index(value)
    except TypeError:
        pass
    raise TypeError(f"{name} must be an integer that is known when tracing, not {value!r}")
