"""The entropy models in which indexes, which the decoder has too, pick each value's prior."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_floats, as_int
from tf_entropy._base._loader import ops
from tf_entropy.compat._distribution import Prior, scalar_prior
from tf_entropy.compat._math import lower_bound, round_st, upper_bound
from tf_entropy.compat._range_coded_model import RangeCodedModel

ParameterFns = Mapping[str, Callable[[tf.Tensor], TensorLike]]


class IndexedModel(RangeCodedModel):
    """Has one prior for each combination of whole indexes."""

    def _use_indexes(
        self,
        prior_fn: Callable[..., Prior],
        index_ranges: Iterable[int],
        parameter_fns: ParameterFns,
        channel_axis: int | None,
        prior_dtype: Any,
    ) -> None:
        if not all(isinstance(name, str) for name in parameter_fns):
            raise TypeError(f"the keys of parameter_fns must be strings: {list(parameter_fns)}")
        functions = {f"the function for {name}": each for name, each in parameter_fns.items()}
        for name, function in {"prior_fn": prior_fn, **functions}.items():
            if not callable(function):
                raise TypeError(f"{name} must be callable, not {function!r}")
        self.prior_fn, self._parameter_fns = prior_fn, dict(parameter_fns)
        self.prior_dtype = tf.as_dtype(prior_dtype)
        self.channel_axis = None if channel_axis is None else as_int(channel_axis, "channel_axis")
        self._ranges = tuple(map(int, index_ranges))
        if min(self._ranges, default=0) < 1:
            raise ValueError(f"index_ranges or num_scales must be positive, not {self._ranges}")
        if channel_axis is None and len(self._ranges) > 1:
            raise ValueError("several index_ranges need a channel_axis")
        if self.compression:
            self._build_tables()

    @property
    def parameter_fns(self) -> ParameterFns:
        """For each keyword of `prior_fn`, the function that computes it from the indexes."""
        return self._parameter_fns

    def _build_tables(self) -> None:
        grid, axis = np.indices(tuple(self._ranges)), self.channel_axis
        with self._table_scope():
            self._prior = self._make_prior(grid[0] if axis is None else np.moveaxis(grid, 0, axis))
        super()._build_tables()

    def _table_shape(self) -> tuple[int, ...]:
        return tuple(self._ranges)

    def _make_prior(self, indexes: TensorLike) -> Prior:
        indexes = tf.cast(indexes, self.prior_dtype)
        parameters = {name: function(indexes) for name, function in self.parameter_fns.items()}
        return scalar_prior(self.prior_fn(**parameters), "the result of prior_fn")

    def _prior_at(self, indexes: TensorLike) -> Prior:
        indexes = tf.cast(as_floats(indexes, "indexes"), self.prior_dtype)
        last = tf.constant([size - 1 for size in self._ranges], indexes.dtype)
        if self.channel_axis is None:
            last = last[0]
        else:
            axes_after = ~self.channel_axis
            if self.channel_axis >= 0:
                axes_after += indexes.shape.rank
            last = tf.reshape(last, [-1] + [1] * axes_after)
        return self._make_prior(upper_bound(lower_bound(indexes, 0), last))

    def _table_numbers(self, indexes: TensorLike) -> tf.Tensor:
        indexes = as_floats(indexes, "indexes")
        if indexes.dtype != tf.float64:  # Narrowing could round an index up to the next table.
            indexes = tf.cast(indexes, tf.float32)
        if self.channel_axis is None:
            indexes = tf.expand_dims(indexes, -1)
        elif self.channel_axis != -1:
            axes = list(range(indexes.shape.rank))
            axes.append(axes.pop(self.channel_axis))
            indexes = tf.transpose(indexes, axes)
        return ops.tf_entropy_table_numbers(indexes, list(self._ranges))


class ContinuousIndexedEntropyModel(IndexedModel):
    """Codes each value under a prior whose parameters are functions of the value's indexes.

    Indexes are clamped to their ranges. The bits follow them smoothly; coding rounds them down, so
    the decoder needs the same indexes as the encoder.

    Args:
        prior_fn: Makes the prior from keywords, as `NoisyNormal` does.
        index_ranges: For each of a value's indexes, how many whole numbers from 0 it can be.
        parameter_fns: For each keyword of `prior_fn`, a function of the float tensor of indexes.
        channel_axis: The axis of a value's several indexes. None is for one index, and no axis.
        prior_dtype: Of the indexes that the functions get.

    The other arguments are those of `ContinuousBatchedEntropyModel`.
    """

    def __init__(
        self,
        prior_fn: Callable[..., Prior],
        index_ranges: Iterable[int],
        parameter_fns: ParameterFns,
        coding_rank: int,
        channel_axis: int | None = -1,
        compression: bool = False,
        stateless: bool = False,
        expected_grads: bool = False,
        tail_mass: float = 2**-8,
        range_coder_precision: int = 12,
        bottleneck_dtype: Any = None,
        prior_dtype: Any = tf.float32,
        decode_sanity_check: bool = True,
        laplace_tail_mass: TensorLike = 0,
    ) -> None:
        options = compression, stateless, expected_grads, tail_mass, range_coder_precision
        more = bottleneck_dtype, laplace_tail_mass, decode_sanity_check
        super().__init__(coding_rank, *options, *more)
        self._use_indexes(prior_fn, index_ranges, parameter_fns, channel_axis, prior_dtype)
        self.index_ranges = self._ranges

    def __call__(
        self, bottleneck: TensorLike, indexes: TensorLike, training: bool = True
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The values with noise added, or rounded if not `training`, and the bits of each unit."""
        return self._with_bits(bottleneck, self._prior_at(indexes), training, round_st)

    def quantize(self, bottleneck: TensorLike) -> tf.Tensor:
        """The nearest integers, with a straight-through gradient."""
        return round_st(self._floats(bottleneck, "bottleneck"))

    def compress(self, bottleneck: TensorLike, indexes: TensorLike) -> tf.Tensor:
        """One string for each coding unit. A value that is not finite is an error."""
        return self._encode(bottleneck, None, self._table_numbers(indexes))

    def decompress(self, strings: TensorLike, indexes: TensorLike) -> tf.Tensor:
        """The rounded values, in the shape of `indexes` without their channel axis."""
        return self._decode(strings, None, self._table_numbers(indexes))


