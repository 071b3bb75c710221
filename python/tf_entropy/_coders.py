"""A plain range coder: one stream, explicit CDFs, no container."""

import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_int, as_integers, as_streams
from tf_entropy._base._loader import ops

__all__ = ["range_decode", "range_encode"]


def range_encode(data: TensorLike, cdf: TensorLike, precision: int) -> tf.Tensor:
    """Range-codes `data` as one scalar string.

    The string holds no shape and no checksum, so most damage to it goes unnoticed; `te.encode`
    writes both. Its bytes are those of tensorflow-compression's `RangeEncode`.

    Args:
        data: Integer symbols of any shape, from 0 to 32767. A symbol outside its CDF, or of zero
            width, is an error.
        cdf: Integer CDFs along the last axis, with one axis more than `data`. Each other axis
            equals that of `data` or is 1. A CDF starts at 0, never falls, and ends at or below
            `2**precision`.
        precision: From 1 to 16.
    """
    return ops.range_encode(
        as_integers(data, "data", tf.int16),
        as_integers(cdf, "cdf", tf.int32),
        as_int(precision, "precision"),
        debug_level=0,
    )


def range_decode(
    encoded: TensorLike, shape: TensorLike, cdf: TensorLike, precision: int
) -> tf.Tensor:
    """Returns the int16 symbols that `range_encode` was given.

    The format has no checksum: a damaged string, another shape or other CDFs usually give other
    symbols, and only sometimes a `DataLossError`.

    Args:
        encoded: A scalar string.
        shape: The shape of the data.
        cdf: The CDFs that it was encoded with.
        precision: Their precision.
    """
    return ops.range_decode(
        as_streams(encoded, "encoded"),
        as_integers(shape, "shape", tf.int32),
        as_integers(cdf, "cdf", tf.int32),
        as_int(precision, "precision"),
        debug_level=0,
    )
