"""Coding for context models, whose probabilities depend on what was coded before."""

from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_floats, as_integers, as_shape, as_streams
from tf_entropy._base._loader import ops
from tf_entropy._stream import shape_input

__all__ = ["StepDecoder", "StepEncoder"]

Coder = TypeVar("Coder", "StepEncoder", "StepDecoder")

for _kind in ("", "Latents", "Mixture"):
    tf.no_gradient(f"TfEntropy>StepEncoderPut{_kind}")
    tf.no_gradient(f"TfEntropy>StepDecoderGet{_kind}")


class StepEncoder(tf.experimental.ExtensionType):
    """Writes a batch of streams, from symbols with a PMF each and from entropy layers' `put`.

    An encoder can be a `tf.while_loop` variable, and an argument or result of a `tf.function`.
    It lives in the memory of one process. A step costs the same however long the streams are.

    Args:
        batch_shape: The shape of the tensor of streams; it may be a tensor. By default there is
            one stream.
    """

    __name__ = "tf_entropy.StepEncoder"

    _handle: tf.Tensor
    _batch_shape: tf.TensorShape

    def __init__(self, batch_shape: TensorLike = ()) -> None:
        shape = as_shape(batch_shape, "batch_shape")
        self._handle = ops.tf_entropy_step_encoder_create(tf.cast(shape, tf.int64))
        self._batch_shape = _static_shape(shape)

    def put(self, symbols: TensorLike, pmf: TensorLike) -> "StepEncoder":
        """Appends symbols, and returns the encoder to go on with. This one is then used up.

        Args:
            symbols: Integers from 0 to `pmf.shape[-1] - 1`, of `batch_shape` and then any shape.
                Each stream takes its own in row-major order.
            pmf: Probabilities (not logits), with one axis more than `symbols`. Each row is divided
                by its sum and quantized to 24 bits. A symbol of probability zero can be coded too.
        """
        symbols = as_integers(symbols, "symbols")
        if symbols.dtype != tf.int32:
            symbols = as_integers(symbols, "symbols", tf.int64)
        return _advanced(self, ops.tf_entropy_step_encoder_put(self._handle, symbols, _as_pmf(pmf)))

    def finish(self) -> tf.Tensor:
        """The streams of all that was put so far: strings of `batch_shape`."""
        data = ops.tf_entropy_step_encoder_finish(self._handle)
        data.set_shape(self._batch_shape)
        return data


class StepDecoder(tf.experimental.ExtensionType):
    """Reads what a `StepEncoder` wrote, and goes wherever an encoder can.

    Damaged bytes are an error at once. Probabilities that differ from the encoder's are an error by
    the `get` that takes a stream's last symbol.

    Args:
        data: Strings from `StepEncoder.finish`. Their shape is the batch shape; they need not be
            grouped as they were written.
    """

    __name__ = "tf_entropy.StepDecoder"

    _handle: tf.Tensor
    _batch_shape: tf.TensorShape

    def __init__(self, data: TensorLike) -> None:
        data = as_streams(data, "data")
        self._handle = ops.tf_entropy_step_decoder_create(data)
        self._batch_shape = data.shape

    def get(self, pmf: TensorLike) -> tuple[tf.Tensor, "StepDecoder"]:
        """Reads int32 symbols, and returns them with the next decoder. This one is then used up.

        Args:
            pmf: The batch shape, then any shape, then an axis of probabilities. Each row must equal
                the encoder's bit for bit, but rows may be grouped into steps differently.
        """
        handle, symbols = ops.tf_entropy_step_decoder_get(self._handle, _as_pmf(pmf))
        return symbols, _advanced(self, handle)

    def remaining(self) -> tf.Tensor:
        """How many symbols and values of passes each stream has left: int64 of the batch shape."""
        counts = ops.tf_entropy_step_decoder_remaining(self._handle)
        counts.set_shape(self._batch_shape)
        return counts

    def finish(self) -> tf.Tensor | None:
        """Fails if symbols or values are left, which no check has then covered.

        Returns:
            In a graph, a tensor that is True once the check has passed. A `tf.function` runs the
            check anyway; a `tf.compat.v1.Session` only if this is fetched or depended on.
        """
        check = ops.tf_entropy_step_decoder_finish(self._handle)
        if check is None:
            return None
        with tf.control_dependencies([check]):  # A `tf.function` could not return the op itself.
            return tf.identity(True)


def put_pass(
    op: Callable[..., Any], encoder: StepEncoder, y: tf.Tensor, arguments: dict[str, Any]
) -> tuple[tf.Tensor, StepEncoder]:
    """What a layer's op makes of `y`, and the next encoder."""
    if not isinstance(encoder, StepEncoder):
        raise TypeError(f"encoder must be a te.StepEncoder, not {type(encoder).__name__}")
    handle, values = op(encoder._handle, y, **arguments)
    return values, _advanced(encoder, handle)


def get_pass(
    op: Callable[..., Any],
    decoder: StepDecoder,
    shape: TensorLike | None,
    arguments: dict[str, Any],
) -> tuple[tf.Tensor, StepDecoder]:
    """What a layer's op reads, and the next decoder."""
    if not isinstance(decoder, StepDecoder):
        raise TypeError(f"decoder must be a te.StepDecoder, not {type(decoder).__name__}")
    handle, values = op(
        decoder._handle, shape_input(shape), batch_shape=decoder._batch_shape, **arguments
    )
    return values, _advanced(decoder, handle)


def _advanced(coder: Coder, handle: tf.Tensor) -> Coder:
    """`coder` with its next handle. The constructor would start a new one."""
    following = object.__new__(type(coder))
    following.__dict__.update(coder.__dict__, _handle=handle)
    return following


def _static_shape(shape: tf.Tensor) -> tf.TensorShape:
    """What is known while tracing of the shape that a vector holds."""
    known = tf.get_static_value(shape)
    if known is not None:
        return tf.TensorShape(known.tolist())
    return tf.zeros(shape).shape


def _as_pmf(pmf: TensorLike) -> tf.Tensor:
    pmf = as_floats(pmf, "pmf")
    return pmf if pmf.dtype in (tf.float32, tf.float64) else tf.cast(pmf, tf.float32)
