"""`compress` and `decompress` of the entropy layers, and what they store."""

import hashlib
import itertools
import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT, BAD_STREAM, DATA, assert_identical, in_fresh_process, traced
from sample_latents import exact_inputs

import tf_entropy as te
from tf_entropy._base._loader import ops

SAMPLERS = {
    te.layers.GaussianConditional: "normal",
    te.layers.LaplaceConditional: "laplace",
    te.layers.LogisticConditional: "logistic",
}
each_conditional = pytest.mark.parametrize("kind", SAMPLERS)
GOLDEN = DATA / "entropy_layers"


def latents(shape, seed=0):
    rng = np.random.default_rng(seed)
    scale, loc = np.exp(rng.uniform(-3, 3, shape)), rng.normal(0, 3, shape)
    return [np.float32(array) for array in (rng.normal(loc, scale), scale, loc)]


def bottleneck(channels, seed=0, **options):
    layer = te.layers.EntropyBottleneck(**options)
    layer.build((None, channels))
    rng = np.random.default_rng(seed)
    layer.set_weights([rng.integers(-48, 16, weight.shape) / 32 for weight in layer.weights])
    return layer


@each_conditional
@pytest.mark.parametrize("dtype", ["float32", "float64", "mixed_float16", "mixed_bfloat16"])
def test_conditional_round_trip_is_exact(kind, dtype):
    layer = kind(dtype=dtype)
    y, scale, loc = latents((2, 7, 5, 3))
    y[0, 0, :, 0] = [2**31 - 128, -(2**31), 2**23 + 1, 0.49999997, -2.5]
    loc[0, 0, :, 0] = 0
    y[1, 0, 0, 0], loc[1, 0, 0, 0] = 0, 1e-40
    scale[1, 1, :, 0] = [0, -1, 1e-42, 1e9, 3e38]
    for rest in [(scale, loc), (scale,)]:
        strings = layer.compress(y, *rest)
        assert strings.shape == (2,)
        assert_identical(layer.decompress(strings, *rest), layer(y, *rest, training=False)[0])


@pytest.mark.parametrize("dtype", ["float32", "float64", "mixed_float16"])
@pytest.mark.parametrize("shape", [(1, 3), (3, 7, 5, 3), (2, 0, 3), (2, 9, 1)])
def test_bottleneck_round_trip_is_exact(dtype, shape):
    layer = bottleneck(shape[-1], dtype=dtype)
    y = latents(shape)[0] ** 3
    assert_identical(layer.decompress(layer.compress(y)), layer(y, training=False)[0])


def test_y_scale_and_loc_broadcast_three_ways():
    layer = te.layers.GaussianConditional()
    for shapes in itertools.product([(), (4,), (2, 1, 1), (1, 3, 1), (2, 3, 4)], repeat=3):
        if any(shapes):
            y, scale, loc = (latents(shape)[i] for i, shape in enumerate(shapes))
            y_hat = layer.decompress(layer.compress(y, scale, loc), scale, loc)
            expected = np.broadcast_to(np.rint(y - loc) + loc, np.broadcast_shapes(*shapes))
            np.testing.assert_array_equal(y_hat, expected, strict=True)


def test_lists_numbers_and_single_items():
    layer = te.layers.GaussianConditional()
    first, second = layer.compress([[1, 2.2], [3, -4]], 2).numpy()
    assert layer.decompress([second, first], 2).numpy().tolist() == [[3, -4], [1, 2]]
    assert layer.decompress(layer.compress([5], np.float64(1e300)), 256).numpy().tolist() == [5]


def test_empty_batches():
    y = np.zeros((0, 4, 3), np.float32)
    conditional, prior = te.layers.GaussianConditional(), bottleneck(3)
    assert conditional(y, y)[1].shape == prior(y)[1].shape == (0,)
    assert conditional.decompress(conditional.compress(y, y, y), y, y).shape == y.shape
    assert prior.decompress(prior.compress(y), shape=(4, 3)).shape == y.shape
    assert prior.decompress(prior.compress(y)).shape == (0, 3)
    for rest in [(1.0, y), (np.ones((4, 1)), np.ones(3)), (np.ones((1, 4, 3)), 0.0)]:
        strings = conditional.compress(y, *rest)
        graph = traced(conditional.decompress, strings, *rest)
        assert graph(strings, *rest).shape == y.shape
        assert conditional.decompress(strings, *rest, shape=(4, 3)).shape == y.shape


