"""Coding tables for a distribution that is known only by a Python function."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_entropy._base._loader import ops
from tf_entropy._portable import portable

tf.no_gradient("TfEntropy>SampledPriorTables")


class _Trace(NamedTuple):
    plain_samples: bytes
    function: Any
    state: list[Any] | None = None
    """The scale range and the variables' bytes, from which `tables` were made."""
    tables: tf.Tensor | None = None


def _points(dtype: tf.DType) -> tf.Tensor:
    return tf.cast(ops.tf_entropy_prior_sample_points(), dtype)


_eager_points = functools.cache(_points)


def _tables(samples: tf.Tensor, scale_range: tuple[float, float]) -> tf.Tensor:
    return ops.tf_entropy_sampled_prior_tables(tf.cast(samples, tf.float32), *scale_range)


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
        if not tf.executing_eagerly():
            return _tables(portable(log_cdf)(_points(dtype)), scale_range)
        points = _eager_points(dtype)
        # A trace holds the Python numbers that it met. Plain arithmetic shows cheaply if one has
        # changed since, as tracing at each call would be slow.
        last, plain_samples = self._last, bytes(memoryview(log_cdf(points)))
        if last is None or last.plain_samples != plain_samples:
            traced = tf.function(functools.partial(portable(log_cdf)), autograph=False)
            last = _Trace(plain_samples, traced.get_concrete_function(points))
        state = [scale_range, *(np.asarray(each).tobytes() for each in last.function.variables)]
        if last.state != state:
            last = last._replace(state=state, tables=_tables(last.function(points), scale_range))
        self._last = last
        return last.tables
