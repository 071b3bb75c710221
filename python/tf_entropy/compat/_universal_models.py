"""Universal quantization (Agustsson and Theis 2020): rounding around a dither that both sides draw.

The error is then uniform noise, as in training. Each level of the dither has tables of its own.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_int, as_streams, as_tensor
from tf_entropy._base._loader import ops
from tf_entropy.compat._distribution import Prior
from tf_entropy.compat._entropy_models import BatchedModel
from tf_entropy.compat._indexed_models import IndexedModel, ParameterFns
from tf_entropy.compat._range_coded_model import RangeCodedModel

_SEED = (1234, 1234)  # Part of the format.


class _Dithered(RangeCodedModel):
    def _use_levels(self, num_noise_levels: int) -> None:
        self._levels = as_int(num_noise_levels, "num_noise_levels")
        if self._levels < 1:
            raise ValueError(f"num_noise_levels is {num_noise_levels}; it must be positive")

    def _level_offsets(self, computed_in: tf.DType) -> tf.Tensor:
        """Evenly spaced between -1/2 and 1/2. NumPy divides alike in every mode."""
        kind = (computed_in if computed_in.is_floating else tf.float64).as_numpy_dtype
        offsets = np.arange(1, self._levels + 1).astype(kind) / kind(self._levels + 1) - kind(0.5)
        return tf.constant(offsets.astype(self.bottleneck_dtype.as_numpy_dtype))

    def _table_grids(self, offset: tf.Tensor) -> tf.Tensor:
        offsets = self._level_offsets(self.bottleneck_dtype)
        return tf.reshape(offsets, [-1] + [1] * len(self._table_shape()))

    def _dither(
        self, shape: tf.Tensor, tables: TensorLike, computed_in: tf.DType
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """For each value, its offset, and the number that its table has at that level."""
        per_level = math.prod(self._table_shape())
        offsets, numbers = ops.tf_entropy_dither(
            shape, tables, self._level_offsets(computed_in), per_level
        )
        return offsets, numbers

    def _rounded(self, values: tf.Tensor, shape: tf.Tensor, computed_in: tf.DType) -> tf.Tensor:
        """Around the offsets of `_dither`, but from ops that any device has, and XLA."""
        levels = tf.random.stateless_uniform(shape, _SEED, 0, self._levels, tf.int32)
        offsets = tf.gather(self._level_offsets(computed_in), levels)
        return tf.round(values - offsets) + offsets


class UniversalBatchedEntropyModel(_Dithered, BatchedModel):
    """`ContinuousBatchedEntropyModel` with a dither of `num_noise_levels` levels.

    Every coding unit gets the same dither.
    """

    def __init__(
        self,
        prior: Prior,
        coding_rank: int,
        compression: bool = False,
        laplace_tail_mass: TensorLike = 0.0,
        expected_grads: bool = False,
        tail_mass: float = 2**-8,
        range_coder_precision: int = 12,
        bottleneck_dtype: Any = None,
        num_noise_levels: int = 15,
        stateless: bool = False,
        decode_sanity_check: bool = True,
    ) -> None:
        options = compression, stateless, expected_grads, tail_mass, range_coder_precision
        more = bottleneck_dtype, laplace_tail_mass, decode_sanity_check
        super().__init__(coding_rank, *options, *more)
        self._use_levels(num_noise_levels)
        self._use_prior(prior, None)
        if compression:
            self._build_tables()

    def __call__(
        self, bottleneck: TensorLike, training: bool = True
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The values with noise, or as decoded if not `training`, and the bits of each unit."""

        def rounded(values: tf.Tensor) -> tf.Tensor:
            return self._rounded(values, self._unit_shape(values), tf.float64)

        return self._with_bits(bottleneck, self.prior, training, rounded)

    def compress(self, bottleneck: TensorLike) -> tf.Tensor:
        """One string for each coding unit. A value that is not finite is an error."""
        values = self._values(bottleneck)
        return self._encode(values, *self._choices(tf.shape(values), self._unit_shape(values)))

    def decompress(self, strings: TensorLike, broadcast_shape: TensorLike) -> tf.Tensor:
        """The values, of shape `strings.shape + broadcast_shape + prior_shape`."""
        strings, unit = as_streams(strings, "strings"), self._with_prior_shape(broadcast_shape)
        return self._decode(strings, *self._choices(tf.concat([tf.shape(strings), unit], 0), unit))

    def _choices(self, shape: tf.Tensor, unit: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The offsets and the table numbers."""
        places = np.arange(self.prior_shape.num_elements(), dtype=np.int32)
        offsets, numbers = self._dither(unit, places.reshape(self._table_shape()), tf.float64)
        return offsets, tf.broadcast_to(numbers, shape)


class UniversalIndexedEntropyModel(_Dithered, IndexedModel):
    """`ContinuousIndexedEntropyModel` with a dither of `num_noise_levels` levels.

    The last axis of the indexes is their channel axis. The dither runs on through a batch, so
    strings must be decoded in the batch that they were made in.
    """

    def __init__(
        self,
        prior_fn: Callable[..., Prior],
        index_ranges: Iterable[int],
        parameter_fns: ParameterFns,
        coding_rank: int,
        compression: bool = False,
        laplace_tail_mass: TensorLike = 0.0,
        expected_grads: bool = False,
        tail_mass: float = 2**-8,
        range_coder_precision: int = 12,
        bottleneck_dtype: Any = None,
        prior_dtype: Any = tf.float32,
        stateless: bool = False,
        num_noise_levels: int = 15,
        decode_sanity_check: bool = True,
    ) -> None:
        options = compression, stateless, expected_grads, tail_mass, range_coder_precision
        more = bottleneck_dtype, laplace_tail_mass, decode_sanity_check
        super().__init__(coding_rank, *options, *more)
        self._use_levels(num_noise_levels)
        self._use_indexes(prior_fn, index_ranges, parameter_fns, -1, prior_dtype)
        self.index_ranges_without_offsets = self._ranges
        self.index_ranges = (self._levels, *self._ranges)

    def __call__(
        self, bottleneck: TensorLike, indexes: TensorLike, training: bool = True
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The values with noise, or as decoded if not `training`, and the bits of each unit."""

        def rounded(values: tf.Tensor) -> tf.Tensor:
            given = as_tensor(indexes, "indexes")
            return self._rounded(values, tf.shape(given)[:-1], given.dtype)

        return self._with_bits(bottleneck, self._prior_at(indexes), training, rounded)

    def compress(self, bottleneck: TensorLike, indexes: TensorLike) -> tf.Tensor:
        """One string for each coding unit. A value that is not finite is an error."""
        return self._encode(bottleneck, *self._choices(indexes))

    def decompress(self, strings: TensorLike, indexes: TensorLike) -> tf.Tensor:
        """The values, in the shape of `indexes` without their last axis."""
        return self._decode(strings, *self._choices(indexes))

    def _choices(self, indexes: TensorLike) -> tuple[tf.Tensor, tf.Tensor]:
        """The offsets and the table numbers."""
        indexes = as_tensor(indexes, "indexes")
        numbers = self._table_numbers(indexes)
        # Apart from the numbers, the dither of a known shape is a constant of the graph.
        offsets, firsts = self._dither(tf.shape(numbers), np.int32(0), indexes.dtype)
        return offsets, firsts + numbers
