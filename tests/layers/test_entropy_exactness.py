"""The entropy layers give back what the coder does, however they are compiled."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT, traced
from priors import Bottleneck, each_prior

import tf_entropy as te


def same_bits(a, b):
    return a.dtype == b.dtype and a.numpy().tobytes() == b.numpy().tobytes()


def compiled(function, jit_compile=True):
    return tf.function(function, autograph=False, jit_compile=jit_compile)


def near_ties(step, loc, dtype):
    ties = dtype((np.arange(-600, 600) + 0.5) * step + loc)
    return np.stack([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)], -1)[None]


@each_prior
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_xla_gives_the_bits_of_decompress(prior, dtype):
    layer, y = prior.kind(dtype=dtype), near_ties(0.3, 0, np.dtype(dtype).type)
    _, *parameters = prior.sample(y.shape)
    options = {} if prior is Bottleneck else {"step": 0.3}
    if prior is Bottleneck:
        layer.build(y.shape)
        layer.median.assign([0.1, -0.7, 1 / 3])
    strings = layer.compress(y, *parameters, **options)
    y_hat = compiled(lambda y, *parameters: layer(y, *parameters, **options)[0])(y, *parameters)
    assert same_bits(y_hat, layer.decompress(strings, *parameters, **options))


@pytest.mark.parametrize("jit_compile", [True, False])
@pytest.mark.parametrize("dtype", ["float32", "float64", "mixed_float16", "mixed_bfloat16"])
def test_constants_and_the_arithmetic_around_a_call_change_nothing(dtype, jit_compile):
    layer = te.layers.GaussianConditional(dtype=dtype, rounding="mixed")
    kind = tf.as_dtype(layer.compute_dtype).as_numpy_dtype
    y = near_ties(0.3, 0.1, np.float64 if dtype == "float64" else np.float32).astype(kind)
    factor = np.random.default_rng(0).uniform(1, 2, y.shape).astype(kind)

    def run(y, shrunk, factor, step):
        cases = [
            (y, 0.1, 1.0),
            (y, 0.1, 0.3),
            (y, 0.1, step),
            (y, None, 0.3),
            (y + 0.7, 0.8, 0.3),
            (shrunk * factor, None, 1.0),
            (shrunk * factor, 0.1, step),
            (y, shrunk * factor * 0.3, step * factor),
            (tf.fill(y.shape, kind(-22.65)), None, 0.3),
            (tf.fill(y.shape, kind(3)), 0.1, 1.0),
        ]
        return [
            (*map(returned, (y, loc, step)), layer(y, 1.0, loc, step=step, training=i % 2 == 1)[0])
            for i, (y, loc, step) in enumerate(cases)
        ]

    def returned(x):
        return np.float64(x) if isinstance(x, float) else x

    results = compiled(run, jit_compile)(y, y / factor, factor, np.array(0.3, kind))
    for i, (y, loc, step, y_hat) in enumerate(results):
        strings = layer.compress(y, 1.0, loc, step=step)
        assert same_bits(y_hat, layer.decompress(strings, 1.0, loc, step=step)), i


@pytest.mark.parametrize(("loc", "step"), [(None, 0.3), (0.1, 1.0), (0.1, 0.3)])
def test_xla_does_not_fuse_y_hat_with_what_uses_it(loc, step):
    layer, y = te.layers.GaussianConditional(), near_ties(0.3, 0.1, np.float32)

    def uses(y, y_hat):
        return tf.stack([y - y_hat, y_hat + 0.1])

    decoded = layer.decompress(layer.compress(y, 1.0, loc, step=step), 1.0, loc, step=step)
    fused = compiled(lambda y: uses(y, layer(y, 1.0, loc, step=step)[0]))(y)
    assert same_bits(fused, compiled(uses)(y, decoded))


def test_quantize_says_how_to_round_and_still_serves_keras():
    layer, dense, x = te.layers.EntropyBottleneck(), keras.layers.Dense(2), keras.Input([3])
    model = keras.Model(x, layer(dense(x)))
    for y in tf.ones([1, 2]), np.ones([1, 2]), [[1.0, 2.0]]:
        with pytest.raises(TypeError, match=r"layer\(y, \.\.\., training=False\)"):
            layer.quantize(y)
    model.quantize("int8")
    assert (dense.quantization_mode, layer.quantization_mode) == ("int8", None)


def test_a_function_saved_without_xla_may_be_compiled_later(tmp_path):
    layer, module = te.layers.GaussianConditional(), tf.Module()
    y = near_ties(0.3, 0.1, np.float32)
    module.layer = layer
    specs = [tf.TensorSpec(y.shape)]
    module.run = tf.function(lambda y: layer(y, 1.0, 0.1, step=0.3)[0], specs, autograph=False)
    tf.saved_model.save(module, tmp_path)
    loaded, strings = tf.saved_model.load(tmp_path), layer.compress(y, 1.0, 0.1, step=0.3)
    y_hat = compiled(lambda y: loaded.run(y))(y)
    assert same_bits(y_hat, layer.decompress(strings, 1.0, 0.1, step=0.3))


@each_prior
def test_integers_that_a_layer_would_round_are_refused(prior):
    layer, (_, *parameters) = prior.kind(), prior.sample((1, 3))
    odd, even = np.int32([[0, 2**24 + 1, 1]]), np.int32([[0, 2**24 + 2, 1]])
    for method in layer, layer.compress, layer.bits_per_value:
        for y in odd, odd.tolist(), tf.constant(odd), [[0.5, 2**24 + 1, 1]]:
            with pytest.raises(ValueError, match=r"y has an integer that float32 .*: 16777217"):
                method(y, *parameters)
    compress = traced(lambda y: layer.compress(y, *parameters), odd)
    assert compress(even) == layer.compress(np.float32(even), *parameters)
    for y in odd, np.full_like(odd, 2**31 - 1):
        with pytest.raises(tf.errors.InvalidArgumentError, match="float32 cannot hold exactly"):
            compress(y)


def test_which_integers_fit_depends_on_the_layer():
    wide, y = te.layers.GaussianConditional(dtype="float64"), [[2**24 + 1, 0.25]]
    assert wide.decompress(wide.compress(y, 1.0), 1.0).numpy().tolist() == [[2**24 + 1, 0]]
    with pytest.raises(ValueError, match="loc has an integer that float64"):
        wide.compress(y, 1.0, np.int64(2**53 + 1))
    with pytest.raises(ValueError, match="y has an integer that bfloat16"):
        te.layers.GaussianConditional(dtype="mixed_bfloat16").compress([[257]], 1.0)

    layer = te.layers.GaussianConditional()
    y_hat, bits = compiled(lambda y: layer(y, 1.0))(np.int32([[2**24 + 1], [7]]))
    np.testing.assert_array_equal(y_hat, [[np.nan], [7]])
    assert np.isnan(bits).tolist() == [True, False]


@pytest.mark.parametrize(
    "call",
    [
        lambda: te.encode([2**53 + 1, 0.5]),
        lambda: te.encode([[0.5], [10**30]]),
        lambda: te.encode([np.int64(2**53 + 1), 0.5]),
        lambda: te.encode([np.int64([2**53 + 1]), np.float32([0.5])]),
        lambda: te.encode([tf.constant(0.5), 2**24 + 1]),
        lambda: te.at([2**24 + 1, 0.5]),
        lambda: te.lower_bound([2**24 + 1], 0),
        lambda: te.lower_bound(np.uint64([2**64 - 1]), 0),
    ],
)
def test_other_integers_that_would_be_rounded(call):
    with pytest.raises(BAD_ARGUMENT, match="cannot hold exactly"):
        call()


def test_integers_beside_floats_are_kept_where_a_float_holds_them():
    for values in [2**24 + 1, 0.5], [2**60, 0.1]:
        assert te.decode(te.encode(values), dtype=tf.float64).numpy().tolist() == values
