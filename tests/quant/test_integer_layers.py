"""IntegerConv2D, IntegerConv2DTranspose and te.quant.convert."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT, in_fresh_process
from keras.layers import Activation, Conv2D, Conv2DTranspose, ReLU

import tf_entropy as te
from tf_entropy.layers import IntegerConv2D, IntegerConv2DTranspose

X = np.float32(np.random.default_rng(0).normal(size=(8, 6, 7, 4)))
Dataset = tf.data.Dataset
INTEGER_FORM = {Conv2D: IntegerConv2D, Conv2DTranspose: IntegerConv2DTranspose}


@pytest.fixture(autouse=True)
def _seed():
    keras.utils.set_random_seed(0)


def stack(*layers):
    return keras.Sequential([keras.Input([None, None, 4]), *layers])


def float_model():
    return stack(
        Conv2DTranspose(9, 5, 2, "same", activation="relu", bias_initializer="random_normal"),
        Conv2D(8, 3, padding="same", use_bias=False),
        ReLU(6),
        keras.layers.Dropout(0.5),
        Conv2D(3, 1, bias_initializer="random_normal"),
    )


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(np.float32(actual) - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Conv2D, {}),
        (Conv2D, {"strides": (2, 3), "padding": "same", "activation": "relu"}),
        (Conv2D, {"dilation_rate": 2, "use_bias": False, "activation": "relu6"}),
        (Conv2D, {"groups": 2}),
        (Conv2D, {"lora_rank": 2}),
        (Conv2DTranspose, {}),
        (Conv2DTranspose, {"strides": 2, "padding": "same", "activation": "relu"}),
        (Conv2DTranspose, {"strides": 4}),
        (Conv2DTranspose, {"strides": 3, "output_padding": (0, 2)}),
        (Conv2DTranspose, {"strides": 2, "padding": "same", "output_padding": 1}),
        (Conv2DTranspose, {"strides": (3, 2), "padding": "same", "output_padding": (0, 1)}),
        (Conv2DTranspose, {"dilation_rate": 2, "padding": "same"}),
    ],
)
def test_layers_follow_their_keras_namesakes(kind, options):
    try:
        real = kind(6, (3, 2), bias_initializer="random_normal", **options)
    except ValueError:
        assert 0 in options["output_padding"]
        pytest.skip(f"Keras {keras.__version__} has no output_padding of 0")
    real.build(X.shape)
    layer = INTEGER_FORM[kind](6, (3, 2), **options)
    layer.build(X.shape)
    for target, source in zip(layer.weights, real.weights, strict=False):
        source.assign(source + 0.05)
        target.assign(source)
    # On a CPU without oneDNN, only XLA can dilate a transposed convolution.
    expected = tf.function(real, jit_compile="dilation_rate" in options)(X).numpy()
    simulated = layer(X, training=True).numpy()
    exact = layer(X).numpy()
    assert relative_error(exact, expected) < 0.01
    assert relative_error(simulated, exact) < 5e-4
    assert layer(keras.Input(X.shape[1:])).shape == (None, *expected.shape[1:])
    unknown = tf.function(layer, input_signature=[tf.TensorSpec([None, None, None, 4])])
    np.testing.assert_array_equal(unknown(X), exact)
    assert layer(X[:0]).shape == (0, *expected.shape[1:])


@pytest.mark.parametrize("kind", INTEGER_FORM.values())
def test_channels_first(kind):
    last, first = (kind(5, 3, (2, 1), data_format=f"channels_{end}") for end in ("last", "first"))
    x = X.transpose(0, 3, 1, 2)
    first.build(x.shape)
    last.build(X.shape)
    first.set_weights(last.get_weights())
    for training in False, True:
        expected = tf.transpose(last(X, training=training), [0, 3, 1, 2])
        np.testing.assert_array_equal(first(x, training=training), expected)


@pytest.mark.parametrize("kind", INTEGER_FORM)
def test_gradients_pass_straight_through(kind):
    real, layer = kind(5, 3), INTEGER_FORM[kind](5, 3, activation_dtype="int8")
    real.build(X.shape)
    layer.build(X.shape)
    layer.kernel.assign(real.kernel)

    def gradients(layer, **options):
        with tf.GradientTape() as tape:
            tape.watch(x := tf.constant(X))
            loss = tf.reduce_sum((layer(x, **options) + 1) ** 2)
        return tape.gradient(loss, [x, *layer.trainable_weights])

    for actual, expected in zip(gradients(layer, training=True), gradients(real), strict=True):
        assert 0 < relative_error(actual, expected) < 0.05


@pytest.mark.parametrize("activation_dtype", ["int8", "int16"])
def test_fit_trains_and_inference_follows(activation_dtype):
    model = stack(
        IntegerConv2DTranspose(8, 2, 2, activation="relu", activation_dtype=activation_dtype),
        IntegerConv2D(1, 2, 2, activation_dtype=activation_dtype),
    )
    targets = 30 * X[..., :1] + 10
    model.compile(keras.optimizers.Adam(0.1), "mse")
    assert not any(layer.supports_jit for layer in model.layers)
    before = model.evaluate(X, targets, verbose=0)
    model.fit(np.tile(X, (80, 1, 1, 1)), np.tile(targets, (80, 1, 1, 1)), 8, verbose=0)
    assert model.evaluate(X, targets, verbose=0) < before / 100


def test_ranges_are_kept_when_frozen_and_after_a_bad_batch():
    layer = IntegerConv2D(2, 1)
    layer(X, training=True)
    np.testing.assert_array_equal(layer.input_range, [X.min(), X.max()])
    layer(X * np.inf, training=True)
    layer.trainable = False
    layer(9 * X, training=True)
    np.testing.assert_array_equal(layer.input_range, [X.min(), X.max()])


@pytest.mark.parametrize(("activation_dtype", "tolerance"), [("int16", 0.01), ("int8", 0.04)])
def test_convert_stays_close_and_leaves_the_model_alone(activation_dtype, tolerance):
    model = float_model()
    expected = model(X).numpy()
    converted = te.quant.convert(model, X, activation_dtype=activation_dtype)
    kinds = [type(layer) for layer in converted.layers]
    assert kinds == [IntegerConv2DTranspose, IntegerConv2D, IntegerConv2D]
    assert relative_error(converted(X), expected) < tolerance
    assert converted(X[:1, :3]).shape == (1, 6, 14, 3)
    np.testing.assert_array_equal(model(X), expected)


def test_convert_takes_any_form_of_model_and_data():
    conv = Conv2D(3, 3)
    x = keras.Input([6, 7, 4])
    nested = keras.Model(x, Activation("relu")(stack(conv)(x)))
    expected = te.quant.convert(stack(conv, ReLU()), X)(X)
    pairs = Dataset.from_tensor_slices((X, X)).batch(3)
    for data in list(X), [X[:5], X[5:]], iter(X), pairs, X.tolist(), np.float64(X):
        np.testing.assert_array_equal(te.quant.convert(nested, data)(X), expected)
    np.testing.assert_allclose(np.maximum(te.quant.convert(conv, X)(X), 0), expected, atol=0.01)


@pytest.mark.parametrize("activation_dtype", ["int8", "int16"])
def test_index_count_gives_rounded_and_clamped_indexes(activation_dtype):
    model = stack(Conv2D(3, 1, bias_initializer=keras.initializers.Constant(30)))
    x = 15 * X
    converted = te.quant.convert(model, x, activation_dtype=activation_dtype, index_count=64)
    indexes = converted(x).numpy()
    assert (indexes.dtype, converted.outputs[0].dtype) == (np.int32, "int32")
    assert (indexes.min(), indexes.max()) == (0, 63)
    np.testing.assert_allclose(indexes, np.clip(model(x), 0, 63), atol=1)
    assert np.mean(converted(x, training=True) == np.float32(indexes)) > 0.99


def test_an_index_out_of_range_is_led_back():
    layer = IntegerConv2D(3, 1, index_count=8)
    layer.build(X.shape)
    layer.bias.assign([-20, 30, -20])
    with tf.GradientTape() as tape:
        loss = (layer(X, training=True) - [4, 4, -4]) ** 2
    np.testing.assert_array_equal(np.sign(tape.gradient(loss, layer.bias)), [-1, 1, 0])


@pytest.mark.parametrize("activation_dtype", ["int8", "int16"])
def test_a_channel_whose_weights_have_decayed_keeps_its_bias(activation_dtype):
    conv = Conv2D(6, 1, bias_initializer="ones")
    conv.build(X.shape)
    conv.kernel.assign(conv.kernel * [1, 1e-4, 1e-7, 1e-10, 1e-30, 0])
    converted = te.quant.convert(conv, X, activation_dtype=activation_dtype)
    np.testing.assert_allclose(converted(X)[..., 1:], 1, atol=0.03)


class Doubled(keras.Model):
    def __init__(self):
        super().__init__()
        self.conv = Conv2D(4, 1)

    def call(self, x):
        return 2 * self.conv(x)


def functional(body):
    x = keras.Input([None, None, 4])
    return keras.Model(x, body(x, Conv2D(4, 1)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: stack(Conv2D(4, 1, activation="tanh", name="a"), te.layers.GDN(name="b")),
            r"'a' \(Conv2D\) applies tanh; 'b' \(GDN\) has no integer form",
        ),
        (lambda: stack(Conv2D(4, 1), ReLU(negative_slope=0.1, name="leaky")), "'leaky'"),
        (lambda: stack(ReLU(name="early"), Conv2D(4, 1)), "'early' .* follows no convolution"),
        (lambda: stack(keras.layers.Dropout(0.1)), "no convolution"),
        (lambda: functional(lambda x, conv: conv(x) + x), "has no integer form"),
        (lambda: functional(lambda x, conv: conv(conv(x))), "once each"),
        (Doubled, "once each"),
    ],
)
def test_convert_names_what_it_cannot_convert(make, message):
    with pytest.raises(ValueError, match=message):
        te.quant.convert(make(), X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: te.quant.convert(Conv2D(1, 1), []), "is empty"),
        (lambda: te.quant.convert(Conv2D(1, 1), X * np.nan), "calibration_data holds a NaN"),
        (lambda: te.quant.convert(Conv2D(1, 1), X[0, 0]), "rank 3"),
        (lambda: te.quant.convert(Conv2D(1, 1), Dataset.from_tensors(X).repeat()), "never ends"),
        (lambda: te.quant.convert(np.abs, X), "model must be"),
        (lambda: IntegerConv2D(1, 1, activation="tanh"), "not tanh"),
        (lambda: IntegerConv2D(1, 1, activation_dtype="uint8"), "int8 or int16"),
        (lambda: IntegerConv2D(1, 1, activation_dtype="int8", index_count=257), "from 1 to 256"),
        (lambda: IntegerConv2D(1, 1)(X * np.nan), r"x\[0, 0, 0, 0\] is NaN"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(BAD_ARGUMENT, match=message):
        call()


def test_a_mixed_precision_policy_changes_nothing():
    model = te.quant.convert(float_model(), X)
    keras.config.set_dtype_policy("mixed_float16")
    try:
        clone = stack(*(type(layer).from_config(layer.get_config()) for layer in model.layers))
    finally:
        keras.config.set_dtype_policy("float32")
    assert clone.compute_dtype == "float16"
    clone.set_weights(model.get_weights())
    for each in model, clone:
        each.layers[0].bias.assign(np.arange(9) / 7)
    np.testing.assert_array_equal(clone(X), model(X))


def test_integers_are_renewed_when_the_weights_change():
    layer = IntegerConv2D(3, 1)
    traced = tf.function(layer)
    before = traced(X).numpy()
    layer.kernel.assign(-layer.kernel)
    np.testing.assert_allclose(traced(X), -before, atol=0.003)
    layer.bias.assign([1, 1, 1])
    np.testing.assert_allclose(traced(X), 1 - before, atol=0.003)


def load_and_run(folder):
    from_weights = te.quant.convert(float_model(), X)
    from_weights.load_weights(folder / "model.weights.h5")
    stored = keras.saving.load_model(folder / "model.keras")
    exported = tf.saved_model.load(folder / "exported")
    return [run(X).numpy() for run in (stored, from_weights, exported.serve)]


def test_saved_models_run_their_stored_integers_in_a_fresh_process(tmp_path):
    model = te.quant.convert(float_model(), X)
    derived = model(X).numpy()
    # No loader could derive these from the float weights.
    model.layers[0].integer_kernel.assign(-model.layers[0].integer_kernel.numpy())
    expected = model(X).numpy()
    assert relative_error(expected, derived) > 0.5
    model.save(tmp_path / "model.keras")
    model.save_weights(tmp_path / "model.weights.h5")
    model.export(tmp_path / "exported", verbose=False)
    np.testing.assert_array_equal(in_fresh_process(load_and_run, tmp_path), [expected] * 3)


def test_saving_stores_the_integers_of_the_latest_weights(tmp_path):
    model = stack(IntegerConv2D(2, 1, lora_rank=1, activation=tf.nn.relu))
    model(X)
    model.layers[0].lora_kernel_b.assign([[1, -1]])
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    stored = loaded.layers[0].integer_kernel.numpy()
    np.testing.assert_array_equal(loaded(X), model(X))
    np.testing.assert_array_equal(stored, model.layers[0].integer_kernel)


@pytest.mark.parametrize("way", ["export", "saved_model", "checkpoint"])
def test_tensorflows_files_hold_the_integers_of_the_latest_weights(way, tmp_path):
    model = stack(IntegerConv2D(1, 1))
    module = tf.train.Checkpoint(model=model)
    module.run = tf.function(model)
    module.run(X)
    model.layers[0].kernel.assign(np.reshape([1.27, 0.5, 0, -0.25], [1, 1, 4, 1]))
    prefix = f"{tmp_path}/variables/variables"
    if way == "export":
        model.export(tmp_path, verbose=False)
    elif way == "saved_model":
        tf.saved_model.save(module, tmp_path)
    else:
        module.write(prefix)
    stored = tf.train.load_checkpoint(prefix)
    names = [key for key, dtype in stored.get_variable_to_dtype_map().items() if dtype == tf.int8]
    # The export of Keras 3.10 holds each weight twice.
    assert {tuple(stored.get_tensor(name).ravel()) for name in names} == {(127, 50, 0, -25)}


def fit_on_two_replicas(folder):
    halves = [tf.config.LogicalDeviceConfiguration()] * 2
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], halves)
    x = np.concatenate([X, 50 * X])
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        model = stack(IntegerConv2D(4, 1))
        model.compile("sgd", "mae")
    model.fit(x, x, batch_size=len(x), shuffle=False, verbose=0)
    model.export(folder, verbose=False)
    exported = tf.saved_model.load(folder)
    outputs = model.predict(x, verbose=0), exported.serve(x).numpy()
    return model.layers[0].input_range.numpy(), *outputs


def test_replicas_share_their_ranges(tmp_path):
    input_range, on_replicas, exported = in_fresh_process(fit_on_two_replicas, tmp_path)
    np.testing.assert_array_equal(input_range, [50 * X.min(), 50 * X.max()])
    np.testing.assert_array_equal(on_replicas, exported)


def test_float_weights_are_not_taken_for_integer_ones():
    layer = IntegerConv2D(2, 1)
    layer.build(X.shape)
    with pytest.raises(ValueError, match="has 12 weights, but the file holds 2"):
        layer.load_own_variables({"0": layer.kernel, "1": layer.bias})


def test_inference_writes_nothing_and_can_be_stateless():
    model = te.quant.convert(float_model(), X)
    before = model(X).numpy()
    negated = [
        -w if w.path.startswith(model.layers[-1].path) else w for w in model.trainable_weights
    ]
    stateless, _ = model.stateless_call(negated, model.non_trainable_variables, X)
    np.testing.assert_array_equal(model(X), before)
    for weight, new in zip(model.trainable_weights, negated, strict=True):
        weight.assign(new)
    weights = model.get_weights()
    np.testing.assert_array_equal(model(X), stateless)
    np.testing.assert_allclose(stateless, -before, atol=0.01)
    assert all(map(np.array_equal, model.get_weights(), weights))
