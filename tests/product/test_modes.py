"""Every public name gives the same results in each of TensorFlow's modes."""

import functools
import importlib.util
import inspect
import re
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import keras
import numpy as np
import public_uses
import pytest
import tensorflow as tf
import tfc_uses
from harness import in_fresh_process
from public_names import PUBLIC
from public_uses import FLOATS, IMAGE, USES, VALUES, results
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import tf_entropy as te

needs_keras_2 = pytest.mark.skipif(not importlib.util.find_spec("tf_keras"), reason="no tf_keras")


def eager_results():
    return {name: results(make()) for name, make in USES.items()}


expected_results = functools.cache(eager_results)


def assert_as_usual(name, actual):
    for ours, usual in zip(actual, expected_results()[name], strict=True):
        if usual.dtype.kind == "f":
            np.testing.assert_allclose(ours, usual, 1e-5, 1e-6, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(ours, usual, name, strict=True)


def test_every_public_name_has_a_use():
    # The first has a test below, and the others are the result or the base of what is used.
    elsewhere = {"te.build_info", "te.StreamInfo", "te.quant.ConvParams", "te.layers.Conditional"}
    elsewhere.add("te.compat.load_checkpoint")  # Reads files, and makes no ops.
    words_of_compat = set(re.findall(r"\w+", inspect.getsource(tfc_uses)))
    elsewhere |= {f"te.compat.{word}" for word in words_of_compat}
    words = set(re.findall(r"\w+", inspect.getsource(public_uses)))
    ours = [path for path in PUBLIC if path.startswith("te.")]  # tel knows no TensorFlow mode.
    missing = {path for path in ours if path.rpartition(".")[2] not in words} - elsewhere
    assert not missing, "add these to public_uses.py"


def in_mode(mode):
    if mode == "check_numerics":
        tf.debugging.enable_check_numerics()
    elif mode != "keras_2":
        if mode == "all":
            del USES["converted"]  # Keras's own convolutions fail there.
        tf.experimental.numpy.experimental_enable_numpy_behavior(dtype_conversion_mode=mode)
    return eager_results()


@pytest.mark.parametrize(
    "mode", ["legacy", "all", "check_numerics", pytest.param("keras_2", marks=needs_keras_2)]
)
def test_global_switches_change_nothing(mode):
    environment = {"TF_USE_LEGACY_KERAS": "1"} if mode == "keras_2" else {}
    for name, actual in in_fresh_process(in_mode, mode, **environment).items():
        assert_as_usual(name, actual)


@pytest.mark.parametrize("name", USES)
def test_frozen(name):
    function = tf.function(USES[name](), autograph=False)  # Keeps the variables alive.
    frozen = convert_variables_to_constants_v2(function.get_concrete_function(tf.constant(FLOATS)))
    assert not frozen.variables
    assert_as_usual(name, results(frozen))


@pytest.mark.parametrize("name", [name for name in USES if not USES[name].needs_eager_mode])
def test_in_a_session(name):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, FLOATS.shape)
        outputs = tf.nest.flatten(USES[name]()(x), expand_composites=True)
        session.run(tf.compat.v1.global_variables_initializer())
        assert_as_usual(name, map(np.asarray, session.run(outputs, {x: FLOATS})))


def test_build_info_in_a_graph():
    with tf.Graph().as_default():
        info = te.build_info()
    assert info == te.build_info()


def test_a_graph_can_run_the_check_of_a_step_decoder():
    data = te.StepEncoder().put([0], [[0.5, 0.5]]).finish().numpy()

    def check(pmf):
        return te.StepDecoder(data).get(pmf)[1].finish()

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        pmf = tf.compat.v1.placeholder(tf.float32)
        with tf.control_dependencies([check(pmf)]):
            after = tf.identity(pmf)
        for run in (
            lambda value: session.run(check(pmf), {pmf: value}),
            lambda value: session.run(after, {pmf: value}),
        ):
            run([[0.5, 0.5]])
            with pytest.raises(tf.errors.DataLossError):
                run([[0.6, 0.4]])
    with pytest.raises(tf.errors.DataLossError):
        tf.function(check)([[0.6, 0.4]])


@pytest.mark.parametrize(
    ("make", "method"),
    [
        (te.layers.EntropyBottleneck, "compress"),
        (te.layers.EntropyBottleneck, "bits_per_value"),
        (te.layers.EntropyBottleneck, "__call__"),
        (te.layers.GDN, "__call__"),
        (lambda: te.layers.IntegerConv2D(2, 1), "__call__"),
    ],
)
def test_threads_build_a_layer_once(make, method):
    layer, alone, start = make(), make(), Barrier(4)

    def use(_=None, wait=start.wait):
        wait()
        return tf.nest.flatten(getattr(layer, method)(IMAGE))[0].numpy()

    with ThreadPoolExecutor(4) as pool:
        first = list(pool.map(use, range(4)))
    alone(IMAGE)
    assert len(layer.weights) == len(alone.weights)
    np.testing.assert_array_equal(first, [use(wait=lambda: None)] * 4)


def refusals_of_keras_2():
    class Subclassed(tf.keras.Model):
        def __init__(self, layer):
            super().__init__()
            self.layer = layer

        def call(self, x):
            return self.layer(x)

    assert tf.keras.Model is not keras.Model
    embedding = keras.layers.Embedding(9, 2, weights=np.ones((9, 2)))
    for layer in (
        te.layers.EntropyBottleneck(),
        te.layers.GaussianConditional(),
        te.layers.GDN(),
        te.layers.IntegerConv2D(1, 1),
        te.layers.CompressedEmbedding.from_embedding(embedding),
        te.layers.QuantizedCdf(4),
    ):
        with pytest.raises(TypeError, match="need Keras 3"):
            layer(tf.keras.Input(IMAGE.shape[1:]))
        with pytest.raises(TypeError, match="need Keras 3"):
            Subclassed(layer).predict(IMAGE, verbose=0)
    with pytest.raises(TypeError, match="need Keras 3"):
        te.quant.convert(tf.keras.layers.Conv2D(1, 1), IMAGE)
    in_a_model = tf.keras.layers.Lambda(lambda x: te.decode(te.encode(x), shape=[2, 3]))
    return in_a_model(VALUES).numpy()


@needs_keras_2
def test_layers_refuse_a_keras_2_model():
    decoded = in_fresh_process(refusals_of_keras_2, TF_USE_LEGACY_KERAS="1")
    np.testing.assert_array_equal(decoded, VALUES)
