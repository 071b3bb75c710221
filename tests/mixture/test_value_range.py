"""The mixtures' `value_range`."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import DATA, traced
from priors import PRIORS, each_of
from sample_latents import golden_mixture_latents

import tf_entropy as te

each_mixture = each_of(PRIORS[4:6])
MIXTURE = [np.float32(each) for each in ([1.5, 4], [-6, 4], [1, 3])]


def masses(prior, values, step, scale, loc, weights):
    """Of all the values of a range, in order."""
    below = prior.distribution.cdf((values[:-1, None] + step / 2 - loc) / scale) @ weights
    return np.diff([0, *below / weights.sum(), 1])


@each_mixture
@pytest.mark.parametrize(
    ("step", "low", "high"), [(1, -3, 5), (2, -2, 2), (0.5, -6, 10), (16, 0, 0)]
)
def test_the_ends_take_the_tails(prior, step, low, high):
    layer = prior.kind(scale_range=(0.01, 9), value_range=(-3, 5))
    y = np.float32(np.arange(low, high + 1) * step)
    expected = -np.log2(masses(prior, y.astype(np.float64), step, *map(np.float64, MIXTURE)))

    def bits(y):
        return layer(y, *MIXTURE, step=step)[1]

    for mode in bits, traced(bits, y), tf.function(bits, jit_compile=True):
        np.testing.assert_allclose(mode(y), expected, 1e-4, 1e-5)
    np.testing.assert_allclose(layer.bits_per_value(y, *MIXTURE, step=step), expected, 1e-4, 1e-5)


@each_mixture
def test_gradients_at_the_ends(prior):
    layer, y = prior.kind(value_range=(-3, 5), dtype="float64"), np.float64([[-3, -3, 0, 5]])
    # A component lies on the edge of the lowest bin, where the Gaussian's formula changes.
    parameters = [tf.constant(each, tf.float64) for each in ([1.5, 4], [-2.5, 7], [1, 3])]
    exact, numeric = tf.test.compute_gradient(lambda *x: layer(y, *x)[1], parameters, 1e-3)
    np.testing.assert_allclose(exact, numeric, 1e-3, 1e-3)

    layer, loc = prior.kind(value_range=(0, 255)), tf.constant([[[-1e6]], [[1e6]]])
    with tf.GradientTape() as tape:
        tape.watch(loc)
        bits = layer([[255, np.nan]] * 2, [0.2], loc, [1], where=[True, False], training=True)[1]
    slopes = tape.gradient(bits, loc).numpy().ravel()
    assert -np.inf < slopes[0] < 0 == slopes[1] == bits[1]


@each_mixture
def test_coding_costs_what_bits_says(prior):
    y, *parameters = prior.sample((2, 5000))
    layer, y = prior.kind(value_range=(-2, 3)), np.clip(y, -2, 3)
    y_hat, bits = layer(y, *parameters)
    assert np.all(bits < 0.8 * prior.kind()(y, *parameters)[1])
    strings = layer.compress(y, *parameters)
    passes = layer.put(te.StepEncoder([2]), y, *parameters)[1].finish()
    for each in strings, passes:
        np.testing.assert_allclose(tf.strings.length(each), bits / 8 + 20, 0.003, 12)
    np.testing.assert_array_equal(layer.decompress(strings, *parameters), y_hat)
    np.testing.assert_array_equal(layer.get(te.StepDecoder(passes), *parameters)[0], y_hat)
    with pytest.raises(tf.errors.DataLossError, match="value_range"):
        prior.kind().decompress(strings, *parameters)


@pytest.mark.parametrize("outside", [-0.6, 255.6, 1e9])
def test_a_value_outside_cannot_be_coded(outside):
    layer, y = te.layers.LogisticMixtureConditional(value_range=(0, 255)), [[-0.4, outside]]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"y\[0, 1\].*value_range"):
        layer.compress(y, *MIXTURE)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"y\[0, 1\].*value_range"):
        layer.put(te.StepEncoder([1]), y, *MIXTURE)
    where = {"where": [True, False]}
    assert not np.any(layer.decompress(layer.compress(y, *MIXTURE, **where), *MIXTURE, **where))


@pytest.mark.parametrize(
    "bad", [5, (1,), (2, 2), (3, 1), (0, np.inf), (np.nan, 1), (0, 1e39), (0, 2**24 + 1)]
)
def test_bad_ranges(bad):
    with pytest.raises(ValueError, match="value_range"):
        te.layers.GaussianMixtureConditional(value_range=bad)


def test_the_config_holds_it():
    layer = te.layers.LogisticMixtureConditional(value_range=np.uint8([0, 255]))
    config = keras.saving.serialize_keras_object(layer)
    assert keras.saving.deserialize_keras_object(config).value_range == (0, 255)


def test_a_recorded_string():
    y, *parameters = (each[:, :10] for each in golden_mixture_latents())
    layer, y = te.layers.LogisticMixtureConditional(value_range=(-12, 14)), np.clip(y, -12, 14)
    recorded = (DATA / "passes/value_range.bin").read_bytes()
    assert layer.compress(y, *parameters, step=0.5) == [recorded]
    np.testing.assert_array_equal(layer.decompress([recorded], *parameters, step=0.5), y)
