"""The library against docs/spec, on random inputs."""

import itertools
from fractions import Fraction

import ml_dtypes  # noqa: F401 (gives NumPy the names of its types)
import numpy as np
import pytest
import reference_decoder as reference
from planned_samples import PARTS, as_list, parts_of, samples

import tf_entropy as te

BARE_TABLES = te.Tables.from_pmf([[1, 0, 9, 9, 2], [50, 1, 1e-9, 1, 0]], [-3, 2**31 - 5])


@pytest.mark.parametrize("dtype", reference.TYPES)
def test_the_reference_decoder_reads_every_type(dtype):
    rng = np.random.default_rng(reference.TYPES.index(dtype))
    for case in range(6):
        with np.errstate(all="ignore"):
            scales = 10.0 ** rng.uniform(-2, 2 * reference.SIZES[dtype], 3)
            values = rng.normal(scales * (case % 2), scales, (rng.integers(1, 200), 3))
            values = (values if dtype in reference.FLOATS else np.int64(values)).astype(dtype)
        indexes = rng.integers(0, 9, 3) * (case % 3 == 0)
        tolerance = scales[0] / 50 if dtype in reference.FLOATS and case < 2 else None
        data = te.encode(values, indexes=indexes, chunk_shape=[90, 3], tolerance=tolerance)
        if tolerance:
            values = te.decode(data, indexes=indexes).numpy()
        expected = as_list(values)
        picks = np.tile(indexes, len(values)).tolist()
        assert reference.decode(data.numpy(), None, picks) == (dtype, list(values.shape), expected)


def assert_read_as_specified(data, base=None, indexes=None):
    values = te.decode(data, base=base, indexes=indexes).numpy()
    expected = values.dtype.name, list(values.shape), as_list(values)
    picks = None if indexes is None else as_list(np.broadcast_to(indexes, values.shape))
    assert reference.decode(data, base=as_list(base), indexes=picks) == expected
    return values


def test_the_reference_decoder_reads_every_plan_before_and_after_an_update():
    parts = set()
    for values, options in samples(np.random.RandomState(1)).values():
        data = te.encode(values, **options).numpy()
        given = {name: options.get(name) for name in ("base", "indexes")}
        error = np.float64(assert_read_as_specified(data, **given)) - np.float64(values)
        assert np.abs(error).max() <= options.get("tolerance", 0)
        first, extreme = (0,) * values.ndim, np.int8(-77).astype(values.dtype)
        updated = te.at(te.CompressedTensor(data, **given))[first].set(extreme).data.numpy()
        assert_read_as_specified(updated, **given)
        parts |= parts_of(data) | parts_of(updated)
    assert parts == {*PARTS, "nested"}


def test_the_reference_decoder_reads_a_tree_of_several_blocks():
    values = np.random.default_rng(0).normal(size=2**15 + 99).astype("bfloat16")
    values[[5, -5]] = np.inf
    data = te.encode(values).numpy()
    assert "tree" in parts_of(data) and as_list(assert_read_as_specified(data)) == as_list(values)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "float16", "bfloat16"])
@pytest.mark.parametrize("tolerance", [1e-9, 2**-6, 0.3, 3e4])
def test_cells_one_by_one(dtype, tolerance):
    """Every finite magnitude, with none of the counting by division that decoders do."""
    floats = np.arange(reference.FLOATS[dtype][2] + 1, dtype=f"u{reference.SIZES[dtype]}")
    floats = floats.view(dtype)
    exact = [Fraction(value) for value in floats.astype(np.float64).tolist()]

    def reach(m):
        bound = exact[m] + Fraction(tolerance)
        return next(n for n in itertools.count(m) if n + 1 == len(exact) or exact[n + 1] > bound)

    expected = [0] * (reach(0) + 1)
    while (m := len(expected)) < len(exact):
        expected += [reach(m)] * (reach(reach(m)) + 1 - m)
    assert as_list(te.decode(te.encode(floats, tolerance=tolerance)).numpy()) == expected


def bare_intervals(value, table):
    total, values = 2**table.precision, [each.first for each in table.bins]
    _, start, count = table.owner(table.starts[values.index(value) + 1] if value in values else 0)
    yield (start - table.turn) % total, count, total
    if start == 0:
        above, below = value - table.offset - table.width, table.offset - 1 - value
        inside = 3 * (value - table.offset) + 2
        m = 1 + (3 * above if above >= 0 else 3 * below + 1 if below >= 0 else inside)
        n = m.bit_length() - 1
        yield from ((int(bit), 1, 2) for bit in "1" * n + "0" * (n < 33) + f"{m:b}"[1:])


def bare_string(intervals):
    low, width, size = 0, 2**64 - 1, 1
    for start, count, total in intervals:
        low, width = low + width // total * start, width // total * count
        while width < 2**56:
            low, width, size = low * 256, width * 256, size + 1
    if -low % 2**64 < width:
        low += -low % 2**64
    return (-(-low // 2**56)).to_bytes(size, "big").rstrip(b"\0")


def test_bare_strings_are_written_as_specified():
    rng, tables = np.random.default_rng(0), reference.given_codebook(BARE_TABLES.data.numpy())
    indexes = rng.integers(0, 2, (300, 6))
    values = np.where(indexes, 2**31 - 5, -3) + rng.choice(5, indexes.shape)
    values[::5, 2] = rng.integers(-(2**31), 2**31, 60) >> rng.integers(0, 32, 60)
    strings = te.encode(values, BARE_TABLES, indexes=indexes, batch_dims=1, bare=True).numpy()
    for string, row, picks in zip(strings, values.tolist(), indexes, strict=True):
        intervals = map(bare_intervals, row, map(tables.get, picks))
        assert string == bare_string(itertools.chain(*intervals))


def test_any_bytes_decode_as_specified():
    rng, indexes = np.random.default_rng(0), [0, 1] * 20
    strings = [b"\xff" * (n % 12) + rng.bytes(n % 17) for n in range(200)]
    values = te.decode(strings, BARE_TABLES, indexes=indexes, shape=[40], bare=True)
    stored = BARE_TABLES.data.numpy()
    assert values.numpy().tolist() == [reference.decode_bare(s, stored, indexes) for s in strings]


@pytest.mark.parametrize("widest", [26, 30])
def test_the_reference_decoder_reads_escapes_of_every_length(widest):
    powers = 2 ** np.arange(widest + 1)
    values = np.int32(np.r_[powers - 1, powers, -powers, -powers - 1, np.zeros(500)])
    tables = te.Tables.gaussian(1)
    data = te.encode(values, tables).numpy()
    assert len(data) < values.nbytes / 2
    assert reference.decode(data, tables.data.numpy())[2] == values.tolist()
    assert np.array_equal(te.decode(data, tables), values)
