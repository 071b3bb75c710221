"""tensorflow-compression's entropy model without tables."""

from typing import Any

import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_integers, as_streams
from tf_entropy.compat._coding_units import CodingUnits
from tf_entropy.compat._math import round_st
from tf_entropy.compat._plain_ops import run_length_gamma_decode, run_length_gamma_encode


class PowerLawEntropyModel(CodingUnits):
    """Codes with `run_length_gamma_encode`, and gives a penalty that favours its short codes.

    Args:
        coding_rank: How many last axes go into one string, and into one penalty.
        alpha: The penalty of a value is `log(1 + abs(value) / alpha)`.
        bottleneck_dtype: Of the values; by default Keras's compute dtype.
    """

    def __init__(self, coding_rank: int, alpha: float = 1e-2, bottleneck_dtype: Any = None) -> None:
        super().__init__(coding_rank, bottleneck_dtype)
        self.alpha = float(alpha)
        if not self.alpha > 0:
            raise ValueError(f"alpha is {alpha}; it must be positive")

    def __call__(self, bottleneck: TensorLike) -> tuple[tf.Tensor, tf.Tensor]:
        """The results of `quantize` and of `penalty`."""
        return self.quantize(bottleneck), self.penalty(bottleneck)

    def penalty(self, bottleneck: TensorLike) -> tf.Tensor:
        """The penalty of each coding unit, before rounding."""
        return self._sum_over_units(tf.math.log1p(tf.abs(self._values(bottleneck)) / self.alpha))

    def quantize(self, bottleneck: TensorLike) -> tf.Tensor:
        """The nearest integers, with a straight-through gradient."""
        return round_st(self._floats(bottleneck, "bottleneck"))

    def compress(self, bottleneck: TensorLike) -> tf.Tensor:
        """One string for each coding unit. A value that is not finite is an error."""
        symbols = self._integers(self._values(bottleneck))
        batch, unit = self._batch_and_unit(symbols)
        rows = tf.reshape(symbols, [tf.reduce_prod(batch), tf.reduce_prod(unit)])
        strings = tf.map_fn(run_length_gamma_encode, rows, fn_output_signature=tf.string)
        return tf.reshape(strings, batch)

    def decompress(self, strings: TensorLike, code_shape: TensorLike) -> tf.Tensor:
        """The rounded values, of shape `strings.shape + code_shape`."""
        strings = as_streams(strings, "strings")
        unit = as_integers(code_shape, "code_shape", tf.int32)
        rows = tf.map_fn(
            lambda string: run_length_gamma_decode(string, [tf.reduce_prod(unit)]),
            tf.reshape(strings, [-1]),
            fn_output_signature=tf.RaggedTensorSpec([None], tf.int32, 0),  # There may be no rows.
        )
        symbols = tf.reshape(rows.flat_values, tf.concat([tf.shape(strings), unit], 0))
        return tf.cast(symbols, self.bottleneck_dtype)
