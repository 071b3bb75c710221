"""Priors and parameters of the user's own, the ends of strings, and video files."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT, BAD_STREAM, traced
from scipy import stats
from tfc_cases import numbers, prior_of

import tf_entropy.compat as tfc

Batched = tfc.ContinuousBatchedEntropyModel
X = numbers((4, 6, 2))


class Gumbel(tf.Module):
    """It has no more than a prior needs."""

    dtype, batch_shape = tf.float32, (2,)

    def __init__(self):
        self.loc = tf.Variable([0.5, -1.0])

    def log_cdf(self, x):
        return -tf.exp(self.loc - x)

    def log_survival_function(self, x):
        return tf.math.log(-tf.math.expm1(self.log_cdf(x)))


class Doubled(tfc.Parameter):
    def __init__(self):
        super().__init__()
        self.halves = [tf.Variable(tf.ones([1, 2, 2]))]

    def __call__(self, compute_dtype=None):
        return 2 * self.halves[0]


def test_any_object_with_the_methods_is_a_prior():
    prior, truth = tfc.UniformNoiseAdapter(Gumbel()), stats.gumbel_r([0.5, -1.0])
    np.testing.assert_allclose(prior.prob(X), truth.cdf(X + 0.5) - truth.cdf(X - 0.5), 1e-4, 1e-7)
    np.testing.assert_allclose(tfc.lower_tail(prior, 0.02), truth.ppf(0.01), 1e-5)
    np.testing.assert_allclose(tfc.upper_tail(prior, 0.02), truth.ppf(0.99), 1e-5)
    model = Batched(prior, 2, True)
    del model.prior
    np.testing.assert_array_equal(model.decompress(model.compress(X), [6]), np.rint(X))
    with pytest.raises(RuntimeError, match="no prior"):
        model(X)


def test_keras_trains_every_variable_of_a_prior_or_parameter():
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.conv = tfc.SignalConv1D(4 / 2, 1, kernel_parameter=Doubled())
            self.own = Batched(tfc.UniformNoiseAdapter(Gumbel()), 2)
            self.mixed = tfc.NoisyNormalMixture(tf.Variable([0.0, 1]), 2, tf.Variable([0.3, 0.7]))
            self.soft = tfc.NoisySoftRoundedNormal(tf.Variable(2.0), loc=0, scale=tf.Variable(3.0))

        def call(self, x):
            y = self.conv(x / 9)
            return self.own(y)[1][:, None, None] - self.mixed.log_prob(y) - self.soft.log_prob(y)

    model = Model()
    with tf.GradientTape() as tape:
        loss = model(X)
    gradients = tape.gradient(loss, model.trainable_weights)
    assert len(gradients) == 1 + 1 + 2 + 2
    assert all(np.all(np.isfinite(each)) and np.any(each) for each in gradients)


def test_weight_lists_carry_the_tables():
    first, second = keras.Layer(), keras.Layer()
    for layer, loc in (first, 0.3), (second, 0.0):
        layer.coder = Batched(tfc.NoisyNormal(loc=tf.Variable([loc, 9 * loc]), scale=1), 2, True)
    second.set_weights(first.get_weights())
    decoded = second.coder.decompress(first.coder.compress(X), [6])
    np.testing.assert_array_equal(decoded, first.coder.quantize(X))


def test_a_parameter_is_saved_with_its_layer(tmp_path):
    gdn = tfc.GDN(beta_parameter=tfc.GDNParameter([1.0, 2.0], minimum=1.5))
    conv = tfc.SignalConv1D(2, 3, kernel_parameter=tfc.RDFTParameter(X[:3, :2]), activation=gdn)
    model = keras.Sequential([keras.Input([6, 2]), conv, tfc.SoftRound(2.0, True)])
    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "model.keras")(X), model(X))


@pytest.mark.parametrize(("name", "family"), [("Normal", stats.norm), ("Logistic", stats.logistic)])
def test_a_mixture_without_its_noise(name, family):
    loc, scale, weight, x = [-1.0, 2.0], [0.5, 1.0], [0.3, 0.7], np.linspace(-9, 9, 7)
    base, parts = getattr(tfc, f"Noisy{name}Mixture")(loc, scale, weight).base, family(loc, scale)
    for method, truth in {
        "prob": parts.pdf,
        "cdf": parts.cdf,
        "survival_function": parts.sf,
    }.items():
        expected = truth(x[:, None]) @ weight
        np.testing.assert_allclose(getattr(base, method)(x), expected, 1e-4)
        np.testing.assert_allclose(getattr(base, f"log_{method}")(x), np.log(expected), 1e-5, 1e-6)


def test_mixtures_that_share_components_draw_alone():
    prior = tfc.NoisyNormalMixture([[[-9.0, 9]], [[1, 3]]], 2, [[0.5, 0.5], [0.0, 1.0]])
    samples = prior.sample(20000, seed=[1, 2]).numpy()
    np.testing.assert_allclose(samples.mean(0), [[0, 9], [2, 3]], atol=0.2)
    np.testing.assert_allclose(samples.var(0), np.array([[85, 4], [5, 4]]) + 1 / 12, 0.04)
    assert abs(np.corrcoef(samples[:, 1].T)[0, 1]) < 0.03


def test_universal_models_in_a_graph_of_unknown_shapes():
    functions = {"loc": lambda _: 0.0, "scale": lambda i: 1 + i[..., 0]}
    indexed = tfc.UniversalIndexedEntropyModel(tfc.NoisyNormal, [2], functions, 2, True)
    batched = tfc.UniversalBatchedEntropyModel(prior_of(tfc, "Normal", [2]), 2, True)

    def round_trip(y):
        indexes = y[..., None]
        first = indexed.decompress(indexed.compress(y, indexes), indexes)
        second = batched.decompress(batched.compress(y), tf.shape(y)[1:2])
        return [first, second], [indexed(y, indexes, False)[0], batched(y, False)[0]]

    graph = traced(round_trip, X)
    for y in X, X[:0]:
        np.testing.assert_array_equal(graph(y)[0], round_trip(y)[1], strict=True)
    with pytest.raises(BAD_ARGUMENT, match="must end with the prior's"):
        batched.compress(X[..., :1])
    with pytest.raises(BAD_ARGUMENT, match="needs 1 channels"):
        indexed.compress(X, X)


@pytest.mark.parametrize(
    ("dtype", "levels"), [("float16", 1), ("bfloat16", 7), ("float32", 15), ("float64", 256)]
)
def test_a_long_dither_is_the_one_that_tensorflow_draws(dtype, levels):
    """A call draws it with TensorFlow's op, and coding with ours."""
    options = {"bottleneck_dtype": dtype, "num_noise_levels": levels}
    model = tfc.UniversalBatchedEntropyModel(prior_of(tfc, "Normal", [3]), 2, True, **options)
    y = tf.cast(np.random.default_rng(0).normal(0, 2, (2, 23_457, 3)), dtype)
    np.testing.assert_array_equal(model.decompress(model.compress(y), [23_457]), model(y, False)[0])


