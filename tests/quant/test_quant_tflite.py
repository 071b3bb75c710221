"""The integer convolutions against TFLite's reference kernels."""

import random

import numpy as np
import pytest
import tensorflow as tf
from tflite_oracle import (
    TYPES,
    Conv,
    Quantized,
    invoke,
    levels,
    random_conv,
    reference_interpreter,
    run_in_tflite,
)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("dtype", TYPES)
def test_random_models(dtype, transposed):
    rng, varied = random.Random(1), 0
    for trial in range(120):
        conv = random_conv(rng, dtype, transposed)
        expected = run_in_tflite(conv)
        np.testing.assert_array_equal(conv.run(), expected, f"trial {trial}", strict=True)
        varied += len(np.unique(expected)) > 10
    assert varied > 40, "too many outputs were clamped to show anything"


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("dtype", TYPES)
def test_largest_products_and_biases(dtype, transposed):
    info, weights = np.iinfo(dtype), np.iinfo(np.uint8 if dtype == np.uint8 else np.int8)
    wide = dtype == np.int16
    x = np.broadcast_to(np.array([info.min, info.max], dtype)[:, None, None, None], (2, 3, 3, 600))
    filters = np.broadcast_to(
        np.array([weights.min, weights.max] * 2, weights.dtype), (3, 3, 600, 4)
    )
    size = 2**36 if wide else 2**31 - 1 - 5400 * 255 * 255
    bias = np.array([size, -size, -size, size], np.int64 if wide else np.int32)
    for zero_point in [0] if wide else [info.min, info.max]:
        conv = Conv(
            Quantized(x, 1.0, zero_point),
            Quantized(filters.swapaxes(2, 3) if transposed else filters, 1.0),
            Quantized(bias, 1.0),
            Quantized(
                np.zeros((2, 3, 3, 4), dtype),
                3.1e6 if wide else 1.7e7,
                (info.min + info.max + 1) // 2,
            ),
            transposed,
        )
        expected = run_in_tflite(conv)
        np.testing.assert_array_equal(conv.run(), expected)
        assert len(np.unique(expected)) > 5


def test_uint8_rounds_the_product_of_scales_to_float32():
    """Each of these scales gives another output if the product is taken in float64."""
    rng, found = np.random.default_rng(0), 0
    x, filters = np.zeros((1, 1, 1, 1), np.uint8), np.zeros((1, 1, 1, 401), np.uint8)
    for a, b in rng.uniform(1, 2, (10, 2)).astype(np.float32):
        real = float(a * b) / 2**24
        bias = np.int32(round(100.5 / real) + np.arange(-200, 201))
        y = Quantized(np.zeros((1, 1, 1, 401), np.uint8), 2.0**24)
        conv = Conv(Quantized(x, a), Quantized(filters, b), Quantized(bias, a * b), y)
        expected = run_in_tflite(conv)
        np.testing.assert_array_equal(conv.run(), expected)
        found += np.sum(expected == 101) != np.sum(
            np.round(bias * (float(a) * float(b) / 2**23)) >= 201
        )
    assert found


def convert_with_tflite(function, x, dtype):
    function = tf.function(function, autograph=False)
    concrete = function.get_concrete_function(tf.constant(x))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], function)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: [[x]]
    converter.target_spec.supported_ops = [
        tf.lite.OpsSet.TFLITE_BUILTINS_INT8
        if dtype == np.int8
        else tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
    ]
    converter.inference_input_type = converter.inference_output_type = tf.as_dtype(dtype)
    return reference_interpreter(converter.convert())


@pytest.mark.filterwarnings("ignore:Statistics for quantized inputs")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_models_from_tflites_converter(dtype, transposed, seed):
    rng = np.random.default_rng([seed, transposed, dtype == np.int8])
    height, width, depth, outputs = rng.integers(5, 20, 4).tolist()
    stride, window = int(rng.integers(1, 4)), rng.integers(1, 6, 2).tolist()
    x = np.float32(rng.normal(0.3, rng.uniform(0.1, 9), (1, height, width, depth)))
    shape = (*window, outputs, depth) if transposed else (*window, depth, outputs)
    weights, offsets = np.float32(rng.normal(0, 0.1, shape)), np.float32(rng.normal(size=outputs))
    activation = [None, "relu", "relu6"][seed]
    padding = "SAME" if transposed else rng.choice(["SAME", "VALID"])

    def model(x):
        if transposed:
            y = tf.nn.conv2d_transpose(
                x, weights, [1, height * stride, width * stride, outputs], stride
            )
        else:
            y = tf.nn.conv2d(x, weights, stride, padding)
        return getattr(tf.nn, activation)(y + offsets) if activation else y + offsets

    interpreter = convert_with_tflite(model, x, dtype)
    (operator,) = interpreter._get_ops_details()
    details = {tensor["index"]: tensor for tensor in interpreter.get_tensor_details()}

    def operand(index, values):
        quantization = details[index]["quantization_parameters"]
        return Quantized(values, quantization["scales"], quantization["zero_points"])

    source, kernel, bias = operator["inputs"][[2, 1, 3] if transposed else [0, 1, 2]]
    integers = levels(random.Random(seed), x.shape, dtype) // dtype(2)
    expected = invoke(interpreter, integers)
    order = (1, 2, 0, 3) if transposed else (1, 2, 3, 0)
    conv = Conv(
        operand(source, integers),
        operand(kernel, interpreter.get_tensor(kernel).transpose(order)),
        operand(bias, interpreter.get_tensor(bias)),
        operand(operator["outputs"][0], expected),
        transposed,
        strides=stride,
        padding=padding,
        activation=activation,
    )
    np.testing.assert_array_equal(conv.run(), expected)
    assert len(np.unique(expected)) > 10