def test_no_gradient_passes_through_strings():
    prior, y = bottleneck(3), tf.Variable(latents((2, 3))[0])
    with tf.GradientTape() as tape:
        y_hat = tf.function(lambda: prior.decompress(prior.compress(y)))()
    gradients = tape.gradient(y_hat, [y, prior.median.value], unconnected_gradients="zero")
    assert not np.any(np.concatenate(gradients, axis=None))


def test_one_graph_serves_every_shape():
    conditional, prior = te.layers.LaplaceConditional(), bottleneck(3)

    def round_trips(y, scale, loc):
        strings = conditional.compress(y, scale, loc)
        return conditional.decompress(strings, scale, loc), prior.decompress(prior.compress(y))

    graph = traced(round_trips, *latents((1, 3)))
    for shape in [(1, 3), (4, 5, 7, 3), (2, 1, 3)]:
        y, scale, loc = latents(shape)
        first, second = graph(y, scale, loc)
        assert_identical(first, conditional(y, scale, loc)[0])
        assert_identical(second, prior(y)[0])


def test_shape_is_checked_and_becomes_static():
    prior = bottleneck(3)
    graph = tf.function(lambda strings: prior.decompress(strings, shape=(None, 3)))
    output = graph.get_concrete_function(tf.TensorSpec([None], tf.string)).structured_outputs
    assert output.shape.as_list() == [None, None, 3]
    strings = prior.compress(np.zeros((1, 4, 3)))
    for options in [{"shape": (5, 3)}, {"max_elements": 11}]:
        with pytest.raises(BAD_STREAM):
            prior.decompress(strings, **options)


@each_conditional
@pytest.mark.parametrize("largest_scale", [1, 32])
def test_conditional_size_is_within_one_percent_of_bits(kind, largest_scale):
    rng = np.random.default_rng(0)
    scale = np.exp(rng.uniform(np.log(0.11), np.log(largest_scale), (1, 32, 48, 192)))
    y, layer = getattr(rng, SAMPLERS[kind])(0, scale), kind()
    bits = 8 * len(layer.compress(y, scale).numpy()[0])
    assert bits == pytest.approx(float(layer(y, scale)[1][0]), rel=0.01)


@pytest.mark.parametrize("spread", [0.3, 5, 300])
def test_bottleneck_size_is_within_one_percent_of_bits(spread):
    layer = te.layers.EntropyBottleneck(init_scale=spread, seed=0)
    y = np.random.default_rng(0).logistic(0, spread, (1, 32, 48, 64))
    assert 8 * len(layer.compress(y).numpy()[0]) == pytest.approx(float(layer(y)[1][0]), rel=0.01)


def test_tables_follow_the_weights_even_in_a_traced_graph():
    layer = te.layers.EntropyBottleneck(seed=0)
    y = np.random.default_rng(0).logistic(0, 1, (1, 4000, 2)).astype(np.float32)
    compress = tf.function(layer.compress)
    before = compress(y)
    layer.matrices[0].assign_add(2 * np.ones((2, 3, 1)))
    after = compress(y)
    assert len(after.numpy()[0]) < 0.8 * len(before.numpy()[0])
    assert_identical(layer.decompress(after), layer(y)[0])
    with pytest.raises(BAD_STREAM):
        layer.decompress(before)
    layer.median.assign([0, 1e-6])
    with pytest.raises(BAD_STREAM):
        layer.decompress(after)


def test_a_bottleneck_string_decodes_with_its_tables_alone():
    prior, y = bottleneck(3), latents((2, 9, 3))[0]
    tables = te.Tables(prior.tables().data.numpy())
    for bare in False, True:
        strings = prior.compress(y, bare=bare)
        symbols = te.decode(strings, tables, indexes=[0, 1, 2], shape=(9, 3), bare=bare)
        np.testing.assert_array_equal(np.float32(symbols) + prior.median.numpy(), prior(y)[0])


@pytest.mark.parametrize("build_first", [True, False])
def test_a_checkpoint_holds_the_whole_prior(build_first, tmp_path):
    trained, restored, y = bottleneck(3), te.layers.EntropyBottleneck(), latents((2, 9, 3))[0]
    path = tf.train.Checkpoint(prior=trained).save(tmp_path / "checkpoint")
    if build_first:
        restored.build(y.shape)
    tf.train.Checkpoint(prior=restored).restore(path)
    assert_identical(restored(y)[1], trained(y)[1])
    assert_identical(restored.decompress(trained.compress(y)), trained(y)[0])


