"""How the entropy models read their arguments."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from tf_entropy_lite._convert import (
    Array,
    ArrayLike,
    as_array,
    as_dtype,
    as_floats,
    as_shape,
    is_plain_python,
    refuse_rounding,
)


class Model:
    """Has a float type, for its arithmetic and its results."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._dtype = as_dtype(dtype)
        if self._dtype not in (np.float32, np.float64):
            raise TypeError(f"dtype must be float32 or float64, not {self._dtype}")

    def _floats(self, value: ArrayLike, name: str) -> Array:
        if type(value) is np.ndarray and value.dtype is self._dtype:
            return value
        if hasattr(value, "shape") and (array := as_array(value, name)).dtype == self._dtype:
            return array
        refuse_rounding(value, name, self._dtype)
        if self._dtype == np.float64 and is_plain_python(value):
            return np.array(value, np.float64)
        return as_floats(value, name, self._dtype)


def as_pair(pair: Sequence[float], name: str) -> tuple[float, float]:
    try:
        low, high = map(float, pair)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be two numbers, not {pair!r}") from None
    return low, high


def as_mask(where: ArrayLike) -> Array:
    mask = as_array(where, "where")
    if mask.dtype != bool:
        raise TypeError(f"where must hold bools, not {mask.dtype.name}")
    return mask


def optional_shape(shape: ArrayLike | None) -> Array | None:
    return None if shape is None else as_shape(shape, "shape")
