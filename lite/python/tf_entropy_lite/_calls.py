"""What the native module needs from Python in order to make its calls."""

from typing import TYPE_CHECKING, Any

from tf_entropy_lite import _system

if TYPE_CHECKING:
    import numpy as np

ML_FLOATS = ("bfloat16", "float8_e4m3fn", "float8_e5m2")
"""The types that NumPy lacks."""


class DataLossError(ValueError):
    """Bytes that are damaged, or were written with another model."""

    __module__ = "tf_entropy_lite"


def dtype_named(name: str) -> "np.dtype[Any]":
    """Imports no more than it needs: ml_dtypes can take longer to load than NumPy."""
    import numpy as np

    if name not in ML_FLOATS:
        return np.dtype(name)
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def usable_cores() -> int:
    """The default of each argument `threads`."""
    return _system.cores()