def test_a_float64_layer_takes_python_numbers_whole():
    layer, y = te.layers.GaussianConditional(dtype="float64"), [[2**24 + 1.3, 0]]
    for y_hat in (layer(y, 1, 0.1)[0], layer.decompress(layer.compress(y, 1, 0.1), 1, 0.1)):
        assert y_hat.numpy().tolist() == [[2**24 + 1 + 0.1, 0.1]]


def test_other_scales_or_another_model_are_errors():
    y, scale, _ = latents((1, 200))
    layer = te.layers.GaussianConditional()
    strings = layer.compress(y, scale)
    for other, scales in [
        (layer, 2 * scale),
        (te.layers.LaplaceConditional(), scale),
        (te.layers.GaussianConditional((0.12, 256)), scale),
    ]:
        with pytest.raises(BAD_STREAM):
            other.decompress(strings, scales)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("name", ["y", "scale", "loc"])
def test_a_value_that_is_not_finite_is_named(name, bad):
    arguments = dict(zip(["y", "scale", "loc"], latents((2, 9)), strict=True))
    arguments[name][1, 6] = bad
    with pytest.raises(BAD_ARGUMENT, match=rf"{name}\[1, 6\] is"):
        te.layers.GaussianConditional().compress(**arguments)


def test_bad_arguments_are_named():
    conditional, prior, broken = te.layers.GaussianConditional(), bottleneck(3), bottleneck(3)
    broken.median.assign([0, np.nan, 0])
    strings = conditional.compress(np.zeros((1, 4)), 1)
    for call, cause in [
        (lambda: conditional.compress([2e9], 1, -2e9), "must fit int32"),
        (lambda: conditional.compress(1, 1), "batch"),
        (lambda: conditional.compress(["1"], 1), "y must hold real numbers"),
        (lambda: conditional.compress(np.zeros((1, 4)), np.ones(3)), "do not broadcast"),
        (lambda: conditional.decompress(strings, 1, np.zeros((2, 4))), "loc"),
        (lambda: conditional.decompress(strings, 1, np.nan), "loc is NaN"),
        (lambda: conditional.decompress(strings, np.ones(3)), "scale"),
        (lambda: prior.compress(np.zeros((1, 4))), "3 channels"),
        (lambda: prior.compress([[0, 0, np.inf]]), r"y\[0, 2\] is inf"),
        (lambda: broken.compress(np.zeros((1, 3))), "channel 1 is NaN"),
        (lambda: te.layers.EntropyBottleneck().decompress(strings), "no weights"),
    ]:
        with pytest.raises(BAD_ARGUMENT, match=cause):
            call()


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        (ops.tf_entropy_scale_indexes, [[1.0]], [0, 1]),
        (ops.tf_entropy_scale_indexes, [[1.0]], [1, np.inf]),
        (ops.tf_entropy_scale_indexes, [[1.0]], [np.nan, 1]),
        (ops.tf_entropy_round_latents, [[1.0], [1.0, 2.0]], []),
        (ops.tf_entropy_round_latents, [1.0, [[1.0]]], []),
        (ops.tf_entropy_round_latents, [[1.0], np.zeros(0, "f")], []),
        (ops.tf_entropy_restore_latents, [[1, 2, 3], [1.0, 2.0]], []),
        (ops.tf_entropy_restore_latents, [1, np.zeros(0, "f")], []),
        (ops.tf_entropy_factorized_prior_tables, [[1.0, 1.0]], [[]]),
        (ops.tf_entropy_factorized_prior_tables, [[[1.0, 1.0]]], [[3]]),
        (ops.tf_entropy_factorized_prior_tables, [[[1.0]]], [[0]]),
        (ops.tf_entropy_factorized_prior_tables, [[[1.0]]], [[-1]]),
        (ops.tf_entropy_factorized_prior_tables, [[[1.0]]], [[2**40]]),
        (ops.tf_entropy_factorized_prior_tables, [[[1.0]]], [[1] * 99]),
        (ops.tf_entropy_factorized_prior_tables, [np.zeros((0, 2))], [[]]),
        (ops.tf_entropy_factorized_prior_tables, [np.zeros((40000, 2))], [[]]),
    ],
)
def test_raw_ops_refuse_nonsense(op, inputs, attrs):
    def call(*tensors):
        return op(*tensors, *attrs)

    for function in (call, traced(call, *inputs)):
        with pytest.raises(BAD_ARGUMENT):
            function(*map(tf.convert_to_tensor, inputs))


