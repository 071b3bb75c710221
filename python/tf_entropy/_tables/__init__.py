"""Coding tables, and how TensorFlow passes and saves them."""

import base64
from typing import Any

import numpy as np
import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_floats, as_integers, as_streams
from tf_entropy._base._loader import ops
from tf_entropy._base._private import StringHolder, register_string_holder
from tf_entropy._base._rows import Rows, indexes_inputs, integer_rows

__all__ = ["Tables"]

for _op in ("DistributionTables", "PmfTables", "FittedTables"):
    tf.no_gradient(f"TfEntropy>{_op}")


@register_string_holder("tf_entropy.Tables")
class Tables(StringHolder):
    """A numbered list of coding tables, the same on every machine.

    Any int32 can be coded with any table; one that the table does not cover costs more. Tables
    pass into and out of `tf.function` and pickle. As an attribute of a `tf.Module`, a Keras layer
    or a checkpoint they are saved with it, and loading replaces their contents, also in functions
    that were traced once they were such an attribute. As with a variable, models that share one
    `Tables` all see what is loaded into any of them.

    Args:
        data: The `data` of other tables.
    """

    def __init__(self, data: TensorLike) -> None:
        self._data = as_streams(data, "data")
        if self._data.shape.rank not in (0, None):
            raise ValueError(f"data must be one string, but has shape {self._data.shape}")

    @property
    def data(self) -> tf.Tensor:
        """The tables in their stored form: a scalar string."""
        return as_streams(self._data, "data")

    @classmethod
    def gaussian(cls, scales: TensorLike) -> "Tables":
        """One table per standard deviation, for a zero-mean Gaussian rounded to integers.

        Scales are rounded to float32, and numbered in row-major order.
        """
        return cls._of_distribution(scales, "gaussian")

    @classmethod
    def laplace(cls, scales: TensorLike) -> "Tables":
        """As `gaussian`, for the density `exp(-abs(x) / scale) / (2 * scale)`."""
        return cls._of_distribution(scales, "laplace")

    @classmethod
    def logistic(cls, scales: TensorLike) -> "Tables":
        """As `gaussian`, for the cumulative distribution `sigmoid(x / scale)`."""
        return cls._of_distribution(scales, "logistic")

    @classmethod
    def from_pmf(cls, pmf: TensorLike, offsets: TensorLike = 0) -> "Tables":
        """One table per row of probabilities or counts, which need not sum to one.

        Args:
            pmf: Rows along the last axis, a `tf.RaggedTensor`, or a list of rows of any lengths.
            offsets: The value that a row's first entry stands for: one in all, or one per row.
        """
        rows = _probability_rows(pmf)
        offsets = as_integers(offsets, "offsets", tf.int32)
        return cls(ops.tf_entropy_pmf_tables(rows.flat, offsets, rows.splits))

    @classmethod
    def from_data(cls, values: TensorLike, indexes: TensorLike | None = None) -> "Tables":
        """The tables that suit `values`: one, or one for each index from 0 to the largest."""
        rows = integer_rows(values, "values")
        inputs = indexes_inputs(indexes)
        return cls(ops.tf_entropy_fitted_tables(rows.flat, row_splits=rows.splits, **inputs))

    @classmethod
    def _of_distribution(cls, scales: TensorLike, distribution: str) -> "Tables":
        scales = tf.cast(as_floats(scales, "scales"), tf.float32)
        return cls(ops.tf_entropy_distribution_tables(scales, distribution))

    def get_config(self) -> dict[str, Any]:
        """For `keras.saving.serialize_keras_object`."""
        return {"data": base64.b64encode(self._data.numpy()).decode()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Tables":
        """For `keras.saving.deserialize_keras_object`."""
        return cls(base64.b64decode(config["data"]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Tables.from_config, (self.get_config(),)

    def __repr__(self) -> str:
        return "<tf_entropy.Tables>"


def tables_input(tables: Tables | None) -> list[tf.Tensor]:
    """The optional input `tables` of an op."""
    if tables is None:
        return []
    if not isinstance(tables, Tables):
        raise TypeError(f"tables must be a te.Tables or None, not {type(tables).__name__}")
    return [tables.data]


def _probability_rows(pmf: TensorLike) -> Rows:
    if isinstance(pmf, list | tuple):
        lengths = [_length(row) for row in pmf]
        if None not in lengths and len(set(lengths)) > 1:
            rows = [as_floats(row, "pmf") for row in pmf]
            if len({row.dtype for row in rows}) > 1:
                rows = [tf.cast(row, tf.float64) for row in rows]
            pmf = tf.RaggedTensor.from_row_lengths(tf.concat(rows, 0), np.array(lengths))
    return Rows.of(pmf, "pmf", as_floats)


def _length(row: TensorLike) -> int | None:
    if isinstance(row, list | tuple):
        return len(row)
    length: int | None = next(iter(getattr(row, "shape", None) or ()), None)
    return length
