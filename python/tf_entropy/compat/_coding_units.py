"""What all of tensorflow-compression's entropy models share."""

from typing import Any

import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_int
from tf_entropy._base._loader import ops
from tf_entropy.layers._keras import TrackedModule
from tf_entropy.layers._keras_state import default_compute_dtype


def same_shape(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Whether two shape vectors are equal, whatever their lengths."""
    equal = tf.equal(first[: tf.size(second)], second[: tf.size(first)])
    return tf.equal(tf.size(first), tf.size(second)) & tf.reduce_all(equal)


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

    def _integers(self, values: tf.Tensor) -> tf.Tensor:
        """The nearest int32 values. A cast would turn NaN or a huge value into any number."""
        if values.dtype != tf.float64:
            values = tf.cast(values, tf.float32)
        return ops.tf_entropy_round_latents(values, tf.zeros([], values.dtype))

    def _batch_and_unit(self, values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The two parts of the shape."""
        rank = tf.rank(values) if values.shape.rank is None else values.shape.rank
        shape = tf.shape(values)
        return shape[: rank - self.coding_rank], shape[rank - self.coding_rank :]

    def _sum_over_units(self, costs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(costs, list(range(-self.coding_rank, 0)))
