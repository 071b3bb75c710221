"""Mixtures, whose components lie along the last axis of a batch of distributions."""

from typing import Any

import tensorflow as tf

from tf_entropy._base._convert import TensorLike, cast_to
from tf_entropy.compat._adapters import UniformNoiseAdapter
from tf_entropy.compat._distribution import (
    Distribution,
    Prior,
    call,
    lower_tail,
    quantization_offset,
    uniform,
    upper_tail,
)
from tf_entropy.compat._location_scale import Logistic, Normal
from tf_entropy.layers._keras import is_variable, teach_keras_to_track_modules


class _Categorical(Distribution):
    def __init__(self, probs: TensorLike, dtype: tf.DType) -> None:
        super().__init__(name="Categorical")
        self._probs = probs if is_variable(probs) else cast_to(probs, dtype)
        self.dtype, self.batch_shape = dtype, tf.TensorShape(self._probs.shape)[:-1]

    def probs_parameter(self) -> tf.Tensor:
        return self._floats(self._probs)

    def logits_parameter(self) -> tf.Tensor:
        return tf.math.log(self.probs_parameter())


class _Mixture(Distribution):
    def __init__(self, weights: Any, components: Prior, name: str) -> None:
        super().__init__(name=name)
        self._mixture_distribution, self._components_distribution = weights, components
        self.dtype = tf.as_dtype(components.dtype)
        self.event_shape = getattr(components, "event_shape", self.event_shape)
        shapes = tf.TensorShape(components.batch_shape)[:-1], tf.TensorShape(weights.batch_shape)
        self.batch_shape = tf.broadcast_static_shape(*shapes)
        if self._learned():
            teach_keras_to_track_modules()

    @property
    def mixture_distribution(self) -> Any:
        """The categorical distribution that picks a component."""
        return self._mixture_distribution

    @property
    def components_distribution(self) -> Prior:
        """The components, along the last axis of its batch."""
        return self._components_distribution

    def batch_shape_tensor(self) -> tf.Tensor:
        shapes = self.components_distribution.batch_shape_tensor(), tf.shape(self._log_weights())
        return tf.broadcast_dynamic_shape(*shapes)[:-1]

    def log_prob(self, value: TensorLike) -> tf.Tensor:
        return self._log_mixed("log_prob", value)

    def prob(self, value: TensorLike) -> tf.Tensor:
        return self._mixed(self._of_each("prob", value))

    def log_cdf(self, value: TensorLike) -> tf.Tensor:
        return self._log_mixed("log_cdf", value)

    def log_survival_function(self, value: TensorLike) -> tf.Tensor:
        return self._log_mixed("log_survival_function", value)

    def mean(self) -> tf.Tensor:
        return self._mixed(call(self.components_distribution, "mean"))

    def sample(self, sample_shape: TensorLike = (), seed: Any = None) -> tf.Tensor:
        components, leading = self.components_distribution, tf.cast(sample_shape, tf.int32)
        leading, batch = tf.reshape(leading, [-1]), self.batch_shape_tensor()
        # Mixtures that share their components must not share their draws.
        own = tf.concat([tf.ones_like(batch), components.batch_shape_tensor()], 0)
        own, count = own[-tf.size(batch) - 1 : -1], own[-1]
        copies = batch // own
        drawn = components.sample([tf.reduce_prod(leading) * tf.reduce_prod(copies)], seed=seed)
        drawn = tf.reshape(drawn, tf.concat([[tf.reduce_prod(leading)], copies, own, [count]], 0))
        rank = self.batch_shape.rank
        pairs = [1 + axis + side for axis in range(rank) for side in (0, rank)]
        drawn = tf.transpose(drawn, [0, *pairs, 1 + 2 * rank])
        drawn = tf.reshape(drawn, tf.concat([leading, batch, [count]], 0))
        gumbel = -tf.math.log(-tf.math.log(0.5 + uniform(tf.shape(drawn), self.dtype, seed, 2)))
        picked = tf.argmax(self._log_weights() + gumbel, -1)
        return tf.reduce_sum(drawn * tf.one_hot(picked, count, dtype=self.dtype), -1)

    def _log_weights(self) -> tf.Tensor:
        return tf.nn.log_softmax(self._floats(self.mixture_distribution.logits_parameter()))

    def _of_each(self, method: str, value: TensorLike) -> tf.Tensor:
        return call(self.components_distribution, method, self._floats(value)[..., None])

    def _mixed(self, values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.exp(self._log_weights()) * values, -1)

    def _log_mixed(self, method: str, value: TensorLike) -> tf.Tensor:
        return tf.reduce_logsumexp(self._log_weights() + self._of_each(method, value), -1)


class NoisyMixtureSameFamily(_Mixture):
    """A mixture plus uniform noise.

    Args:
        mixture_distribution: Has `batch_shape`, and `logits_parameter()` for the weights.
        components_distribution: Without noise. The last axis of its batch is mixed.
        name: Of the module.
    """

    def __init__(
        self,
        mixture_distribution: Any,
        components_distribution: Prior,
        name: str = "NoisyMixtureSameFamily",
    ) -> None:
        super().__init__(mixture_distribution, UniformNoiseAdapter(components_distribution), name)
        self._base = _Mixture(mixture_distribution, components_distribution, f"{name}Base")

    @property
    def base(self) -> Distribution:
        """The mixture without the noise."""
        return self._base

    def _quantization_offset(self) -> tf.Tensor:
        """That one of the components' at which the density is greatest."""
        offsets = quantization_offset(self.components_distribution)
        offsets += tf.zeros_like(self._log_weights())
        offsets += tf.zeros(self.batch_shape_tensor(), self.dtype)[..., None]
        rank = self.batch_shape.rank
        densities = self.log_prob(tf.transpose(offsets, [rank, *range(rank)]))
        return tf.gather(offsets, tf.argmax(densities, 0), batch_dims=rank)

    def _lower_tail(self, tail_mass: float) -> tf.Tensor:
        return lower_tail(self.base, tail_mass)

    def _upper_tail(self, tail_mass: float) -> tf.Tensor:
        return upper_tail(self.base, tail_mass)


class NoisyNormalMixture(NoisyMixtureSameFamily):
    """Gaussians along the last axis, mixed in proportion to `weight`, plus uniform noise."""

    def __init__(
        self,
        loc: TensorLike,
        scale: TensorLike,
        weight: TensorLike,
        name: str = "NoisyNormalMixture",
    ) -> None:
        components = Normal(loc, scale)
        super().__init__(_Categorical(weight, components.dtype), components, name)


class NoisyLogisticMixture(NoisyMixtureSameFamily):
    """As `NoisyNormalMixture`, of logistic distributions."""

    def __init__(
        self,
        loc: TensorLike,
        scale: TensorLike,
        weight: TensorLike,
        name: str = "NoisyLogisticMixture",
    ) -> None:
        components = Logistic(loc, scale)
        super().__init__(_Categorical(weight, components.dtype), components, name)
