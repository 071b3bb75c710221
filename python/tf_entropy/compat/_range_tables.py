"""The tables of the entropy models, in tensorflow-compression's layout."""

from typing import NamedTuple

import tensorflow as tf

from tf_entropy._base._convert import checked
from tf_entropy.compat._distribution import Prior, call, first_implemented, lower_tail, upper_tail
from tf_entropy.compat._plain_ops import pmf_to_quantized_cdf


class RangeTables(NamedTuple):
    """Tensors, or variables. Checkpoints of tensorflow-compression use the same names."""

    cdf: tf.Tensor
    """The `lookup` of the range coders: one table after another, each with an escape symbol."""
    cdf_offset: tf.Tensor
    """For each table, the integer that its symbol 0 stands for."""
    quantization_offset: tf.Tensor
    """For each distribution, what is subtracted before rounding."""


def build_tables(
    prior: Prior, shape: tuple[int, ...], grids: tf.Tensor, tail_mass: float, precision: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """`cdf` and `cdf_offset`, with about `tail_mass` left to each escape symbol.

    There is one table for each element of `shape` broadcast with `grids`, the offsets of its bins.
    """
    shift = tf.cast(grids, prior.dtype) + tf.zeros(shape, prior.dtype)
    lower, upper = (tail(prior, tail_mass) for tail in (lower_tail, upper_tail))
    first = tf.floor(lower - shift)
    lengths = tf.reshape(tf.math.ceil(upper - shift) - first + 1, [-1])
    problem = (
        f"the prior is too wide for range_coder_precision={precision} and tail_mass={tail_mass}, "
        "or has a scale that is not positive and finite"
    )
    fits = tf.reduce_all(lower <= upper) & (lengths < 2**precision)
    lengths = tf.cast(checked(lengths, fits, problem), tf.int32)
    steps = tf.cast(tf.range(tf.reduce_max(lengths)), prior.dtype)
    points = tf.reshape(steps, [-1] + [1] * shift.shape.rank) + (first + shift)
    masses = first_implemented(
        lambda: call(prior, "prob", points), lambda: tf.exp(prior.log_prob(points))
    )
    masses = tf.transpose(tf.reshape(masses, [-1, tf.size(lengths)]))
    return _quantized(masses, lengths, precision), tf.reshape(tf.cast(first, tf.int32), [-1])


# A graph, since there can be thousands of tables.
@tf.function(autograph=False, reduce_retracing=True)
def _quantized(masses: tf.Tensor, lengths: tf.Tensor, precision: int) -> tf.Tensor:
    def add_table(i: tf.Tensor, tables: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        pmf = masses[i, : lengths[i]]
        escape = tf.nn.relu(1 - tf.reduce_sum(pmf, keepdims=True))
        cdf = pmf_to_quantized_cdf(tf.concat([pmf, escape], 0), precision)
        return i + 1, tables.write(i, tf.concat([[-precision], cdf], 0))

    empty = tf.TensorArray(tf.int32, tf.size(lengths), infer_shape=False, element_shape=[None])
    _, tables = tf.while_loop(lambda i, _: i < tf.size(lengths), add_table, (0, empty))
    return tables.concat()
