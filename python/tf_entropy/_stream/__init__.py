"""Tensors to self-describing, checksummed streams, and back."""

import sys
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_entropy._base._convert import (
    TensorLike,
    as_exact_tensor,
    as_floats,
    as_int,
    as_integers,
    as_shape,
    as_streams,
    is_plain_python,
)
from tf_entropy._base._loader import ops
from tf_entropy._base._rows import Rows, indexes_inputs
from tf_entropy._tables import Tables, tables_input

__all__ = ["StreamInfo", "decode", "encode", "stream_info"]

for _op in ("Encode", "EncodeWithin", "Decode", "StreamInfo", "EncodedTypes"):
    tf.no_gradient(f"TfEntropy>{_op}")

# An eager op takes an array several times as quickly as an empty list.
_NO_SIZES = np.zeros(0, np.int64)

_VALUE_TYPES = frozenset(
    tf.as_dtype(name)
    for name in (
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
        *("bool", "float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"),
    )
)


def encode(
    values: TensorLike,
    tables: Tables | None = None,
    *,
    indexes: TensorLike | None = None,
    base: TensorLike | None = None,
    batch_dims: int = 0,
    chunk_shape: TensorLike | None = None,
    tolerance: TensorLike | None = None,
    bare: bool = False,
) -> tf.Tensor:
    """Entropy-codes a tensor, and returns one string for each item of the batch.

    Args:
        values: Integers, floats or bools of any shape, or a `tf.RaggedTensor` of them. Every bit
            comes back: Python floats are float32 if that holds them exactly, and else float64.
            With `tables` they must be integers that fit int32.
        tables: If None, each stream finds the structure of its values, and carries its own tables.
        indexes: The number of each value's table; needed unless there is one table. Broadcasts to
            `values`. For ragged values it is equally ragged, or broadcasts to their inner axes.
            Without `tables`, they replace the search for structure.
        base: An earlier version of `values`, in its shape and type. The strings hold what changed,
            and decode only with that base. Not with `tables`.
        batch_dims: How many leading axes are the batch. It is 1 for ragged values.
        chunk_shape: The tiles that an item is cut into, which `CompressedTensor` decodes one by
            one. It is clipped to the item, and None stands for a whole axis. By default only large
            items are cut, to keep all cores busy.
        tolerance: For floats: each finite value may come back changed by this much, and never
            more. NaNs and infinities come back as they were.
        bare: Writes no header and no check, for items of a few bytes. Needs `tables`. Damage, or
            other tables or indexes, then give wrong values and no error.
    """
    if base is not None and tables is not None:
        raise ValueError("base cannot go with tables: subtract it yourself")
    convert = as_integers if tables is not None and tolerance is None else as_values
    rows = Rows.of(values, "values", convert)
    batch_dims = as_int(batch_dims, "batch_dims")
    if rows.splits and batch_dims != 1:
        raise ValueError(f"ragged values need batch_dims=1, a string per row, not {batch_dims}")
    if bare and tables is None:
        raise ValueError("bare=True needs tables: a bare string carries none")
    sizes = (
        _NO_SIZES
        if chunk_shape is None
        else tf.cast(as_shape(chunk_shape, "chunk_shape"), tf.int64)
    )
    inputs = indexes_inputs(indexes) | _base_inputs(base)
    if tolerance is None:
        return ops.tf_entropy_encode(
            rows.flat,
            sizes,
            tables_input(tables),
            row_splits=rows.splits,
            batch_dims=batch_dims,
            bare=bool(bare),
            **inputs,
        )
    if tables is not None:
        raise ValueError(
            "tolerance cannot go with tables: it is for floats, and tables code integers"
        )
    floats = rows.flat
    if not floats.dtype.is_floating:
        if not is_plain_python(values) or floats.shape.num_elements() != 0:
            raise TypeError(f"tolerance is for floats, but values holds {floats.dtype.name}")
        floats = tf.cast(floats, tf.float32)
    return ops.tf_entropy_encode_within(
        floats,
        sizes,
        _as_tolerance(tolerance),
        row_splits=rows.splits,
        batch_dims=batch_dims,
        **inputs,
    )


def _base_inputs(base: TensorLike | None) -> dict[str, list[tf.Tensor]]:
    if base is None:
        return {"base": [], "base_row_splits": []}
    rows = Rows.of(base, "base", as_values)
    return {"base": [rows.flat], "base_row_splits": rows.splits}


def as_values(values: TensorLike, name: str) -> tf.Tensor:
    """A tensor of a type that streams can hold, with nothing rounded."""
    tensor = as_exact_tensor(values, name)
    if tensor is not values and tensor.shape.num_elements() == 0 and is_plain_python(values):
        return as_integers(values, name)
    if tensor.dtype not in _VALUE_TYPES:
        raise TypeError(f"{name} must hold integers, floats or bools, not {tensor.dtype.name}")
    return tensor


