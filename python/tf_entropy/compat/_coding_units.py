"""What all of tensorflow-compression's entropy models share."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_int
from tf_entropy._base._loader import ops
from tf_entropy.layers._keras import TrackedModule
from tf_entropy.layers._keras_state import default_compute_dtype

for _op in ("RangeEncodeUnits", "RangeDecodeUnits", "TableNumbers", "Dither"):
    tf.no_gradient(f"TfEntropy>{_op}")


class CodingUnits(TrackedModule):
    """Takes the last `coding_rank` axes of a float tensor as one unit, with one cost and string."""

    def __init__(self, coding_rank: int | None, bottleneck_dtype: Any) -> None:
        super().__init__()
        self.coding_rank = as_int(coding_rank, "coding_rank")
        if self.coding_rank < 0:
            raise ValueError(f"coding_rank is {coding_rank}; it cannot be negative")
        if bottleneck_dtype is None:
            bottleneck_dtype = default_compute_dtype()
        self.bottleneck_dtype = tf.as_dtype(bottleneck_dtype)

    def _floats(self, value: TensorLike, name: str) -> tf.Tensor:
        try:
            return tf.convert_to_tensor(value, self.bottleneck_dtype)
        except (TypeError, ValueError) as error:
            raise type(error)(
                f"{name} must be of the bottleneck_dtype, {self.bottleneck_dtype.name}: {error}"
            ) from None

    def _values(self, bottleneck: TensorLike) -> tf.Tensor:
        values = self._floats(bottleneck, "bottleneck")
        if values.shape.rank is not None and values.shape.rank < self.coding_rank:
            raise ValueError(
                f"bottleneck has shape {values.shape}, with fewer axes than "
                f"coding_rank={self.coding_rank}"
            )
        return values

    def _integers(self, values: tf.Tensor, offset: TensorLike | None = None) -> tf.Tensor:
        """`round(values - offset)` as int32. A cast would turn NaN into any number."""
        if offset is not None:
            offset = self._floats(offset, "loc")
        if values.dtype.size < 4:  # The difference is rounded in their own precision.
            values, offset = tf.cast(values if offset is None else values - offset, "float32"), None
        zero = np.zeros([], values.dtype.as_numpy_dtype)
        return ops.tf_entropy_round_latents(values, zero if offset is None else offset)

    def _unit_shape(self, values: tf.Tensor) -> tf.Tensor:
        rank = tf.rank(values) if values.shape.rank is None else values.shape.rank
        if values.shape.is_fully_defined():
            return tf.constant(values.shape[rank - self.coding_rank :].as_list(), tf.int32)
        return tf.shape(values)[rank - self.coding_rank :]

    def _sum_over_units(self, costs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(costs, list(range(-self.coding_rank, 0)))
