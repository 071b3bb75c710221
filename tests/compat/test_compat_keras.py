"""tensorflow-compression's classes inside Keras 3 and graphs, and what they refuse."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT, in_fresh_process, traced
from tfc_cases import indexed_model, prior_of

import tf_entropy as te
import tf_entropy.compat as tfc

Batched = tfc.ContinuousBatchedEntropyModel
X = np.random.default_rng(0).standard_normal((8, 6, 2), np.float32)


@keras.saving.register_keras_serializable(package="tests")
class Codec(keras.Model):
    """It holds one prior through an entropy model, and one directly."""

    def __init__(self, compression=False, **kwargs):
        super().__init__(**kwargs)
        self.conv = tfc.SignalConv1D(2, 3, strides_up=2, use_bias=True, activation=tfc.GDN())
        learned = tfc.NoisyDeepFactorized(batch_shape=[2], num_filters=[2])
        self.held = Batched(learned, 2, compression, quantization_offset=0.25)
        scale = tf.Variable([1.0, 2.0], name="scale")
        self.prior = tfc.NoisyLogistic(loc=0.0, scale=scale)

    def call(self, x, training=False):
        y = self.conv(x)
        indexed = indexed_model(tfc, "Logistic")(y, y, training=training)[1]
        return self.held(y, training)[1] + Batched(self.prior, 2)(y, training)[1] + indexed


def assert_everything_trains(model, **options):
    model(X, training=True)
    before = model.get_weights()
    assert len(model.trainable_weights) == 5 + 5 + 1
    model.compile(keras.optimizers.SGD(0.01), loss="mae", **options)
    model.fit(X, np.zeros(8), batch_size=8, verbose=0)
    for weight, old in zip(model.weights, before, strict=True):
        assert np.all(np.isfinite(weight)) and np.any(weight.numpy() != old), weight.path


def test_priors_train_under_xla_and_are_saved(tmp_path):
    model = Codec()
    assert_everything_trains(model, jit_compile=True)
    model.coder = Batched(model.held.prior, 2, True)  # Keras would refuse a new layer here.
    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "model.keras")(X), model(X))
    other = Codec()
    other(X)
    path = tf.train.Checkpoint(model).write(str(tmp_path / "checkpoint"))
    tf.train.Checkpoint(other).read(path).expect_partial()
    np.testing.assert_array_equal(other(X), model(X))


def train_on_two_replicas_in_mixed_precision():
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    keras.config.set_dtype_policy("mixed_bfloat16")
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        assert_everything_trains(Codec())


def test_priors_train_on_two_replicas_in_mixed_precision():
    in_fresh_process(train_on_two_replicas_in_mixed_precision)


def run_export(path):
    export, x = tf.saved_model.load(path), tf.constant(X)
    with tf.GradientTape() as tape:
        tape.watch(x)
        bits, strings = export.run(x)
    return bits.numpy(), tape.gradient(bits, x).numpy(), strings.numpy().tolist()


def test_a_saved_model_runs_in_a_fresh_process(tmp_path):
    export = tf.Module()
    export.conv, export.coder = tfc.SignalConv1D(2, 3, activation=tfc.GDN()), coder()
    export.conv.build(X.shape)

    def run(x):
        return export.coder(export.conv(x), False)[1], export.coder.compress(x)

    export.run = tf.function(run, [tf.TensorSpec([None, None, 2])], autograph=False)
    tf.saved_model.save(export, tmp_path)
    bits, gradient, strings = in_fresh_process(run_export, str(tmp_path))
    x = tf.constant(X)
    with tf.GradientTape() as tape:
        tape.watch(x)
        expected = run(x)
    np.testing.assert_allclose(bits, expected[0], 1e-5)
    np.testing.assert_allclose(gradient, tape.gradient(expected[0], x), 1e-4, 1e-5)
    assert strings == expected[1].numpy().tolist()


def test_keras_files_keep_tables(tmp_path):
    model, other, plain = Codec(compression=True), Codec(compression=True), Codec()
    for each in (model, other, plain):
        each(X)
    model.save_weights(tmp_path / "a.weights.h5")
    other.load_weights(tmp_path / "a.weights.h5")
    strings = model.held.compress(X)
    np.testing.assert_array_equal(other.held.decompress(strings, [6]), model.held.quantize(X))
    plain.save_weights(tmp_path / "b.weights.h5")
    with pytest.raises(ValueError, match="no tables"):
        other.load_weights(tmp_path / "b.weights.h5")


def test_layers_in_a_functional_model_are_saved(tmp_path):
    x = keras.Input((None, None, 2))
    gdn = tfc.GDN(True, alpha_parameter=None, beta_parameter=[1.0, 2.0, 3.0])
    y = te.layers.SignalConv2D(3, (3, 2), strides_up=2, activation=gdn, kernel_regularizer="l2")(x)
    y = tfc.SignalConv2D(1, 1, kernel_parameter=np.ones((1, 1, 3, 1)), activation="relu")(y)
    model = keras.Model(x, y)
    assert model.output_shape == (None, None, None, 1)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded(X[None]), model(X[None]))
    assert loaded.losses == model.losses != []


@pytest.mark.parametrize("up", [1, 2])
def test_an_empty_batch_has_the_right_shape(up):
    options = {"padding": "same_zeros", "use_bias": True, "activation": tfc.GDN()}
    layer = tfc.SignalConv2D(2, 3, strides_up=up, **options)
    assert layer(tf.zeros((0, 4, 3, 1))).shape == (0, 4 * up, 3 * up, 2)
    graph = tf.function(layer, [tf.TensorSpec([None, 4, None, 1])], autograph=False)
    assert graph(tf.zeros((0, 4, 3, 1))).shape == (0, 4 * up, 3 * up, 2)
    assert graph.get_concrete_function().output_shapes.as_list() == [None, 4 * up, None, 2]


def test_a_kernel_can_be_shared():
    first = tfc.SignalConv1D(2, 3)
    y = first(X)
    second = tfc.SignalConv1D(2, 3, kernel_parameter=first.kernel_parameter)
    np.testing.assert_array_equal(second(X), y)
    assert list(map(id, second.weights)) == list(map(id, first.weights))


def test_a_config_and_weights_make_a_decoder():
    model = Batched(tfc.NoisyNormal(loc=[0.3, 0.0], scale=2.0), 2, True)
    decoder = Batched.from_config(model.get_config())
    decoder.set_weights(model.get_weights())
    np.testing.assert_array_equal(decoder.decompress(model.compress(X), [6]), model.quantize(X))


@pytest.mark.parametrize("kind", ["batched", "indexed", "power law"])
def test_coding_in_a_graph_of_unknown_shapes(kind):
    def round_trip(y):
        if kind == "batched":  # Made inside the graph, from tensors.
            prior = tfc.NoisyLaplace(loc=[0.0, 0.25], scale=1 + tf.reduce_sum(0 * y))
            model, shared = Batched(prior, 2, True, stateless=True), ()
        else:
            model, shared = models[kind], (abs(y),) if kind == "indexed" else ()
        strings = model.compress(y, *shared)
        extra = shared or [tf.shape(y)[1 : 2 if kind == "batched" else 3]]
        return strings, model.decompress(strings, *extra), model.quantize(y)

    models = {"power law": tfc.PowerLawEntropyModel(2)}
    models["indexed"] = indexed_model(tfc, "Normal", compression=True)
    graph = traced(round_trip, X)
    for y in (50 * X, X[:0], X[:, :0]):
        strings, decoded, rounded = graph(y)
        np.testing.assert_array_equal(decoded, rounded, strict=True)
        assert strings.numpy().tolist() == round_trip(tf.constant(y))[0].numpy().tolist()


@pytest.mark.parametrize(
    ("family", "variance"), [("Normal", 1), ("Laplace", 2), ("Logistic", np.pi**2 / 3)]
)
def test_samples_have_the_right_moments(family, variance):
    prior = getattr(tfc, f"Noisy{family}")(loc=[1.0, -2.0], scale=0.5)
    tf.random.set_seed(0)
    samples = prior.sample(40000).numpy()
    np.testing.assert_allclose(samples.mean(0), prior.mean(), atol=0.02)
    np.testing.assert_allclose(samples.var(0), variance / 4 + 1 / 12, rtol=0.04)


def coder(**options):
    return Batched(prior_of(tfc, "Normal", [2]), 2, True, **options)


def scaled():
    return indexed_model(tfc, "Normal", compression=True)


REFUSED = {
    "padding": lambda: tfc.SignalConv2D(1, 3, padding="same"),
    "strides_up": lambda: tfc.SignalConv2D(1, 3, strides_up=(1, 0)),
    "kernel_support": lambda: tfc.SignalConv2D(1, (3, 3, 3)),
    "4096 taps": lambda: tfc.SignalConv2D(1, 65),
    "kernel_parameter must": lambda: tfc.SignalConv2D(1, 3, kernel_parameter="dct"),
    "kernel_parameter has shape": lambda: tfc.SignalConv1D(1, 3, kernel_parameter=X)(X),
    "kernel_parameter is a": lambda: tfc.SignalConv1D(1, 3, kernel_parameter=abs).get_config(),
    "dilation_rate": lambda: tfc.SignalConv2D(1, 3, dilation_rate=2),
    "no output": lambda: tfc.SignalConv1D(1, 7)(X),
    "data_format": lambda: tfc.GDN(data_format="NCHW"),
    "gamma_parameter": lambda: tfc.GDN(gamma_parameter=np.ones((2, 3)))(X),
    "gradient": lambda: tfc.lower_bound(X, 0, "none"),
    "num_filters": lambda: tfc.NoisyDeepFactorized(num_filters=[0]),
    "scale must be": lambda: tfc.NoisyNormal(loc=0, scale=0, validate_args=True).prob(X),
    "prior must be": lambda: Batched(object(), 1),
    "coding_rank is 0": lambda: Batched(prior_of(tfc, "Normal"), 0),
    "tail_mass": lambda: coder(tail_mass=0),
    "too wide": lambda: Batched(tfc.NoisyNormal(loc=0.0, scale=1e9), 1, True),
    "not positive": lambda: Batched(tfc.NoisyNormal(loc=0.0, scale=-1.0), 1, True),
    "must end with the prior's": lambda: coder().compress(X[..., :1]),
    "bottleneck_dtype": lambda: coder().compress(tf.cast(X, tf.float64)),
    "fewer axes": lambda: coder().compress(X[0, 0]),
    "nan|NaN": lambda: coder().compress(X * np.nan),
    "int32": lambda: tfc.PowerLawEntropyModel(1).compress(X * 1e12),
    "Sanity check": lambda: coder().decompress(coder().compress(X), [2]),
    "indexes holds a NaN": lambda: scaled().compress(X, X * np.nan),
    "must have that of bottleneck": lambda: scaled().compress(X[:1], X),
    "must hold 4 or 5": lambda: coder().set_weights([]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_arguments_are_named(message):
    with pytest.raises(BAD_ARGUMENT, match=message):
        REFUSED[message]()


def test_coding_needs_compression():
    with pytest.raises(RuntimeError, match="compression=True"):
        Batched(prior_of(tfc, "Normal"), 1).compress(X)


@pytest.mark.parametrize(
    "make",
    [
        lambda: tfc.NoisyDeepFactorized(batch_shape=[2]),
        lambda: tfc.NoisyNormal(loc=tf.Variable([0.0, 1.0]), scale=tf.Variable(1.0)),
    ],
)
def test_a_stateless_call_reaches_the_prior(make):
    class Holder(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.prior = make()

        def call(self, x):
            return self.prior.log_prob(x)

    layer, x = Holder(), tf.ones([3, 2])
    before = layer(x)
    others = [weight + 0.5 for weight in layer.trainable_variables]
    result, _ = layer.stateless_call(others, [], x)
    np.testing.assert_array_equal(layer(x), before)
    layer.set_weights(others)
    np.testing.assert_array_equal(result, layer(x))


@pytest.mark.parametrize(
    ("alpha", "expected"),  # As tensorflow-compression computes them.
    [
        (lambda: tf.constant(1.0), -10 / 3),
        (lambda: np.array(1.0), -10 / 3),
        (lambda: tf.Variable(1.0), -10 / 3),
        (lambda: lambda: tf.constant(1.0), -10),
        (lambda: tf.constant(3.0), 10 / 23),
    ],
)
def test_gdn_takes_magnitudes_for_an_alpha_of_one(alpha, expected):
    layer, x = tfc.GDN(alpha_parameter=alpha()), tf.constant([[-5.0]])
    for result in (layer(x), tf.function(layer, autograph=False)(x)):
        np.testing.assert_allclose(result, [[expected]], rtol=1e-5)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (
            functools.partial(tfc.SignalConv1D, 2, 3),
            {"kernel_parameter": X[:3, :2].tolist(), "use_bias": 1, "bias_parameter": [1.0, 2.0]},
        ),
        (
            lambda **x: tfc.SignalConv1D(2, 3, **{"kernel_parameter": tf.Variable(X[:3, :2])} | x),
            {"kernel_parameter": "variable", "kernel_initializer": "ones", "strides_down": 2},
        ),
        (
            functools.partial(tfc.SignalConv1D, 2, 3, kernel_initializer="ones"),
            {"activation": "elu"},
        ),
        (tfc.GDN, {"beta_parameter": [2.0, 3.0], "alpha_parameter": None, "inverse": True}),
    ],
)
def test_options_can_be_assigned_until_the_layer_is_built(make, options):
    given, assigned = make(name="layer", **options), make(name="layer")
    for name, value in options.items():
        setattr(assigned, name, value)
    np.testing.assert_array_equal(assigned(X), given(X))
    assert assigned.get_config() == given.get_config()
    np.testing.assert_equal(assigned.get_weights(), given.get_weights())
    for name, value in options.items():
        with pytest.raises(RuntimeError, match=f"{name} cannot be changed"):
            setattr(assigned, name, value)


@pytest.mark.parametrize(
    ("index", "prior_dtype"), [(np.float64(30 - 1e-9), "float32"), (np.float32(29.999), "float16")]
)
def test_an_index_is_rounded_down_in_its_own_precision(index, prior_dtype):
    def scale_fn(indexes):
        return tf.exp(tf.cast(indexes, tf.float32) / 16 - 1)

    model = tfc.LocationScaleIndexedEntropyModel(
        tfc.NoisyNormal, 32, scale_fn, 1, True, prior_dtype=prior_dtype
    )
    y, ones = X.ravel(), np.ones(X.size, index.dtype)
    strings = model.compress(y, index * ones)
    assert model.compress(y, 30 * ones) != strings == model.compress(y, 29 * ones)
    np.testing.assert_array_equal(model.decompress(strings, index * ones), np.rint(y))