def _as_tolerance(tolerance: TensorLike) -> TensorLike:
    """A Python float stays float64: as a float32 it could be larger than what was asked for."""
    if isinstance(tolerance, int | float) and not isinstance(tolerance, bool):
        if not 0 < tolerance <= sys.float_info.max:
            raise ValueError(f"tolerance is {tolerance}; it must be positive and finite")
        return np.array(tolerance, np.float64)
    return tf.cast(as_floats(tolerance, "tolerance"), tf.float64)


def decode(
    data: TensorLike,
    tables: Tables | None = None,
    *,
    indexes: TensorLike | None = None,
    base: TensorLike | None = None,
    dtype: Any = None,
    shape: TensorLike | None = None,
    ragged: bool = False,
    max_elements: TensorLike = 2**30,
    bare: bool = False,
) -> tf.Tensor | tf.RaggedTensor:
    """Returns the values that `encode` was given, shaped as `data` and then as an item.

    A damaged stream, other tables, other indexes or another base raise `DataLossError` or
    `InvalidArgumentError`, unless the strings are bare.

    Args:
        data: Strings from `encode`, of any shape.
        tables: Those that `encode` was given.
        indexes: Those that `encode` was given.
        base: The one that `encode` was given.
        dtype: By default the type that was encoded, or int32 with `tables`. A graph knows the first
            only from `base`. Integers decode to any integer type that holds them.
        shape: Each item's shape, with None for any size. It is checked, and becomes the static
            shape.
        ragged: Returns a `tf.RaggedTensor` with a row for each string of the vector `data`.
        max_elements: Refuses data that holds more values than this, before allocating them.
        bare: As `encode` was given. It needs the whole `shape`. Any strings decode to some values.
    """
    data = as_streams(data, "data")
    if bare and tables is None:
        raise ValueError("bare=True needs tables: a bare string carries none")
    if bare and shape is None:
        raise ValueError("bare=True needs the whole shape: a bare string holds none")
    inputs = indexes_inputs(indexes) | _base_inputs(base)
    values, row_splits = ops.tf_entropy_decode(
        data,
        limit_input(max_elements),
        shape_input(shape),
        tables_input(tables),
        dtype=decoded_dtype(dtype, data, tables, *inputs["base"]),
        ragged=bool(ragged),
        bare=bool(bare),
        **inputs,
    )
    return tf.RaggedTensor.from_row_splits(values, row_splits, validate=False) if ragged else values


def limit_input(max_elements: TensorLike) -> TensorLike:
    """The argument `max_elements` of a decoder. An op converts a Python integer quickest itself."""
    if type(max_elements) is int and 0 <= max_elements < 2**63:
        return max_elements
    return as_integers(max_elements, "max_elements", tf.int64)


def shape_input(shape: TensorLike | None) -> list[tf.Tensor]:
    """The argument `shape` of a decoder, as an op's optional input."""
    unknown = shape is None or (isinstance(shape, tf.TensorShape) and shape.rank is None)
    return [] if unknown else [as_shape(shape, "shape")]


def decoded_dtype(
    dtype: Any, data: tf.Tensor, tables: Tables | None, base: tf.Tensor | None = None
) -> tf.DType:
    """The argument `dtype` of a decoder, or its default for these streams."""
    if dtype is None:
        return _encoded_dtype(data, base) if tables is None else tf.int32
    dtype = tf.as_dtype(dtype)
    if dtype not in _VALUE_TYPES:
        raise TypeError(f"dtype must be an integer, float or bool type, not {dtype.name}")
    if tables is not None and not dtype.is_integer:
        raise TypeError(f"with tables, dtype must be an integer type, not {dtype.name}")
    return dtype


def _encoded_dtype(data: tf.Tensor, base: tf.Tensor | None) -> tf.DType:
    if base is not None and (not tf.executing_eagerly() or data.shape.num_elements() == 0):
        return base.dtype
    if not tf.executing_eagerly():
        raise TypeError(
            "dtype is missing, and a graph cannot read it from the stream. Pass the type that was "
            "encoded, such as dtype=tf.float32; te.stream_info(data).dtype tells it in eager mode."
        )
    names = ops.tf_entropy_encoded_types(data).numpy().tolist() or [b"int32"]
    if len(names) > 1:
        listed = b" and ".join(sorted(names)).decode()
        raise TypeError(f"dtype is missing, but data holds streams of {listed}")
    return tf.as_dtype(names.pop().decode())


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
