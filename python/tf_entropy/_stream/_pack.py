"""Several strings as one file."""

import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_streams
from tf_entropy._base._loader import ops

__all__ = ["pack", "unpack"]

tf.no_gradient("TfEntropy>PackStrings")
tf.no_gradient("TfEntropy>UnpackStrings")


def pack(strings: TensorLike, *, tag: TensorLike = "") -> tf.Tensor:
    """Joins a vector of strings into one, under one checksum.

    It adds 7 bytes, and up to 3 for each string under 2 MB.

    Args:
        strings: A string vector, or a list of bytes and scalar strings.
        tag: Text or bytes that `unpack` must be given too, such as a model's name or hash. The
            checksum covers it, but it is not stored. Text counts as its UTF-8 bytes.
    """
    return ops.tf_entropy_pack_strings(as_streams(strings, "strings"), as_streams(tag, "tag"))


def unpack(data: TensorLike, *, tag: TensorLike = "") -> tf.Tensor:
    """The vector of strings that `pack` was given. Another tag, or damage, is a `DataLossError`."""
    return ops.tf_entropy_unpack_strings(as_streams(data, "data"), as_streams(tag, "tag"))
