import math

import keras
import numpy as np
import pytest
import stepwise_reference as reference
import tensorflow as tf
from harness import (
    BAD_ARGUMENT,
    BAD_STREAM,
    DATA,
    in_fresh_process,
    skip_if_keras_is_older_than_the_stored_files,
    traced,
)
from sample_latents import golden_mixture_latents, mixture_latents

import tf_entropy as te
from tf_entropy._base._loader import ops

Mixture = te.layers.GaussianMixtureConditional


def exact_bits(y, scale, loc, weights):
    tail = np.vectorize(lambda x: math.erfc(x / math.sqrt(2)) / 2)
    distance = np.abs(np.float64(y)[..., None] - loc)
    mass = tail((distance - 0.5) / scale) - tail((distance + 0.5) / scale)
    bits = -np.log2((mass * weights).sum(-1) / np.sum(weights, -1))
    return bits.reshape(len(y), -1).sum(-1)


@pytest.mark.parametrize("seed", range(8))
def test_bytes_follow_the_specification(seed):
    y, *model = mixture_latents((1, 5, 14), 1 + seed % 4, (1e-2, 10.0**seed), 30.0**seed, seed)
    values = np.clip(np.rint(np.float64(y)), -(2**31), 2**31 - 1)
    values.flat[:5] = [-(2**31), 2**31 - 1, 0, 100, -100]
    model[2][..., 1:2] *= np.arange(14)[:, None] % 2 * 5
    scale_range = (0.11, 256) if seed % 2 else (1e-3, 1e6)
    layer = Mixture(scale_range, dtype="float64")
    written = reference.mixture_stream(values[0], *model, 256, 1, scale_range)
    assert layer.compress(values, *model).numpy()[0] == written
    other_layout = reference.mixture_stream(
        values[0], *model, 67 - 9 * seed, 2 ** (seed % 6), scale_range
    )
    np.testing.assert_array_equal(layer.decompress([written], *model), values, strict=True)
    np.testing.assert_array_equal(layer.decompress([other_layout], *model), values)


def test_golden_stream():
    y, *model = golden_mixture_latents()
    stored = [(DATA / f"mixture_v{version}.bin").read_bytes() for version in (1, 2)]
    assert Mixture().compress(y, *model).numpy()[0] == stored[-1]
    for each in stored:
        np.testing.assert_array_equal(Mixture().decompress([each], *model), y)


@pytest.mark.parametrize(
    ("scales", "spread"), [((0.11, 0.2), 0.1), ((0.11, 1), 1), ((0.11, 32), 8), ((1e4, 3e5), 1e5)]
)
def test_real_size_is_within_a_percent_of_bits(scales, spread):
    y, *model = mixture_latents((1, 32, 48, 192), 3, scales, spread)
    layer = Mixture((0.11, 1e6))
    y_hat, bits = layer(y, *model)
    strings = layer.compress(y, *model)
    assert 0.999 < len(strings.numpy()[0]) / (bits[0] / 8 + 24) < 1.01
    np.testing.assert_array_equal(layer.decompress(strings, *model), y_hat, strict=True)


@pytest.mark.parametrize("training", [False, True])
def test_bits_are_exact(training):
    y, scale, loc, weights = mixture_latents((3, 40), scales=(0.01, 1000))
    y_hat, bits = Mixture(seed=1)(y, scale, loc, weights * 5, training=training)
    if training:
        assert 0.4 < np.abs(y_hat - y).max() <= 0.5001
    else:
        np.testing.assert_array_equal(y_hat, np.rint(y))
    np.testing.assert_allclose(
        bits, exact_bits(y_hat, np.clip(scale, 0.11, 256), loc, weights), 1e-4
    )


def gradients(layer, arguments):
    arguments = [tf.constant(x) for x in arguments]
    with tf.GradientTape() as tape:
        tape.watch(arguments)
        bits = layer(*arguments)[1]
    return bits, tape.gradient(bits, arguments)


def test_gradients_match_differences():
    arguments = [np.float64(x) for x in mixture_latents((1, 6), scales=(0.3, 4), spread=1)]
    arguments[0] = np.rint(arguments[0])
    for i, gradient in enumerate(gradients(Mixture(dtype="float64"), arguments)[1]):
        step = 1e-6 * np.random.default_rng(i).standard_normal(gradient.shape)
        up, down = (
            exact_bits(*arguments[:i], arguments[i] + sign * step, *arguments[i + 1 :])[0]
            for sign in (1, -1)
        )
        assert np.sum(gradient * step) == pytest.approx((up - down) / 2, rel=1e-3)


