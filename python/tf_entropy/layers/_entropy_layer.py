"""What the entropy layers share: argument checks, noise and rounding, and counting bits."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from tf_entropy._convert import TensorLike, as_floats, as_int, as_streams, is_plain_python
from tf_entropy._loader import ops as custom_ops
from tf_entropy._stream import decode, encode
from tf_entropy._tables import Tables

SCALE_LIMITS = (1e-3, 1e6)

for _op in ("ScaleIndexes", "RoundLatents", "RestoreLatents", "FactorizedPriorTables"):
    tf.no_gradient(f"TfEntropy>{_op}")


class EntropyLayer(keras.layers.Layer):
    """A layer whose call returns `(y_hat, bits)`.

    Under mixed precision it still works in float32, and casts only `y_hat` to the compute dtype.
    """

    def __init__(self, *, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.seed = None if seed is None else as_int(seed, "seed")
        self._seed_generator = keras.random.SeedGenerator(self.seed)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Keras would refuse a number, and take a list for a structure of many inputs.
        def convert(value: Any) -> Any:
            plain = isinstance(value, list | tuple | int | float | np.ndarray | np.generic)
            if not plain or isinstance(value, bool | np.bool_):
                return value
            return self._floats(value, f"an input of {self.name}")

        kwargs = {k: v if k == "training" else convert(v) for k, v in kwargs.items()}
        return super().__call__(*map(convert, args), **kwargs)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "seed": self.seed}

    @property
    def _working_dtype(self) -> str:
        return "float64" if self.compute_dtype == "float64" else "float32"

    def _floats(self, value: TensorLike, name: str) -> tf.Tensor:
        """An argument in the working dtype. `call` and `compress` must both read theirs so."""
        tensor = as_floats(value, name)
        if self._working_dtype == "float64" and is_plain_python(value):
            return tf.constant(value, tf.float64)
        return ops.cast(tensor, self._working_dtype)

    def _noisy_or_rounded(self, x: tf.Tensor, training: bool | None) -> tf.Tensor:
        """Adds uniform noise in training. Otherwise rounds, with a straight-through gradient."""
        if training:
            return x + keras.random.uniform(
                ops.shape(x), -0.5, 0.5, self._working_dtype, self._seed_generator
            )
        fixed = ops.stop_gradient(x)
        return ops.round(fixed) + (x - fixed)

    def _y_hat(self, residual: tf.Tensor, loc: tf.Tensor | None) -> tf.Tensor:
        """The layer's output. `call` and `decompress` must both make theirs so."""
        residual = ops.cast(residual, self._working_dtype)
        return ops.cast(residual if loc is None else residual + loc, self.compute_dtype)

    def _encode(
        self, y: tf.Tensor, loc: tf.Tensor, tables: Tables, indexes: tf.Tensor
    ) -> tf.Tensor:
        symbols = custom_ops.tf_entropy_round_latents(y, loc)
        return encode(symbols, tables, indexes=indexes, batch_dims=1)

    def _decode(
        self,
        strings: TensorLike,
        loc: tf.Tensor,
        tables: Tables,
        indexes: tf.Tensor,
        shape: Sequence[int | None] | None,
        max_elements: int,
        origins: str,
    ) -> tf.Tensor:
        """`origins` explains the tables and indexes, which errors mention but users never see."""
        strings = as_streams(strings, "strings")
        picks = tf.cond(
            tf.size(strings) > 0, lambda: indexes, lambda: _indexes_of_empty_batch(indexes, loc)
        )
        try:
            symbols = decode(strings, tables, indexes=picks, shape=shape, max_elements=max_elements)
        except (tf.errors.DataLossError, tf.errors.InvalidArgumentError) as error:
            cause = error.message.partition("; only with ragged=True")[0]  # No option of layers.
            raise type(error)(error.node_def, error.op, f"{cause} ({origins})") from None
        return tf.cast(custom_ops.tf_entropy_restore_latents(symbols, loc), self.compute_dtype)


def _indexes_of_empty_batch(indexes: tf.Tensor, loc: tf.Tensor) -> tf.Tensor:
    """With no string to tell the shape, `decode` takes that of the indexes, batch axis and all."""
    shape = tf.broadcast_dynamic_shape(tf.shape(indexes), tf.shape(loc))
    lacks_batch = tf.cast(tf.reduce_any(shape[:1] > 1), tf.int32)
    return tf.broadcast_to(indexes, tf.pad(shape, [[lacks_batch, 0]], constant_values=1))


def bits_per_item(log_mass: tf.Tensor) -> tf.Tensor:
    """Sums natural logs of masses into one figure of bits per batch item."""
    return ops.sum(log_mass, axis=tuple(range(1, len(log_mass.shape)))) / -math.log(2)


def broadcast_latents(y: tf.Tensor, **parameters: tf.Tensor | None) -> tf.Tensor:
    """`y` in the shape that it and the parameters broadcast to, which must have a batch axis."""
    given = {name: value for name, value in parameters.items() if value is not None}
    known, shape = y.shape, tf.shape(y, tf.int64)
    for value in given.values():
        try:
            known = tf.broadcast_static_shape(known, value.shape)
        except ValueError:
            shapes = ", ".join(f"{name} {t.shape}" for name, t in {"y": y, **given}.items())
            raise ValueError(f"these shapes do not broadcast together: {shapes}") from None
        shape = tf.broadcast_dynamic_shape(shape, tf.shape(value, tf.int64))
    if known.rank == 0:
        raise ValueError("y is a scalar; its first axis must be the batch")
    y = tf.broadcast_to(y, shape)
    y.set_shape(known)
    return y


def checked_scale_range(scale_range: Sequence[float]) -> tuple[float, float]:
    """The least and the greatest scale, as Python floats."""
    try:
        low, high = map(float, scale_range)
    except (TypeError, ValueError):
        raise ValueError(f"scale_range must be two numbers, not {scale_range!r}") from None
    if not SCALE_LIMITS[0] <= low <= high <= SCALE_LIMITS[1]:
        raise ValueError(
            f"scale_range is {scale_range!r}; it must be (low, high) with "
            f"{SCALE_LIMITS[0]:g} <= low <= high <= {SCALE_LIMITS[1]:g}"
        )
    return low, high
