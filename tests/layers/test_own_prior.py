"""Subclasses of `te.layers.Conditional`. What all layers share is tested through `priors.py`."""

import hashlib
import math
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT, BAD_STREAM, in_fresh_process
from numpy.testing import assert_allclose, assert_array_equal
from priors import PRIORS, Lomax, StudentT, each_of
from sample_latents import exact_inputs
from scipy import stats

import tf_entropy as te


def own(log_cdf, *arguments, base=te.layers.Conditional, **options):
    return type("Own", (base,), {"log_cdf": lambda self, x: log_cdf(x)})(*arguments, **options)


def gaussian(x):
    """As most would write it, which underflows from -13 on."""
    return tf.math.log(tf.math.erfc(-x / math.sqrt(2)) / 2)


def cauchy(x):
    """Likewise, which cancels far out."""
    return tf.math.log(0.5 + tf.atan(x) / math.pi)


def uniform(x):
    return tf.math.log(tf.maximum(0.5 + x / 2, 0))


def test_bits_agree_with_scipy_from_the_centre_to_the_far_tails():
    y, scale = np.meshgrid([0, 0.3, -0.5, 1, -3, 40, -500, 1e4, 1e8], np.geomspace(0.01, 1e6, 30))
    bits = StudentT((1e-3, 1e6)).bits_per_value(y, scale)
    assert_allclose(bits, PRIORS[3].bits(y, scale, 0, 1), rtol=1e-4, atol=3e-3)


@each_of(PRIORS[:3])
def test_the_built_in_priors_have_a_log_cdf_that_can_be_replaced(prior):
    x, inputs = -np.geomspace(1e-3, 50, 20), prior.sample((2, 50))
    assert_allclose(prior.kind().log_cdf(x), prior.distribution.logcdf(x), rtol=1e-5)
    assert_allclose(own(prior.kind().log_cdf)(*inputs)[1], prior.kind()(*inputs)[1], rtol=1e-5)
    replaced, student = own(StudentT().log_cdf, base=prior.kind), StudentT()
    assert_array_equal(replaced(*inputs)[1], student(*inputs)[1])
    assert_array_equal(replaced.compress(*inputs), student.compress(*inputs))


def test_a_log_cdf_may_come_from_a_mixin():
    mixin, y = type("Mixin", (), {"log_cdf": StudentT.log_cdf}), [[0.0, 7.0]]
    layer = type("Mixed", (mixin, te.layers.GaussianConditional), {})()
    assert layer.compress(y, 1) == StudentT().compress(y, 1)


@pytest.mark.parametrize("log_cdf", [gaussian, cauchy, uniform, StudentT().log_cdf])
def test_gradients_stay_finite_where_a_formula_gives_out(log_cdf):
    grid = np.meshgrid([0, 0.5, 1, 1.9, 2, 30, 1e3, 1e5], [-1, 0.11, 0.14, 1, 256])
    y, scale = (tf.Variable(array.ravel(), dtype=tf.float32) for array in grid)
    with tf.GradientTape() as tape:
        bits = own(log_cdf).bits_per_value(y, scale)
    to_y, to_scale = tape.gradient(bits, [y, scale])
    assert np.isfinite([bits, to_y, to_scale]).all()
    assert np.all(to_y[(y == 30) & (scale <= 1)] > 0)


@pytest.mark.parametrize(
    ("log_cdf", "distribution"),
    [(gaussian, stats.norm), (cauchy, stats.cauchy), (uniform, stats.uniform(-1, 2))],
)
def test_such_formulas_code_at_their_cost(log_cdf, distribution):
    scale, layer = 7.04, own(log_cdf)  # A scale that has a table.
    y = scale * distribution.rvs(size=(1, 50_000), random_state=np.random.default_rng(0))
    (y_hat, bits), strings = layer(y, scale), layer.compress(y, scale)
    assert 8 * len(strings.numpy()[0]) == pytest.approx(float(bits[0]), rel=0.01)
    assert_array_equal(layer.decompress(strings, scale), y_hat)


def test_a_weight_is_learned_with_the_right_gradient():
    layer = Lomax(dtype="float64")
    y = np.random.default_rng(0).normal(0, 3, (1, 20))
    with tf.GradientTape() as tape:
        bits = layer(y, 2.0)[1]
    exact = tape.gradient(bits, layer.log_extra)
    layer.log_extra.assign(1e-6)
    assert_allclose(exact, (layer(y, 2.0)[1] - bits)[0] / 1e-6, rtol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "float64", "mixed_float16", "bfloat16"])
def test_tables_are_never_stale(dtype):
    y, layer = np.float32(np.random.default_rng(0).laplace(0, 3, (1, 500))), Lomax(dtype=dtype)
    graph = tf.function(lambda: layer.compress(y, 4.0), autograph=False)
    first = graph()
    assert_array_equal(layer.decompress(first, 4.0), layer(y, 4.0)[0])

    layer.log_extra.assign(0.5)
    second = layer.compress(y, 4.0)
    assert_array_equal(graph(), second)
    with pytest.raises(BAD_STREAM):
        layer.decompress(first, 4.0)

    layer.least_power, fresh = 2.0, Lomax(2.0)
    fresh.build(None)
    fresh.set_weights(layer.get_weights())
    assert layer.compress(y, 4.0) == fresh.compress(y, 4.0) != second


