"""Where the values of an entropy layer are rounded to: the arguments `loc`, `step` and `where`.

Rounding and likelihoods work in steps from `loc`, where every bin has width 1. Outside `where`,
each input is replaced before any arithmetic, so that a NaN there reaches no result or gradient.
"""

import math
from typing import NamedTuple

import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_tensor
from tf_entropy._base._private import tracing_for_xla
from tf_entropy.layers._keras_state import tracing_for_shapes


class Lattice(NamedTuple):
    """None stands for the default, and costs no op."""

    loc: tf.Tensor | None
    step: tf.Tensor | None
    where: tf.Tensor | None

    def kept(self, x: tf.Tensor, filler: float = 0.0) -> tf.Tensor:
        """`x`, with `filler` outside `where`."""
        return x if self.where is None else tf.where(self.where, x, tf.constant(filler, x.dtype))

    def in_steps(self, length: tf.Tensor) -> tf.Tensor:
        """`length / step`."""
        if self.step is None:
            return self.kept(length)
        # Grappler would turn a plain division by a constant into a product, which rounds otherwise
        # than the coder's division does.
        return tf.math.divide_no_nan(self.kept(length), self.kept(self.step, 1.0))

    def residual(self, y: tf.Tensor, exact: bool = False) -> tf.Tensor:
        """`(y - loc) / step`. If `exact`, it has the coder's bits however it is compiled."""
        if not exact or tf.executing_eagerly():
            return self.in_steps(y if self.loc is None else tf.raw_ops.Sub(x=y, y=self.loc))
        length = self.kept(settled(y) if self.loc is None else settled(y) - settled(self.loc))
        if self.step is None:
            return length
        step = self.kept(self.step, 1.0)
        if y.dtype == tf.float32 and tracing_for_xla():
            # XLA's division is approximate on a GPU. This rounds to the true float32 quotient.
            inverse = tf.math.reciprocal_no_nan(tf.cast(step, tf.float64))
            return tf.cast(tf.cast(length, tf.float64) * inverse, tf.float32)
        # XLA would multiply by the reciprocal of a divisor that is constant or broadcast.
        return tf.math.divide_no_nan(length, tf.where(tf.math.is_nan(length), length, step))

    def value(self, residual: tf.Tensor, exact: bool = False) -> tf.Tensor:
        """`residual * step + loc`. `exact` is as in `residual`."""
        offset = residual if self.step is None else residual * self.kept(self.step, 1.0)
        if not exact or tf.executing_eagerly():
            return self.kept(offset if self.loc is None else tf.raw_ops.AddV2(x=offset, y=self.loc))
        value = offset if self.loc is None else settled(offset) + settled(self.loc)
        return self.kept(settled(value))

    def counted(self, log_mass: tf.Tensor) -> tf.Tensor:
        """`log_mass`, but 0 outside `where`, and NaN for a step that is not positive."""
        if self.step is not None:
            log_mass += nan_where(tf.less_equal(self.kept(self.step, 1.0), 0), log_mass.dtype)
        return self.kept(log_mass)

    def per_component(self) -> "Lattice":
        """For the parameters of a mixture, which have one more axis."""
        return Lattice(*(None if each is None else tf.expand_dims(each, -1) for each in self))


def settled(x: tf.Tensor) -> tf.Tensor:
    """`x`, behind a select, so that a compiler cannot merge what made it with what uses it.

    XLA would fuse a product with a sum, regroup constants, and skip the rounding to 16 bits.
    """
    return tf.where(tf.math.is_nan(x), tf.round(x), x)


def nan_where(wrong: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """NaN where `wrong`, and otherwise 0: an alarm that works under XLA, which drops assertions.

    A constant NaN would set off `tf.debugging.enable_check_numerics` when nothing is wrong.
    """
    return tf.math.log(tf.where(wrong, tf.constant(-1, dtype), tf.constant(1, dtype)))


def is_unit_step(step: TensorLike) -> bool:
    """Whether `step` is the default. A Python number is checked too."""
    if not isinstance(step, int | float):
        return False
    if not 0 < step < math.inf:
        raise ValueError(f"step is {step}; it must be positive and finite")
    return step == 1


def as_mask(where: TensorLike) -> tf.Tensor:
    """The argument `where`, as a bool tensor."""
    mask = as_tensor(where, "where")
    if mask.dtype == tf.bool:
        return mask
    if not tracing_for_shapes() and mask.shape.num_elements() != 0:
        raise TypeError(f"where must hold bools, not {mask.dtype.name}")
    return tf.cast(mask, tf.bool)


def broadcast_mask(where: TensorLike | None, y: tf.Tensor) -> tf.Tensor | None:
    """The argument `where`, in the shape of `y`."""
    if where is None:
        return None
    mask = as_mask(where)
    if None not in (mask.shape.rank, y.shape.rank):
        sizes = zip(reversed(mask.shape), reversed(y.shape), strict=False)
        if mask.shape.rank > y.shape.rank or any(
            own not in (None, 1) and wanted not in (None, own) for own, wanted in sizes
        ):
            raise ValueError(f"where has shape {mask.shape}, which does not broadcast to {y.shape}")
    return tf.broadcast_to(mask, tf.shape(y, tf.int64))