class LocationScaleIndexedEntropyModel(ContinuousIndexedEntropyModel):
    """Codes each value under a scale that one index picks, around a location of its own.

    Args:
        prior_fn: Makes the prior from the keywords `loc` and `scale`, as `NoisyNormal` does.
        num_scales: The number of tables.
        scale_fn: Gives the scales of a float tensor of indexes.

    The other arguments are those of `ContinuousIndexedEntropyModel`.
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
        functions: ParameterFns = {"loc": _no_location, "scale": scale_fn}
        options = compression, stateless, expected_grads, tail_mass, range_coder_precision
        more = bottleneck_dtype, prior_dtype, True, laplace_tail_mass
        super().__init__(prior_fn, [num_scales], functions, coding_rank, None, *options, *more)
        self._scale_fn = scale_fn  # Checkpoints of tf-entropy 0.2 have its weights here.

    def __call__(  # type: ignore[override]
        self,
        bottleneck: TensorLike,
        scale_indexes: TensorLike,
        loc: TensorLike | None = None,
        training: bool = True,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The values with noise added, or rounded if not `training`, and the bits of each unit."""
        if loc is None:
            return super().__call__(bottleneck, scale_indexes, training)
        loc = self._floats(loc, "loc")
        residual, bits = super().__call__(self._values(bottleneck) - loc, scale_indexes, training)
        return residual + loc, bits

    def quantize(self, bottleneck: TensorLike, loc: TensorLike | None = None) -> tf.Tensor:
        """`round(bottleneck - loc) + loc`, with a straight-through gradient."""
        return round_st(self._floats(bottleneck, "bottleneck"), loc)

    def compress(
        self, bottleneck: TensorLike, scale_indexes: TensorLike, loc: TensorLike | None = None
    ) -> tf.Tensor:
        """One string for each coding unit. `scale_indexes` has the shape of `bottleneck`."""
        return self._encode(bottleneck, loc, self._table_numbers(scale_indexes))

    def decompress(
        self, strings: TensorLike, scale_indexes: TensorLike, loc: TensorLike | None = None
    ) -> tf.Tensor:
        """The rounded values, in the shape of `scale_indexes`."""
        return self._decode(strings, loc, self._table_numbers(scale_indexes))


def _no_location(indexes: tf.Tensor) -> float:
    return 0.0
