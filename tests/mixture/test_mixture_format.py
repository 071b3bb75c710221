"""The mixture ops' bytes with either distribution, `step` and `where`."""

import numpy as np
import pytest
import stepwise_reference as reference
import tensorflow as tf
from harness import DATA, traced
from sample_latents import golden_mixture_latents, mixture_latents

from tf_entropy._base._loader import ops

SCALE_RANGE = (0.11, 256)


def arguments(scale, loc, weights, step=None, where=None, distribution="logistic"):
    return {
        "scale": scale,
        "loc": loc,
        "weights": weights,
        "step": [] if step is None else [step],
        "where": [] if where is None else [where],
        "min_scale": SCALE_RANGE[0],
        "max_scale": SCALE_RANGE[1],
        "distribution": distribution,
    }


def encode(y, *model, **options):
    return ops.tf_entropy_mixture_encode_v2(y, **arguments(*model, **options))


def decode(data, *model, **options):
    given = arguments(*model, **options)
    return ops.tf_entropy_mixture_decode_v2(data, **given, max_elements=2**30, shape=[])


@pytest.mark.parametrize("seed", range(8))
def test_bytes_follow_the_specification(seed):
    rng, shape = np.random.default_rng(seed), (1, 6, 50)
    dtype = np.float64 if seed % 4 == 1 else np.float32
    y, scale, loc, weights = mixture_latents(shape, 1 + seed, (1e-2, 4.0**seed), 3.0**seed, seed)
    y.flat[:2] = -(10**8), 10**8
    step = dtype(rng.uniform(0.2, 3, shape[seed % 4 :]))
    where = rng.random([shape, (6, 1), (50,)][seed % 3]) < 0.6
    kind = reference.GAUSSIAN if seed % 3 == 2 else reference.LOGISTIC
    name = "gaussian" if seed % 3 == 2 else "logistic"
    values = np.where(where, np.rint(y / step), 0)[0]
    in_steps = [x / np.float32(step)[..., None] for x in (scale, loc)]

    def written(*layout):
        kept = np.broadcast_to(where, shape)[0]
        options = {"kind": kind, "where": kept, "step": np.broadcast_to(step, shape)[0]}
        return reference.mixture_stream(values, *in_steps, weights, *layout, **options)

    for x in (y, scale, loc, weights):
        x[~np.broadcast_to(where, shape)] = np.nan
    model = scale, loc, weights, step, where
    assert encode(dtype(y), *model, distribution=name).numpy()[0] == written(512, 1)
    other_layout = written(290 - 9 * seed, 2 ** (seed % 6))
    np.testing.assert_array_equal(decode([other_layout], *model, distribution=name)[0], values)


def golden_options():
    y, *model = golden_mixture_latents()
    step, where = np.float32(1 + np.arange(100) % 7) / 3, np.arange(6000).reshape(60, 100) % 7 < 5
    return y, *model, step, where


def test_golden_stream():
    y, *model, step, where = golden_options()
    stored = [(DATA / f"mixture_options_v{version}.bin").read_bytes() for version in (1, 2)]
    assert traced(encode, y, *model, step, where)(y, *model, step, where).numpy()[0] == stored[-1]
    for each in stored:
        np.testing.assert_array_equal(
            decode([each], *model, step, where), np.rint(y / step) * where
        )


def test_the_defaults_change_no_byte():
    data = encode(*golden_mixture_latents(), np.float32(1), True, distribution="gaussian")
    assert data.numpy()[0] == (DATA / "mixture_v2.bin").read_bytes()


def test_other_options_are_errors():
    # With one mixture for all, only the check of the values' places can expose another mask.
    y, model = np.float32([np.arange(1024) % 3 + 1]), ([1.0], [2.0], [1.0])
    options = {"step": np.float32(1), "where": np.arange(1024) < 256}
    data = encode(y, *model, **options)
    for change, cause in [
        ({"step": np.float32(1.01)}, "does not decode with these parameters"),
        ({"where": np.roll(options["where"], 256)}, "does not decode with these parameters"),
        ({"where": None}, "does not decode with these parameters"),
        ({"where": False}, "does not decode with these parameters"),
        ({"distribution": "gaussian"}, "not written by GaussianMixtureConditional"),
    ]:
        with pytest.raises(tf.errors.DataLossError, match=cause):
            decode(data, *model, **options | change)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"step": np.float32([1, 0, 1])}, r"step\[1\] is 0"),
        ({"step": np.float32([np.nan, 1, np.inf]), "where": [False, True, True]}, r"\[2\] is inf"),
        ({"step": np.float32(1e-10)}, r"y\[0, 0\] is 1.*divided by step"),
        ({"step": np.float64(1)}, "step is float64, but y is float32"),
        ({"step": np.ones(2, np.float32)}, r"step \[2\]"),
        ({"where": np.ones((2, 3), bool)}, "cannot broadcast where"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        encode(tf.ones([1, 3]), 1.0, 0.0, 1.0, **options)
