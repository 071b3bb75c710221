"""The entropy layers' `put` and `get`."""

import numpy as np
import pytest
import tensorflow as tf
from context_model import PIXELS, ContextModel
from harness import BAD_ARGUMENT, DATA, assert_identical, in_fresh_process, traced
from priors import PRIORS, Bottleneck, each_of, each_prior, each_scaled_prior
from sample_latents import MASK, SHAPE, STEP

import tf_entropy as te

GAUSSIAN, _, _, _, MIXTURE, *_ = PRIORS
each_coder = each_of([GAUSSIAN, MIXTURE])


def write(layer, y, *parameters, batch_rank=1, **options):
    y_hat, encoder = layer.put(te.StepEncoder(tf.shape(y)[:batch_rank]), y, *parameters, **options)
    return y_hat, encoder.finish()


def read(layer, strings, *parameters, **options):
    """It leaves `finish` out, so that `get` must find every mismatch."""
    return layer.get(te.StepDecoder(strings), *parameters, **options)[0]


@each_prior
@pytest.mark.parametrize("dtype", ["float32", "float64", "mixed_float16"])
def test_both_sides_give_what_a_call_does(prior, dtype):
    layer, (y, *parameters) = prior.kind(dtype=dtype), prior.sample(SHAPE)
    for options in {}, {"where": MASK} | ({} if prior is Bottleneck else {"step": STEP}):
        expected = layer(y, *parameters, **options)[0]
        y_hat, strings = write(layer, y, *parameters, **options)
        decoded = read(layer, strings, *parameters, shape=SHAPE[1:], **options)
        assert strings.shape == SHAPE[:1] and y_hat.dtype == expected.dtype
        np.testing.assert_array_equal(y_hat, expected)
        assert_identical(decoded, y_hat)


@each_scaled_prior
def test_a_graph_of_unknown_shapes_writes_the_same_bytes(prior):
    layer, inputs = prior.kind(), prior.sample(SHAPE)
    y_hat, strings = write(layer, *inputs)
    assert all(traced(lambda *x: write(layer, *x)[1], *inputs)(*inputs) == strings)
    inputs[0] = strings
    assert_identical(traced(lambda *x: read(layer, *x), *inputs)(*inputs), y_hat)


@each_coder
@pytest.mark.parametrize("batch_rank", [0, 1, 2, 3])
def test_any_batch_shape(prior, batch_rank):
    layer, (y, *parameters) = prior.kind(), prior.sample(SHAPE)
    y_hat, strings = write(layer, y, *parameters, batch_rank=batch_rank)
    assert strings.shape == SHAPE[:batch_rank]
    assert_identical(read(layer, strings, *parameters), y_hat)
    if batch_rank:  # Streams need not be grouped as they were written.
        assert_identical(read(layer, strings[1], *(each[1] for each in parameters)), y_hat[1])


@each_coder
@pytest.mark.parametrize("shape", [(0, 3), (2, 0)])
def test_empty_passes(prior, shape):
    layer, parameters = prior.kind(), prior.at_scale(1.0)
    y_hat, strings = write(layer, np.zeros(shape, np.float32), *parameters)
    assert y_hat.shape == read(layer, strings, *parameters, shape=shape[1:]).shape == shape


@each_coder
def test_passes_cost_no_bytes_and_may_be_cut_otherwise_when_read(prior):
    layer, inputs = prior.kind(), prior.sample((1, 3000))
    y_hat, whole = write(layer, *inputs)
    encoder, decoder, parts = te.StepEncoder([1]), te.StepDecoder(whole), []
    for columns in np.split(np.arange(3000), [*range(1, 40), 2000]):
        _, encoder = layer.put(encoder, *(each[:, columns] for each in inputs))
    assert encoder.finish() == whole
    assert len(whole.numpy()[0]) <= len(layer.compress(*inputs).numpy()[0]) + 24
    for columns in np.split(np.arange(3000), [7, 8, 2999]):
        assert decoder.remaining() == 3000 - columns[0]
        part, decoder = layer.get(decoder, *(each[:, columns] for each in inputs[1:]))
        parts.append(part)
    assert_identical(tf.concat(parts, 1), y_hat)


@each_coder
def test_any_int32(prior):
    layer, y = prior.kind(dtype="float64"), np.int32([[-(2**31), 2**31 - 1, 0, 70000]])
    strings = write(layer, y, *prior.at_scale(0.2))[1]
    np.testing.assert_array_equal(read(layer, strings, *prior.at_scale(0.2), shape=[4]), y)


def test_all_layers_and_symbols_mix_in_one_stream():
    encoder, passes = te.StepEncoder([2]), []
    for prior in PRIORS:
        layer, (y, *parameters) = prior.kind(), prior.sample(SHAPE)
        y_hat, encoder = layer.put(encoder.put([1, 0], [[1, 3]] * 2), y, *parameters)
        passes.append((layer, parameters, y_hat))
    decoder = te.StepDecoder(encoder.finish())
    for layer, parameters, y_hat in passes:
        with pytest.raises(tf.errors.InvalidArgumentError, match="holds"):
            decoder.finish()
        symbols, decoder = decoder.get([[1, 3]] * 2)
        decoded, decoder = layer.get(decoder, *parameters, shape=[4, None])
        assert list(symbols) == [1, 0]
        assert_identical(decoded, y_hat)
    decoder.finish()


