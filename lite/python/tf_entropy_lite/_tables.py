"""Coding tables."""

from typing import Any

import numpy as np

from tf_entropy_lite import _native
from tf_entropy_lite._convert import Array, ArrayLike, Buffer, as_bytes, as_floats, as_integers

DISTRIBUTIONS = ("gaussian", "laplace", "logistic")
"""In the order of the C API's te_distribution."""


class Tables:
    """A numbered list of coding tables, prepared once, and the same on every machine.

    Any int32 can be coded with any table; one that the table does not cover costs more.

    Args:
        data: The `data` of other tables, or of a `tf_entropy.Tables`.
    """

    def __init__(self, data: Buffer) -> None:
        self._handle = _native.tables_parse(as_bytes(data, "data"))

    @property
    def data(self) -> bytes:
        """The tables in their stored form."""
        return _native.tables_data(self._handle)

    @classmethod
    def gaussian(cls, scales: ArrayLike, *, threads: int | None = None) -> "Tables":
        """One table per standard deviation, for a zero-mean Gaussian rounded to integers.

        Scales are rounded to float32, and numbered in row-major order.
        """
        return cls._of_distribution("gaussian", scales, threads)

    @classmethod
    def laplace(cls, scales: ArrayLike, *, threads: int | None = None) -> "Tables":
        """As `gaussian`, for the density `exp(-abs(x) / scale) / (2 * scale)`."""
        return cls._of_distribution("laplace", scales, threads)

    @classmethod
    def logistic(cls, scales: ArrayLike, *, threads: int | None = None) -> "Tables":
        """As `gaussian`, for the cumulative distribution `sigmoid(x / scale)`."""
        return cls._of_distribution("logistic", scales, threads)

    @classmethod
    def from_pmf(
        cls, pmf: ArrayLike, offsets: ArrayLike = 0, *, threads: int | None = None
    ) -> "Tables":
        """One table per row of probabilities or counts, which need not sum to one.

        Args:
            pmf: Rows along the last axis, or a list of rows of any lengths.
            offsets: The value that a row's first entry stands for: one in all, or one per row.
        """
        weights, lengths = _rows(pmf)
        firsts = _one_per_row(as_integers(offsets, "offsets", np.int32), lengths)
        return cls._of(_native.tables_from_pmf(weights, lengths.ravel(), firsts, threads))

    @classmethod
    def from_data(
        cls, values: ArrayLike, indexes: ArrayLike | None = None, *, threads: int | None = None
    ) -> "Tables":
        """The tables that suit `values`: one, or one for each index from 0 to the largest."""
        picks = None if indexes is None else as_integers(indexes, "indexes")
        return cls._of(_native.tables_from_data(as_integers(values, "values"), picks, threads))

    @classmethod
    def _of_distribution(cls, name: str, scales: ArrayLike, threads: int | None) -> "Tables":
        flat = as_floats(scales, "scales", np.float32).ravel()
        return cls._of(_native.tables_from_scales(DISTRIBUTIONS.index(name), flat, threads))

    @classmethod
    def _of(cls, handle: "_native.Handle") -> "Tables":
        tables = object.__new__(cls)
        tables._handle = handle
        return tables

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.data,)

    def __repr__(self) -> str:
        return "<tf_entropy_lite.Tables>"


def handle_of(tables: Tables | None) -> "_native.Handle | None":
    """The argument `tables`, for the native module."""
    if isinstance(tables, Tables):
        return tables._handle
    if tables is None:
        return None
    kind = f"{type(tables).__module__}.{type(tables).__name__}".removeprefix("builtins.")
    raise TypeError(f"tables must be a tel.Tables or None, not {kind}")


def _rows(pmf: ArrayLike) -> tuple[Array, Array]:
    """All the weights in one vector, and the length of each row in the shape of the rows."""
    if isinstance(pmf, list | tuple) and len({_length(row) for row in pmf} - {None}) > 1:
        rows = [as_floats(row, "pmf", np.float64) for row in pmf]
        if any(row.ndim != 1 for row in rows):
            raise ValueError("ragged rows of pmf must hold numbers")
        return np.concatenate(rows), np.array([row.size for row in rows], np.int64)
    weights = as_floats(pmf, "pmf", np.float64)
    if weights.ndim == 0:
        raise ValueError("pmf is a scalar; it needs an axis of symbols")
    if weights.shape[-1] == 0:
        raise ValueError("pmf has no symbols")
    return weights.ravel(), np.full(weights.shape[:-1], weights.shape[-1], np.int64)


def _length(row: ArrayLike) -> int | None:
    if isinstance(row, list | tuple):
        return len(row)
    return next(iter(getattr(row, "shape", ())), None)


def _one_per_row(offsets: Array, rows: Array) -> Array:
    if offsets.size == 1:
        return np.repeat(offsets, rows.size)
    if offsets.shape not in ((rows.size,), rows.shape):
        raise ValueError(
            f"offsets has shape {list(offsets.shape)}, but must be a scalar, or have an entry for "
            f"each of the {rows.size} rows of pmf"
        )
    return offsets.ravel()
