"""Turns arguments into arrays, by the rules of tf_entropy, so that both write the same bytes."""

import mmap
import numbers
import sys
from collections.abc import Iterator
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tf_entropy_lite._calls import ML_FLOATS, dtype_named

Array: TypeAlias = NDArray[Any]
ArrayLike: TypeAlias = Any
"""An array, a CPU tensor of PyTorch or JAX, a number or nested lists of them."""
Buffer: TypeAlias = Any
"""bytes, or any other buffer: a bytearray, a memoryview, an mmap, an array."""


def as_array(value: ArrayLike, name: str) -> Array:
    """Keeps the type, and copies an array only if it is misaligned or byte-swapped.

    Python integers become int32 if they fit, and Python floats float32.
    """
    array: Array = value if type(value) is np.ndarray else _new_array(value, name)
    if array.dtype.isnative and array.flags.aligned:
        return array
    return array.astype(array.dtype.newbyteorder("="))


def with_exact_floats(value: ArrayLike, name: str) -> ArrayLike:
    """Makes Python floats float64, unless float32 holds them all. Changes no other type."""
    kinds = _leaf_types(value)
    if kinds == {int}:
        return _new_array(value, name, kinds)  # Looking through a list again would take long.
    if kinds not in ({float}, {int, float}):
        return value
    try:
        wide = np.array(value, np.float64)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{name} cannot be made an array: {error}") from error
    if int in kinds:
        refuse_rounding(value, name, np.float64)
    narrow = _rounded(wide, np.float32)
    return narrow if np.array_equal(narrow, wide, equal_nan=True) else wide


def as_base(base: ArrayLike | None) -> Array | None:
    """By the rules of `values`, so that Python numbers get the same type."""
    return None if base is None else as_array(with_exact_floats(base, "base"), "base")


def refuse_rounding(value: ArrayLike, name: str, dtype: Any) -> None:
    """Raises if `value` holds an integer that the float type `dtype` does not."""
    limit = 2 ** (np.finfo(dtype).nmant + 1)
    for leaf in _leaves(value):
        if isinstance(leaf, int):
            large = [leaf] if abs(leaf) > limit else []
        elif isinstance(leaf, float) or (array := as_array(leaf, name)).dtype.kind not in "iu":
            continue
        else:
            large = array[(array > limit) | (array < -limit)].tolist()
        for integer in large:
            if abs(integer) // (integer & -integer) > limit:  # Without its factors of two.
                raise ValueError(
                    f"{name} holds the integer {integer}, which {np.dtype(dtype).name} would round"
                )


def _new_array(value: ArrayLike, name: str, kinds: set[type] | None = None) -> Array:
    try:
        torch = sys.modules.get("torch")
        if torch is not None and isinstance(value, torch.Tensor):
            return _from_torch(value, torch)
        kinds = kinds or _leaf_types(value)
        if kinds <= {int}:
            array = np.array(value, np.int64)
            return array.astype(np.int32) if _fits(array, np.int32) else array
        if kinds <= {int, float}:
            array = np.array(value, np.float64)
            narrow = _rounded(array, np.float32)
            if not np.array_equal(np.isinf(narrow), np.isinf(array)):
                raise OverflowError("a number is too large for float32; pass a float64 array")
            return narrow
        return _without_loss(value)
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{name} cannot be made an array: {error}") from error


def _without_loss(value: ArrayLike) -> Array:
    """`np.asarray`, but an error where that would drop a mask or turn integers into floats."""
    if any(isinstance(leaf, np.ndarray) and np.ma.is_masked(leaf) for leaf in _leaves(value)):
        raise ValueError("its mask would be lost; call its method filled first")
    array = np.asarray(value)
    made_floats = isinstance(value, list | tuple) and array.dtype.kind == "f"
    if made_floats and all(np.asarray(leaf).dtype.kind in "biu" for leaf in _leaves(value)):
        raise ValueError("it mixes uint64 with signed integers; give them all one type")
    if made_floats and array.dtype == np.float64:
        refuse_rounding(value, "it", np.float64)
    return array


def _leaves(value: ArrayLike) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _from_torch(tensor: Any, torch: Any) -> Array:
    """PyTorch gives NumPy neither a tensor with a gradient nor one of the types that it lacks."""
    tensor = tensor.detach()
    name = str(tensor.dtype).removeprefix("torch.")
    if name not in ML_FLOATS:
        return np.asarray(tensor)
    dtype = dtype_named(name)
    return np.asarray(tensor.view(torch.int8 if dtype.itemsize == 1 else torch.int16)).view(dtype)


