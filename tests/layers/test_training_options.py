"""`rounding`, `step`, `where` and `bits_per_value` in the training passes, against SciPy."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT, in_fresh_process, traced
from numpy.testing import assert_allclose, assert_array_equal
from priors import PRIORS, Bottleneck, each_prior, each_scaled_prior
from sample_latents import MASK, SHAPE, STEP

import tf_entropy as te


def call_with_gradients(layer, inputs, **options):
    inputs = [tf.constant(each) for each in inputs]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        y_hat, bits = layer(*inputs, **options)
        loss = tf.reduce_sum(y_hat) + tf.reduce_sum(bits)
    return y_hat, bits, tape.gradient(loss, [*inputs, *layer.trainable_weights])


@each_scaled_prior
@pytest.mark.parametrize("rounding", ["noise", "ste", "mixed"])
def test_each_rounding_with_step_and_where(prior, rounding):
    y, *parameters = prior.sample(SHAPE)
    loc, options = prior.centre(parameters), {"step": STEP, "where": MASK}
    rounded = np.where(MASK, np.rint((y - loc) / STEP) * STEP + loc, 0)
    noisy = prior.kind(seed=0)(y, *parameters, training=True, **options)[0].numpy()
    noise = ((noisy - y) / STEP)[:, MASK]
    assert 0.3 < np.abs(noise).max() <= 0.5001 and not noisy[:, ~MASK].any()

    layer = prior.kind(seed=0, rounding=rounding)
    for training in True, False:
        y_hat, bits = layer(y, *parameters, training=training, **options)
        assert_array_equal(y_hat, noisy if training and rounding == "noise" else rounded)
        counted = noisy if training and rounding != "ste" else rounded
        expected = np.where(MASK, prior.bits(counted, *parameters, STEP), 0)
        assert_allclose(bits, expected.sum((1, 2)), rtol=1e-4)
        each = layer.bits_per_value(counted, *parameters, **options)
        assert_allclose(each, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("rounding", ["noise", "ste", "mixed"])
def test_each_rounding_of_the_bottleneck(rounding):
    (y,) = Bottleneck.sample(SHAPE)
    noisy = te.layers.EntropyBottleneck(seed=0)(y, training=True)[0]
    layer = te.layers.EntropyBottleneck(seed=0, rounding=rounding)
    y_hat, bits = layer(y, training=True, where=MASK)
    assert_array_equal(y_hat, np.where(MASK, noisy if rounding == "noise" else np.rint(y), 0))
    counted = np.rint(y) if rounding == "ste" else noisy
    assert_allclose(bits, np.sum(layer.bits_per_value(counted) * MASK, (1, 2)), rtol=1e-5)


@each_prior
def test_passes_add_up_whatever_lies_outside_them(prior):
    inputs, layer = prior.sample(SHAPE), prior.kind(rounding="ste")
    whole = call_with_gradients(layer, inputs, training=True)
    passes = []
    for mask, junk in (MASK, np.nan), (~MASK, -np.inf):
        spoiled = [each.copy() for each in inputs]
        for each in spoiled:
            each[:, ~mask] = junk
        options = {} if prior is Bottleneck else {"step": np.where(mask, 1, junk)}
        passes.append(call_with_gradients(layer, spoiled, training=True, where=mask, **options))
    for total, first, second in zip(*map(tf.nest.flatten, (whole, *passes)), strict=True):
        assert_allclose(first + second, total, rtol=1e-4, atol=1e-5, equal_nan=False)


@each_prior
def test_gradients_match_differences(prior):
    layer = prior.kind(dtype="float64", seed=1)
    inputs = [*prior.sample((1, 3)), *([] if prior is Bottleneck else [STEP])]
    layer(*inputs[: None if prior is Bottleneck else -1])

    @tf.function(autograph=False)
    def outputs(*inputs):
        for state in layer.non_trainable_variables:  # The same noise each time.
            state.assign(tf.ones_like(state))
        options = {} if prior is Bottleneck else {"step": inputs[-1]}
        inputs = inputs[: len(inputs) - len(options)]
        y_hat, bits = layer(*inputs, training=True, where=MASK[0], **options)
        return tf.concat([y_hat[0], bits], 0)

    exact, estimated = tf.test.compute_gradient(outputs, list(map(np.float64, inputs)), delta=1e-5)
    for ours, theirs in zip(exact, estimated, strict=True):
        assert np.any(theirs)
        assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("rounding", ["ste", "mixed"])
def test_straight_through_gradients(rounding):
    y, scale, loc = PRIORS[0].sample(SHAPE)
    inputs = [tf.Variable(each) for each in (y, loc, np.broadcast_to(STEP, SHAPE))]
    layer = te.layers.GaussianConditional(rounding=rounding)
    with tf.GradientTape(persistent=True) as tape:
        y_hat, bits = layer(inputs[0], scale, inputs[1], training=True, step=inputs[2])
        at_y_hat = layer.bits_per_value(y_hat, scale, inputs[1], step=inputs[2])
    residual = (y - loc) / STEP
    expected = np.ones(SHAPE), np.zeros(SHAPE), np.rint(residual) - residual
    assert_allclose(tape.gradient(y_hat, inputs), expected, atol=1e-5)
    if rounding == "ste":
        assert_allclose(tape.gradient(bits, inputs), tape.gradient(at_y_hat, inputs), atol=1e-3)


def test_scale_range_clamps_scale_over_step():
    layer = te.layers.GaussianConditional((0.5, 4))
    _, bits = layer([0.0, 30], [1.0, 100], step=10)
    assert_allclose(bits, layer([0.0, 3], [0.5, 4])[1], rtol=1e-6)


@each_prior
def test_unknown_shapes_and_empty_batches(prior):
    inputs, layer = prior.sample(SHAPE), prior.kind()
    options = {} if prior is Bottleneck else {"step": 0.3}
    y_hat, bits = layer(*inputs, where=MASK, **options)

    def run(where, *inputs):
        y_hat, bits = layer.call(*inputs, where=where, **options)
        return y_hat, bits, layer.bits_per_value(y_hat, *inputs[1:], where=where, **options)

    graph = traced(run, MASK, *inputs)
    traced_y_hat, traced_bits, each = graph(MASK, *inputs)
    assert_array_equal(traced_y_hat, y_hat)
    assert_allclose([traced_bits, np.sum(each, (1, 2))], [bits] * 2, rtol=1e-5)
    assert graph(MASK, *(each[:0] for each in inputs))[2].shape == (0, *SHAPE[1:])
    with pytest.raises(BAD_ARGUMENT):
        graph(np.ones((5, *SHAPE), bool), *inputs)


# One of each family, since compiling is slow. The tests of each layer fit the others under XLA.
FITTED = [PRIORS[i] for i in (0, 3, 5, 6)]


@keras.saving.register_keras_serializable("tests")
class AllPriors(keras.Model):
    """Learns a step, and a scale for each prior."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.priors = [prior.kind(rounding="mixed", dtype=self.dtype_policy) for prior in FITTED]
        self.scales = self.add_weight((len(FITTED),), "ones", autocast=False)
        self.step = self.add_weight((), "ones")

    def call(self, y, training=False):
        bits = 0
        for i, (prior, layer) in enumerate(zip(FITTED, self.priors, strict=True)):
            options = {} if prior is Bottleneck else {"step": self.step}
            parameters = prior.at_scale(self.scales[i])
            y_hat, more = layer(y, *parameters, training=training, where=MASK, **options)
            assert (y_hat.dtype, more.dtype) == (self.compute_dtype, "float32")
            bits += more
        return bits


