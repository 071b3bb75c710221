"""te.quant's parameters and ops: tracing, shapes, saved graphs and bad arguments."""

import contextlib
import itertools

import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT, in_fresh_process, traced

from tf_entropy._base._loader import ops
from tf_entropy.quant import Affine, conv2d, conv2d_transpose, conv_params

INT8, UINT8, INT16 = (Affine(1, 0, dtype) for dtype in (tf.int8, tf.uint8, tf.int16))
RNG = np.random.default_rng(0)
X = RNG.integers(-3, 4, (2, 7, 6, 4), dtype=np.int8)
FILTERS = RNG.integers(-2, 3, (3, 2, 4, 4), dtype=np.int8)
BIAS = np.int32([1, -2, 3, 0])
UNIT = conv_params(INT8, INT8, INT8)


def fixed_point(params):
    return params.multiplier.numpy().tolist(), params.shift.numpy().tolist()


def test_multipliers():
    per_channel = Affine([0.25, 3, 2**-32, 2**-33], 0, tf.int8)
    assert fixed_point(conv_params(INT8, per_channel, INT8)) == (
        [2**30, 3 * 2**29, 2**30, 0],
        [-1, 2, -31, 0],
    )
    # The product is 1 - 2^-46, which rounds up to 2^31.
    above, below = Affine(1 + 2**-23, 0, tf.int16), Affine(1 - 2**-23, 0, tf.int8)
    assert fixed_point(conv_params(above, below, INT16)) == ([2**30], [1])


def test_only_uint8_rounds_the_product_of_scales_to_float32():
    scale = np.float32(0.9)
    for unit, product in (INT8, float(scale) ** 2), (UINT8, float(scale * scale)):
        affine = Affine(scale, 0, unit.dtype)
        assert fixed_point(conv_params(affine, affine, unit)) == ([round(product * 2**31)], [0])


@pytest.mark.parametrize(
    ("activation", "output", "expected"),
    [
        (None, (1, 9, tf.uint8), (0, 255)),
        ("relu", (1, -9, tf.int8), (-9, 127)),
        ("relu6", (4, 10, tf.uint8), (10, 12)),
        ("relu6", (1e-30, 100, tf.int8), (100, 127)),
        ("relu_n1_to_1", (2, 0, tf.int16), (-1, 1)),
        ("relu_n1_to_1", (1e-44, 0, tf.int16), (-32768, 32767)),
    ],
)
def test_activation_ranges(activation, output, expected):
    filter = UINT8 if output[2] == tf.uint8 else INT8
    params = conv_params(Affine(1, 0, output[2]), filter, Affine(*output), activation=activation)
    assert (params.activation_min, params.activation_max) == expected


def test_the_bias_scale_may_be_off_by_two_percent_of_the_output_scale():
    filter, output = Affine([1, 2], 0, tf.int8), Affine(10, 0, tf.int8)
    conv_params(INT8, filter, output, bias=Affine([1.19, 1.81], 0, tf.int32))
    with pytest.raises(BAD_ARGUMENT, match="bias scale of channel 1"):
        conv_params(INT8, filter, output, bias=Affine([1, 2.21], 0, tf.int32))


def test_quantize_and_dequantize():
    affine = Affine(0.5, 3, tf.int8)
    reals = np.float32([[0.25, -0.25, 0.24], [1e9, -1e9, 1]])
    for quantize in affine.quantize, traced(affine.quantize, reals):
        assert quantize(reals).numpy().tolist() == [[4, 2, 3], [127, -128, 5]]
    assert affine.dequantize([4, -128]).numpy().tolist() == [0.5, -65.5]
    assert affine.dequantize(affine.quantize(np.zeros((0, 2)))).shape == (0, 2)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(("strides", "dilations"), [(1, 1), (2, 1), ((3, 1), 1), (1, (1, 2, 3, 1))])
