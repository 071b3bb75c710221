"""`pmf_to_quantized_cdf` and `ragged_range` as layers."""

from typing import Any

import keras
import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_int, is_plain_python
from tf_entropy._ragged import ragged_range
from tf_entropy._tables._cdf import pmf_to_quantized_cdf
from tf_entropy.layers._keras import allow_plain_arguments
from tf_entropy.layers._layer import BaseLayer

__all__ = ["QuantizedCdf", "RaggedRange"]


@keras.saving.register_keras_serializable(package="tf_entropy")
class QuantizedCdf(BaseLayer):
    """Applies `te.pmf_to_quantized_cdf`, whose options it takes.

    The input keeps its dtype under any dtype policy, so the layer and the function give the same
    tables. The output is int32 and has no gradient.
    """

    def __init__(
        self, precision: int, *, normalize: bool = False, keep_zeros: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        self.precision = as_int(precision, "precision")
        self.normalize = bool(normalize)
        self.keep_zeros = bool(keep_zeros)
        self.supports_jit = False

    def call(self, pmf: TensorLike) -> tf.Tensor:
        return pmf_to_quantized_cdf(
            pmf, self.precision, normalize=self.normalize, keep_zeros=self.keep_zeros
        )

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "precision": self.precision,
            "normalize": self.normalize,
            "keep_zeros": self.keep_zeros,
        }


@keras.saving.register_keras_serializable(package="tf_entropy")
class RaggedRange(BaseLayer):
    """Applies `te.ragged_range`, making one row for each batch item.

    Call it as `layer(limits)`, `layer(starts, limits, deltas)` or `layer([starts, limits])`. Model
    inputs have `shape=()`, and any argument may be a Python number.

    Args:
        dtype: Of the values, by default that of the inputs. No dtype policy applies.
        row_splits_dtype: int64 or int32.
    """

    def __init__(self, dtype: Any = None, row_splits_dtype: Any = "int64", **kwargs: Any) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        self._values_dtype = None if dtype is None else tf.as_dtype(dtype).name
        self.row_splits_dtype = tf.as_dtype(row_splits_dtype).name
        self.supports_jit = False
        allow_plain_arguments(self)

    def call(
        self, starts: TensorLike, limits: TensorLike | None = None, deltas: TensorLike = 1
    ) -> tf.RaggedTensor:
        inputs = [starts, limits, deltas]
        if limits is None and isinstance(starts, list | tuple) and not is_plain_python(starts):
            if len(starts) > 3:
                raise ValueError(f"expected [starts, limits, deltas], not {len(starts)} inputs")
            inputs[: len(starts)] = starts
        starts, limits, deltas = inputs
        return ragged_range(
            starts, limits, deltas, self._values_dtype, row_splits_dtype=self.row_splits_dtype
        )

    def compute_output_spec(self, *args: Any, **kwargs: Any) -> keras.KerasTensor:
        spec = super().compute_output_spec(*args, **kwargs)
        return keras.KerasTensor(spec.shape, spec.dtype, ragged=True)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "dtype": self._values_dtype,
            "row_splits_dtype": self.row_splits_dtype,
        }