def fit(strategy, policy, jit_compile):
    with strategy.scope():
        model = AllPriors(dtype=policy)
        model.compile(keras.optimizers.Adam(0.1), lambda _, bits: bits, jit_compile=jit_compile)
    y = np.random.default_rng(0).normal(0, 5, (32, *SHAPE[1:]))
    losses = model.fit(y, np.zeros(32), batch_size=8, epochs=3, verbose=0).history["loss"]
    assert model.jit_compile == jit_compile and losses[-1] < 0.8 * losses[0]
    assert model.step > 1 and np.all(model.scales.numpy()[:-1] > 1)


def test_fit_under_xla_and_mixed_precision():
    fit(tf.distribute.get_strategy(), "mixed_float16", True)


def fit_on_two_replicas():
    halves = [tf.config.LogicalDeviceConfiguration()] * 2
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], halves)
    fit(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]), "float32", False)


def test_fit_on_two_replicas():
    in_fresh_process(fit_on_two_replicas)


@each_scaled_prior
def test_a_bad_step_is_refused_or_makes_the_bits_nan(prior):
    inputs, layer = prior.sample((3, 1)), prior.kind()
    for step in 0, -1.0, np.inf, np.nan:
        with pytest.raises(ValueError, match=f"step is {step}"):
            layer(*inputs, step=step)
    assert np.isnan(layer(*inputs, step=[[0], [1], [-1]])[1]).tolist() == [True, False, True]


@each_prior
def test_bad_options_are_named(prior):
    inputs = prior.sample(SHAPE)
    for call, cause in [
        (lambda: prior.kind(rounding="round"), "rounding must be"),
        (lambda: prior.kind()(*inputs, where=np.float32(MASK)), "where must hold bools"),
        (lambda: prior.kind()(*inputs, where=MASK.T), r"where has shape \(3, 4\)"),
        (lambda: prior.kind()(*inputs, where=MASK[None, None]), "does not broadcast"),
    ]:
        with pytest.raises(BAD_ARGUMENT, match=cause):
            call()