def test_at_unit_scales_the_results_are_tensorflows(strides, dilations, padding):
    options = {"strides": strides, "padding": padding, "dilations": dilations}
    x, filters = np.float32(X), np.float32(FILTERS)
    y = tf.nn.conv2d(x, filters, **options).numpy() + BIAS

    def forward(x, filters, bias):
        return conv2d(x, filters, bias, UNIT, **options)

    for function in forward, traced(forward, X, FILTERS, BIAS):
        np.testing.assert_array_equal(function(X, FILTERS, BIAS), y)

    # The transpose is the gradient.
    small = np.int8(y % 3 - 1)
    with tf.GradientTape() as tape:
        tape.watch(x := tf.constant(x))
        # The CPU has no gradient for a dilated conv2d, but tf.nn.convolution works around that.
        steps = dilations if dilations == 1 else dilations[1:3]
        total = tf.nn.convolution(x, filters, strides, padding, dilations=steps) * np.float32(small)
    expected = tape.gradient(total, x)

    def backward(y, filters, shape):
        return conv2d_transpose(y, filters, None, UNIT, shape, **options)

    for function in backward, traced(backward, small, FILTERS, X.shape):
        np.testing.assert_array_equal(function(small, FILTERS, X.shape), expected)


def test_static_shapes():
    @tf.function(autograph=False, input_signature=[tf.TensorSpec([None, 7, None, 4], tf.int8)])
    def check(x):
        assert conv2d(x, FILTERS, None, UNIT, 2).shape.as_list() == [None, 4, None, 4]
        assert conv2d(x, FILTERS, None, UNIT, 1, "VALID", 2).shape.as_list() == [None, 3, None, 4]
        shape = [tf.shape(x)[0], 13, 2 * tf.shape(x)[2], 4]
        y = conv2d_transpose(x, FILTERS, None, UNIT, shape, 2)
        assert y.shape.as_list() == [None, 13, None, 4]
        with pytest.raises(ValueError, match="x has 4 channels"):
            conv2d(x, FILTERS[:, :, :3], None, UNIT)

    check.get_concrete_function()


def test_lists_empty_batches_and_unaligned_slices():
    params = conv_params(INT16, INT8, INT16)
    assert conv2d([[[[300, -2]]]], [[[[100], [1]]]], [2], params).numpy().item() == 30000
    assert conv2d(X[:0], FILTERS, BIAS, UNIT).shape == (0, 7, 6, 4)
    assert conv2d_transpose(X[:0], FILTERS, BIAS, UNIT, [0, 14, 12, 4], 2).shape == (0, 14, 12, 4)
    x = tf.constant(X, tf.int16)
    expected = conv2d(X, FILTERS, BIAS, UNIT)[1:]
    np.testing.assert_array_equal(conv2d(x[1:], FILTERS, BIAS, params), expected)


def test_there_is_no_gradient():
    x = tf.Variable(np.float32(X))
    with tf.GradientTape() as tape:
        y = INT8.dequantize(conv2d(INT8.quantize(x), FILTERS, BIAS, UNIT))
    assert tape.gradient(y, x) is None


def pipeline(x, scale):
    affine = Affine(scale, -3, tf.int8)
    params = conv_params(affine, Affine(0.25, 0, tf.int8), affine, activation="relu")
    y = tf.function(conv2d, autograph=False)(affine.quantize(x), FILTERS, BIAS, params, 2)
    return affine.dequantize(conv2d_transpose(y, FILTERS, BIAS, params, tf.shape(x), 2))


def load_and_run(path):
    return tf.saved_model.load(path).run(np.float32(X), 0.1).numpy()


def test_saved_model_in_a_fresh_process(tmp_path):
    module = tf.Module()
    module.run = traced(pipeline, 1.0, 1.0)
    tf.saved_model.save(module, tmp_path)
    expected = pipeline(np.float32(X), 0.1).numpy()
    assert len(np.unique(expected)) > 10
    np.testing.assert_array_equal(in_fresh_process(load_and_run, tmp_path), expected)


