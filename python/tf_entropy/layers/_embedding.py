"""An embedding table that stays entropy-coded in memory."""

import numbers
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_int, as_integers, checked
from tf_entropy._base._loader import ops
from tf_entropy._stream import encode
from tf_entropy.layers._keras import ResizableVector
from tf_entropy.layers._layer import BaseLayer

__all__ = ["CompressedEmbedding"]

# A chunk costs 12 bytes or more, so narrow rows share one.
_SMALLEST_CHUNK = 256


def _steps(table: np.ndarray, scale: str | float) -> np.ndarray:
    """The float32 distance between levels: a scalar, or a column with one for each row."""
    smallest = np.finfo(np.float32).tiny  # TensorFlow would flush anything less to zero.
    if isinstance(scale, str) and scale in ("table", "row"):
        peaks = np.abs(table).max(axis=1, keepdims=True)
        return np.asarray(np.maximum((peaks if scale == "row" else peaks.max()) / 127, smallest))
    if not isinstance(scale, numbers.Real) or not smallest <= scale <= np.finfo(np.float32).max:
        raise ValueError(f'scale must be "table", "row" or a positive float32, not {scale!r}')
    peak = float(np.abs(table).max())
    if peak / float(np.float32(scale)) > 127.49:
        raise ValueError(f"scale is {scale}, but the table fits int8 only from {peak / 127:.4g} up")
    return np.asarray(scale)


def _table_of(layer: keras.layers.Embedding) -> np.ndarray:
    """As float32. Unlike the weights, the output includes LoRA and Keras's own quantization."""
    if layer.compute_dtype != layer.variable_dtype:  # Its output would be rounded to 16 bits.
        policy = layer.dtype_policy.name.replace(f"mixed_{layer.compute_dtype}", "float32")
        weights, layer = (
            layer.get_weights(),
            layer.from_config(layer.get_config() | {"dtype": policy}),
        )
        if not layer.built:
            layer.build()
        layer.set_weights(weights)
    return np.asarray(layer(tf.range(layer.input_dim)), np.float32)


def _as_rows(ids: tf.Tensor) -> tf.Tensor:
    """Keras inputs are float32 unless declared otherwise, so whole floats are taken too."""
    if ids.dtype in (tf.int32, tf.int64):
        return ids
    if not ids.dtype.is_floating:
        return as_integers(ids, "ids", tf.int64)
    rows = tf.cast(ids, tf.int64)
    return checked(rows, tf.equal(tf.cast(rows, ids.dtype), ids), "ids must be whole numbers")


@keras.saving.register_keras_serializable(package="tf_entropy")
class CompressedEmbedding(BaseLayer):
    """Looks up rows of an int8 table that stays entropy-coded, and scales them back to floats.

    Make one with `from_embedding`; the constructor only makes room for weights to be loaded into.
    Ids may have any shape, or be ragged. One outside `[0, input_dim)` is an error.

    The weights, which are not trainable, are `stream` (the bytes of a stream of `te.encode`, as
    uint8) and `scale` (float32: a scalar, or a column with `per_row`). `load_weights` and
    checkpoints may bring a stream of another length.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        stream_size: int,
        *,
        per_row: bool = False,
        mask_zero: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.input_dim = as_int(input_dim, "input_dim")
        self.output_dim = as_int(output_dim, "output_dim")
        self.per_row = bool(per_row)
        self.mask_zero = self.supports_masking = bool(mask_zero)
        self.supports_jit = False
        # It stays on the CPU, as the op does: from another device, each look-up would copy it.
        size = as_int(stream_size, "stream_size")
        self.stream = ResizableVector(
            keras.initializers.Zeros(), (size,), "uint8", trainable=False, name="stream"
        )
        self.scale = self.add_weight(
            name="scale",
            shape=(self.input_dim, 1) if self.per_row else (),
            dtype="float32",
            initializer="zeros",
            trainable=False,
            autocast=False,
        )
        self.built = True

    @property
    def stream_size(self) -> int:
        """The length of `stream`, in bytes."""
        return int(self.stream.shape[0])

    @classmethod
    def from_embedding(
        cls, layer: keras.layers.Embedding, *, scale: str | float = "table", **kwargs: Any
    ) -> "CompressedEmbedding":
        """Quantizes and codes the table of a built `keras.layers.Embedding`.

        Each weight is rounded to the nearest multiple of the scale, so it moves by at most half
        of that.

        Args:
            layer: Left as it is. Its `mask_zero` and compute dtype carry over.
            scale: "table" maps the largest magnitude to 127. "row" does so for each row, which is
                more exact, but about as large as plain int8. A number is the scale itself:
                doubling it saves about a bit per weight.
            **kwargs: For the new layer, such as `name`.
        """
        if not isinstance(layer, keras.layers.Embedding):
            raise TypeError(f"layer must be a keras.layers.Embedding, not {type(layer).__name__}")
        if not layer.built:
            raise ValueError(f"layer {layer.name!r} is not built, so it has no table yet")
        table = _table_of(layer)
        if not np.isfinite(table).all():
            row, column = np.argwhere(~np.isfinite(table))[0]
            raise ValueError(
                f"layer's weight [{row}, {column}] is {table[row, column]}; all must be finite"
            )
        steps = _steps(table, scale).astype(np.float32)
        rows, columns = table.shape
        chunk_shape = (-(-_SMALLEST_CHUNK // columns), columns)
        stream = encode(np.rint(table / steps).astype(np.int8), chunk_shape=chunk_shape).numpy()
        options = {"mask_zero": layer.mask_zero, "dtype": layer.compute_dtype, **kwargs}
        compressed = cls(rows, columns, len(stream), per_row=steps.ndim > 0, **options)
        compressed.set_weights([np.frombuffer(stream, np.uint8), steps])
        return compressed

    def call(self, ids: TensorLike) -> tf.Tensor | tf.RaggedTensor:
        if isinstance(ids, tf.RaggedTensor):
            return ids.with_flat_values(self._look_up(ids.flat_values))
        return self._look_up(ids)

    def _look_up(self, ids: tf.Tensor) -> tf.Tensor:
        rows = _as_rows(ids)
        levels = ops.tf_entropy_compressed_gather(
            self.stream.value,
            tables=[],
            indexes=[],
            base=[],
            rows=rows,
            dtype=tf.int8,
            shape=(self.input_dim, self.output_dim),
            max_elements=2**62,
        )
        scale = tf.gather(self.scale.value, rows) if self.per_row else self.scale.value
        return tf.cast(tf.cast(levels, tf.float32) * scale, self.compute_dtype)

    def compute_mask(self, ids: TensorLike, mask: TensorLike = None) -> TensorLike:
        return keras.ops.not_equal(ids, 0) if self.mask_zero else None

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (*input_shape, self.output_dim)

    def compute_output_spec(self, ids: keras.KerasTensor) -> keras.KerasTensor:
        shape = self.compute_output_shape(ids.shape)
        return keras.KerasTensor(shape, self.compute_dtype, ragged=ids.ragged)

    def load_own_variables(self, store: Any) -> None:
        if len(store.keys()) == len(self.weights) and store["0"].dtype == np.uint8:
            self.stream.value.assign(np.asarray(store["0"]))  # Keras would refuse a new length.
        super().load_own_variables(store)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "input_dim": self.input_dim,
            "output_dim": self.output_dim,
            "stream_size": self.stream_size,
            "per_row": self.per_row,
            "mask_zero": self.mask_zero,
        }
