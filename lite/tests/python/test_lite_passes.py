"""The entropy models: their passes, their mixtures, and what they do when parameters drift."""

import contextlib
import pickle

import numpy as np
import pytest
from reference_notation import crc32c

import tf_entropy_lite as tel

rng = np.random.default_rng(0)
SHAPE = (6, 30, 50)
SCALE = np.exp(rng.uniform(-2, 3, SHAPE)).astype(np.float32)
LOC = rng.normal(0, 3, SHAPE).astype(np.float32)
Y = rng.normal(LOC, SCALE).astype(np.float32)
ROUNDED = np.rint(Y - LOC) + LOC
COMPONENTS = SCALE[..., None] * np.float32([1, 3]), LOC[..., None], np.float32([3, 1])
MEDIAN = np.float32([0.5, -2, 0, 0.1, 7, 1]).reshape(6, 1, 1)

GAUSSIAN, MIXTURE = tel.Conditional("gaussian"), tel.Mixture("logistic")
BOTTLENECK = tel.Bottleneck(tel.Tables.laplace(np.arange(1, 7)), MEDIAN)


def assert_same(made, expected):
    np.testing.assert_array_equal(made, expected, strict=True)


def one_pass(model, *arguments, **options):
    return model.put(tel.StepEncoder(), *arguments, **options)[1].finish()


def test_models_and_symbols_mix_in_one_stream():
    cases = [
        (BOTTLENECK, (), np.rint(Y - MEDIAN) + MEDIAN),
        (MIXTURE, COMPONENTS, np.rint(Y)),
        (GAUSSIAN, (SCALE, LOC), ROUNDED),
    ]
    encoder = tel.StepEncoder().put([2, 0], np.ones((2, 3)))
    for model, parameters, expected in cases:
        y_hat, encoder = model.put(encoder, Y, *parameters)
        assert_same(y_hat, expected)
    symbols, decoder = tel.StepDecoder(encoder.finish()).get(np.ones((2, 3)))
    assert symbols.tolist() == [2, 0] and decoder.remaining() == 3 * Y.size
    for model, parameters, expected in cases:
        model = pickle.loads(pickle.dumps(model))
        y_hat, decoder = model.get(decoder, *parameters, shape=(None, 30, 50))
        assert_same(y_hat, expected)
        assert_same(model.decompress(model.compress(Y, *parameters), *parameters), expected)
    decoder.finish()


def test_many_passes_cost_what_one_does():
    encoder = tel.StepEncoder()
    for place in np.ndindex(SHAPE[:2]):
        _, encoder = GAUSSIAN.put(encoder, Y[place], SCALE[place], LOC[place])
    data = encoder.finish()
    assert data == one_pass(GAUSSIAN, Y, SCALE, LOC)
    assert len(data) <= 1.005 * len(GAUSSIAN.compress(Y, SCALE, LOC)) + 48
    y_hat, decoder = GAUSSIAN.get(tel.StepDecoder(data), SCALE[0, 0, 0], LOC[0, 0, 0])
    assert y_hat.shape == () and y_hat == ROUNDED[0, 0, 0] and decoder.remaining() == Y.size - 1


@pytest.mark.parametrize("threads", [1, 3])
def test_threads_change_no_byte_and_no_value_of_a_pass(threads):
    y, scale, loc, rounded = (np.tile(each, (200, 1, 1)) for each in (Y, SCALE, LOC, ROUNDED))
    data = GAUSSIAN.put(tel.StepEncoder(threads=threads), y, scale, loc)[1].finish()
    assert data == one_pass(GAUSSIAN, y, scale, loc)
    assert_same(GAUSSIAN.get(tel.StepDecoder(data, threads=threads), scale, loc)[0], rounded)


def test_where_gives_the_shape_of_a_pass():
    data = one_pass(GAUSSIAN, Y, 3, where=Y > 0)
    y_hat, _ = GAUSSIAN.get(tel.StepDecoder(data), 3, where=Y > 0)
    assert_same(y_hat, np.where(Y > 0, np.rint(Y), 0))


@pytest.mark.parametrize("in_passes", [False, True])
def test_drift_decodes_and_a_mistake_is_an_error(in_passes):
    data = one_pass(GAUSSIAN, Y, SCALE, LOC) if in_passes else GAUSSIAN.compress(Y, SCALE, LOC)

    def decode(*parameters):
        if in_passes:
            return GAUSSIAN.get(tel.StepDecoder(data), *parameters)[0]
        return GAUSSIAN.decompress(data, *parameters)

    for factor in (1 - 1e-5, 1 + 1e-5):
        loc = LOC + np.float32(0.009)
        assert_same(decode(SCALE * np.float32(factor), loc), np.rint(Y - LOC) + loc)
    with pytest.raises(tel.DataLossError, match="scale has drifted"):
        decode(SCALE * 1.01, LOC)
    for wrong in (None, LOC[::-1]):
        with pytest.raises(tel.DataLossError, match="loc or step"):
            decode(SCALE, wrong)