def is_plain_python(value: ArrayLike) -> bool:
    """Whether `value` is made of Python numbers alone, and so has no type of its own."""
    return _leaf_types(value) <= {int, float}


def _leaf_types(value: ArrayLike) -> set[type]:
    if not isinstance(value, list | tuple | range):
        return {type(value)}
    kinds = set(map(type, value))
    if kinds and kinds <= {list, tuple, range}:
        return _leaf_types(list(chain(*value)))
    return set().union(*map(_leaf_types, value)) if kinds & {list, tuple, range} else kinds


def _fits(integers: Array, dtype: type[np.integer[Any]]) -> bool:
    limits = np.iinfo(dtype)
    return limits.min <= int(integers.min(initial=0)) and int(integers.max(initial=0)) <= limits.max


def _rounded(reals: Array, dtype: Any) -> Array:
    with np.errstate(over="ignore"):  # An infinity is refused later, by name.
        return reals.astype(dtype, copy=False)


def as_integers(value: ArrayLike, name: str, dtype: type[np.integer[Any]] | None = None) -> Array:
    """An integer array, of `dtype` if given. Floats and values that do not fit are errors."""
    array = as_array(value, name)
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {array.dtype.name}")
    if dtype is None or array.dtype == dtype:
        return array
    if not _fits(array, dtype):
        raise ValueError(f"{name} has a value that does not fit {np.dtype(dtype).name}")
    return array.astype(dtype)


def as_floats(value: ArrayLike, name: str, dtype: Any = None) -> Array:
    """A float array, rounded to `dtype` if given.

    Otherwise Python numbers become float32, and integer arrays float64.
    """
    array = as_array(value, name)
    if array.dtype.kind in "iu":
        array = array.astype(np.float32 if is_plain_python(value) else np.float64)
    elif array.dtype.kind != "f" and array.dtype.name not in ML_FLOATS:
        raise TypeError(f"{name} must hold real numbers, not {array.dtype.name}")
    return array if dtype is None or array.dtype == dtype else _rounded(array, dtype)


def as_bytes(value: Buffer, name: str) -> bytes | NDArray[np.uint8]:
    """The bytes of a buffer, in place unless it has gaps.

    Keep the result out of local variables: through a traceback, they would keep an mmap open.
    """
    if type(value) is bytes:
        return value
    if isinstance(value, str):  # NumPy's strings are buffers, of four bytes a character.
        raise TypeError(f"{name} must be bytes or another buffer, not text")
    try:
        view = memoryview(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be bytes or another buffer: {error}") from None
    if view.format == "O":
        raise TypeError(f"{name} must be one string of bytes, not an array of objects")
    return np.frombuffer(view, np.uint8) if view.c_contiguous else view.tobytes()


def _owner_of(array: Array) -> object:
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return owner


def is_mapped(array: Array) -> bool:
    return isinstance(_owner_of(array), mmap.mmap)


def lasting(array: Array) -> Array:
    """`array` if it lies in bytes or a read-only mmap, or else a copy that nobody can change."""
    owner = _owner_of(array)
    if isinstance(owner, bytes | mmap.mmap) and memoryview(owner).readonly:
        return array
    distinct = array[(*(slice(None if stride else 1) for stride in array.strides), ...)]
    return np.broadcast_to(distinct.copy(), array.shape)


def as_shape(value: ArrayLike, name: str) -> NDArray[np.int64]:
    """A vector of sizes, with -1 for None."""
    if isinstance(value, list | tuple):
        if all(type(size) is int and abs(size) < 2**63 for size in value):
            return np.array(value, np.int64)
        value = [-1 if size is None else size for size in value]
    sizes = as_integers(value, name, np.int64)
    if sizes.ndim > 1:
        raise ValueError(f"{name} must be a vector, but has shape {list(sizes.shape)}")
    return np.ascontiguousarray(sizes)


def as_dtype(dtype: Any) -> np.dtype[Any]:
    """The argument `dtype` of a decoder."""
    try:
        known: np.dtype[Any] = dtype_named(dtype) if isinstance(dtype, str) else np.dtype(dtype)
    except (TypeError, ValueError) as error:
        raise TypeError(f"dtype must be a NumPy type: {error}") from None
    return known


def as_real(value: Any, name: str) -> float:
    """One number, in full precision."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        value = as_floats(value, name)
        if value.ndim != 0:
            raise ValueError(f"{name} must be one number, but has shape {list(value.shape)}")
    return float(value)
