"""Gives a value that is assigned the type of the tensor that receives it."""

import numpy as np
import tensorflow as tf

from tf_entropy._base._convert import (
    TensorLike,
    as_exact_floats,
    as_integers,
    as_tensor,
    holds_tensors,
    leaf_types,
    refuse_masked,
    refuse_rounded_integers,
)
from tf_entropy._base._private import tracing_for_xla


def as_value(value: TensorLike, dtype: tf.DType) -> tf.Tensor:
    """`value` as `dtype`. Floats from Python and NumPy are rounded; nothing else is narrowed."""
    types = leaf_types(value)  # A long list takes as long to look through as to convert.
    is_plain = types <= {int, float}
    if isinstance(value, tf.Tensor) or (not is_plain and holds_tensors(value)):
        if isinstance(value, list | tuple):  # TensorFlow would round all to the first one's type.
            value = [as_value(item, dtype) for item in value]
        return _cast(as_tensor(value, "value"), dtype)
    if not is_plain:
        refuse_masked(value)
    array = np.asarray(value)
    if (dtype == tf.uint64 and array.dtype.kind == "f") and all(
        isinstance(n, int | np.integer) and 0 <= n < 2**64 for n in tf.nest.flatten(value)
    ):
        array = np.asarray(value, np.uint64)  # NumPy makes floats of [2**63, 1].
    if dtype.is_bool and array.dtype.kind in "iu" and np.isin(array, (0, 1)).all():
        array = array.astype(bool)
    kinds = "biufc" if dtype.is_complex else "biuf" if dtype.is_floating else ""
    if array.size and array.dtype.kind not in kinds:
        return _cast(as_tensor(array, "value"), dtype)
    result = _from_numpy(array, dtype)
    if kinds and types != {float}:
        refuse_rounded_integers(array if array.dtype.kind in "iu" else value, dtype, "value")
    return tf.convert_to_tensor(result)


def _from_numpy(array: np.ndarray, dtype: tf.DType) -> np.ndarray:
    with np.errstate(over="ignore"):
        result = array.astype(dtype.as_numpy_dtype)
    # float8_e4m3fn has no infinities, and makes NaN of them.
    if ((np.isfinite(array) != np.isfinite(result)) | (np.isnan(array) != np.isnan(result))).any():
        raise ValueError(f"value has a number that does not fit {dtype.name}")
    return result


def _cast(tensor: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    source = tensor.dtype
    if source == dtype:
        return tensor
    problem = f"value is {source.name}, which {dtype.name} cannot hold; cast it first"
    is_safe = np.can_cast(source.as_numpy_dtype, dtype.as_numpy_dtype)
    widens = source.is_bool or (is_safe and dtype.size > 1)  # NumPy calls int8 to float8 safe.
    if not (widens or (source.is_integer and dtype.is_integer)):
        raise TypeError(problem)
    # NumPy counts float64 as wider than the 64-bit integers, though it holds only some of them.
    if widens and source not in (tf.int64, tf.uint64):
        # TensorFlow casts to float8 only from floats.
        return tf.cast(tf.cast(tensor, tf.float32) if source.is_bool else tensor, dtype)
    if tracing_for_xla() and tf.get_static_value(tensor) is None:
        raise TypeError(f"{problem}, since XLA drops the check of each number")
    if dtype.is_integer:
        return as_integers(tensor, "value", dtype)
    return tf.cast(as_exact_floats(tensor, "value", tf.float64), dtype)
