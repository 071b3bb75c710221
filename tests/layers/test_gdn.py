"""GDN, and the lower bound that keeps its parameters in range."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT, traced

import tf_entropy as te


def bound_and_gradients(x, bound, upstream):
    with tf.GradientTape() as tape:
        tape.watch([x, bound])
        y = te.lower_bound(x, bound)
    return y, *tape.gradient(y, [x, bound], upstream)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float32, tf.float64])
@pytest.mark.parametrize("mode", ["eager", "unknown shapes", "xla"])
def test_lower_bound_passes_only_gradients_that_lead_back(dtype, mode):
    arguments = [tf.constant(v, dtype) for v in ([0, 0, 1, 2, 2], 1, [3, -5, 7, 1, -1])]
    function = {
        "eager": bound_and_gradients,
        "unknown shapes": traced(bound_and_gradients, *arguments),
        "xla": tf.function(bound_and_gradients, jit_compile=True),
    }[mode]
    y, to_x, to_bound = function(*arguments)
    assert y.dtype == dtype
    assert y.numpy().tolist() == [1, 1, 1, 2, 2]
    assert to_x.numpy().tolist() == [0, -5, 7, 1, -1]
    assert to_bound == 3 - 5


def test_lower_bound_takes_ordinary_values():
    assert te.lower_bound([[0], [3]], [1, 2]).numpy().tolist() == [[1, 2], [3, 3]]
    assert te.lower_bound(np.zeros(1), 0.1).numpy().tolist() == [0.1]
    assert te.lower_bound(tf.Variable([-np.inf, np.inf]), 0).numpy().tolist() == [0, np.inf]
    assert np.isnan(te.lower_bound(np.nan, 0))
    assert te.lower_bound([], 1).shape == (0,)
    with pytest.raises(BAD_ARGUMENT, match="bound"):
        te.lower_bound([1.0], "0")
    with pytest.raises(BAD_ARGUMENT, match="shapes"):
        te.lower_bound([1.0, 2.0], [1.0, 2.0, 3.0])


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize("shape", [(5, 3), (2, 4, 5, 3), (0, 2, 3)])
def test_gdn_follows_its_formula(inverse, shape):
    rng = np.random.default_rng(0)
    x, beta, gamma = rng.normal(size=shape), rng.uniform(0.5, 2, 3), rng.uniform(0, 1, (3, 3))
    layer = te.layers.GDN(inverse)
    power = 0.5 if inverse else -0.5
    np.testing.assert_allclose(layer(x), x * (1 + 0.1 * x**2) ** power, rtol=1e-5)
    layer.set_weights([np.sqrt(beta), np.sqrt(gamma)])
    np.testing.assert_allclose(layer(x), x * (beta + x**2 @ gamma) ** power, rtol=1e-5)


def test_gdn_gradient_matches_differences():
    x = tf.constant(np.random.default_rng(0).normal(size=(2, 3)))
    exact, estimated = tf.test.compute_gradient(te.layers.GDN(dtype="float64"), [x], delta=1e-5)
    np.testing.assert_allclose(exact, estimated, atol=1e-6)


def test_gdn_parameters_stay_in_range_and_can_return():
    layer = te.layers.GDN()
    layer.build((None, 2))
    layer.set_weights([-np.ones(2), -np.ones((2, 2))])
    assert np.all(layer.beta > 0) and np.all(layer.gamma == 0)
    with tf.GradientTape() as tape:
        size = tf.reduce_sum(layer(tf.ones((1, 2))))
    assert all(np.all(gradient < 0) for gradient in tape.gradient(size, layer.weights))


def test_gdn_does_not_overflow_float16():
    y = te.layers.GDN(dtype="mixed_float16")(np.full((1, 2), 1000.0))
    assert y.dtype == tf.float16
    np.testing.assert_allclose(y, np.sqrt(10), rtol=1e-3)


def test_gdn_names_a_shape_that_it_cannot_take():
    with pytest.raises(ValueError, match="known size"):
        te.layers.GDN()(keras.Input((None,)))