def test_gradients_stay_finite_and_useful_in_the_tails():
    y = np.float32([[30], [1e4], [2e9]])
    model = [np.tile(np.float32(x), (3, 1, 1)) for x in ([0.11, 2, 1e9], [0, -1, 3], [0, 1, 0])]
    bits, found = gradients(Mixture(), [y, *model])
    assert all(np.isfinite(x).all() for x in (bits, *found))
    assert (found[0].numpy() > 0).all()


@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 5, 7), (3,), (7, 3), (2, 1, 1, 3)],
        [(2, 300), (), (2, 300, 2), ()],
        [(1, 1), (4, 1, 2), (9, 2), (1,)],
        [(), (3, 2), (2,), (2,)],
        [(4,), (), (), ()],
        [(0, 5), (5, 2), (2,), (2,)],
        [(0, 5), (0, 5, 2), (0, 5, 2), (2,)],
        [(2, 0, 3), (2,), (2,), (2,)],
    ],
)
def test_broadcasting(shapes):
    rng = np.random.default_rng(0)
    y, *model = (np.float32(rng.uniform(0.5, 4, shape)) for shape in shapes)
    wide_y, *wide = np.broadcast_arrays(np.asarray(y)[..., None], *model)
    layer = Mixture()
    y_hat, bits = layer(y, *model)
    np.testing.assert_allclose(bits, layer(wide_y[..., 0], *wide)[1], 1e-5)
    strings = traced(layer.compress, y, *model)(y, *model)
    np.testing.assert_array_equal(strings, layer.compress(wide_y[..., 0], *wide))
    decoded = traced(layer.decompress, strings, *model)(strings, *model)
    np.testing.assert_array_equal(decoded, y_hat, strict=True)


def test_rounding_is_numpys():
    halves = np.arange(-12, 12) / 2
    large = np.float32([2**22 + 0.5, 2**23 - 0.5, 2**23 + 1, 2**31 - 128, 0.49999997])
    layer, model = Mixture(), ([1], [0], [1])
    for last in (0, -(2**31)):
        y = np.float32([[*halves, *large, *-large, *[last] * 14]])
        np.testing.assert_array_equal(
            layer.decompress(layer.compress(y, *model), *model), np.rint(y)
        )


def test_finite_scales_are_clamped():
    y, layer = [[3.0, -400.0]], Mixture()
    expected = layer.compress(y, [0.11, 256], 0, 1)
    assert layer.compress(y, [-1, 1e38], 0, 1) == expected
    assert layer.compress(y, np.array([-1e300, 1e300]), 0, 1) == expected
    with pytest.raises(BAD_ARGUMENT, match=r"scale\[1\] is inf"):
        layer.compress(y, np.array([1, np.inf]), 0, 1)


def test_lists_ties_and_static_shapes():
    layer, model = Mixture(), ([1, 2], [0, 3], [0.5, 0.5])
    strings = layer.compress([[0.5, 1.5, -2.5]], *model)
    np.testing.assert_array_equal(layer.decompress(strings, *model), [[0, 2, -2]])
    np.testing.assert_array_equal(layer([[0.5, 1.5, -2.5]], *model)[0], [[0, 2, -2]])
    assert layer.decompress([], *model, shape=[4, 3]).shape == (0, 4, 3)

    @tf.function(input_signature=[tf.TensorSpec([5, None, 3])], autograph=False)
    def round_trip(y):
        shape = [tf.shape(y)[1], 3]
        return layer.decompress(layer.compress(y, *model), *model, shape=shape)

    assert round_trip.get_concrete_function().output_shapes.as_list() == [5, None, 3]
    np.testing.assert_array_equal(round_trip(tf.ones([5, 2, 3])), np.ones([5, 2, 3]))


