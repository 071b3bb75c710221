"""Range coders behind handles: the ops that tensorflow-compression's entropy models export."""

from typing import NamedTuple

import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_integers, as_streams, as_tensor
from tf_entropy._base._loader import ops

# TensorFlow takes any variant for differentiable, and so asks for these in a loop or a branch.
for _op in ("EncodeChannel", "EncodeIndex", "DecodeChannel", "DecodeIndex"):
    tf.no_gradient(f"Entropy{_op}")


class Decoded(NamedTuple):
    aliased_handle: tf.Tensor
    decoded: tf.Tensor


def _as_handle(handle: TensorLike) -> tf.Tensor:
    tensor = as_tensor(handle, "handle")
    if tensor.dtype != tf.variant:
        raise TypeError(
            "handle must come from create_range_encoder or create_range_decoder, "
            f"but holds {tensor.dtype.name}"
        )
    return tensor


def _as_decoded_type(dtype: tf.DType) -> tf.DType:
    if tf.as_dtype(dtype) != tf.int32:
        raise TypeError(f"Tdecoded must be int32, not {tf.as_dtype(dtype).name}")
    return tf.int32


def create_range_encoder(
    shape: TensorLike, lookup: TensorLike, name: str | None = None
) -> tf.Tensor:
    """Returns a handle of `shape`, which stands for one new encoder per element.

    Ops change the coders in place. Give each op the handle that the one before it returned, which
    fixes their order in a graph. A handle on which coding has failed cannot be used again.
    A `tf.GradientTape` must be inside, not around, a `tf.function` that returns a handle or passes
    one through a loop or a branch.

    Args:
        shape: The shape of the batch of streams; `[]` for a single one.
        lookup: The tables, one after another in a vector or one a row in a matrix. Each is its
            precision `p` from 1 to 16, a CDF from 0 to `2**p`, and any number of copies of `2**p`.
            With `-p` in place of `p`, the last symbol escapes every other int32 value.
        name: A name for the op.
    """
    return ops.create_range_encoder(
        as_integers(shape, "shape", tf.int32), as_integers(lookup, "lookup", tf.int32), name
    )


def entropy_encode_channel(
    handle: TensorLike, value: TensorLike, name: str | None = None
) -> tf.Tensor:
    """Appends each encoder's slice of `value` to its stream, and returns the next handle.

    The shape of `value` begins with the handle's. Element `j` of each flattened slice is coded
    with table `j` modulo the number of tables.
    """
    return ops.entropy_encode_channel(
        _as_handle(handle), as_integers(value, "value", tf.int32), name
    )


def entropy_encode_index(
    handle: TensorLike, index: TensorLike, value: TensorLike, name: str | None = None
) -> tf.Tensor:
    """As `entropy_encode_channel`, with the tables that `index`, of the shape of `value`, names."""
    return ops.entropy_encode_index(
        _as_handle(handle),
        as_integers(index, "index", tf.int32),
        as_integers(value, "value", tf.int32),
        name,
    )


def entropy_encode_finalize(handle: TensorLike, name: str | None = None) -> tf.Tensor:
    """Ends the streams and returns them in the handle's shape. Using it again is an error."""
    return ops.entropy_encode_finalize(_as_handle(handle), name)


def create_range_decoder(
    encoded: TensorLike, lookup: TensorLike, name: str | None = None
) -> tf.Tensor:
    """Returns a handle with one decoder for each string, given the encoders' `lookup`."""
    return ops.create_range_decoder(
        as_streams(encoded, "encoded"), as_integers(lookup, "lookup", tf.int32), name
    )


def entropy_decode_channel(
    handle: TensorLike, shape: TensorLike, Tdecoded: tf.DType, name: str | None = None
) -> Decoded:
    """Reverses `entropy_encode_channel`, and returns `(aliased_handle, decoded)`.

    `decoded` has the handle's shape followed by `shape`. `Tdecoded` must be `tf.int32`.
    """
    shape = as_integers(shape, "shape", tf.int32)
    return Decoded(
        *ops.entropy_decode_channel(_as_handle(handle), shape, _as_decoded_type(Tdecoded), name)
    )


def entropy_decode_index(
    handle: TensorLike,
    index: TensorLike,
    shape: TensorLike,
    Tdecoded: tf.DType,
    name: str | None = None,
) -> Decoded:
    """As `entropy_decode_channel`, with the tables that `index`, shaped as `decoded`, names."""
    index, shape = as_integers(index, "index", tf.int32), as_integers(shape, "shape", tf.int32)
    return Decoded(
        *ops.entropy_decode_index(
            _as_handle(handle), index, shape, _as_decoded_type(Tdecoded), name
        )
    )


def entropy_decode_finalize(handle: TensorLike, name: str | None = None) -> tf.Tensor:
    """Whether each stream ends where its decoder stands, as booleans in the handle's shape.

    This is true for every intact stream that was read to its end, and for some damaged ones.
    """
    return ops.entropy_decode_finalize(_as_handle(handle), name)
