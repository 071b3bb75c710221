"""`step`, `where` and `bare` in `compress` and `decompress`."""

import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT, BAD_STREAM, assert_identical, traced
from numpy.testing import assert_array_equal
from priors import PRIORS, Bottleneck, Mixture, StudentT, each_of, each_prior, each_scaled_prior
from sample_latents import MASK, SHAPE, STEP

import tf_entropy as te

each_bare_prior = each_of([prior for prior in PRIORS if not isinstance(prior, Mixture)])


def options_for(prior, step=STEP, where=MASK):
    return {"where": where} if prior is Bottleneck else {"step": step, "where": where}


def round_trip(layer, y, *parameters, **options):
    return layer.decompress(layer.compress(y, *parameters, **options), *parameters, **options)


@each_prior
@pytest.mark.parametrize("dtype", ["float32", "float64", "mixed_bfloat16"])
def test_decompress_gives_the_y_hat_of_a_call(prior, dtype):
    rng, shape = np.random.default_rng(0), (2, 301, 3)
    inputs, layer = prior.sample(shape), prior.kind(dtype=dtype)
    for step, where in [
        (0.3, None),
        (1.0, rng.random(shape) < 0.5),
        (STEP, rng.random((301, 1)) < 0.1),
        (np.float32(rng.uniform(0.01, 9, shape)), [True, False, True]),
        (np.float32([[[0.1]], [[7]]]), np.array([[[False]], [[True]]])),
        (2, False),
    ]:
        options = options_for(prior, step, where)
        assert_identical(round_trip(layer, *inputs, **options), layer(*inputs, **options)[0])


@each_prior
def test_what_lies_outside_where_does_not_matter(prior):
    inputs, layer = prior.sample(SHAPE), prior.kind()
    strings = layer.compress(*inputs, **options_for(prior))
    y_hat = layer.decompress(strings, *inputs[1:], **options_for(prior))
    for junk in np.nan, -np.inf, 3e38:
        for each in inputs:
            each[:, ~MASK] = junk
        options = options_for(prior, np.where(MASK, STEP, np.float32(junk)))
        assert_array_equal(layer.compress(*inputs, **options), strings)
        assert_identical(layer.decompress(strings, *inputs[1:], **options), y_hat)


@each_prior
def test_unknown_shapes_and_empty_batches(prior):
    inputs, layer = prior.sample(SHAPE), prior.kind()
    y_hat = layer(*inputs, **options_for(prior))[0]

    def run(step, where, *inputs):
        return round_trip(layer, *inputs, **options_for(prior, step, where))

    graph = traced(run, STEP, MASK, *inputs)
    assert_identical(graph(STEP, MASK, *inputs), y_hat)
    assert graph(STEP, MASK, *(each[:0] for each in inputs)).shape == (0, *SHAPE[1:])
    with pytest.raises(BAD_ARGUMENT):
        graph(STEP, MASK.T, *inputs)


@each_prior
def test_size_is_close_to_bits(prior):
    shape, layer = (1, 32, 48, 192), prior.kind()
    inputs = prior.sample(shape)
    checkerboard = np.indices((32, 48, 1)).sum(0) % 2 == 0
    for step, where in (1.0, None), (0.2, None), (3.0, None), (1.0, checkerboard):
        options = options_for(prior, step, where)
        size = 8 * len(layer.compress(*inputs, **options).numpy()[0])
        tolerance = 0.025 if prior.kind is StudentT else 0.01
        assert size == pytest.approx(float(layer(*inputs, **options)[1][0]), rel=tolerance)


@each_prior
def test_another_mask_or_step_is_an_error(prior):
    inputs, layer = prior.sample((1, 40, 4, 3)), prior.kind()
    strings = layer.compress(*inputs, **options_for(prior))
    others = [options_for(prior, where=None), options_for(prior, where=~MASK)]
    for options in others + [options_for(prior, 2 * STEP)] * (prior is not Bottleneck):
        with pytest.raises(BAD_STREAM):
            layer.decompress(strings, *inputs[1:], **options)


@each_scaled_prior
def test_bad_options_are_named(prior):
    inputs, layer = prior.sample(SHAPE), prior.kind()
    strings = layer.compress(*inputs)
    for options, cause in [
        ({"step": 0}, "step is 0"),
        ({"step": [1, -1, 1]}, r"step\[1\] is -1"),
        ({"step": [1, 1, np.inf]}, r"step\[2\] is inf"),
        ({"step": [1, 1]}, "step"),
        ({"where": np.int32(MASK)}, "where must hold bools"),
        ({"where": MASK.T}, "where"),
    ]:
        with pytest.raises(BAD_ARGUMENT, match=cause):
            layer.compress(*inputs, **options)
        with pytest.raises(BAD_ARGUMENT + BAD_STREAM, match=cause):
            layer.decompress(strings, *inputs[1:], **options)
    with pytest.raises(BAD_ARGUMENT, match="int32"):
        layer.compress(*inputs, step=1e-20)


@each_bare_prior
def test_bare_strings_cost_about_their_bits(prior):
    inputs, layer = prior.sample((200, 25, 2)), prior.kind()
    for options in {}, options_for(prior, 0.5, [True, False]):
        y_hat, bits = layer(*inputs, **options)
        strings = layer.compress(*inputs, bare=True, **options)
        assert np.mean(tf.strings.length(strings)) < 1.01 * np.mean(bits) / 8 + 1
        decoded = layer.decompress(strings, *inputs[1:], shape=(25, 2), bare=True, **options)
        assert_identical(decoded, y_hat)


def test_random_bare_strings_are_samples_of_the_prior():
    strings = [np.random.default_rng(i).bytes(400) for i in range(20)]
    samples = te.layers.GaussianConditional().decompress(strings, 9, 100, shape=[300], bare=True)
    assert abs(np.mean(samples) - 100) < 1 and 8 < np.median(np.abs(samples - 100)) / 0.6745 < 10


def test_a_bare_bottleneck_needs_the_shape():
    layer = te.layers.EntropyBottleneck()
    strings = layer.compress(Bottleneck.sample(SHAPE)[0], bare=True)
    with pytest.raises(BAD_ARGUMENT, match="shape"):
        layer.decompress(strings, bare=True)
    with pytest.raises(tf.errors.DataLossError, match="written with bare=True"):
        layer.decompress(strings)
