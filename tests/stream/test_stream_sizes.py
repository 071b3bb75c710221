"""The sizes that streams promise, each over a seeded family of inputs. Every stream is decoded."""

import math

import numpy as np
import pytest
from reference_decoder import read_tables
from stream_families import (
    FLOATS,
    HALVES,
    INTEGERS,
    STREAM_TYPES,
    any_bits,
    assert_same_bits,
    small_numbers,
)

import tf_entropy as te

MILLION = 10**6
# Every short length, and both sides of a block and of the size from which fitting takes a sample.
LENGTHS = [*range(20), 31, 64, 127, 128, 256, 1024, 4095, 4097, 8192, 8193, 50_000]
NORMAL = np.random.default_rng(0).standard_normal(MILLION)


def size_of(values, indexes=None, **options):
    data = te.encode(values, indexes=indexes, **options)
    decoded = te.decode(data, indexes=indexes, dtype=values.dtype).numpy()
    if "tolerance" in options:
        errors = np.abs(decoded.astype(np.float64) - values.astype(np.float64))
        assert (errors <= options["tolerance"]).all()
    else:
        assert_same_bits(decoded, values)
    return sum(map(len, np.ravel(np.array(data.numpy(), object))))


def entropy(weights):
    """In bits a value."""
    shares = weights[weights > 0] / weights.sum()
    return -(shares * np.log2(shares)).sum()


def gaussian_masses(scale):
    """Of the integers from -reach to reach."""
    reach = math.ceil(7 * scale)
    edges = np.arange(-reach - 0.5, reach + 1) / (scale * math.sqrt(2))
    return np.diff([math.erf(edge) / 2 for edge in edges])


def gaussian_entropy(scale):
    if scale < 100:
        return entropy(gaussian_masses(scale))
    return math.log2(scale * math.sqrt(2 * math.pi * math.e))


def nearly_noise(rng, shape, dtype):
    """A model saves about what it costs."""
    return np.where(rng.random(shape) < 0.05, np.zeros((), dtype), any_bits(rng, shape, dtype))


@pytest.mark.parametrize("dtype", STREAM_TYPES)
def test_one_chunk_is_at_most_32_bytes_above_the_input(dtype):
    rng = np.random.default_rng(1)
    shapes = [(), (0, 10**6, 10**6, 10**3), (1, 1, 1, 1), (2, 129, 1, 130), (3, 0), (5, 7, 3)]
    for shape in shapes + [(length,) for length in LENGTHS]:
        for family in any_bits, nearly_noise, small_numbers:
            values = family(rng, shape, dtype)
            assert size_of(values) <= values.nbytes + 32, (shape, family)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.uint64])
def test_noise_stays_near_its_size_with_any_option(dtype):
    rng = np.random.default_rng(2)
    for shape in (2**19,), (3, 7, 11, 5003):
        values = any_bits(rng, shape, dtype)
        assert size_of(values, chunk_shape=shape) <= values.nbytes + 32
        assert size_of(values) <= 1.001 * values.nbytes + 32
    for length in LENGTHS[1:]:
        values = any_bits(rng, (3, length), dtype)
        assert size_of(values, batch_dims=1) <= values.nbytes + 3 * 32
        for tables in 2, 300, 32768:
            assert size_of(values, rng.integers(tables, size=length)) <= values.nbytes + 32


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_tolerance_that_saves_nothing_stays_near_the_input(dtype):
    for shape in (), (0,), (9,), (129, 1, 1, 129):
        values = NORMAL[: math.prod(shape)].reshape(shape).astype(dtype)
        assert size_of(values, tolerance=1e-300) <= values.nbytes + 32


def distinct_values(rng, count, dtype):
    """As far apart as the type allows."""
    bits = np.unique(any_bits(rng, (4 * count + 8,), f"u{np.dtype(dtype).itemsize}"))
    return rng.permutation(bits)[:count].view(dtype)


def dictionary_bound(counts):
    bits = 1.01 * entropy(counts) + 0.02
    return counts.sum() * bits / 8 + 8 * np.count_nonzero(counts)


def with_a_common_one(share):
    return lambda count: np.r_[share / (1 - share) * (count - 1), np.ones(count - 1)]


FREQUENCIES = {
    "even": np.ones,
    "zipf": lambda count: 1 / np.arange(1, count + 1),
    "steep": lambda count: np.arange(1, count + 1) ** -2.0,
    "30% missing": with_a_common_one(0.3),
    "90% missing": with_a_common_one(0.9),
    "99% missing": with_a_common_one(0.99),
    "99.9% missing": with_a_common_one(0.999),
}


@pytest.mark.parametrize("frequencies", FREQUENCIES)
@pytest.mark.parametrize("count", [2, 17, 300, 4096])
def test_few_distinct_values_however_far_apart(count, frequencies):
    rng = np.random.default_rng(count)
    weights = FREQUENCIES[frequencies](count)
    counts = rng.multinomial(MILLION, weights / weights.sum())
    in_order = np.repeat(np.arange(count), counts)
    shuffled = rng.permutation(in_order)
    for dtype, picks in [
        (np.uint16, shuffled),
        (np.int32, shuffled),
        (np.float32, in_order),
        (np.uint64, shuffled.reshape(100, 100, 100)),
    ]:
        assert size_of(distinct_values(rng, count, dtype)[picks]) <= dictionary_bound(counts), dtype