@pytest.mark.parametrize(
    ("argument", "bad", "cause"),
    [
        (0, np.nan, r"y\[1, 299\] is NaN"),
        (0, 2.0**31, r"y\[1, 299\] is 2147483648"),
        (0, -np.inf, r"y\[1, 299\] is -inf"),
        (1, np.inf, r"scale\[1, 299, 0\] is inf"),
        (1, np.nan, r"scale\[1, 299, 0\] is NaN"),
        (2, -np.inf, r"loc\[1, 299, 0\] is -inf"),
        (3, np.nan, r"weights\[1, 299, 0\] is NaN"),
        (3, [1, -0.1, 1], r"weights\[1, 299, 1\] is -0.1.*softmax"),
        (3, 0, r"weights\[1, 299\] sums to 0"),
        (3, 3e38, r"weights\[1, 299\] sums to inf"),
    ],
)
def test_bad_numbers_are_named(argument, bad, cause):
    arguments = mixture_latents((2, 300))
    strings = Mixture().compress(*arguments)
    arguments[argument][1, 299] = bad
    with pytest.raises(BAD_ARGUMENT, match=cause):
        Mixture().compress(*arguments)
    if argument > 0:
        with pytest.raises(BAD_ARGUMENT, match=cause):
            Mixture().decompress(strings, *arguments[1:])


def test_logits_do_not_pass_for_weights():
    bits = Mixture()([[1.0], [1.0]], [1, 2], 0, [[[-1, 2]], [[0, 2]]], training=True)[1]
    assert np.isnan(bits).tolist() == [True, False]


def test_every_mismatch_is_an_error():
    y, scale, loc, weights = mixture_latents((2, 100))
    layer = Mixture()
    a, b = layer.compress(y, scale, loc, weights).numpy()
    shorter = layer.compress(y[:, :50], [1], [0], [1]).numpy()[0]
    huge = reference.envelope(0xE7, reference.varints(1, 2**50, 2**50, 1, 1, 0), 0)
    for changes, cause in [
        ({"scale": scale * 1.001}, "does not decode with these parameters"),
        ({"loc": loc + 1}, "does not decode with these parameters"),
        ({"weights": weights[..., ::-1]}, "does not decode with these parameters"),
        ({"strings": [b, a]}, "does not decode with these parameters"),
        ({"strings": [a, b[:-1]]}, r"data\[1\] is damaged"),
        ({"strings": [a, b""]}, "empty"),
        ({"strings": [a, te.StepEncoder().finish().numpy()]}, "not written by"),
        ({"strings": [a, shorter]}, r"data\[1\] has shape \[50\]"),
        ({"strings": [a]}, "broadcast"),
        ({"strings": a}, "must be a vector"),
        ({"strings": [huge], "scale": 1, "loc": 0, "weights": 1}, "max_elements"),
        ({"max_elements": 199}, "max_elements"),
        ({"shape": [99]}, r"shape is \[99\]"),
        ({"shape": [None, None]}, r"shape is \[\?, \?\]"),
    ]:
        arguments = {"strings": [a, b], "scale": scale, "loc": loc, "weights": weights, **changes}
        with pytest.raises(BAD_STREAM, match=cause):
            layer.decompress(**arguments)
    with pytest.raises(BAD_STREAM, match="does not decode with these parameters"):
        Mixture((1, 2)).decompress([a, b], scale, loc, weights)


def test_raw_ops_refuse_bad_shapes_and_attrs():
    ones = tf.ones([2])
    good = {"scale": ones, "loc": ones, "weights": ones, "min_scale": 0.1, "max_scale": 9.0}
    data = ops.tf_entropy_mixture_encode(tf.ones([1, 4]), **good)
    request = {"data": data, "max_elements": 2**30, "shape": [tf.constant([-1])], **good}
    np.testing.assert_array_equal(ops.tf_entropy_mixture_decode(**request), [[1] * 4])
    for changes in [
        {"max_elements": -1},
        {"max_elements": tf.zeros([0], tf.int64)},
        {"shape": [tf.constant([[4]])]},
        {"shape": [tf.constant([4])] * 2},
        {"shape": [tf.constant([-2])], "data": data[:0]},
        {"shape": [tf.constant([2**40, 2**40])], "data": data[:0]},
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError):
            ops.tf_entropy_mixture_decode(**{**request, **changes})
    for changes in [
        {"min_scale": 0.0},
        {"min_scale": 10.0},
        {"max_scale": np.nan},
        {"max_scale": np.inf},
        {"scale": tf.ones([3])},
        {"loc": tf.ones([5, 2])},
        dict.fromkeys(["scale", "loc", "weights"], tf.ones([0])),
        dict.fromkeys(["scale", "loc", "weights"], tf.ones([1025])),
        {"scale": tf.ones([2**20, 1, 1, 1]), "loc": tf.ones([2**20, 1, 1])},
        {"scale": tf.ones([2**40, 1, 0, 1, 1]), "loc": tf.ones([2**40, 0, 1, 1])},
        {"scale": tf.ones([2**40, 0, 1, 1])},
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError):
            ops.tf_entropy_mixture_encode(tf.ones([1, 4]), **{**good, **changes})
        with pytest.raises(tf.errors.InvalidArgumentError):
            ops.tf_entropy_mixture_decode(**{**request, **changes})
    with pytest.raises(tf.errors.InvalidArgumentError, match="batch"):
        ops.tf_entropy_mixture_encode(1.0, **good)
    with pytest.raises(ValueError, match="batch"):
        Mixture()(1.0, ones, ones, ones)


