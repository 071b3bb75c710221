"""The sizes that finding structure and a base give, on seeded data. Every stream is decoded."""

import ml_dtypes
import numpy as np
import pytest

import tf_entropy_lite as tel

MILLION = 10**6


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def size_of(values, base=None, tolerance=None):
    data = tel.encode(values, base=base, tolerance=tolerance)
    decoded = tel.decode(data, base=base)
    assert (decoded.dtype, decoded.shape) == (values.dtype, values.shape)
    exact = ~np.isfinite(values) if tolerance else ...
    is_same = decoded[exact].tobytes() == values[exact].tobytes()
    assert is_same
    if tolerance:
        assert np.abs(np.float64(decoded[~exact]) - values[~exact]).max() <= tolerance
    return len(data)


def bits_of(values, **options):
    return 8 * size_of(values, **options) / values.size


def entropy(values):
    """Of the histogram, in bits a value."""
    shares = np.unique(values, return_counts=True)[1] / values.size
    return -(shares * np.log2(shares)).sum()


def smooth(rng, shape):
    """A few long waves, within -1 to 1."""
    places = np.stack(np.meshgrid(*(np.linspace(0, 1, n) for n in shape), indexing="ij"), -1)
    return np.sin(places @ rng.uniform(-12, 12, (len(shape), 6)) + rng.uniform(0, 6, 6)).mean(-1)


def photo(rng):
    """Channels that share their shading and their grain, and each have a little noise."""
    grey = 128 + 100 * smooth(rng, (256, 256)) + rng.normal(0, 3, (256, 256))
    return np.uint8(np.rint(grey[..., None] + [0, 9, -14] + rng.normal(0, 0.7, (256, 256, 3))))


LAYOUTS = {
    "channels last": lambda x: x,
    "channels first": lambda x: x.transpose(2, 0, 1).copy(),
    "batch": lambda x: x.reshape(2, 128, 256, 3),
    "batch, channels first": lambda x: x.reshape(2, 128, 256, 3).transpose(0, 3, 1, 2).copy(),
    "flat": np.ravel,
    "floats": lambda x: x / np.float32(255),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_photo_beats_differences_along_any_one_axis(rng, layout):
    pixels = photo(rng)
    best = min(entropy(np.diff(pixels, axis=axis, prepend=np.uint8(0))) for axis in range(3))
    assert bits_of(LAYOUTS[layout](pixels)) < best


def test_a_mask_of_a_few_rectangles(rng):
    mask = np.zeros((1000, 1000), bool)
    for top, left, height, width in rng.integers(20, 490, (5, 4)):
        mask[top : top + height, left : left + width] = True
    assert size_of(mask) <= 1000


def test_a_mask_of_labels(rng):
    labels = np.uint8(4 + 4 * smooth(rng, (512, 512)))
    assert bits_of(labels) < entropy(np.diff(labels))


def test_counting():
    assert size_of(np.arange(MILLION, dtype=np.int64)) <= 1000


@pytest.mark.parametrize("unit", [1, 60 * 10**9])
def test_timestamps_cost_what_their_gaps_do(rng, unit):
    gaps = rng.geometric(0.2, 200_000)
    assert bits_of(17 * 10**17 + unit * gaps.cumsum()) < 1.03 * entropy(gaps)


def test_differences_that_overflow(rng):
    steps = rng.integers(-3, 4, 100_000)
    assert bits_of(np.iinfo(np.int64).max + steps.cumsum()) < 1.03 * entropy(steps)


def test_columns_cost_what_each_does_alone(rng):
    rows = 30_000
    columns = [rng.integers(0, 4, rows), rng.poisson(900, rows), rng.normal(-5e4, 300, rows)]
    table = np.int32(np.stack(columns, 1))
    assert bits_of(table) < 1.03 * np.mean([entropy(column) for column in table.T])


@pytest.mark.parametrize("axis", [1, 3])
def test_channels_of_different_scales(rng, axis):
    scales = rng.permutation(np.geomspace(0.5, 200, 32))
    values = np.int16(np.rint(rng.normal(0, scales, (4, 48, 48, 32))))
    ideal = np.mean([entropy(values[..., channel]) for channel in range(32)])
    assert bits_of(np.moveaxis(values, 3, axis).copy()) < 1.03 * ideal


def test_a_scale_that_drifts(rng):
    scales = np.exp(3 + 2.5 * np.sin(np.arange(200_000) / 300))
    ideal = np.log2(scales * np.sqrt(2 * np.pi * np.e)).mean()
    assert bits_of(np.int16(np.rint(rng.normal(0, scales)))) < 1.05 * ideal


@pytest.mark.parametrize("shape", [(100_000,), (300, 300), (48, 48, 48)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("holes", [0, 60])
def test_a_smooth_field_within_a_tolerance(rng, shape, dtype, holes):
    field = smooth(rng, shape).astype(dtype)
    rounded = entropy(np.rint(field / 2e-3))
    field.flat[rng.choice(field.size, holes)] = np.resize([np.nan, np.inf, -np.inf], holes)
    assert bits_of(field, tolerance=1e-3) < (0.3 if holes else 0.2) * rounded


def test_embeddings_that_are_each_a_stream(rng):
    vectors = rng.normal(size=(50, 384))
    vectors = np.float32(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    assert sum(map(size_of, vectors)) <= 0.86 * vectors.nbytes


def weights(rng, dtype=ml_dtypes.bfloat16, count=MILLION):
    return rng.normal(0, 0.02, count).astype(dtype)


def test_weights_of_which_a_few_moved_by_one_step(rng):
    base = weights(rng)
    moves = rng.choice(np.int16([-1, 0, 1]), MILLION, p=[0.005, 0.99, 0.005])
    assert size_of((base.view(np.int16) + moves).view(base.dtype), base) <= 0.007 * base.nbytes


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float32])
def test_the_base_itself(rng, dtype):
    base = weights(rng, dtype)
    assert size_of(base, base) <= 0.0005 * base.nbytes


@pytest.mark.parametrize(
    "make",
    [
        weights,
        photo,
        lambda rng: weights(rng, np.float32, 100_000),
        lambda rng: weights(rng, np.float32, 384),
        lambda rng: rng.integers(0, 9, 10),
        lambda rng: rng.geometric(0.2, 50_000).cumsum(),
    ],
)
def test_a_base_that_does_not_help_costs_little(rng, make):
    values = make(rng)
    assert size_of(values, rng.permuted(values)) <= 1.001 * size_of(values) + 16
