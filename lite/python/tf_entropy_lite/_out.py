"""Keeps the array that `decode` fills from overlapping itself, or what is still to be read."""

from typing import Any

import numpy as np

from tf_entropy_lite._convert import Array


def check_out(out: object) -> None:
    """Raises unless each element of `out` can be written apart from the others."""
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    extent = out.itemsize
    for stride, size in sorted(zip(map(abs, out.strides), out.shape, strict=True)):
        if size > 1 and stride < extent and out.size > 0:
            raise ValueError(f"out has the strides {out.strides}, so its elements may overlap")
        extent += stride * (size - 1)


def is_same(out: Array, other: Array | None) -> bool:
    """Whether the two have the very same elements."""
    return other is not None and out.__array_interface__ == other.__array_interface__


def apart_from(out: Array, source: Any) -> Any:
    """`source`, or a copy if writing to `out` might change it."""
    shared = isinstance(source, np.ndarray) and np.may_share_memory(out, source)
    return source.copy() if shared else source