def scaled(filter_scale, input=INT8, **options):
    return conv_params(input, Affine(filter_scale, 0, tf.int8), input, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Affine(1, 0, tf.float32), "dtype must be"),
        (lambda: Affine(1, 128, tf.int8), "128 does not fit int8"),
        (lambda: Affine(1, 0.5, tf.int8), "zero_point must hold integers"),
        (lambda: Affine([1, 1], [0, 1], tf.int8), "one number for all channels"),
        (lambda: Affine([[1]], 0, tf.int8), "scalar or a vector"),
        (lambda: INT8.quantize([[0, 1], [np.nan, 0]]), r"x\[1, 0\] is NaN"),
        (lambda: Affine(0, 0, tf.int8).quantize(1.0), "positive and finite"),
        (lambda: Affine(1, 0, tf.int32).quantize(1.0), "int32"),
        (lambda: scaled([1, 0]), r"filter scale\[1\] is 0"),
        (lambda: scaled(-1), "positive and finite"),
        (lambda: scaled(np.inf), "positive and finite"),
        (lambda: scaled(1, Affine(np.nan, 0, tf.int8)), "input scale is NaN"),
        (lambda: scaled([]), "no scale"),
        (lambda: scaled(1, Affine([1, 1], 0, tf.int8)), "input must have one scale"),
        (lambda: scaled(1, activation="tanh"), "activation must be"),
        (lambda: scaled(1, UINT8), "or all uint8"),
        (lambda: scaled(1, bias=Affine(1, 0, tf.int64)), "bias must be int32"),
        (lambda: scaled(1, bias=Affine(1, 1, tf.int32)), "zero point of bias"),
        (lambda: scaled([1, 1], bias=Affine([1] * 3, 0, tf.int32)), "bias has 3 scales"),
        (lambda: conv_params(UINT8, Affine([1, 1], 0, tf.uint8), UINT8), "one scale, not 2"),
        (lambda: conv_params(1.0, INT8, INT8), "input must be a te.quant.Affine"),
        (lambda: conv2d(X, FILTERS, None, scaled([1] * 3)), "3 filter scales .* 4 output"),
        (
            lambda: conv2d(X, FILTERS, None, conv_params(INT8, Affine(1, 1, tf.int8), INT8)),
            "must be 0",
        ),
        (
            lambda: conv2d(np.int16(X), FILTERS, None, scaled(1, Affine(1, 1, tf.int16))),
            "must be 0",
        ),
        (lambda: conv2d(X, FILTERS, [2**31 - 1] * 4, UNIT), "could overflow"),
        (lambda: conv2d(X, FILTERS, [2**31] * 4, UNIT), "does not fit int32"),
        (lambda: conv2d(X, FILTERS, [1], UNIT), "bias has 1 values for 4"),
        (lambda: conv2d(X, FILTERS, None, None), "params must come from"),
        (lambda: conv2d(np.float32(X), FILTERS, None, UNIT), "x must hold integers"),
        (lambda: conv2d(np.uint8(X), FILTERS, None, UNIT), "x is uint8"),
        (lambda: conv2d([[[[200] * 4]]], FILTERS, None, UNIT), "does not fit int8"),
        (lambda: conv2d(X[0], FILTERS, None, UNIT), "x must have 4 dimensions"),
        (lambda: conv2d(X, FILTERS[0], None, UNIT), "filters must have 4 dimensions"),
        (lambda: conv2d(X, FILTERS[:0], None, UNIT), "height and width of filters"),
        (lambda: conv2d(X[..., :3], FILTERS, None, UNIT), "x has 3 channels"),
        (lambda: conv2d(X, FILTERS, None, UNIT, 0), "strides must be"),
        (lambda: conv2d(X, FILTERS, None, UNIT, [2, 1, 1, 1]), "strides must be"),
        (lambda: conv2d(X, FILTERS, None, UNIT, 1.5), "strides must be an integer"),
        (lambda: conv2d(X, FILTERS, None, UNIT, dilations=2**20 + 1), "from 1 to 1048576"),
        (lambda: conv2d(X, FILTERS, None, UNIT, 1, "FULL"), "padding must be"),
        (lambda: conv2d(X, FILTERS, None, UNIT, 1, "VALID", 9), "smaller than filters"),
        (lambda: conv2d_transpose(X, FILTERS, None, UNIT, [2, 15, 12, 4], 2), "does not suit"),
        (lambda: conv2d_transpose(X, FILTERS, None, UNIT, [2, -1, 12, 4], 2), "negative"),
        (lambda: conv2d_transpose(X, FILTERS, None, UNIT, [14, 12], 2), "4 dimensions"),
        (
            lambda: conv2d_transpose(X, FILTERS, None, UNIT, [2, 7 << 20, 6 << 20, 4], 2**20),
            "memory",
        ),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(BAD_ARGUMENT, match=message):
        call()