@each_coder
def test_shape_is_needed_only_where_the_parameters_do_not_give_it(prior):
    layer, (y, *parameters) = prior.kind(), prior.sample(SHAPE)
    shared, by_channel = [each[:1] for each in parameters], [each[0, 0] for each in parameters]
    everywhere = np.ones((1, 4, 1), bool)
    for given, options in [
        (shared, {}),
        (by_channel, {"where": everywhere}),
        (by_channel, {"shape": [4, None]}),
        (prior.at_scale(2.0), {"shape": tf.constant([4, 3])}),
    ]:
        y_hat, strings = write(layer, y, *given)
        assert_identical(read(layer, strings, *given, **options), y_hat)
        graph = tf.function(lambda s: read(layer, s, *given, **options), autograph=False)  # noqa: B023
        assert graph.get_concrete_function(strings).output_shapes == SHAPE
    for given, shape in (by_channel, None), (prior.at_scale(2.0), None), (by_channel, [None, 3]):
        with pytest.raises(tf.errors.InvalidArgumentError, match="`shape`"):
            read(layer, strings, *given, shape=shape)


def test_a_bottleneck_does_not_take_its_channels_for_the_batch():
    layer = te.layers.EntropyBottleneck()
    with pytest.raises(ValueError, match="shape is missing"):
        read(layer, write(layer, np.zeros((3, 5, 3), np.float32))[1])


@each_coder
def test_a_pass_that_fails_changes_nothing(prior):
    layer, (y, *parameters) = prior.kind(), prior.sample(SHAPE)
    y_hat, strings = write(layer, y, *parameters)
    encoder, decoder, bad = te.StepEncoder([2]), te.StepDecoder(strings), y.copy()
    bad[1, 2, 0] = np.nan
    for call, problem in [
        (lambda: layer.put(encoder, bad, *parameters), r"y\[1, 2, 0\]"),
        (lambda: layer.put(encoder, y[0], *prior.at_scale(1.0)), "batch shape"),
        (lambda: layer.put(y, y, *parameters), "must be a te.StepEncoder"),
        (lambda: layer.get(strings, *parameters), "must be a te.StepDecoder"),
        (lambda: layer.get(decoder, *prior.at_scale(1.0), shape=[13]), "12 values left"),
        (lambda: layer.get(decoder, *parameters, shape=[3, 4]), "broadcast"),
    ]:
        with pytest.raises(BAD_ARGUMENT, match=problem):
            call()
    with pytest.raises(tf.errors.DataLossError):
        layer.get(decoder, parameters[0] * 2, *parameters[1:])
    assert all(layer.put(encoder, y, *parameters)[1].finish() == strings)
    assert_identical(layer.get(decoder, *parameters)[0], y_hat)
    with pytest.raises(tf.errors.InvalidArgumentError, match="already used"):
        layer.put(encoder, y, *parameters)


@each_coder
def test_every_damaged_byte_is_an_error(prior):
    layer, (y, *parameters) = prior.kind(), prior.sample((1, 12))
    data = write(layer, y, *parameters)[1].numpy()[0]
    for i in range(len(data)):
        for damaged in data[:i], data[:i] + bytes([data[i] ^ 4]) + data[i + 1 :]:
            with pytest.raises(tf.errors.DataLossError):
                read(layer, [damaged], *parameters)


@each_coder
def test_passes_under_a_tape_leave_other_gradients_alone(prior):
    layer, scale = prior.kind(), tf.Variable(2.0)

    @tf.function
    def loss():
        encoder, total = te.StepEncoder(), 0.0
        for _ in tf.range(3):
            y_hat, encoder = layer.put(encoder, 4.2, *prior.at_scale(scale))
            total += y_hat * scale
        return total

    with tf.GradientTape() as tape:
        total = loss()
    assert tape.gradient(total, scale) == 12


def use_saved_models(*paths):
    models = list(map(tf.saved_model.load, paths))
    strings = [model.compress(PIXELS) for model in models]
    for model, each in zip(models, strings, strict=True):
        np.testing.assert_array_equal(model.decompress(each), PIXELS)
    return [each.numpy()[0] for each in strings]


def test_portable_loops_in_saved_models_and_their_recorded_bytes(tmp_path):
    tf.saved_model.save(ContextModel(), tmp_path)
    paths = str(tmp_path), str(DATA / "passes/saved_model")
    strings = in_fresh_process(use_saved_models, *paths, TF_ENTROPY_ISA="portable")
    assert strings == [(DATA / "passes/context_model.bin").read_bytes()] * 2
