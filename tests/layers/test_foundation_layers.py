"""QuantizedCdf, RaggedRange and their functions in Keras models and saved files."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import DATA, in_fresh_process

import tf_entropy as te

INPUTS = [np.float32([[3, 0, 1], [1, 1, 1]]), np.float32([0.5, 2]), np.float32([2, 2.5])]
EXPECTED = [[[0, 12, 12, 16], [0, 6, 11, 16]], [[0.5, 1, 1.5], [2]]]


def build_model():
    pmf, starts, limits = keras.Input([3]), keras.Input([]), keras.Input([])
    cdf = te.layers.QuantizedCdf(4, normalize=True, keep_zeros=True)(pmf)
    rows = te.layers.RaggedRange("float64", "int32")(starts, limits, 0.5)
    return keras.Model([pmf, starts, limits], [cdf, rows])


def as_lists(outputs):
    cdf, rows = outputs
    assert (cdf.dtype, rows.dtype, rows.row_splits.dtype) == (tf.int32, tf.float64, tf.int32)
    return [cdf.numpy().tolist(), rows.to_list()]


def test_functional_model():
    model = build_model()
    cdf, rows = model.outputs
    assert (cdf.shape, cdf.dtype) == ((None, 4), "int32")
    assert (rows.shape, rows.dtype, rows.ragged) == ((None, None), "float64", True)
    assert as_lists(model(INPUTS)) == EXPECTED
    assert model.predict(INPUTS, batch_size=1, verbose=0)[1].to_list() == EXPECTED[1]
    assert not any(layer.supports_jit for layer in model.layers[-2:])


def test_ways_to_call_ragged_range():
    layer, starts, limits = te.layers.RaggedRange(), tf.constant([1, 2]), tf.constant([3, 3])
    assert layer(starts).to_list() == [[0], [0, 1]]
    assert layer([starts, limits]).to_list() == [[1, 2], [2]]
    assert layer(limits, 0, deltas=-2).to_list() == [[3, 1], [3, 1]]
    with pytest.raises(ValueError, match="not 4 inputs"):
        layer([starts] * 4)
    model = keras.Sequential([keras.Input([], dtype="int32"), te.layers.RaggedRange("int8")])
    assert keras.models.clone_model(model)(starts).dtype == tf.int8


def test_a_dtype_policy_does_not_round_the_inputs():
    pmf = np.array([0.1234567, 0.7654321])
    cdf = te.layers.QuantizedCdf(24, dtype="mixed_float16")(pmf)
    np.testing.assert_array_equal(cdf, te.pmf_to_quantized_cdf(pmf, 24))
    assert te.layers.RaggedRange()(np.float64([2])).dtype == tf.float64


def test_fit_trains_through_the_range_and_the_quantized_pmf():
    x = keras.Input([1])
    starts = keras.layers.Dense(1, kernel_initializer="zeros")(x)[:, 0]
    rows = te.layers.RaggedRange()(starts, starts + 2.5)
    means = keras.layers.Lambda(lambda rows: tf.reduce_mean(rows, 1), output_shape=())(rows)
    pmf = keras.layers.Dense(2, "softmax", kernel_initializer="zeros")(x)
    quantized = keras.layers.Lambda(lambda pmf: te.quantize_pmf(pmf, 4))(pmf)
    model = keras.Model(x, [means, quantized, te.layers.QuantizedCdf(4)(pmf)])
    model.compile(keras.optimizers.SGD(0.2), ["mse", "mse", None])
    ones = np.ones((100, 1), np.float32)
    model.fit(ones, [5 * ones[:, 0], ones * [0.75, 0.25], ones], batch_size=1, verbose=0)
    means, _, cdf = model(ones[:1])
    np.testing.assert_allclose(means, [5], atol=1e-3)
    assert cdf.numpy().tolist() == [[0, 12, 16]]


def save_module(path):
    module = tf.Module()
    module.run = tf.function(
        lambda x: (te.quantize_pmf(x, 4, normalize=True), te.ragged_range(x, 4.0).values),
        input_signature=[tf.TensorSpec(None)],
    )
    tf.saved_model.save(module, path)


def load_and_run(folders):
    results = []
    for folder in folders:
        x = tf.Variable([1.0, 3.0])
        with tf.GradientTape(persistent=True) as tape:
            quantized, values = tf.saved_model.load(folder / "module").run(x)
            targets = quantized[0], values
        gradients = [tape.gradient(target, x) for target in targets]
        results.append(
            [
                as_lists(keras.saving.load_model(folder / "layers.keras")(INPUTS)),
                as_lists(tf.saved_model.load(folder / "exported").serve(INPUTS)),
                [each.numpy().tolist() for each in (quantized, values, *gradients)],
            ]
        )
    return results


def save_all(folder):
    model = build_model()
    model.save(folder / "layers.keras")
    model.export(folder / "exported", verbose=False)
    save_module(folder / "module")


def test_new_and_golden_files_load_in_a_fresh_process(tmp_path):
    save_all(tmp_path)
    module = [[0.25, 0.75], [1, 2, 3, 3], [3 / 16, -1 / 16], [3, 1]]
    results = in_fresh_process(load_and_run, [tmp_path, DATA / "foundation"])
    assert results == [[EXPECTED, EXPECTED, module]] * 2
