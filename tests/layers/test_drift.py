"""What a decoder of strings or passes gets if its parameters differ from the encoder's."""

import numpy as np
import pytest
import tensorflow as tf
from harness import DATA
from priors import PRIORS, each_of
from sample_latents import exact_inputs

import tf_entropy as te

each_single, each_mixture = each_of(PRIORS[:4]), each_of(PRIORS[4:6])
SHAPE = (2, 20_000)


@pytest.fixture(params=["compress", "put"])
def coded(request):
    """Codes the values, and returns their decoder: a function of the parameters."""

    def code(layer, y, *parameters, **options):
        if request.param == "compress":
            strings = layer.compress(y, *parameters, **options)
            return lambda *given, **more: layer.decompress(strings, *given, **more)
        strings = layer.put(te.StepEncoder([len(y)]), y, *parameters, **options)[1].finish()
        return lambda *given, **more: layer.get(te.StepDecoder(strings), *given, **more)[0]

    return code


def signs(seed=0):
    return np.random.default_rng(seed).choice([-1, 1], SHAPE)


def edge_scales():
    """Scales at which the nearest table changes, found with bare strings, which have no guard."""
    layer = te.layers.GaussianConditional()
    y = np.tile(np.float32(np.arange(-40, 40) % 7 - 3), (24, 1))
    low = np.geomspace(0.5, 20, 24, dtype=np.float32)[:, None]
    high, at_low = low * 1.3, layer.compress(y, low, bare=True).numpy()
    assert all(layer.compress(y, high, bare=True).numpy() != at_low)
    for _ in range(24):
        middle = (low + high) / 2
        same = (layer.compress(y, middle, bare=True).numpy() == at_low)[:, None]
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    return high[:, 0]


@each_single
@pytest.mark.parametrize("step", [1.0, 0.25])
def test_scales_may_drift_by_1e_5_however_many_lie_at_an_edge(prior, coded, step):
    layer, (y, scale, loc) = prior.kind(), prior.sample(SHAPE, largest_scale=300)
    scale[1] = np.resize(edge_scales(), SHAPE[1]) * step
    expected = layer(y, scale, loc, step=step)[0]
    decode = coded(layer, y, scale, loc, step=step)
    for drift in 1e-5, -1e-5, 1e-5 * signs(), 1e-7 * signs(1):
        drifted = np.float32(scale * (1 + np.float64(drift)))
        np.testing.assert_array_equal(decode(drifted, loc, step=step), expected)


def test_a_network_may_sum_in_another_order_or_in_float64(coded):
    rng, layer = np.random.default_rng(0), te.layers.GaussianConditional()
    z, weights = np.float32(rng.normal(size=(2, 3000, 96))), np.float32(rng.normal(size=(96, 128)))

    def network(z, weights):
        log_scale, loc = np.split(z @ weights / 8, 2, -1)
        return np.float32(np.exp(log_scale)), np.float32(loc)

    scale, loc = network(z, weights)
    y = np.float32(rng.normal(loc, scale))
    decode = coded(layer, y, scale, loc)
    for other in (
        network(z[..., ::-1].copy(), weights[::-1].copy()),
        network(np.float64(z), weights),
    ):
        assert np.mean(other[0] != scale) > 0.3
        np.testing.assert_array_equal(decode(*other), np.rint(y - loc) + other[1])


@each_single
def test_scales_further_off_give_the_integers_or_an_error_that_names_drift(prior, coded):
    layer, (y, scale, loc) = prior.kind(), prior.sample(SHAPE)
    decode, errors = coded(layer, y, scale, loc), 0
    for drift in np.geomspace(1e-5, 0.1, 20):
        try:
            y_hat = decode(np.float32(scale * (1 + drift * signs())), loc)
        except tf.errors.DataLossError as error:
            assert error.message.index("drift") < error.message.index("te.portable")
            assert "damaged" not in error.message.split("drift")[0]
            errors += 1
        else:
            np.testing.assert_array_equal(y_hat, np.rint(y - loc) + loc)
    assert 10 < errors < 20
    with pytest.raises(tf.errors.DataLossError, match=r"drift.*te\.portable"):
        decode(np.float16(scale), loc)


@each_single
def test_loc_and_step_may_move_y_hat_by_a_hundredth_of_a_step(prior, coded):
    layer, (y, scale, loc), step = prior.kind(), prior.sample(SHAPE), np.float32(0.5)
    symbols, decode = np.rint((y - loc) / step), coded(layer, y, scale, loc, step=step)
    for moved in 0.005, 0.005 * signs():
        other = np.float32(loc + moved)
        np.testing.assert_array_equal(decode(scale, other, step=step), symbols * step + other)
    factor = np.float32(1 + 0.01 / np.sqrt(np.mean(symbols**2, 1)).max())
    y_hat = decode(scale * factor, loc, step=step * factor)
    np.testing.assert_array_equal(y_hat, symbols * (step * factor) + loc)


@each_single
def test_a_wrong_loc_or_step_is_an_error_that_names_them(prior, coded):
    layer, (y, scale, loc) = prior.kind(), prior.sample(SHAPE)
    decode = coded(layer, y, scale, loc, step=0.5)
    for other in None, loc[:, ::-1], loc[::-1], loc + 0.25, np.float32(loc + 0.25 * signs()):
        with pytest.raises(tf.errors.DataLossError, match=r"loc.*step"):
            decode(scale, other, step=0.5)
    for other in scale, scale * 2:  # The second picks the encoder's tables.
        with pytest.raises(tf.errors.DataLossError, match="step"):
            decode(other, loc)
    with pytest.raises(tf.errors.DataLossError, match="loc"):
        coded(layer, y, scale)(scale, loc)


@each_mixture
def test_a_mixture_checks_its_step(prior, coded):
    layer, (y, scale, loc, weights) = prior.kind(), prior.sample((2, 50))
    decode = coded(layer, y, scale, loc, weights, step=0.5)
    for factor in 1, 2:  # The second gives the encoder's probabilities.
        with pytest.raises(tf.errors.DataLossError, match="step"):
            decode(scale * factor, loc * factor, weights)


def test_a_recorded_string_with_a_guard():
    layer, (y, scale, loc) = te.layers.GaussianConditional(), (x[:1] for x in exact_inputs())
    recorded = (DATA / "passes/guarded.bin").read_bytes()
    assert layer.compress(y, scale, loc) == [recorded]
    y_hat = layer.decompress([recorded], scale * np.float32(1 + 9e-6), loc)
    np.testing.assert_array_equal(y_hat, np.rint(y - loc) + loc)
