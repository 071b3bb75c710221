"""Each entropy layer beside its distribution in SciPy, and samples from that."""

import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

import tf_entropy as te


@keras.saving.register_keras_serializable("tests")
class StudentT(te.layers.Conditional):
    """With two degrees of freedom."""

    def log_cdf(self, x):
        root = tf.sqrt(2 + x * x)
        return -tf.math.log(root * (root - x))


@keras.saving.register_keras_serializable("tests")
class Lomax(te.layers.Conditional):
    """Two-sided, with a power that is learned. It has an argument, but no `get_config`."""

    def __init__(self, least_power=1.0, **kwargs):
        super().__init__(**kwargs)
        self.least_power = least_power

    def build(self, shape):
        self.log_extra = self.add_weight((), "zeros")

    def log_cdf(self, x):
        power = self.least_power + tf.exp(self.log_extra.value)
        return -power * tf.math.log1p(-x) - float(np.log(2))


@dataclasses.dataclass
class Single:
    kind: type
    distribution: object

    def sample(self, shape, largest_scale=4):
        """`y` and the layer's other inputs."""
        rng = np.random.default_rng(0)
        scale = np.exp(rng.uniform(np.log(0.3), np.log(largest_scale), shape))
        loc = rng.normal(0, 3, shape)
        y = loc + scale * self.distribution.rvs(size=shape, random_state=rng)
        return list(map(np.float32, (y, scale, loc)))

    def at_scale(self, scale):
        return [scale]

    def centre(self, parameters):
        return parameters[1]

    def mass(self, y, scale, loc, step):
        distance = np.abs(np.float64(y) - loc)
        near, far = (self.distribution.sf((distance + edge * step) / scale) for edge in (-0.5, 0.5))
        return near - far

    def bits(self, *arguments):
        with np.errstate(divide="ignore"):
            return -np.log2(self.mass(*arguments))


class Mixture(Single):
    def sample(self, shape, largest_scale=4):
        each, scale, loc = super().sample((*shape, 2), largest_scale)
        weights, chance = np.random.default_rng(1).uniform(0.1, 2, (2, *shape, 2))
        first = (chance[..., 0] - 0.1) / 1.9 < weights[..., 0] / weights.sum(-1)
        return [np.where(first, each[..., 0], each[..., 1]), scale, loc, np.float32(weights)]

    def at_scale(self, scale):
        return [scale, [-1, 1], 1]

    def centre(self, parameters):
        return 0

    def mass(self, y, scale, loc, weights, step):
        masses = super().mass(y[..., None], scale, loc, np.asarray(step)[..., None])
        return (masses * weights).sum(-1) / weights.sum(-1)


class Bottleneck:
    kind = te.layers.EntropyBottleneck

    @staticmethod
    def sample(shape):
        return [np.float32(np.random.default_rng(0).logistic(0, 10, shape))]

    @staticmethod
    def at_scale(scale):
        return []


PRIORS = [
    Single(te.layers.GaussianConditional, stats.norm),
    Single(te.layers.LaplaceConditional, stats.laplace),
    Single(te.layers.LogisticConditional, stats.logistic),
    Single(StudentT, stats.t(2)),
    Mixture(te.layers.GaussianMixtureConditional, stats.norm),
    Mixture(te.layers.LogisticMixtureConditional, stats.logistic),
    Bottleneck,
]


def each_of(priors):
    return pytest.mark.parametrize("prior", priors, ids=lambda prior: prior.kind.__name__)


each_prior, each_scaled_prior = each_of(PRIORS), each_of(PRIORS[:-1])
