"""Coding tables for a distribution that is known only by a Python function."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tf_entropy._base._loader import ops
from tf_entropy._portable import portable

tf.no_gradient("TfEntropy>SampledPriorTables")


class _Trace(NamedTuple):
    plain_samples: bytes
    function: Callable[[tf.Tensor], tf.Tensor]


class SampledPrior:
    """Evaluates a log CDF with the same bits on every machine, and makes tables of the samples."""

    def __init__(self) -> None:
        self._last: _Trace | None = None

    def tables(
        self,
        log_cdf: Callable[[tf.Tensor], tf.Tensor],
        dtype: tf.DType,
        scale_range: tuple[float, float],
    ) -> tf.Tensor:
        """Serialized tables, one for each scale of the ladder. `log_cdf` takes `dtype`."""
        points = tf.cast(ops.tf_entropy_prior_sample_points(), dtype)
        samples = self._traced(log_cdf, points)(points)
        return ops.tf_entropy_sampled_prior_tables(tf.cast(samples, tf.float32), *scale_range)

    def _traced(
        self, log_cdf: Callable[[tf.Tensor], tf.Tensor], points: tf.Tensor
    ) -> Callable[[tf.Tensor], tf.Tensor]:
        if not tf.executing_eagerly():
            return portable(log_cdf)
        # A trace holds the Python numbers that it met. Plain arithmetic shows cheaply if one has
        # changed since, as tracing at each call would be slow.
        last, plain_samples = self._last, log_cdf(points).numpy().tobytes()
        if last is None or last.plain_samples != plain_samples:
            last = self._last = _Trace(plain_samples, portable(log_cdf))
        return last.function