@pytest.mark.parametrize(("count", "rare"), [(20, 500), (4096, 3000), (4096, 5000), (4096, 8000)])
def test_rare_ids_however_many_a_sample_happens_to_see(count, rare):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        picks = np.zeros(MILLION, int)
        picks[rng.integers(MILLION, size=rare)] = rng.integers(count, size=rare)
        values = distinct_values(rng, count, np.uint64)[picks]
        assert size_of(values) <= dictionary_bound(np.bincount(picks)), seed


@pytest.mark.parametrize("copies", [32, 64, 256])
@pytest.mark.parametrize("arrange", [np.repeat, np.tile])
def test_ids_in_step_with_an_even_sample(arrange, copies):
    picks = np.r_[arrange(np.arange(4096), copies), np.zeros(2**20 - 4096 * copies, int)]
    hashed = distinct_values(np.random.default_rng(5), 4096, np.uint64)
    for ids in hashed, 5 * np.arange(4096, dtype=np.uint16):
        assert size_of(ids[picks]) <= dictionary_bound(np.bincount(picks))


@pytest.mark.parametrize(("length", "count"), [(MILLION, 60_000), (100_000, 12_000)])
def test_no_cliff_where_a_dictionary_is_full(length, count):
    rng = np.random.default_rng(4)
    ids = distinct_values(rng, 2 * count, np.uint64)
    fewer, more = (
        size_of(ids[rng.integers(each, size=length)]) for each in (count, count * 11 // 10)
    )
    assert more <= 1.2 * fewer <= 0.5 * 8 * length


@pytest.mark.parametrize("dtype", [np.bool_, *INTEGERS])
def test_a_mask_of_the_extreme_values(dtype):
    extremes = (0, 1) if dtype is np.bool_ else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for threshold in -9, 0, 1.5, 3.5:
        mask = (threshold < NORMAL).view(np.uint8)
        assert size_of(np.array(extremes, dtype)[mask]) <= dictionary_bound(np.bincount(mask))


@pytest.mark.parametrize("scale", [1, 30, 400])
def test_measurements_with_a_marker_for_missing(scale):
    values = np.rint(scale * NORMAL).astype(np.int32)
    values[np.random.default_rng(3).random(MILLION) < 0.3] = -(2**31)
    assert size_of(values) <= dictionary_bound(np.unique(values, return_counts=True)[1])


@pytest.mark.parametrize("scale", np.geomspace(0.3, 1e8, 24).round(2).tolist())
def test_gaussian_integers_shuffled_sorted_and_with_an_outlier(scale):
    rng = np.random.default_rng(int(100 * scale))
    dtype = rng.choice([each for each in INTEGERS if np.iinfo(each).max > 16 * scale])
    limits, reach = np.iinfo(dtype), math.ceil(6 * scale)
    centre = rng.integers(limits.min + reach, limits.max - reach, dtype=dtype)
    deviations = np.rint(scale * rng.standard_normal(MILLION)).astype(np.int64).astype(dtype)
    for values in deviations + dtype(0 if limits.min else reach), deviations + centre:
        clean = size_of(values)
        assert clean <= 1.01 * MILLION * gaussian_entropy(scale) / 8
    in_order = np.sort(values)
    assert size_of(in_order) <= 1.02 * clean
    assert size_of(in_order[::-1].reshape(1000, 1000).T) <= 1.02 * clean
    for place, outlier in (0, limits.max), (rng.integers(MILLION), limits.min):
        spoilt = values.copy()
        spoilt[place] = outlier
        assert size_of(spoilt) <= 1.02 * clean


@pytest.mark.parametrize("chunk_shape", [(1000, 1000), (None, 1), (128, 128), (3, 999), (8, 8)])
@pytest.mark.parametrize("scale", [0.3, 20, 1e6])
def test_chunks_share_the_model(scale, chunk_shape):
    values = np.rint(scale * NORMAL).astype(np.int32).reshape(1000, 1000)
    chunks = math.prod(math.ceil(1000 / (side or 1000)) for side in chunk_shape)
    bound = 1.02 * MILLION * gaussian_entropy(scale) / 8 + 40 * chunks
    assert size_of(values, chunk_shape=chunk_shape) <= bound


def test_each_item_of_a_batch_has_a_model_of_its_own():
    scales = np.array([0.3, 1e8, 50])
    values = np.rint(scales[:, None] * NORMAL).astype(np.int32)
    bound = 1.01 * MILLION * sum(map(gaussian_entropy, scales)) / 8
    assert size_of(values, batch_dims=1) <= bound


CHANNELS = {
    "narrow": lambda rng, x: np.rint(x * rng.uniform(0.1, 2, x.shape[1])).astype(np.int8),
    "any scale": lambda rng, x: np.rint(x * 10 ** rng.uniform(-1, 8, x.shape[1])).astype(np.int32),
    "far apart": lambda rng, x: np.rint(3 * x).astype(int) + any_bits(rng, x.shape[1:], int) // 2,
    "floats": lambda rng, x: (x * 10 ** rng.uniform(-9, 9, x.shape[1])).astype(HALVES[1]),
    "mostly dead": lambda rng, x: np.where(
        np.arange(x.shape[1]) % 16, 0, any_bits(rng, x.shape, np.int16)
    ),
}


@pytest.mark.parametrize("kind", CHANNELS)
@pytest.mark.parametrize("channels", [2, 40, 500])
def test_a_table_for_each_channel(channels, kind):
    rng = np.random.default_rng(channels)
    values = CHANNELS[kind](rng, np.r_[NORMAL, -NORMAL].reshape(-1, channels))
    planes, indexes = np.ascontiguousarray(values.T), rng.permutation(32768)[:channels]
    one_by_one = size_of(planes, batch_dims=1)
    assert size_of(values, indexes) <= 1.05 * one_by_one
    assert size_of(planes, indexes[:, None]) <= 1.05 * one_by_one


@pytest.mark.parametrize("dtype", STREAM_TYPES)
def test_a_high_index_costs_nothing(dtype):
    for indexes in 0, 255, 30000, 32767, np.arange(16) % 2 * 30000:
        assert size_of(np.zeros(16, dtype), indexes) <= 100
        assert size_of(np.zeros((1000, 16), dtype), indexes) <= 100


@pytest.mark.parametrize("distribution", ["gaussian", "laplace", "logistic"])
def test_the_early_refusal_of_wide_tables_never_counts_too_much(distribution):
    """It takes a table for half as wide as the narrower one at the quarter octaves around it."""
    scales = np.float32(2 ** np.random.default_rng(0).uniform(5, 17, 12))
    below = scales.view(np.int32) >> 21 << 21
    around = [scales, below.view(np.float32), (below + 2**21).view(np.float32)]
    tables = read_tables(getattr(te.Tables, distribution)(around).data.numpy())
    own, *rungs = np.reshape([len(counts) for *_, counts in tables], (3, -1))
    assert (own >= np.minimum(*rungs) // 2).all()


def halves(half, scale, lengths):
    for length in lengths:
        for real in NORMAL[:length], np.maximum(NORMAL[-length:], 0):
            yield (scale * real).astype(half)


@pytest.mark.parametrize("scale", [1e-6, 0.02, 1, 1000])
@pytest.mark.parametrize("half", HALVES)
def test_half_precision_held_as_float32(half, scale):
    for narrow in halves(half, scale, [8192, 8193, 100_000, MILLION]):
        assert size_of(narrow.astype(np.float32)) <= 1.02 * size_of(narrow), narrow.size


@pytest.mark.parametrize("scale", [1e-6, 0.02, 1, 1000])
@pytest.mark.parametrize("half", HALVES)
def test_few_halves_held_as_float32_pay_for_a_longer_model(half, scale):
    """These miss the 2% above, by the bytes that docs/reference/limits.md states."""
    for narrow in halves(half, scale, [10, 100, 1000]):
        assert size_of(narrow.astype(np.float32)) <= 1.02 * size_of(narrow) + 32, narrow.size


@pytest.mark.parametrize("dtype", [*HALVES, np.float32, np.float64])
def test_a_tolerance_costs_the_entropy_of_its_step(dtype):
    bound = 1.01 * MILLION * gaussian_entropy(1 / 0.02) / 8
    for values in NORMAL, np.sort(NORMAL), np.r_[NORMAL[1:], 6e4]:
        assert size_of(values.astype(dtype), tolerance=0.01) <= bound


@pytest.mark.parametrize(("scale", "tolerance"), [(1, 1e-4), (1, 0.5), (1e-20, 1e-22), (1e9, 3e7)])
def test_other_tolerances_and_scales(scale, tolerance):
    bound = 1.01 * MILLION * gaussian_entropy(scale / (2 * tolerance)) / 8
    for dtype in np.float32, np.float64:
        assert size_of((scale * NORMAL).astype(dtype), tolerance=tolerance) <= bound


@pytest.mark.parametrize("scales", [[0.11], [0.3], [2], [200], np.geomspace(0.11, 30, 50)])
def test_bare_items_of_50_values(scales):
    indexes = np.arange(50) % len(scales)
    values = np.rint(NORMAL[:100_000].reshape(-1, 50) * np.take(scales, indexes)).astype(np.int32)
    ideal_bits = 0
    for column, index in zip(values.T, indexes, strict=True):
        masses = gaussian_masses(scales[index])
        ideal_bits -= np.log2(masses[column + len(masses) // 2]).sum()
    model = {"tables": te.Tables.gaussian(scales), "indexes": indexes, "bare": True}
    data = te.encode(values, batch_dims=1, **model)
    assert_same_bits(te.decode(data, shape=[50], **model), values)
    assert sum(map(len, data.numpy())) <= 1.01 * ideal_bits / 8 + len(values)