def stream_digest():
    y, scale, loc = exact_inputs()
    strings = [kind().compress(y, scale, loc) for kind in SAMPLERS]
    strings.append(te.layers.GaussianConditional((1e-3, 1e6)).compress(y, scale))
    strings.append(keras.saving.load_model(GOLDEN / "model.keras").get_layer("prior").compress(y))
    return hashlib.sha256(b"".join(np.concatenate(strings))).hexdigest()[:16]


def test_strings_of_the_first_release_decode():
    y, scale, loc = (array[:2, :70] for array in exact_inputs())
    recorded = json.loads((GOLDEN / "strings.json").read_text())
    cases = [(kind(), (scale, loc)) for kind in SAMPLERS]
    cases.append((keras.saving.load_model(GOLDEN / "model.keras").get_layer("prior"), ()))
    for layer, parameters in cases:
        strings = list(map(bytes.fromhex, recorded[type(layer).__name__]))
        assert te.stream_info(strings).version.numpy().tolist() == [1, 1]
        assert_identical(layer.decompress(strings, *parameters), layer(y, *parameters)[0])
        with pytest.raises(BAD_ARGUMENT + BAD_STREAM):
            layer.decompress(strings, *parameters, where=[True, False, True])


def small_model():
    """`GOLDEN` holds this model and its export, as the first release wrote them."""
    inputs = keras.Input((None, 3))
    y = te.layers.GDN(inverse=True)(inputs)
    z_hat, z_bits = bottleneck(3, name="prior", filters=(3, 2))(y)
    y_hat, y_bits = te.layers.LogisticConditional((0.2, 9), seed=3)(y, te.lower_bound(z_hat, 1.5))
    return keras.Model(inputs, [y_hat, y_bits + z_bits])


def export(model, path):
    prior, conditional = model.get_layer("prior"), te.layers.GaussianConditional()
    floats, strings = tf.TensorSpec([None, None, 3]), tf.TensorSpec([None], tf.string)
    archive = keras.export.ExportArchive()
    archive.track(prior)
    archive.add_endpoint(
        "compress",
        lambda y, scale: (prior.compress(y), conditional.compress(y, scale)),
        [floats] * 2,
    )
    archive.add_endpoint(
        "decompress",
        lambda a, b, scale: (prior.decompress(a), conditional.decompress(b, scale)),
        [strings, strings, floats],
    )
    archive.write_out(str(path))


def use_saved(folder):
    y, scale, _ = exact_inputs()
    exported = tf.saved_model.load(str(folder / "saved_model"))
    strings = exported.compress(y, scale)
    decoded = exported.decompress(*strings, scale)
    bits = keras.saving.load_model(folder / "model.keras")(y[:, :2] / 8)[1]
    return np.array(strings), np.array(decoded), bits.numpy()


def use_all_saved(folders):
    return stream_digest(), [use_saved(folder) for folder in folders]


def test_streams_and_saved_files_hold_in_another_process(tmp_path):
    model = small_model()
    model.set_weights(keras.saving.load_model(GOLDEN / "model.keras").get_weights())
    model.save(tmp_path / "model.keras")
    export(model, tmp_path / "saved_model")
    digest, results = in_fresh_process(
        use_all_saved, [tmp_path, GOLDEN], TF_ENTROPY_ISA="portable", TF_NUM_INTRAOP_THREADS="3"
    )
    assert digest == stream_digest() == "1d291cecb2e21dde"
    y, scale, _ = exact_inputs()
    prior, conditional = model.get_layer("prior"), te.layers.GaussianConditional()
    # The old export picks tables without a guard, so only the new one writes the layer's bytes.
    np.testing.assert_array_equal(results[0][0][1], conditional.compress(y, scale))
    for strings, decoded, bits in results:
        np.testing.assert_array_equal(strings[0], prior.compress(y))
        np.testing.assert_array_equal(conditional.decompress(strings[1], scale), np.rint(y))
        np.testing.assert_array_equal(decoded, [prior(y)[0], np.rint(y)])
        np.testing.assert_allclose(bits, model(y[:, :2] / 8)[1], rtol=1e-5)