def strings_of_loaded(folder):
    y, scale, _ = exact_inputs()
    layer = keras.saving.load_model(folder / "model.keras").get_layer("prior")
    exported = tf.saved_model.load(folder / "exported")
    assert_array_equal(exported.decompress(layer.compress(y, scale), scale), np.rint(y))
    return [each.compress(y, scale).numpy() for each in (layer, exported, StudentT())]


def test_strings_are_the_same_after_saving_and_on_another_machine(tmp_path):
    layer, inputs = Lomax(2.5, name="prior", scale_range=(0.2, 50)), keras.Input((None, 3))
    model = keras.Model(inputs, layer(inputs, 1.0))
    layer.log_extra.assign(-0.25)
    model.save(tmp_path / "model.keras")
    floats, strings = tf.TensorSpec([None, None, 3]), tf.TensorSpec([None], tf.string)
    archive = keras.export.ExportArchive()
    archive.track(layer)
    archive.add_endpoint("compress", lambda y, scale: layer.compress(y, scale), [floats] * 2)
    archive.add_endpoint("decompress", lambda s, x: layer.decompress(s, x), [strings, floats])
    archive.write_out(str(tmp_path / "exported"), verbose=False)

    y, scale, _ = exact_inputs()
    expected = [each.compress(y, scale).numpy() for each in (layer, layer, StudentT())]
    elsewhere = {"TF_ENTROPY_ISA": "portable", "TF_NUM_INTRAOP_THREADS": "3"}
    assert_array_equal(in_fresh_process(strings_of_loaded, tmp_path, **elsewhere), expected)


def test_tables_never_change():
    """Decoders build them again, so they are a stored format."""
    layers = StudentT(), Lomax(2.5, scale_range=(0.2, 50)), own(gaussian, dtype="float64")
    tables = [layer._op_arguments(1.0, None, 1.0, None)["tables"][0].numpy() for layer in layers]
    assert hashlib.sha256(b"".join(tables)).hexdigest()[:16] == "b1f8f4ad00d3f436"


@pytest.mark.parametrize(
    ("log_cdf", "cause"),
    [
        (tf.sigmoid, "symmetric about 0"),
        (lambda x: tf.math.log_sigmoid(-x), "must rise"),
        (lambda x: tf.math.log(0.5 + 0.9 * x), "NaN at -0.5"),
        (lambda x: x[:, None], "a value for each of x"),
        (lambda x: tf.cast(x, tf.float16), "returned float16"),
        (lambda x: tf.numpy_function(np.copy, [x], x.dtype), "PyFunc"),
    ],
)
def test_a_wrong_log_cdf_is_named(log_cdf, cause):
    with pytest.raises(BAD_ARGUMENT, match=cause):
        own(log_cdf).compress([[0.0]], 1)


def test_log_cdf_is_needed():
    with pytest.raises(NotImplementedError, match="must define log_cdf"):
        te.layers.Conditional().compress([[0.0]], 1)


@keras.saving.register_keras_serializable(package="tests")
class Plain(te.layers.Conditional):
    """Holds plain variables: by itself, in a list that is filled later, and in a module."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.weight = self.add_weight(shape=(), initializer="zeros")
        self.alone, self.listed, self.module = tf.Variable(0.0), [], tf.Module()
        self.listed.append(tf.Variable(0.0))
        self.module.inner = tf.Variable(0.0)

    def values(self):
        return [self.weight, self.alone, self.listed[0], self.module.inner]

    def log_cdf(self, x):
        return tf.math.log_sigmoid(x * tf.exp(tf.add_n(self.values())))


def rate_model(layer):
    y = keras.Input([4])
    return keras.Model(y, layer(y, 1.0)[1])


def test_plain_variables_are_trained_and_saved(tmp_path):
    layer, y = Plain(name="prior"), np.float32([[0, 9, -7, 4]])
    model = rate_model(layer)
    model.compile(keras.optimizers.SGD(0.01), "mae")
    model.fit(y, np.zeros(1), verbose=0)
    trained = [float(each.numpy()) for each in layer.values()]
    assert len(layer.weights) == 4 and trained == [trained[0]] * 4 and trained[0] < 0

    model.save(tmp_path / "model.keras")
    loaded, restored = keras.saving.load_model(tmp_path / "model.keras"), Plain()
    path = tf.train.Checkpoint(layer=layer).write(str(tmp_path / "checkpoint"))
    restored.build(None)
    tf.train.Checkpoint(layer=restored).read(path).expect_partial()
    for each in (loaded.get_layer("prior"), restored):
        assert [float(value.numpy()) for value in each.values()] == trained
        assert each.compress(y, 1.0) == layer.compress(y, 1.0)


def test_a_file_without_the_plain_variables_still_opens(tmp_path):
    layer = Plain()
    with mock.patch.object(
        Plain, "save_own_variables", lambda _, store: store.__setitem__("0", 0.5)
    ):
        rate_model(layer).save(tmp_path / "model.keras")
    with pytest.warns(UserWarning, match="lacks the tf.Variables"):
        loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert [float(each.numpy()) for each in loaded.layers[1].values()] == [0.5, 0, 0, 0]