def test_damage_to_passes_is_an_error_even_under_a_right_checksum():
    y, scale, loc = (each[0, :2] for each in (Y, SCALE, LOC))
    _, encoder = GAUSSIAN.put(tel.StepEncoder(), y, scale, loc)
    data = MIXTURE.put(encoder, y, 4, 0, 1)[1].finish()
    harmless = 0
    for place, bit in np.ndindex(len(data) - 5, 8):
        forged = bytearray(data[:-5])
        forged[place] ^= 1 << bit
        with pytest.raises(tel.DataLossError):
            tel.StepDecoder(forged + data[-5:])
        with contextlib.suppress(ValueError):
            decoder = tel.StepDecoder(forged + crc32c(forged).to_bytes(4, "little") + data[-1:])
            first, decoder = GAUSSIAN.get(decoder, scale, loc)
            second, decoder = MIXTURE.get(decoder, 4, 0, 1, shape=y.shape)
            decoder.finish()
            assert_same(first, ROUNDED[0, :2])
            assert_same(second, np.rint(y))
            harmless += 1
    assert harmless < 40  # The sketch's margin, and the slack at the end of a code.


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_mixture_takes_any_layout_and_checks_its_step(dtype):
    model, where = tel.Mixture("gaussian", dtype=dtype), Y.T > -1
    scale, loc = (np.moveaxis(each.T, 0, -1) for each in COMPONENTS[:2])
    step = np.where(where.any((0, 2))[:, None], dtype(0.3), np.nan)
    data = model.compress(Y.T, scale, loc, 1, step=step, where=where)
    expected = np.where(where, np.rint(Y.T / step) * step, 0)
    assert_same(model.decompress(data, scale, loc, 1, step=step, where=where), expected)
    with pytest.raises(tel.DataLossError, match=r"^data does not decode"):
        model.decompress(data, 2 * scale, 2 * loc, 1, step=2 * step, where=where)


def test_the_ends_of_a_value_range_take_the_tails():
    pixels, loc = np.tile(np.uint8([0, 255]), 2000), np.tile([[-50], [300]], (2000, 1))
    model = tel.Mixture("logistic", value_range=(0, 255))
    data = model.compress(pixels, 2, loc, 1)
    assert len(data) < 40 and len(MIXTURE.compress(pixels, 2, loc, 1)) > 4000
    assert_same(model.decompress(data, 2, loc, 1), pixels.astype(np.float32))
    with pytest.raises(ValueError, match=r"y\[1\] is 256; it must lie in value_range"):
        model.compress([0, 256], 2, 0, 1)


def test_a_pass_that_fails_leaves_the_coder_and_one_that_works_uses_it_up():
    encoder = tel.StepEncoder()
    with pytest.raises(ValueError, match=r"scale\[1\] is NaN"):
        GAUSSIAN.put(encoder, [1, 2], [1, np.nan])
    decoder = tel.StepDecoder(GAUSSIAN.put(encoder, [1, 2], 1)[1].finish())
    with pytest.raises(ValueError, match="already used"):
        GAUSSIAN.put(encoder, [1, 2], 1)
    with pytest.raises(ValueError, match="2 values left"):
        GAUSSIAN.get(decoder, 1, shape=[3])
    assert GAUSSIAN.get(decoder, 1, shape=[2])[0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: tel.Mixture("laplace"), ValueError, "distribution"),
        (lambda: tel.Mixture("logistic", (2, 1)), ValueError, "scale_range"),
        (lambda: tel.Mixture("logistic", value_range=(1, 1)), ValueError, "value_range"),
        (lambda: tel.Mixture("logistic", value_range=3), ValueError, "value_range"),
        (lambda: tel.Bottleneck(b"", [0]), TypeError, "tables"),
        (lambda: MIXTURE.compress(1, 1, 0, [1, -1]), ValueError, r"weights\[1\]"),
        (
            lambda: MIXTURE.decompress(MIXTURE.compress(Y, 1, 0, 1), 1, 0, 1, max_elements=5),
            ValueError,
            "max_elements",
        ),
        (lambda: BOTTLENECK.compress(Y.T), ValueError, "broadcast"),
        (lambda: GAUSSIAN.put(Y, SCALE, LOC), TypeError, "encoder must be a tel.StepEncoder"),
        (lambda: GAUSSIAN.get(tel.StepEncoder(), 1), TypeError, "decoder must be"),
        (
            lambda: GAUSSIAN.get(tel.StepDecoder(one_pass(GAUSSIAN, Y, 1)), 1, shape=[None]),
            ValueError,
            "shape",
        ),
        (
            lambda: MIXTURE.get(tel.StepDecoder(one_pass(GAUSSIAN, Y, 1)), 1, 0, 1),
            ValueError,
            "0 values left",
        ),
    ],
)
def test_errors_name_the_argument(call, error, words):
    with pytest.raises(error, match=words):
        call()
