"""What the range-coded entropy models share: their bits, and the tables that they keep."""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_int, as_integers, as_streams, cast_to
from tf_entropy._base._loader import ops
from tf_entropy.compat._coding_units import CodingUnits
from tf_entropy.compat._distribution import Distribution, Prior
from tf_entropy.compat._math import perturb_and_apply
from tf_entropy.compat._priors import NoisyLaplace
from tf_entropy.compat._range_tables import RangeTables, build_tables
from tf_entropy.layers._keras import SavedByKeras, carry_in_weight_lists, learned_in

_LOG_LEAST_MIXED_MASS = math.log(1e-10)


class RangeCodedModel(SavedByKeras, CodingUnits):
    """Counts bits under a prior, and keeps the tables that `compression=True` makes of it."""

    def __init__(
        self,
        coding_rank: int | None,
        compression: bool,
        stateless: bool,
        expected_grads: bool,
        tail_mass: float,
        range_coder_precision: int,
        bottleneck_dtype: Any,
        laplace_tail_mass: TensorLike,
        decode_sanity_check: bool,
    ) -> None:
        super().__init__(coding_rank, bottleneck_dtype)
        self.compression, self.stateless = bool(compression), bool(stateless)
        self.expected_grads = bool(expected_grads)
        self.tail_mass = float(tail_mass)
        self.range_coder_precision = as_int(range_coder_precision, "range_coder_precision")
        self.laplace_tail_mass = laplace_tail_mass
        self.decode_sanity_check = bool(decode_sanity_check)
        self._prior: Prior | None = None
        self._tables: RangeTables | None = None
        self._tables_follow_prior = False
        if not 0 < self.tail_mass < 1:
            raise ValueError(f"tail_mass is {tail_mass}; it must lie between 0 and 1")
        if not 1 <= self.range_coder_precision <= 16:
            raise ValueError(f"range_coder_precision is {range_coder_precision}, not from 1 to 16")
        if not tf.is_tensor(laplace_tail_mass) and not 0 <= laplace_tail_mass < 1:
            raise ValueError(f"laplace_tail_mass is {laplace_tail_mass}; it must be in [0, 1)")

    @property
    def prior(self) -> Prior:
        """The distributions that the tables are made from."""
        if self._prior is None:
            raise RuntimeError("this entropy model has no prior")
        return self._prior

    @prior.deleter
    def prior(self) -> None:
        self._prior, self._tables_follow_prior = None, False

    @property
    def cdf(self) -> tf.Tensor:
        """The tables, as the `lookup` of `create_range_encoder`."""
        return tf.convert_to_tensor(self._coding_tables().cdf)

    @property
    def cdf_offset(self) -> tf.Tensor:
        """For each table, the integer that its symbol 0 stands for."""
        return tf.convert_to_tensor(self._coding_tables().cdf_offset)

    def get_weights(self) -> list[np.ndarray]:
        """`cdf`, `cdf_offset`, any quantization offsets, and the prior's weights."""
        return self._stored_arrays() + [each.numpy() for each in self._learned()]

    def set_weights(self, weights: Sequence[TensorLike]) -> None:
        """Takes what `get_weights` returned."""
        learned = self._learned()
        count, allowed = len(weights) - len(learned), (2, 3) if self._stored_arrays() else (0,)
        if count not in allowed:
            expected = " or ".join(str(each + len(learned)) for each in allowed)
            raise ValueError(f"weights must hold {expected} arrays, not {len(weights)}")
        if count:
            self._set_tables(*weights[:count])
        for variable, value in zip(learned, weights[count:], strict=True):
            variable.assign(value)

    def _learned(self) -> list[Any]:
        return learned_in([self._prior])

    def _stored_arrays(self) -> list[np.ndarray]:
        if self._tables is None or self.stateless:
            return []
        *tables, offset = (each.numpy() for each in self._tables)
        return [*tables, offset] if np.any(offset) else tables

    def _restore_arrays(self, arrays: list[np.ndarray]) -> None:
        if self.compression and not arrays and self._tables_follow_prior and self._learned():
            raise ValueError(
                f"the file has no tables for this {type(self).__name__}. Make the ones with "
                "compression=True after loading, so that their tables fit the loaded prior."
            )
        if self.compression and arrays:
            self._set_tables(*arrays)

    def _set_tables(self, cdf: TensorLike, cdf_offset: TensorLike, offset: TensorLike = 0) -> None:
        old = self._coding_tables()
        if np.size(cdf_offset) != len(self.cdf_offset):
            raise ValueError(
                f"there are {np.size(cdf_offset)} tables, for {len(self.cdf_offset)} distributions"
            )
        offset = tf.cast(offset, old.quantization_offset.dtype)
        offset = tf.broadcast_to(offset, old.quantization_offset.shape)
        self._keep(RangeTables(cdf, cdf_offset, offset))

    def _coding_tables(self) -> RangeTables:
        if self._tables is None:
            raise RuntimeError("to code, the entropy model must be made with compression=True")
        return self._tables

    def _table_scope(self) -> Any:
        """Tables in variables are made at once, also while a function is being traced."""
        return contextlib.nullcontext() if self.stateless else tf.init_scope()

    def _offset_for_tables(self) -> tf.Tensor:
        return tf.zeros([], self.bottleneck_dtype)

    def _table_shape(self) -> tuple[int, ...]:
        """That of the batch of priors."""
        raise NotImplementedError

    def _table_grids(self, offset: tf.Tensor) -> tf.Tensor:
        """The offsets that tables are made for."""
        return offset

    def _build_tables(self) -> None:
        lost = self.prior._weights_of_lost_tables if isinstance(self.prior, Distribution) else None
        if lost is not None and lost == self.prior._weight_bytes():
            raise ValueError(
                "the checkpoint that prior came from holds its tables, and ones made here would "
                "decode old strings wrongly. Make this entropy model before load_checkpoint. For "
                "new tables, train on, or copy the weights into a new model."
            )
        self._tables_follow_prior = True
        with self._table_scope():
            offset = self._offset_for_tables()
            grids, sizes = self._table_grids(offset), (self.tail_mass, self.range_coder_precision)
            cdf, cdf_offset = build_tables(self.prior, self._table_shape(), grids, *sizes)
            self._keep(RangeTables(cdf, cdf_offset, offset))

    def _keep(self, tables: RangeTables) -> None:
        cdf = as_integers(tables.cdf, "cdf", tf.int32)
        cdf_offset = as_integers(tables.cdf_offset, "cdf_offset", tf.int32)
        tables = RangeTables(cdf, cdf_offset, tf.stop_gradient(tables.quantization_offset))
        if self.stateless:
            self._tables = tables
        elif self._tables is None:
            # A checkpoint's tables have other lengths.
            shapes = [None] * cdf.shape.rank, [None], tables.quantization_offset.shape
            self._tables = RangeTables._make(
                tf.Variable(value, trainable=False, shape=shape, name=name)
                for value, shape, name in zip(tables, shapes, tables._fields, strict=True)
            )
            # Keras 2 then loads tensorflow-compression's checkpoints by itself.
            self._cdf, self._cdf_offset, self._quantization_offset = self._tables
            carry_in_weight_lists()
        else:
            for variable, value in zip(self._tables, tables, strict=True):
                variable.assign(value)

    def _with_bits(
        self,
        bottleneck: TensorLike,
        prior: Prior,
        training: bool,
        rounded: Callable[[tf.Tensor], tf.Tensor],
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The values, with uniform noise or `rounded`, and the bits of each unit."""
        y = self._values(bottleneck)
        if training:
            of_noisy = functools.partial(self._log_prob, prior)
            log_prob, y = perturb_and_apply(of_noisy, y, expected_grads=self.expected_grads)
        else:
            y = rounded(y)
            log_prob = self._log_prob(prior, y)
        return y, self._sum_over_units(log_prob) / -math.log(2)

    def _log_prob(self, prior: Prior, y: tf.Tensor) -> tf.Tensor:
        y, share = tf.cast(y, prior.dtype), self.laplace_tail_mass
        log_prob = prior.log_prob(y)
        if not tf.is_tensor(share) and share == 0:
            return log_prob
        share, one = cast_to(share, y.dtype), tf.ones([], y.dtype)
        safe_share = tf.where(share > 0, share, one / 2)
        tail = tf.math.log(safe_share) + NoisyLaplace(loc=0, scale=one).log_prob(y)
        body = tf.math.log1p(-safe_share) + log_prob
        mixed = tf.reduce_logsumexp([body, tail + tf.zeros_like(body)], 0)
        return tf.where(share > 0, tf.where(mixed < _LOG_LEAST_MIXED_MASS, tail, mixed), log_prob)

    def _encode(
        self, bottleneck: TensorLike, offset: TensorLike | None, numbers: tf.Tensor | None
    ) -> tf.Tensor:
        """Codes `round(bottleneck - offset)` with the tables of these numbers, or each in turn."""
        tables, symbols = self._op_inputs(numbers), self._integers(self._values(bottleneck), offset)
        return ops.tf_entropy_range_encode_units(symbols, *tables, self.coding_rank)

    def _decode(
        self,
        strings: TensorLike,
        offset: TensorLike | None,
        numbers: tf.Tensor | None,
        unit: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """Reverses `_encode`. The shape of a `unit` is needed if there are no `numbers`."""
        symbols = ops.tf_entropy_range_decode_units(
            as_streams(strings, "strings"),
            self._unit_shape(numbers) if unit is None else unit,
            *self._op_inputs(numbers),
            self.decode_sanity_check,
        )
        if numbers is not None:
            symbols.set_shape(numbers.shape)
        values = tf.cast(symbols, self.bottleneck_dtype)
        return values if offset is None else values + self._floats(offset, "loc")

    def _op_inputs(self, numbers: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor, list[tf.Tensor]]:
        if numbers is None:
            return self.cdf, tf.reshape(self.cdf_offset, self._table_shape()), []
        return self.cdf, self.cdf_offset, [numbers]