def assert_only_its_own_strings_decode(model, shape):
    for y in 3 * numbers((12, 3, 2)):
        good = model.compress(y).numpy()
        for string in good, good + b"\0", good + b"\1", good[:-1], good[:-1] + b"\xff":
            try:
                decoded = model.decompress(string, shape)
            except BAD_STREAM:
                assert string != good
            else:
                assert model.compress(decoded) == string


@pytest.mark.parametrize("kind", [tfc.PowerLawEntropyModel, tfc.LaplaceEntropyModel])
def test_a_run_length_string_must_end_with_its_values(kind):
    assert_only_its_own_strings_decode(kind(2), [3, 2])


def test_a_range_coded_string_must_end_with_its_values():
    assert_only_its_own_strings_decode(Batched(prior_of(tfc, "Normal", [2]), 2, True), [3])


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"RIFF\n", "YUV4MPEG2"),
        (b"YUV4MPEG2 W1 H1 C422\n", "C444"),
        (b"YUV4MPEG2 W1 H1 C444 It\n", "interlaced"),
        (b"YUV4MPEG2 W0 H1 C444\n", "size"),
        (b"YUV4MPEG2 W3 H2 C420jpeg\n", "odd"),
        (b"YUV4MPEG2 W1 H1 C444\nFLAME\nabc", "FRAME"),
        (b"YUV4MPEG2 W1 H1 C444\nFRAME\nab", "multiple"),
    ],
)
def test_bad_videos_are_refused(contents, message, tmp_path, videos):
    (tmp_path / "video").write_bytes(contents)
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        videos(str(tmp_path / "video"))


@pytest.fixture(scope="module")
def videos():
    def count(name):
        return tfc.Y4MDataset(name).reduce(0, lambda total, _: total + 1)

    return tf.function(count, [tf.TensorSpec([], tf.string)], autograph=False)
