"""tensorflow-compression's range-coded entropy models.

They are modules, as there, and no layers: models make them inside `call`, and assign them to
attributes after training, which Keras would refuse of a layer.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_entropy._base._bounds import clamp
from tf_entropy._base._convert import TensorLike, as_floats, as_int, as_integers, checked
from tf_entropy.compat import _handle_ops as coders
from tf_entropy.compat._coding_units import same_shape
from tf_entropy.compat._math import round_st
from tf_entropy.compat._priors import Prior
from tf_entropy.compat._range_coded_model import RangeCodedModel
from tf_entropy.compat._range_tables import RangeTables


def _checked_prior(prior: Any, name: str) -> Prior:
    if not isinstance(prior, Prior):
        raise TypeError(
            f"{name} must be a NoisyDeepFactorized, NoisyNormal, NoisyLogistic or NoisyLaplace of "
            f"tf_entropy.compat, not {type(prior).__name__}"
        )
    return prior


@keras.saving.register_keras_serializable(package="tf_entropy.compat")
class ContinuousBatchedEntropyModel(RangeCodedModel):
    """Codes values whose distributions depend only on their position along the last axes.

    Args:
        prior: The distributions. Its batch shape is that of the values' last axes.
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
        offset_heuristic: Rounds to the prior's medians plus integers, and not to integers.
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
        super().__init__(coding_rank, *options, bottleneck_dtype, laplace_tail_mass)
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
        self._prior = None if prior is None else _checked_prior(prior, "prior")
        self.prior_shape = tf.TensorShape(prior_shape if prior is None else prior.batch_shape)
        if self.coding_rank < self.prior_shape.rank:
            raise ValueError(
                f"coding_rank is {coding_rank}, too low for the prior's {self.prior_shape}"
            )
        self.offset_heuristic = bool(offset_heuristic)
        self.decode_sanity_check = bool(decode_sanity_check)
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
    def prior_shape_tensor(self) -> tf.Tensor:
        """`prior_shape` as a vector."""
        return tf.constant(self.prior_shape.as_list(), tf.int32)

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
        if training:
            return self._with_noise(self._values(bottleneck), self.prior)
        rounded = self.quantize(bottleneck)
        return rounded, self._bits(self._log_prob(rounded, self.prior))

    def quantize(self, bottleneck: TensorLike) -> tf.Tensor:
        """The rounded values, with a straight-through gradient."""
        return round_st(self._floats(bottleneck, "bottleneck"), self.quantization_offset)

    def compress(self, bottleneck: TensorLike) -> tf.Tensor:
        """One string for each coding unit. A value that is not finite is an error."""
        tables, values = self._coding_tables(), self._values(bottleneck)
        # Broadcasting would pair values with the wrong tables.
        last_axes = tf.shape(values)[tf.rank(values) - self.prior_shape.rank :]
        problem = f"the shape of bottleneck must end with the prior's, {self.prior_shape}"
        values = checked(values, same_shape(last_axes, self.prior_shape_tensor), problem)
        symbols = self._integers(values - tables.quantization_offset)
        handle = coders.create_range_encoder(self._batch_and_unit(symbols)[0], tables.cdf)
        symbols -= tf.reshape(tables.cdf_offset, self.prior_shape)
        return coders.entropy_encode_finalize(coders.entropy_encode_channel(handle, symbols))

    def decompress(self, strings: TensorLike, broadcast_shape: TensorLike) -> tf.Tensor:
        """The rounded values, of shape `strings.shape + broadcast_shape + prior_shape`."""
        tables = self._coding_tables()
        between = as_integers(broadcast_shape, "broadcast_shape", tf.int32)
        shape = tf.concat([between, self.prior_shape_tensor], 0)
        handle = coders.create_range_decoder(strings, tables.cdf)
        symbols = self._check_end(*coders.entropy_decode_channel(handle, shape, tf.int32))
        symbols += tf.reshape(tables.cdf_offset, self.prior_shape)
        return tf.cast(symbols, self.bottleneck_dtype) + tables.quantization_offset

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
        median = tf.stop_gradient(self._prior._tails(0.5)[0])
        return tf.cast(median - tf.round(median), self.bottleneck_dtype)

    def _offset_for_tables(self) -> tf.Tensor:
        offset = self._current_offset()
        zeros = tf.zeros(self.prior_shape, self.bottleneck_dtype)
        return zeros if offset is None else zeros + offset