def test_a_long_filter_is_refused_only_if_its_values_could_overflow():
    x = np.full((1, 1, 1, 2**17), -128, np.int8)
    filters, params = x.reshape(1, 1, -1, 1), scaled(2**-24)
    assert conv2d(x, filters // 2, None, params).numpy().item() == 64
    with pytest.raises(BAD_ARGUMENT, match="could overflow"):
        conv2d(x, filters, None, params)


ONE, ZERO = np.float32(1), np.int32(0)
CONV_INPUTS = [X, FILTERS, BIAS, np.int32([2**30]), np.int32([1]), *np.int32([0, 0, 0, -9, 9])]
RAW_CALLS = {
    "integer_conv": (CONV_INPUTS, {}),
    "integer_conv_transpose": ([*CONV_INPUTS, np.int64(X.shape)], {}),
    "conv_params": ([ONE, ONE[None], ONE[None], ONE, ZERO], {"dtype": tf.int8}),
    "quantize": ([ONE, ONE, ZERO], {"dtype": tf.int8}),
    "dequantize": ([X, ONE, ZERO], {}),
    "choose_affine": ([-ONE, ONE], {"dtype": tf.int8}),
    "quantize_conv_weights": ([np.float32(FILTERS), np.float32(BIAS), ONE], {"dtype": tf.int8}),
}


@pytest.mark.parametrize("name", RAW_CALLS)
def test_raw_ops_refuse_wrong_ranks_and_survive_any_size_or_value(name):
    inputs, attrs = RAW_CALLS[name]

    def call(index, value):
        op = getattr(ops, f"tf_entropy_{name}")
        return op(*map(tf.constant, [*inputs[:index], value, *inputs[index + 1 :]]), **attrs)

    for index, good in enumerate(inputs):
        call(index, good)
        if index > 0 or name not in ("quantize", "dequantize"):
            with pytest.raises(BAD_ARGUMENT):
                call(index, good[None])
        info = np.finfo(good.dtype) if good.dtype == np.float32 else np.iinfo(good.dtype)
        extremes = [info.min, info.max, 0, -1] + [np.nan, 1e-45] * (good.dtype == np.float32)
        shapes = itertools.product([0, 1, 5], repeat=good.ndim)
        values = [np.full_like(good, value) for value in extremes]
        for value in values + [np.ones(shape, good.dtype) for shape in shapes]:
            with contextlib.suppress(tf.errors.InvalidArgumentError):
                call(index, value)


@pytest.mark.parametrize(
    ("index", "value", "message"),
    [
        (0, np.uint8(X), "filters must be uint8"),
        (2, np.int64(BIAS), "bias must be int32"),
        (3, [5], r"multiplier\[0\] is 5"),
        (4, [-32], r"shift\[0\] is -32"),
        (4, [1, 1], "shift has 2 values"),
        (5, 128, "input zero point is 128"),
        (8, 10, "above activation_max"),
    ],
)
def test_raw_convolution_checks_its_parameters(index, value, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        ops.tf_entropy_integer_conv(*CONV_INPUTS[:index], value, *CONV_INPUTS[index + 1 :])
