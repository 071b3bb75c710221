"""Items and indexes that have something in common share it, and no result shows that."""

import numpy as np
import pytest
import tensorflow as tf
from planned_samples import parts_of

import tf_entropy as te


def short_rows(dtype):
    """More lengths and tables than an encoder remembers, each of them again and again."""
    random = np.random.default_rng(0)
    kinds = [
        lambda n: random.normal(0, 30, n),
        lambda n: random.normal(90, 1, n),
        lambda n: -np.abs(random.normal(0, 9, n)) - 1,
        lambda n: random.choice([0, 0, 0, 100], n),
        lambda n: 4 * random.integers(-8, 8, n),
        np.zeros,
    ]
    lengths = [*range(70), *random.choice([0, 1, 16, 63, 64, 200], 300)]
    return [random.choice(kinds)(n).astype(dtype) for n in lengths]


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("int8", {}),
        ("int64", {}),
        ("float32", {}),
        ("float16", {"tolerance": 0.5}),
        ("float64", {"tolerance": 0.01, "chunk_shape": [40]}),
        ("int32", {"tables": [9]}),
    ],
)
def test_each_short_row_is_the_stream_that_it_is_alone(dtype, options):
    rows = short_rows(dtype)
    tables = te.Tables.gaussian(options["tables"]) if "tables" in options else None
    options = options | {"tables": tables}
    ragged = tf.RaggedTensor.from_row_lengths(np.concatenate(rows), list(map(len, rows)))
    strings = te.encode(ragged, batch_dims=1, **options)
    assert strings.numpy().tolist() == [te.encode(row, **options).numpy() for row in rows]
    decoded = te.decode(strings, tables, ragged=True).flat_values.numpy()
    assert np.abs(np.float64(decoded) - np.concatenate(rows)).max() <= options.get("tolerance", 0)


def test_a_batch_may_mix_tolerances():
    values = np.random.default_rng(0).normal(size=(90, 16)).astype(np.float32)
    tolerances = [None, 0.01, 0.3] * 30
    strings = [te.encode(row, tolerance=t) for row, t in zip(values, tolerances, strict=True)]
    assert np.array_equal(te.decode(tf.stack(strings)), [te.decode(each) for each in strings])


def test_damage_to_an_item_that_shares_its_header_is_found_and_named():
    strings = te.encode(np.arange(48).reshape(3, 16) % 5, batch_dims=1).numpy().tolist()
    last = strings.pop()
    for i in range(len(last)):
        for damaged in last[:i], last[:i] + bytes([last[i] ^ 1]) + last[i + 1 :]:
            with pytest.raises(tf.errors.DataLossError, match=r"data\[2\]"):
                te.decode([*strings, damaged], dtype=tf.int64)


def weights(axis):
    random, shape = np.random.default_rng(0), [1, 1]
    shape[axis] = 400
    indexes = np.arange(400).reshape(shape)
    scales = 20 * np.exp(random.normal(size=400))[indexes]
    return np.float32(random.normal(size=(400, 400)) * scales), indexes


def each_alone(values, axis):
    """The size with a table for each index, less the framing that a stream has but once."""
    strings = te.encode(np.moveaxis(values, axis, 0), batch_dims=1)
    return sum(len(each) - 24 for each in strings.numpy())


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int16"])
def test_indexes_that_differ_in_scale_share_tables_and_save_bytes(axis, dtype):
    values, indexes = weights(axis)
    values = values.astype(dtype)
    data = te.encode(values, indexes=indexes).numpy()
    assert "indexes" in parts_of(data) and len(data) < each_alone(values, axis)
    assert np.array_equal(te.decode(data, indexes=indexes), values)


def test_indexes_that_differ_in_more_keep_their_own_tables():
    values, indexes = weights(1)
    values += 2000 * np.random.default_rng(1).normal(size=400).astype(np.float32)
    data = te.encode(values, indexes=indexes).numpy()
    assert "indexes" not in parts_of(data) and len(data) < 1.01 * each_alone(values, 1)


def test_shared_tables_pay_for_their_description():
    random = np.random.default_rng(0)
    indexes = random.integers(0, 20, 24_000)
    values = (5 * random.laplace(size=24_000)).astype("float8_e4m3fn")
    alone = sum(len(te.encode(values[indexes == i]).numpy()) for i in range(20))
    assert len(te.encode(values, indexes=indexes).numpy()) < alone


def test_shared_tables_need_the_very_indexes():
    values, indexes = weights(1)
    data = te.encode(values, indexes=indexes)
    with pytest.raises(tf.errors.InvalidArgumentError, match="indexes is missing"):
        te.decode(data)
    with pytest.raises(tf.errors.InvalidArgumentError, match="indexes holds 400"):
        te.decode(data, indexes=indexes + 1)
    # Some of these share a table with the right one.
    for other in range(1, 40):
        with pytest.raises(tf.errors.DataLossError, match="indexes differs"):
            te.decode(data, indexes=np.where(indexes == 0, other, indexes))


@pytest.mark.parametrize("more", [{}, {"tolerance": 0.001}, {"base": 0.01}])
def test_shared_tables_serve_slices_and_updates(more):
    values, indexes = weights(1)
    given = {"indexes": indexes}
    if "base" in more:
        noise = np.random.default_rng(1).normal(0, more["base"], values.shape)
        given["base"], more = np.float32(values * (1 + noise)), {}
    data = te.encode(values, chunk_shape=[150, 170], **given, **more)
    assert "indexes" in parts_of(data.numpy())
    packed, decoded = te.CompressedTensor(data, **given), te.decode(data, **given).numpy()
    assert np.abs(np.float64(decoded) - values).max() <= more.get("tolerance", 0)
    assert np.array_equal(packed[140:160, ::3], decoded[140:160, ::3])
    decoded[149:151, 300] = np.inf
    assert np.array_equal(te.at(packed)[149:151, 300].set(np.inf)[:], decoded)