class LocationScaleIndexedEntropyModel(RangeCodedModel):
    """Codes each value under a scale that an index picks, around a location of its own.

    Indexes are clamped to `[0, num_scales - 1]`. The bits follow them smoothly; coding rounds them
    down, so the decoder needs the same indexes as the encoder.

    Args:
        prior_fn: Makes the prior from the keywords `loc` and `scale`, as `NoisyNormal` does.
        num_scales: The number of tables.
        scale_fn: Gives the scales of a float tensor of indexes.
        prior_dtype: Of the indexes that `scale_fn` gets.

    The other arguments are those of `ContinuousBatchedEntropyModel`.
    """

    def __init__(
        self,
        prior_fn: Callable[..., Prior],
        num_scales: int,
        scale_fn: Callable[[tf.Tensor], TensorLike],
        coding_rank: int,
        compression: bool = False,
        stateless: bool = False,
        expected_grads: bool = False,
        tail_mass: float = 2**-8,
        range_coder_precision: int = 12,
        bottleneck_dtype: Any = None,
        prior_dtype: Any = tf.float32,
        laplace_tail_mass: TensorLike = 0,
    ) -> None:
        options = compression, stateless, expected_grads, tail_mass, range_coder_precision
        super().__init__(coding_rank, *options, bottleneck_dtype, laplace_tail_mass)
        for name, function in {"prior_fn": prior_fn, "scale_fn": scale_fn}.items():
            if not callable(function):
                raise TypeError(f"{name} must be callable, not {function!r}")
        self.prior_fn, self._scale_fn = prior_fn, scale_fn
        self.prior_dtype = tf.as_dtype(prior_dtype)
        self._num_scales = as_int(num_scales, "num_scales")
        if self._num_scales < 1:
            raise ValueError(f"num_scales is {num_scales}; it must be positive")
        if compression:
            self._build_tables()

    def __call__(
        self,
        bottleneck: TensorLike,
        scale_indexes: TensorLike,
        loc: TensorLike | None = None,
        training: bool = True,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The values with noise added, or rounded if not `training`, and the bits of each unit."""
        prior, residual = (
            self._prior_at(self._indexes(scale_indexes)),
            self._residual(bottleneck, loc),
        )
        if training:
            residual, bits = self._with_noise(residual, prior)
        else:
            residual = round_st(residual)
            bits = self._bits(self._log_prob(residual, prior))
        return residual if loc is None else residual + self._floats(loc, "loc"), bits

    def quantize(self, bottleneck: TensorLike, loc: TensorLike | None = None) -> tf.Tensor:
        """`round(bottleneck - loc) + loc`, with a straight-through gradient."""
        return round_st(self._floats(bottleneck, "bottleneck"), loc)

    def compress(
        self, bottleneck: TensorLike, scale_indexes: TensorLike, loc: TensorLike | None = None
    ) -> tf.Tensor:
        """One string for each coding unit. `scale_indexes` has the shape of `bottleneck`."""
        tables, indexes = self._coding_tables(), self._table_indexes(scale_indexes)
        symbols = self._integers(self._residual(bottleneck, loc))
        problem = "bottleneck must have the shape of scale_indexes"
        symbols = checked(symbols, same_shape(tf.shape(symbols), tf.shape(indexes)), problem)
        symbols -= tf.gather(tables.cdf_offset, indexes)
        handle = coders.create_range_encoder(self._batch_and_unit(symbols)[0], tables.cdf)
        return coders.entropy_encode_finalize(coders.entropy_encode_index(handle, indexes, symbols))

    def decompress(
        self, strings: TensorLike, scale_indexes: TensorLike, loc: TensorLike | None = None
    ) -> tf.Tensor:
        """The rounded values, in the shape of `scale_indexes`."""
        tables, indexes = self._coding_tables(), self._table_indexes(scale_indexes)
        handle, unit = (
            coders.create_range_decoder(strings, tables.cdf),
            self._batch_and_unit(indexes)[1],
        )
        symbols = self._check_end(*coders.entropy_decode_index(handle, indexes, unit, tf.int32))
        symbols.set_shape(indexes.shape)
        values = tf.cast(symbols + tf.gather(tables.cdf_offset, indexes), self.bottleneck_dtype)
        return values if loc is None else values + self._floats(loc, "loc")

    def _build_tables(self) -> None:
        with self._table_scope():
            self._prior = self._prior_at(tf.cast(tf.range(self._num_scales), self.prior_dtype))
        super()._build_tables()

    def _prior_at(self, indexes: tf.Tensor) -> Prior:
        prior = self.prior_fn(loc=0.0, scale=self._scale_fn(indexes))
        return _checked_prior(prior, "the result of prior_fn")

    def _indexes(self, scale_indexes: TensorLike) -> tf.Tensor:
        indexes = tf.cast(as_floats(scale_indexes, "scale_indexes"), self.prior_dtype)
        return clamp(indexes, 0, self._num_scales - 1)

    def _table_indexes(self, scale_indexes: TensorLike) -> tf.Tensor:
        indexes = as_floats(scale_indexes, "scale_indexes")
        if indexes.dtype != tf.float64:  # Narrowing could round an index up to the next table.
            indexes = tf.cast(indexes, tf.float32)
        indexes = clamp(indexes, 0, self._num_scales - 1)
        return tf.cast(tf.debugging.check_numerics(indexes, "scale_indexes"), tf.int32)

    def _residual(self, bottleneck: TensorLike, loc: TensorLike | None) -> tf.Tensor:
        values = self._values(bottleneck)
        return values if loc is None else values - self._floats(loc, "loc")
