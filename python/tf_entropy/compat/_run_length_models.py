"""tensorflow-compression's entropy models without tables."""

from typing import Any

import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_int, as_integers, as_streams
from tf_entropy._base._loader import ops
from tf_entropy.compat._coding_units import CodingUnits
from tf_entropy.compat._math import round_st
from tf_entropy.compat._plain_ops import run_length_decode, run_length_encode


class _RunLengthModel(CodingUnits):
    run_length_code = magnitude_code = -1
    use_run_length_for_non_zeros = False

    def __call__(self, bottleneck: TensorLike) -> tuple[tf.Tensor, tf.Tensor]:
        """The results of `quantize` and of `penalty`."""
        return self.quantize(bottleneck), self.penalty(bottleneck)

    def penalty(self, bottleneck: TensorLike) -> tf.Tensor:
        """The penalty of each coding unit, before rounding."""
        return self._sum_over_units(self._penalties(tf.abs(self._values(bottleneck))))

    def quantize(self, bottleneck: TensorLike) -> tf.Tensor:
        """The nearest integers, with a straight-through gradient."""
        return round_st(self._floats(bottleneck, "bottleneck"))

    def compress(self, bottleneck: TensorLike) -> tf.Tensor:
        """One string for each coding unit. A value that is not finite is an error."""
        symbols = self._integers(self._values(bottleneck))
        return ops.tf_entropy_run_length_encode_units(symbols, self.coding_rank, *self._code())

    def decompress(self, strings: TensorLike, code_shape: TensorLike) -> tf.Tensor:
        """The rounded values, of shape `strings.shape + code_shape`."""
        inputs = as_streams(strings, "strings"), as_integers(code_shape, "code_shape", tf.int32)
        symbols = ops.tf_entropy_run_length_decode_units(*inputs, *self._code())
        return tf.cast(symbols, self.bottleneck_dtype)

    def _penalties(self, magnitudes: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def _code(self) -> tuple[int, int, bool]:
        return self.run_length_code, self.magnitude_code, self.use_run_length_for_non_zeros


class PowerLawEntropyModel(_RunLengthModel):
    """Codes with `run_length_gamma_encode`, and gives a penalty that favours its short codes.

    Args:
        coding_rank: How many last axes go into one string, and into one penalty.
        alpha: The penalty of a value is `log(1 + abs(value) / alpha)`.
        bottleneck_dtype: Of the values; by default Keras's compute dtype.
    """

    def __init__(self, coding_rank: int, alpha: float = 1e-2, bottleneck_dtype: Any = None) -> None:
        super().__init__(coding_rank, bottleneck_dtype)
        self.alpha = _positive(alpha, "alpha")

    def _penalties(self, magnitudes: tf.Tensor) -> tf.Tensor:
        return tf.math.log1p(magnitudes / self.alpha)


class LaplaceEntropyModel(_RunLengthModel):
    """Codes with `run_length_encode`, whose options it takes, and penalizes by `l1 * abs(value)`.

    The other arguments are those of `PowerLawEntropyModel`.
    """

    def __init__(
        self,
        coding_rank: int,
        l1: float = 0.01,
        run_length_code: int = -1,
        magnitude_code: int = 0,
        use_run_length_for_non_zeros: bool = False,
        bottleneck_dtype: Any = None,
    ) -> None:
        super().__init__(coding_rank, bottleneck_dtype)
        self.l1 = _positive(l1, "l1")
        self.run_length_code = as_int(run_length_code, "run_length_code")
        self.magnitude_code = as_int(magnitude_code, "magnitude_code")
        self.use_run_length_for_non_zeros = bool(use_run_length_for_non_zeros)

    def encode_fn(self, x: TensorLike) -> tf.Tensor:
        """The string of one unit of integers."""
        return run_length_encode(x, *self._code())

    def decode_fn(self, x: TensorLike, shape: TensorLike) -> tf.Tensor:
        """Reverses `encode_fn`."""
        return run_length_decode(x, shape, *self._code())

    def _penalties(self, magnitudes: tf.Tensor) -> tf.Tensor:
        return self.l1 * magnitudes


def _positive(value: float, name: str) -> float:
    if not float(value) > 0:
        raise ValueError(f"{name} is {value}; it must be positive")
    return float(value)
