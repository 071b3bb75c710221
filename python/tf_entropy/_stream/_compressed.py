"""Random access into a stream."""

import numbers
from typing import Any, Optional

import numpy as np
import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_int, as_integers, as_streams
from tf_entropy._base._loader import ops
from tf_entropy._base._private import RestorableFields, register_restorable_fields
from tf_entropy._indexing._subscript import Subscript, subscript_arguments
from tf_entropy._stream import as_values, decoded_dtype, stream_info
from tf_entropy._tables import Tables, tables_input

__all__ = ["CompressedTensor"]

for _op in ("Get", "Set", "Add", "Gather"):
    tf.no_gradient(f"TfEntropy>Compressed{_op}")


_NUMBERS = (numbers.Number, np.generic, np.ndarray, tf.Tensor, tf.Variable)


@register_restorable_fields
class CompressedTensor(RestorableFields, tf.experimental.ExtensionType):
    """A stream that is indexed like a tensor, decoding and verifying only the chunks it touches.

    `packed[key]` takes the subscripts of `te.at` except arrays and masks, and
    `te.at(packed)[key].set(value)` returns an updated copy. It passes through `tf.function`,
    `tf.while_loop` and SavedModels. Each argument becomes a read-only attribute. `np.asarray`
    decodes it whole.

    As an attribute of a `tf.Module`, a Keras layer or a checkpoint it is saved with it, as `Tables`
    are. Loading replaces `data`, `tables`, `indexes` and `base`; the stream must fit `shape`.

    Args:
        data: One string from `encode`, whose `chunk_shape` decides how much an access decodes.
        tables: Those that `encode` was given.
        indexes: Those that `encode` was given.
        base: The one that `encode` was given. An access reads only its own chunks of it.
        dtype: Of what is read and assigned: as for `decode`.
        shape: The static shape, with None for any size. It is checked. By default it is the
            stream's in eager mode, and unknown when tracing.
        max_elements: Refuses an access that would decode or return more values than this.
    """

    # SavedModels store this name and the fields. ExtensionType does not read `X | None`.
    __name__ = "tf_entropy.CompressedTensor"
    data: tf.Tensor
    tables: Optional[Tables]  # noqa: UP045
    indexes: Optional[tf.Tensor]  # noqa: UP045
    dtype: tf.DType
    shape: tf.TensorShape
    max_elements: int
    base: Optional[tf.Tensor]  # noqa: UP045

    # Without this, Python would iterate by indexing, for ever where the shape is unknown.
    __iter__ = None

    def __init__(
        self,
        data: TensorLike,
        tables: Tables | None = None,
        *,
        indexes: TensorLike | None = None,
        base: TensorLike | None = None,
        dtype: Any = None,
        shape: Any = None,
        max_elements: int = 2**30,
    ) -> None:
        data = as_streams(data, "data")
        if not data.shape.is_compatible_with([]):
            raise ValueError(f"data must be one stream, a scalar, but has shape {data.shape}")
        self.data = tf.ensure_shape(data, [])
        # A copy, since restoring a checkpoint can change the caller's.
        self.tables = None if tables is None else Tables(*tables_input(tables))
        self.indexes = None if indexes is None else as_integers(indexes, "indexes")
        self.base = None if base is None else _on_cpu(as_values(base, "base"))
        self.dtype = decoded_dtype(dtype, data, tables, self.base)
        self.shape = _static_shape(data, shape)
        self.max_elements = as_int(max_elements, "max_elements")
        if not 0 <= self.max_elements < 2**63:
            raise ValueError(f"max_elements must be from 0 to 2^63 - 1, not {max_elements}")

    def __getitem__(self, subscript: Subscript) -> tf.Tensor:
        """The values at `subscript`, as NumPy's basic indexing gives them."""
        arguments = subscript_arguments(subscript, self.shape) | stream_arguments(self)
        return ops.tf_entropy_compressed_get(dtype=self.dtype, **arguments)

    def gather(self, rows: TensorLike) -> tf.Tensor:
        """Picks along the first axis, as `tf.gather` does: `rows` has any shape, and no negatives.

        A chunk is decoded once, however many of the rows lie in it.
        """
        rows = as_integers(rows, "rows")
        return ops.tf_entropy_compressed_gather(
            rows=rows, dtype=self.dtype, **stream_arguments(self)
        )

    @property
    def __array_interface__(self) -> dict[str, Any]:
        """Lets `np.asarray` decode the whole tensor.

        With `__array__` in its place, Keras would also decode one that is passed to a layer.
        """
        values = self[...]  # As a vector, since NumPy cannot read a bfloat16 or float8 scalar.
        buffer = np.asarray(tf.reshape(values, [-1])).view(np.uint8).copy()
        shape = tuple(values.shape)
        return {"version": 3, "shape": shape, "typestr": self.dtype.name, "data": buffer}

    def __eq__(self, other: object) -> Any:
        """Whether two have the same fields. Values are never decoded to be compared."""
        if isinstance(other, _NUMBERS):
            raise TypeError("a CompressedTensor has to be decoded to be compared: use packed[...]")
        return super().__eq__(other)

    def __bool__(self) -> bool:
        raise TypeError("a CompressedTensor is neither true nor false: decode it with packed[...]")

    def __setstate__(self, fields: dict[str, Any]) -> None:
        """Reads the pickles of version 0.2, which have no `base`."""
        self.__dict__.update(fields, base=None)

    def __repr__(self) -> str:
        return f"<tf_entropy.CompressedTensor shape={self.shape} dtype={self.dtype.name}>"


def _on_cpu(base: tf.Tensor) -> tf.Tensor:
    """From another device, each access would copy all of it."""
    with tf.device("CPU:0"):
        return tf.identity(base)


def _static_shape(data: tf.Tensor, shape: Any) -> tf.TensorShape:
    try:
        static = tf.TensorShape(shape)
    except (TypeError, ValueError) as error:
        raise ValueError(f"shape must hold sizes known when tracing, or None: {error}") from error
    if not tf.executing_eagerly():
        return static
    actual = tf.TensorShape(stream_info(data).shape.numpy())
    if not static.is_compatible_with(actual):
        raise ValueError(f"shape is {static}, but the stream has shape {actual}")
    return actual if static.rank is None else static


def stream_arguments(packed: CompressedTensor) -> dict[str, Any]:
    """What every op on a compressed tensor takes."""
    return {
        "data": as_streams(packed.data, "data"),
        "tables": tables_input(packed.tables),
        "indexes": [] if packed.indexes is None else [packed.indexes],
        "base": [] if packed.base is None else [packed.base],
        # Eager mode builds and keeps a kernel for each value of this attr. There the constructor
        # has checked the shape, unless a restore has brought another stream.
        "shape": None if tf.executing_eagerly() and not packed._is_tracked else packed.shape,
        "max_elements": packed.max_elements,
    }


def with_data(packed: CompressedTensor, data: tf.Tensor) -> CompressedTensor:
    """`packed` with an updated stream."""
    return CompressedTensor(**tf.experimental.extension_type.as_dict(packed) | {"data": data})
