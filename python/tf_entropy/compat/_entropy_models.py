"""The entropy model whose priors depend only on a value's place.

Entropy models are modules, and no layers: models make them inside `call`, and assign them to
attributes after training, which Keras would refuse of a layer.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_integers
from tf_entropy.compat import _distribution
from tf_entropy.compat._distribution import Prior, scalar_prior
from tf_entropy.compat._math import round_st
from tf_entropy.compat._range_coded_model import RangeCodedModel
from tf_entropy.compat._range_tables import RangeTables
from tf_entropy.layers._keras import teach_keras_to_track_modules
from tf_entropy.layers._keras_state import tf_keras


class BatchedModel(RangeCodedModel):
    """Has one prior for each place on the last axes."""

    def _use_prior(self, prior: Prior | None, shape: Iterable[int] | None) -> None:
        self._prior = None if prior is None else scalar_prior(prior, "prior")
        self.prior_shape = tf.TensorShape(shape if prior is None else prior.batch_shape)
        if self.coding_rank < self.prior_shape.rank:
            raise ValueError(
                f"coding_rank is {self.coding_rank}, too low for the prior's {self.prior_shape}"
            )
        if self._learned():
            teach_keras_to_track_modules()

    @property
    def prior_shape_tensor(self) -> tf.Tensor:
        """`prior_shape` as a vector."""
        return tf.constant(self.prior_shape.as_list(), tf.int32)

    def _table_shape(self) -> tuple[int, ...]:
        return tuple(self.prior_shape)

    def _with_prior_shape(self, broadcast_shape: TensorLike) -> tf.Tensor:
        between = as_integers(broadcast_shape, "broadcast_shape", tf.int32)
        return tf.concat([between, self.prior_shape_tensor], 0)


@tf_keras.utils.register_keras_serializable(package="tf_entropy.compat")
@keras.saving.register_keras_serializable(package="tf_entropy.compat")
class ContinuousBatchedEntropyModel(BatchedModel):
    """Codes values whose distributions depend only on their position along the last axes.

    Args:
        prior: The distributions, with `dtype`, `log_prob`, and the `batch_shape` of the values'
            last axes. For tables it also needs what `lower_tail` and `upper_tail` use.
        coding_rank: How many last axes go into one string, and into one sum of bits.
        compression: Makes the tables that `compress` and `decompress` need, from the prior as it is
            now. They do not follow further training.
        stateless: Keeps the tables in tensors, not in variables.
        expected_grads: Gives the values the gradient of the bits averaged over the noise.
        tail_mass: About how much of each distribution lies outside its table, and is escaped.
        range_coder_precision: Of the tables, in bits.
        bottleneck_dtype: Of the values; by default Keras's compute dtype.
        prior_shape: The batch shape, in place of a prior.
        cdf: Tables to use, in place of the prior's.
        cdf_offset: Goes with `cdf`.
        cdf_shapes: The lengths of those two, to make empty ones for `set_weights`.
        offset_heuristic: Rounds to the prior's `quantization_offset` plus integers.
        quantization_offset: Rounds to these plus integers instead.
        decode_sanity_check: Makes a string that does not end with its last value an error.
        laplace_tail_mass: The share of a unit Laplace distribution that the bits mix in.
    """

    def __init__(
        self,
        prior: Prior | None = None,
        coding_rank: int | None = None,
        compression: bool = False,
        stateless: bool = False,
        expected_grads: bool = False,
        tail_mass: float = 2**-8,
        range_coder_precision: int = 12,
        bottleneck_dtype: Any = None,
        prior_shape: Iterable[int] | None = None,
        cdf: TensorLike | None = None,
        cdf_offset: TensorLike | None = None,
        cdf_shapes: Sequence[int] | None = None,
        offset_heuristic: bool = True,
        quantization_offset: TensorLike | None = None,
        decode_sanity_check: bool = True,
        laplace_tail_mass: TensorLike = 0,
    ) -> None:
        options = compression, stateless, expected_grads, tail_mass, range_coder_precision
        more = bottleneck_dtype, laplace_tail_mass, decode_sanity_check
        super().__init__(coding_rank, *options, *more)
        if (prior is None) == (prior_shape is None):
            raise ValueError("give either prior or prior_shape")
        if (cdf is None) != (cdf_offset is None):
            raise ValueError("give cdf and cdf_offset together")
        if (prior is not None) + (cdf is not None) + (cdf_shapes is not None) == 0:
            raise ValueError("give prior, cdf or cdf_shapes")
        if not compression and (cdf is not None or cdf_shapes is not None):
            raise ValueError("cdf and cdf_shapes need compression=True")
        if cdf_shapes is not None and (stateless or cdf is not None):
            raise ValueError("cdf_shapes goes with neither cdf nor stateless=True")
        self._use_prior(prior, prior_shape)
        self.offset_heuristic = bool(offset_heuristic)
        # A config says only whether there are offsets.
        self._given_offset = None if isinstance(quantization_offset, bool) else quantization_offset
        if cdf_shapes is not None:
            cdf, cdf_offset = (np.zeros(length, np.int32) for length in cdf_shapes)
        if cdf is not None:
            with self._table_scope():
                self._keep(RangeTables(cdf, cdf_offset, self._offset_for_tables()))
        elif compression:
            self._build_tables()

    @property
    def quantization_offset(self) -> tf.Tensor | None:
        """Values are rounded to these plus integers. It is fixed once there are tables."""
        if self._tables is not None:
            return tf.convert_to_tensor(self._tables.quantization_offset)
        return self._current_offset()

    def __call__(
        self, bottleneck: TensorLike, training: bool = True
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The values with noise added, or rounded if not `training`, and the bits of each unit."""
        return self._with_bits(bottleneck, self.prior, training, self.quantize)

    def quantize(self, bottleneck: TensorLike) -> tf.Tensor:
        """The rounded values, with a straight-through gradient."""
        return round_st(self._floats(bottleneck, "bottleneck"), self.quantization_offset)

    def compress(self, bottleneck: TensorLike) -> tf.Tensor:
        """One string for each coding unit. A value that is not finite is an error."""
        offset, values = self._coding_tables().quantization_offset, self._values(bottleneck)
        known, rank = values.shape, self.prior_shape.rank
        if known.rank and not known[known.rank - rank :].is_compatible_with(self.prior_shape):
            raise ValueError(
                f"bottleneck has shape {known}, but must end with the prior's, {self.prior_shape}"
            )
        return self._encode(values, offset, None)

    def decompress(self, strings: TensorLike, broadcast_shape: TensorLike) -> tf.Tensor:
        """The rounded values, of shape `strings.shape + broadcast_shape + prior_shape`."""
        offset = self._coding_tables().quantization_offset
        return self._decode(strings, offset, None, self._with_prior_shape(broadcast_shape))

    def get_config(self) -> dict[str, Any]:
        """The arguments of a model with empty tables, which `set_weights` fills."""
        if not self.compression or self.stateless:
            raise RuntimeError(
                "only a model with compression=True and stateless=False has a config"
            )
        return {
            "coding_rank": self.coding_rank,
            "compression": True,
            "stateless": False,
            "expected_grads": self.expected_grads,
            "tail_mass": self.tail_mass,
            "cdf_shapes": (len(self.cdf), len(self.cdf_offset)),
            "bottleneck_dtype": self.bottleneck_dtype.name,
            "laplace_tail_mass": float(self.laplace_tail_mass),
            "prior_shape": tuple(self.prior_shape),
            "offset_heuristic": self.offset_heuristic,
            "quantization_offset": len(self._stored_arrays()) == 3,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "ContinuousBatchedEntropyModel":
        """Reverses `get_config`."""
        return cls(**config)

    def _current_offset(self) -> tf.Tensor | None:
        if self._given_offset is not None:
            return self._floats(self._given_offset, "quantization_offset")
        if not self.offset_heuristic or self._prior is None:
            return None
        return tf.cast(_distribution.quantization_offset(self._prior), self.bottleneck_dtype)

    def _offset_for_tables(self) -> tf.Tensor:
        offset = self._current_offset()
        zeros = tf.zeros(self.prior_shape, self.bottleneck_dtype)
        return zeros if offset is None else zeros + offset