def small_model(dtype=None):
    y = keras.Input((8,))
    dense = [
        keras.layers.Dense(16, activation, dtype=dtype) for activation in ("softplus", None, None)
    ]
    scale, loc, logits = (keras.layers.Reshape((8, 2), dtype=dtype)(layer(y)) for layer in dense)
    weights = keras.layers.Softmax(dtype="float32")(logits)
    layer = Mixture((0.2, 50), dtype=dtype, name="mixture")
    return keras.Model(y, layer(y, scale, loc, weights)[1])


@pytest.mark.parametrize("policy", ["float32", "mixed_float16"])
def test_fit_under_xla(policy):
    keras.utils.set_random_seed(0)
    y = np.random.default_rng(0).normal(0, 1, (64, 8)).astype(np.float32)
    model = small_model(policy)
    model.compile(keras.optimizers.Adam(0.03), lambda _, bits: bits, jit_compile=True)
    loss = model.fit(y, y[:, 0], batch_size=8, epochs=3, verbose=0).history["loss"]
    assert model.jit_compile
    assert loss[-1] < 0.7 * loss[0]
    layer, arguments = model.get_layer("mixture"), mixture_latents((2, 9))
    y_hat = layer.decompress(layer.compress(*arguments), *arguments[1:])
    assert y_hat.dtype == layer.compute_dtype
    np.testing.assert_array_equal(y_hat, layer(*arguments)[0], strict=True)


class Codec(tf.Module):
    PARAMETERS = (tf.TensorSpec([None] * 4),) * 3

    @tf.function(input_signature=[tf.TensorSpec([None] * 3), *PARAMETERS], autograph=False)
    def compress(self, y, scale, loc, weights):
        return self.layer.compress(y, scale, loc, weights)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string), *PARAMETERS], autograph=False)
    def decompress(self, strings, scale, loc, weights):
        return self.layer.decompress(strings, scale, loc, weights)

    def __init__(self):
        self.layer = Mixture()


def use_saved_models(*paths):
    y, *model = golden_mixture_latents()
    streams = []
    for codec in map(tf.saved_model.load, paths):
        strings = codec.compress(y, *model)
        np.testing.assert_array_equal(codec.decompress(strings, *model), y)
        recorded = [(DATA / "mixture_v1.bin").read_bytes()]
        np.testing.assert_array_equal(codec.decompress(recorded, *model), y)
        streams.append(strings.numpy()[0])
    return streams


def test_a_stored_keras_file_loads():
    skip_if_keras_is_older_than_the_stored_files()
    stored = keras.saving.load_model(DATA / "mixture.keras")
    assert stored.get_layer("mixture").scale_range == (0.2, 50)


def test_saving(tmp_path):
    model, y = small_model(), np.float32(np.arange(16).reshape(2, 8) / 5)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded(y), model(y))

    tf.saved_model.save(Codec(), tmp_path / "codec")
    paths = str(tmp_path / "codec"), str(DATA / "mixture_saved_model")
    streams = in_fresh_process(use_saved_models, *paths, TF_ENTROPY_ISA="portable")
    assert streams == [(DATA / "mixture_v2.bin").read_bytes()] * 2
