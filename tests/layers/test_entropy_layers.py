"""The training passes of the entropy layers."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT
from scipy import special, stats

import tf_entropy as te

DISTRIBUTIONS = {
    te.layers.GaussianConditional: stats.norm,
    te.layers.LaplaceConditional: stats.laplace,
    te.layers.LogisticConditional: stats.logistic,
}
each_conditional = pytest.mark.parametrize("kind", DISTRIBUTIONS)


@each_conditional
@pytest.mark.parametrize("training", [False, True])
def test_bits_agree_with_scipy_from_the_centre_to_the_far_tails(kind, training):
    y, scale = np.meshgrid([0, -1, 1, 2, -3, 7, 40, -500, 1e4], np.geomspace(0.02, 1e6, 40))
    y, scale = y.ravel(), scale.ravel()
    y_hat, bits = kind((1e-3, 1e6))(y, scale, training=training)
    distance = np.abs(y_hat.numpy().astype(float))
    near, far = (DISTRIBUTIONS[kind].logsf(distance + edge, scale=scale) for edge in (-0.5, 0.5))
    with np.errstate(invalid="ignore"):
        expected = -(near + np.log(-np.expm1(far - near))) / np.log(2)
    known = np.isfinite(expected)  # SciPy's Laplace underflows.
    assert known.mean() > 0.8
    np.testing.assert_allclose(bits[known], expected[known], rtol=2e-5, atol=2e-5)


@each_conditional
def test_gradients_match_differences(kind):
    def bits(*arguments):
        return kind(seed=1, dtype="float64")(*arguments, training=True)[1]

    arguments = [tf.constant([v], tf.float64) for v in ([0, 2, -9, 50], [0.3, 1, 2, 90], [0.1])]
    exact, estimated = tf.test.compute_gradient(bits, arguments, delta=1e-5)
    for ours, theirs in zip(exact, estimated, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)


def test_the_gaussians_written_gradient_agrees_with_scipy_and_has_one_of_its_own():
    steps, scale = np.meshgrid([0.01, -0.4, 2, -5, 11, 13, -30], np.geomspace(0.05, 1e4, 30))
    y, scale = (tf.Variable(array.ravel(), dtype=tf.float32) for array in (steps * scale, scale))
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            nats = te.layers.GaussianConditional((1e-3, 1e6)).bits_per_value(y, scale) * np.log(2)
        to_y, to_scale = inner.gradient(nats, [y, scale])
    curvature = outer.gradient(to_y, y)

    y, scale = np.float64(y), np.float64(scale)
    near, far = ((np.abs(y) + edge) / scale for edge in (-0.5, 0.5))
    log_mass = special.logsumexp(stats.norm.logsf([near, far]), 0, [[1], [-1]])
    at_near, at_far = np.exp(stats.norm.logpdf([near, far]) - log_mass)
    np.testing.assert_allclose(to_y * scale, np.sign(y) * (at_near - at_far), 1e-3, 1e-5)
    np.testing.assert_allclose(to_scale * scale, far * at_far - near * at_near, 1e-3, 1e-4)
    expected = far * at_far - near * at_near + (at_near - at_far) ** 2
    np.testing.assert_allclose(curvature * scale**2, expected, 0.02, 1e-3)


def test_written_gradients_survive_saving(tmp_path):
    module, layer = tf.Module(), te.layers.GaussianConditional()
    specs = [tf.TensorSpec([None])] * 2
    module.bits = tf.function(lambda *x: layer.bits_per_value(*x), specs, autograph=False)
    tf.saved_model.save(module, tmp_path)
    inputs, found = [tf.Variable([0.3, -2, 40]), tf.Variable([0.01, 2, 0.01])], []
    for bits in layer.bits_per_value, tf.saved_model.load(tmp_path).bits:
        with tf.GradientTape() as tape:
            cost = bits(*inputs)
        found.append(tape.gradient(cost, inputs))
    np.testing.assert_allclose(*found, rtol=1e-5)


@each_conditional
@pytest.mark.parametrize("training", [False, True])
def test_gradients_stay_finite_and_point_inwards_in_the_tails(kind, training):
    grid = np.meshgrid([0, 0.5, 30, 1e4, 1e9, 3e38], [-1, 0, 1e-3, 1, 1e6, 3e38])
    y, scale = (tf.Variable(array.ravel(), dtype=tf.float32) for array in grid)
    with tf.GradientTape() as tape:
        _, bits = kind((1e-3, 1e6))(y, scale, training=training)
    to_y, to_scale = tape.gradient(bits, [y, scale])
    assert np.isfinite([bits, to_y, to_scale]).all()
    in_tail = (y >= 30) & (y <= 1e9) & (scale <= 1)
    assert np.all(to_y[in_tail] > 0) and np.all(to_scale[in_tail] < 0)


def test_scales_are_clamped_and_led_back_into_range():
    layer = te.layers.GaussianConditional((0.5, 4))
    y, scale = [0.0, 3, 0, 30], tf.Variable([0.1, 0.1, 9, 9])
    with tf.GradientTape() as tape:
        _, bits = layer(y, scale)
    np.testing.assert_array_equal(bits, layer(y, [0.5, 0.5, 4, 4])[1])
    assert np.sign(tape.gradient(bits, scale)).tolist() == [0, -1, 1, 0]


def test_training_adds_fresh_uniform_noise_to_every_broadcast_value():
    layer = te.layers.GaussianConditional(seed=0)
    first, second = (layer([[3.0]], np.ones((2, 2000)), 0.25, training=True)[0] for _ in range(2))
    assert first.shape == (2, 2000) and np.mean(first == second) < 0.01
    assert stats.kstest(first.numpy().ravel(), stats.uniform(2.5, 1).cdf).pvalue > 0.001


def test_a_seed_repeats_the_weights_and_the_noise():
    first, second, other = (
        te.layers.EntropyBottleneck(seed=seed)(np.zeros((2, 3)), training=True)
        for seed in (3, np.int64(3), 4)
    )
    assert all(map(np.array_equal, first, second)) and not any(map(np.array_equal, first, other))


def test_rounding_is_around_loc_with_a_straight_through_gradient():
    y, loc = tf.Variable([0.75, 1.75, -0.25, 2.0]), tf.Variable(0.25)
    with tf.GradientTape() as tape:
        y_hat, _ = te.layers.GaussianConditional()(y, 1, loc)
    assert y_hat.numpy().tolist() == [0.25, 2.25, 0.25, 2.25]
    to_y, to_loc = tape.gradient(y_hat, [y, loc])
    assert np.all(to_y == 1) and to_loc == 0


@pytest.mark.parametrize("filters", [(3, 3, 3), (4, 1), ()])
def test_bottleneck_is_the_published_density_shifted_to_its_median(filters):
    rng = np.random.default_rng(0)
    layer = te.layers.EntropyBottleneck(filters=filters)
    layer.build((None, 2))
    layer.set_weights([rng.normal(-0.5, 0.7, weight.shape) for weight in layer.weights])

    def logit(x):
        x = x.T[:, None, :]
        for i, matrix in enumerate(layer.matrices):
            x = np.logaddexp(0, matrix.numpy()) @ x
            if i < len(filters):
                x = x + layer.biases[i].numpy()
                x = x + np.tanh(layer.factors[i].numpy()) * np.tanh(x)
        return x[:, 0].T

    steps = np.repeat(np.arange(-5.0, 6)[:, None], 2, axis=1)
    low, high = (special.expit(logit(steps + edge) - logit(0 * steps)) for edge in (-0.5, 0.5))
    y = steps.astype(np.float32) + layer.median.numpy()
    y_hat, bits = layer(y + 0.3)
    np.testing.assert_array_equal(y_hat, y)
    np.testing.assert_allclose(bits, -np.log2(high - low).sum(1), rtol=1e-4)


def test_bottleneck_gradients_stay_finite_in_the_tails():
    layer = te.layers.EntropyBottleneck()
    y = tf.Variable([[1e3], [-1e6], [1e9], [3e38]])
    with tf.GradientTape() as tape:
        _, bits = layer(y, training=True)
    gradients = tape.gradient(bits, [y, *layer.trainable_weights])
    assert all(np.isfinite(array).all() for array in [bits, *gradients])
    assert np.sign(gradients[0][:3, 0]).tolist() == [1, -1, 1]


@pytest.mark.parametrize("dtype", ["float32", "float64", "mixed_float16", "bfloat16"])
def test_bottleneck_tables_follow_each_weight(dtype):
    layer, y = te.layers.EntropyBottleneck(dtype=dtype), np.float32([[0, 7], [-3, 1]])
    graph = tf.function(lambda: layer.compress(y), autograph=False)
    layer.build(y.shape)
    rng = np.random.default_rng(0)
    layer.set_weights([rng.normal(-0.5, 0.7, weight.shape) for weight in layer.weights])
    seen = {layer.compress(y).numpy()[0]}
    for weight in layer.weights:
        weight.value.assign_add(tf.ones_like(weight.value) / 4)  # Behind Keras's back.
        np.testing.assert_array_equal(layer.compress(y), graph())
        seen.add(layer.compress(y).numpy()[0])
    assert len(seen) == 1 + len(layer.weights)


def test_bottleneck_learns_two_modes():
    rng = np.random.default_rng(0)
    # Each channel is a fit of its own, from other initial weights.
    y = rng.choice([-5, 9], (512, 8), p=[0.7, 0.3]) + rng.normal(0, 1.5, (512, 8))
    inputs = keras.Input((8,))
    layer = te.layers.EntropyBottleneck(seed=0)
    model = keras.Model(inputs, layer(inputs)[1])
    rate = keras.optimizers.schedules.CosineDecay(0.05, 800)
    model.compile(keras.optimizers.Adam(rate), lambda _, bits: bits)
    batches = tf.data.Dataset.from_tensors((y, np.zeros(512))).repeat(800)
    model.fit(batches, shuffle=False, verbose=0)
    entropy = stats.entropy([0.7, 0.3], base=2) + stats.norm(0, 1.53).entropy() / np.log(2)
    assert np.sum(layer(y)[1]) / y.size == pytest.approx(entropy, abs=0.1)


@pytest.mark.parametrize("policy", ["float32", "mixed_float16", "mixed_bfloat16"])
def test_fit_under_xla_and_mixed_precision(policy):
    inputs = keras.Input((None, 2))
    y = te.layers.GDN(inverse=True, dtype=policy)(inputs)
    z_hat, bits = te.layers.EntropyBottleneck(seed=0, dtype=policy)(y)
    for kind in DISTRIBUTIONS:
        scale = keras.layers.Dense(2, "softplus", kernel_initializer="zeros", dtype=policy)(z_hat)
        y_hat, more_bits = kind(seed=0, dtype=policy)(y, scale, z_hat / 2)
        assert (y_hat.dtype, more_bits.dtype) == (policy.removeprefix("mixed_"), "float32")
        assert (y_hat.shape, more_bits.shape) == ((None, None, 2), (None,))
        bits += more_bits
    model = keras.Model(inputs, bits)
    model.compile(keras.optimizers.Adam(0.05), lambda _, bits: bits, jit_compile=True)
    data = np.random.default_rng(0).normal(0, 4, (32, 5, 2))
    # In some orders the true gradient of a scale passes 65504, which float16 cannot hold.
    fitted = model.fit(data, np.zeros(32), batch_size=4, epochs=4, shuffle=False, verbose=0)
    losses = fitted.history["loss"]
    assert model.jit_compile
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: te.layers.GaussianConditional((0, 1)), "scale_range"),
        (lambda: te.layers.GaussianConditional((2, 1)), "scale_range"),
        (lambda: te.layers.GaussianConditional((1, np.nan)), "scale_range"),
        (lambda: te.layers.GaussianConditional(1), "scale_range"),
        (lambda: te.layers.GaussianConditional()(1.0, 1.0), "batch"),
        (lambda: te.layers.GaussianConditional()([1, 2], [1, 2, 3]), r"y \(2,\), scale \(3,\)"),
        (lambda: te.layers.EntropyBottleneck(filters=(0,)), "filters"),
        (lambda: te.layers.EntropyBottleneck(filters=(1.5,)), "filters"),
        (lambda: te.layers.EntropyBottleneck(filters=3), "filters"),
        (lambda: te.layers.EntropyBottleneck(seed=0.5), "seed"),
        (lambda: te.layers.EntropyBottleneck().build((1, 32768)), "channels; the limit is 32767"),
        (lambda: te.layers.EntropyBottleneck(init_scale=0), "init_scale"),
        (lambda: te.layers.EntropyBottleneck()([1.0]), "batch axis"),
        (lambda: te.layers.EntropyBottleneck()(keras.Input((None,))), "channels"),
    ],
)
def test_bad_arguments_are_named(make, cause):
    with pytest.raises(BAD_ARGUMENT, match=cause):
        make()
