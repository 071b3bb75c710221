"""Integer tensors to self-describing, checksummed streams, and back."""

from typing import Any, NamedTuple

import tensorflow as tf

from tf_entropy._convert import TensorLike, as_int, as_integers, as_shape, as_streams
from tf_entropy._loader import ops
from tf_entropy._rows import indexes_inputs, integer_rows
from tf_entropy._tables import Tables, tables_input

__all__ = ["StreamInfo", "decode", "encode", "stream_info"]

for _op in ("DistributionTables", "PmfTables", "FittedTables", "Encode", "Decode", "StreamInfo"):
    tf.no_gradient(f"TfEntropy>{_op}")


def encode(
    values: TensorLike,
    tables: Tables | None = None,
    *,
    indexes: TensorLike | None = None,
    batch_dims: int = 0,
    chunk_shape: TensorLike | None = None,
) -> tf.Tensor:
    """Entropy-codes integers, and returns one string for each item of the batch.

    Args:
        values: Integers of any type and shape that fit int32, or a `tf.RaggedTensor` of them.
        tables: If None, each stream fits and carries its own, one per index.
        indexes: The number of each value's table; needed unless there is one table. Broadcasts to
            `values`. For ragged values it is equally ragged, or broadcasts to their inner axes.
        batch_dims: How many leading axes are the batch. It is 1 for ragged values.
        chunk_shape: The tiles that an item is cut into, which `CompressedTensor` decodes one by
            one. It is clipped to the item, and None stands for a whole axis. By default only large
            items are cut, to keep all cores busy.
    """
    rows = integer_rows(values, "values")
    batch_dims = as_int(batch_dims, "batch_dims")
    if rows.splits and batch_dims != 1:
        raise ValueError(f"ragged values need batch_dims=1, a string per row, not {batch_dims}")
    return ops.tf_entropy_encode(
        rows.flat,
        tf.cast(as_shape(() if chunk_shape is None else chunk_shape, "chunk_shape"), tf.int64),
        tables_input(tables),
        row_splits=rows.splits,
        batch_dims=batch_dims,
        **indexes_inputs(indexes),
    )


def decode(
    data: TensorLike,
    tables: Tables | None = None,
    *,
    indexes: TensorLike | None = None,
    dtype: Any = tf.int32,
    shape: TensorLike | None = None,
    ragged: bool = False,
    max_elements: TensorLike = 2**30,
) -> tf.Tensor | tf.RaggedTensor:
    """Returns the values that `encode` was given, shaped as `data` and then as an item.

    A damaged stream, other tables or other indexes raise `DataLossError` or
    `InvalidArgumentError`.

    Args:
        data: Strings from `encode`, of any shape.
        tables: Those that `encode` was given.
        indexes: Those that `encode` was given.
        dtype: Any integer type that holds the values.
        shape: Each item's shape, with None for any size. It is checked, and becomes the static
            shape.
        ragged: Returns a `tf.RaggedTensor` with a row for each string of the vector `data`.
        max_elements: Refuses data that holds more values than this, before allocating them.
    """
    values, row_splits = ops.tf_entropy_decode(
        as_streams(data, "data"),
        as_integers(max_elements, "max_elements", tf.int64),
        shape_input(shape),
        tables_input(tables),
        dtype=integer_dtype(dtype),
        ragged=bool(ragged),
        **indexes_inputs(indexes),
    )
    return tf.RaggedTensor.from_row_splits(values, row_splits, validate=False) if ragged else values


def shape_input(shape: TensorLike | None) -> list[tf.Tensor]:
    """The argument `shape` of a decoder, as an op's optional input."""
    unknown = shape is None or (isinstance(shape, tf.TensorShape) and shape.rank is None)
    return [] if unknown else [as_shape(shape, "shape")]


def integer_dtype(dtype: Any) -> tf.DType:
    """The argument `dtype` of a decoder."""
    dtype = tf.as_dtype(dtype)
    if not dtype.is_integer:
        raise TypeError(f"dtype must be an integer type, not {dtype.name}")
    return dtype


class StreamInfo(NamedTuple):
    """What a stream's header says. For a batch, each field has the batch's axes first."""

    shape: tf.Tensor
    dtype: tf.DType | tf.Tensor
    """The type that was encoded. For a batch, or when tracing, a string tensor of its name."""
    version: tf.Tensor
    chunks: tf.Tensor
    """How many chunks there are."""
    chunk_shape: tf.Tensor


def stream_info(data: TensorLike) -> StreamInfo:
    """Reads and verifies the header of a stream, or of streams of one rank. Decodes nothing."""
    info = StreamInfo(*ops.tf_entropy_stream_info(as_streams(data, "data")))
    if tf.executing_eagerly() and info.dtype.shape.rank == 0:
        return info._replace(dtype=tf.as_dtype(info.dtype.numpy().decode()))
    return info
