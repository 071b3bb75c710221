"""Probabilities to the integer tables that entropy coders use."""

from collections.abc import Callable

import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_floats, as_int
from tf_entropy._base._loader import ops

__all__ = ["pmf_to_quantized_cdf", "quantize_pmf"]

tf.no_gradient("PmfToQuantizedCdf")


def pmf_to_quantized_cdf(
    pmf: TensorLike, precision: int, *, normalize: bool = False, keep_zeros: bool = False
) -> tf.Tensor:
    """Quantizes each row of probabilities to integer counts, and returns their running sums.

    Each count is `pmf * 2**precision` rounded to nearest even, and at least 1. Nothing is added to
    a row that then sums to less than `2**precision`. In one that sums to more, the counts whose
    loss costs the least code length are lowered. In a tie the lower index gets the larger count.
    The result is the same on every machine, and has no gradient.

    Args:
        pmf: Finite, non-negative floats or integers, with the symbols on the last axis. Python
            numbers count as float32.
        precision: From 1 to 24. A row has room for `2**precision` symbols.
        normalize: Take `pmf` as weights of any scale, and give each row the counts with the total
            `2**precision` that have the shortest expected code. A row of zeros becomes uniform.
        keep_zeros: Give an exact zero a count of 0, so that it takes no room and cannot be coded.
            A row of zeros then cannot be normalized.

    Returns:
        int32, with the last dimension one longer than that of `pmf`. Each row starts at 0.
    """
    return ops.pmf_to_quantized_cdf(
        as_floats(pmf, "pmf"), as_int(precision, "precision"), bool(normalize), bool(keep_zeros)
    )


def quantize_pmf(
    pmf: TensorLike, precision: int, *, normalize: bool = False, keep_zeros: bool = False
) -> tf.Tensor:
    """The probabilities that a coder will really use, with a straight-through gradient.

    Takes the arguments of `pmf_to_quantized_cdf`.

    Returns:
        The counts over `2**precision`, exactly, in the shape of `pmf`. They are float64 if `pmf`
        is float64 or an integer tensor, and otherwise float32, since 16-bit floats cannot hold
        them. The gradient is that of the result without its rounding: of `pmf` itself or, with
        `normalize`, of `pmf` over its row's sum.
    """
    pmf = as_floats(pmf, "pmf")
    dtype = tf.float64 if pmf.dtype == tf.float64 else tf.float32

    @tf.custom_gradient
    def straight_through(pmf: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            upstream = tf.convert_to_tensor(upstream)
            if normalize:
                upstream = _through_normalization(upstream, tf.cast(pmf, dtype))
            return tf.cast(upstream, pmf.dtype)

        cdf = pmf_to_quantized_cdf(pmf, precision, normalize=normalize, keep_zeros=keep_zeros)
        return tf.cast(cdf[..., 1:] - cdf[..., :-1], dtype) * 2.0 ** -int(precision), gradient

    return straight_through(pmf)


def _through_normalization(upstream: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """The gradient of `weights` over their sum. A row of zeros gets none."""
    total = tf.reduce_sum(weights, -1, keepdims=True)
    mean = tf.reduce_sum(upstream * tf.math.divide_no_nan(weights, total), -1, keepdims=True)
    return tf.math.divide_no_nan(upstream - mean, total)
