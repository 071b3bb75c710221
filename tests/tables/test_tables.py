import copy
import hashlib
import math
import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT, BAD_STREAM, in_fresh_process, traced
from reference_decoder import read_tables
from round_trip_layer import RoundTrip

import tf_entropy as te

LADDER = np.geomspace(0.11, 256.0, 64)
TAILS = {
    "gaussian": np.vectorize(lambda x: math.erfc(x / math.sqrt(2)) / 2),
    "laplace": lambda x: np.exp(-x) / 2,
    "logistic": lambda x: 1 / (1 + np.exp(x)),
}


def parsed(tables):
    return read_tables(tables.data.numpy())


def same(a, b):
    return a.data.numpy() == b.data.numpy()


def mass(name, values, scale):
    size = np.abs(values)
    outer = TAILS[name]((size + 0.5) / scale)
    return np.where(size == 0, 1 - 2 * outer, TAILS[name](np.abs(size - 0.5) / scale) - outer)


@pytest.mark.parametrize("name", TAILS)
def test_every_scale_of_the_ladder_codes_close_to_the_ideal(name):
    tables, rng, count = getattr(te.Tables, name)(LADDER), np.random.default_rng(0), 2**21
    draw = {"gaussian": rng.normal, "laplace": rng.laplace, "logistic": rng.logistic}[name]
    standard = draw(size=count).astype(np.float32)
    for index, scale in enumerate(LADDER):
        values = np.rint(standard * np.float32(scale)).astype(np.int16)
        counts = np.bincount(np.abs(values))
        ideal = -(counts * np.log2(mass(name, np.arange(len(counts)), scale))).sum()
        real = 8 * len(te.encode(values, tables, indexes=index).numpy())
        assert real - ideal <= max(0.005 * ideal, 0.001 * count), scale


@pytest.mark.parametrize("name", TAILS)
def test_extreme_scales_round_trip(name):
    scales = np.geomspace(1e-3, 1e6, 19)
    tables = getattr(te.Tables, name)(scales)
    values = np.rint(np.random.default_rng(1).normal(0, scales, (300, 19))).astype(np.int32)
    data = te.encode(values, tables, indexes=np.arange(19))
    assert np.array_equal(te.decode(data, tables, indexes=np.arange(19)), values)


def test_counts_follow_the_pmf():
    [(precision, offset, counts)] = parsed(te.Tables.from_pmf([0.5, 0, 0.25, 0.25], offsets=-7))
    assert (precision, offset, counts) == (12, -7, [2047, 0, 1024, 1024])


def test_all_spellings_of_rows_agree():
    rows = [[0.5, 0.25, 0.25], [0.75, 0.25]]
    expected = te.Tables.from_pmf([[0.5, 0.25, 0.25], [0.75, 0.25, 0]], [3, -1])
    for pmf in [
        rows,
        [np.array(rows[0]), np.float32(rows[1])],
        [[2, 1, 1], [3, 1]],
        [tf.constant(row) for row in rows],
        tf.ragged.constant(rows),
        tf.ragged.constant(rows, tf.float16, row_splits_dtype=tf.int32),
        np.array([[[2, 1, 1]], [[3, 1, 0]]], np.uint8),
    ]:
        assert same(te.Tables.from_pmf(pmf, np.array([3, -1])), expected)


def test_scales_count_as_float32():
    assert same(te.Tables.gaussian(LADDER), te.Tables.gaussian(LADDER.tolist()))
    assert same(te.Tables.laplace(2), te.Tables.laplace([2.0]))


def test_fitted_tables_suit_each_index():
    rng = np.random.default_rng(2)
    indexes = rng.choice([0, 1, 3], 60_000)
    values = rng.integers(0, 4**indexes) + 10**8 * indexes
    tables = te.Tables.from_data(values, indexes)
    assert [(offset, len(counts)) for _, offset, counts in parsed(tables)] == [
        (0, 1), (10**8, 4), (0, 0), (3 * 10**8, 64),
    ]  # fmt: skip
    assert 8 * len(te.encode(values, tables, indexes=indexes).numpy()) < 2.02 * indexes.sum()
    ragged = [tf.RaggedTensor.from_row_lengths(x, [1, 59_999]) for x in (values, indexes)]
    assert same(te.Tables.from_data(*ragged), tables)


@pytest.mark.parametrize("outlier", [0, 10**6])
def test_many_tables_each_fit_their_own_values(outlier):
    rng, indexes = np.random.default_rng(0), np.arange(1024)[:, None]
    values = np.rint(rng.laplace(0, rng.uniform(1, 20, (1024, 1)), (1024, 1024))).astype(np.int32)
    values[5, 5] = outlier
    counts = np.concatenate([np.unique(row, return_counts=True)[1] for row in values])
    ideal = -np.sum(counts * np.log2(counts / 1024)) / 8
    data = te.encode(values, te.Tables.from_data(values, indexes), indexes=indexes)
    assert len(data.numpy()) < 1.005 * ideal


def test_the_most_tables_can_be_fitted_to_wide_values():
    values = np.random.default_rng(0).integers(-2000, 2000, (32768, 7))
    tables = te.Tables.from_data(values, np.arange(32768)[:, None])
    assert te.stream_info(te.encode(values[-1], tables, indexes=32767)).shape == [7]


def test_offsets_of_several_axes_are_shaped_as_the_rows():
    pmf, offsets = np.ones([2, 3, 4]), np.arange(6)
    assert same(te.Tables.from_pmf(pmf, offsets.reshape(2, 3)), te.Tables.from_pmf(pmf, offsets))
    with pytest.raises(BAD_ARGUMENT, match=r"offsets has shape \[3, 2\]"):
        te.Tables.from_pmf(pmf, offsets.reshape(3, 2))


def test_constructors_trace_with_unknown_shapes():
    for build, argument in [
        (te.Tables.logistic, [1.0, 2.0]),
        (te.Tables.from_pmf, [[0.2, 0.8]]),
        (te.Tables.from_data, [[1, 2, 2]]),
    ]:
        function = traced(build, argument)
        assert function.get_concrete_function().outputs[0].shape == []
        assert same(function(argument), build(argument))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: te.Tables.gaussian([1, 0]), r"scales\[1\] is 0"),
        (lambda: te.Tables.laplace([-1.0]), r"scales\[0\] is -1"),
        (lambda: te.Tables.logistic([math.nan]), "NaN"),
        (lambda: te.Tables.gaussian([math.inf]), "finite"),
        (lambda: te.Tables.gaussian(np.ones(32769)), "limit is 32768"),
        (lambda: te.Tables.gaussian("wide"), "scales"),
        (lambda: te.Tables.from_pmf(0.5), "scalar"),
        (lambda: te.Tables.from_pmf([]), "no symbols"),
        (lambda: te.Tables.from_pmf([[1, 1], []]), "row 1 of pmf"),
        (lambda: te.Tables.from_pmf([[1, 1], [0, 0]]), "row 1 of pmf"),
        (lambda: te.Tables.from_pmf([[1, 1], [1, -1]]), r"pmf\[1, 1\] is -1"),
        (lambda: te.Tables.from_pmf([1, math.nan]), "NaN"),
        (lambda: te.Tables.from_pmf([1, 1], offsets=0.5), "offsets"),
        (lambda: te.Tables.from_pmf([1, 1], offsets=2**31), "offsets"),
        (lambda: te.Tables.from_pmf([1, 1], offsets=2**31 - 1), "offsets"),
        (lambda: te.Tables.from_pmf([[1, 1]] * 3, offsets=[0, 1]), "offsets has 2"),
        (lambda: te.Tables.from_data([0.5]), "values"),
        (lambda: te.Tables.from_data([1, 2], [0, -1]), "indexes holds -1"),
        (lambda: te.Tables.from_data([1, 2], [0, 1, 1]), "broadcast"),
        (lambda: te.Tables([b"a", b"b"]), "one string"),
        (lambda: te.Tables(3), "bytes"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises(BAD_ARGUMENT, match=message):
        build()


def test_damaged_tables_are_refused():
    data = te.Tables.gaussian([0.3, 1]).data.numpy()
    for place in range(len(data)):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :]):
            with pytest.raises(BAD_STREAM, match="tables"):
                te.encode([1], te.Tables(damaged), indexes=0)


def table_hashes():
    rng = np.random.RandomState(0)
    scales = [0.001, 0.11, 0.3, 1, 2.5, 17, 100, 256, 3000, 40_000, 1e6]
    weights = rng.randint(0, 1000, (9, 700)) ** 3
    spread = rng.randint(-(2**20), 2**20, 400_000) // rng.randint(1, 5000, 400_000)
    built = {
        **{name: getattr(te.Tables, name)(scales) for name in TAILS},
        "pmf": te.Tables.from_pmf(weights, np.arange(9) - 5),
        "counted": te.Tables.from_data(rng.binomial(40, 0.5, (5000, 3)), [0, 2, 1]),
        "many": te.Tables.from_data(np.tile(spread, 3).reshape(-1, 40), np.arange(40)),
        "sampled": te.Tables.from_data(spread),
    }
    return {key: hashlib.sha256(each.data.numpy()).hexdigest()[:16] for key, each in built.items()}


def test_tables_are_those_of_every_release():
    expected = {
        "gaussian": "11613e26c80aa99c",
        "laplace": "f32603ff698f42ea",
        "logistic": "9bebed9c7009b87f",
        "pmf": "e8c1e5e89441a7bc",
        "counted": "fc7a0807fe6bbd6f",
        "many": "9aa0626d401754d6",
        "sampled": "512d910ec27fb099",
    }
    assert table_hashes() == expected
    lone = {"TF_ENTROPY_ISA": "portable", "TF_NUM_INTRAOP_THREADS": "1"}
    assert in_fresh_process(table_hashes, **lone) == expected


def test_other_tables_need_no_new_trace():
    function = tf.function(lambda tables: (te.encode([0, 1], tables), tables), autograph=False)
    for scale in (1, 9):
        tables = te.Tables.gaussian(scale)
        data, returned = function(tables)
        assert data == te.encode([0, 1], tables)
        assert same(returned, tables)
    assert function.experimental_get_tracing_count() == 1


def test_pickle_and_copy():
    module = tf.Module()
    module.tables = te.Tables.gaussian(3)
    assert same(pickle.loads(pickle.dumps(module.tables)), te.Tables.gaussian(3))
    assert same(copy.deepcopy(module.tables), te.Tables.gaussian(3))


def test_a_checkpoint_replaces_the_contents(tmp_path):
    saved, module = te.Tables.laplace([5]), tf.Module()
    path = tf.train.Checkpoint(tables=saved).save(tmp_path / "checkpoint")
    module.tables = te.Tables.gaussian([1])
    function = tf.function(lambda: te.encode([3], module.tables), autograph=False)
    function()
    tf.train.Checkpoint(module).restore(path).assert_existing_objects_matched()
    assert function() == te.encode([3], saved)

    late = tf.Module()
    tf.train.Checkpoint(late).restore(path).expect_partial()
    late.tables = te.Tables.gaussian([1])
    assert same(late.tables, saved)


def serve(path, x):
    loaded = tf.saved_model.load(path)
    return [each.numpy().tolist() for each in loaded.serve(x)]


def test_keras_model_saves_and_exports(tmp_path):
    tables, x = te.Tables.gaussian(2), np.int32([[0, 0, 0], [5, -900, 1]])
    inputs = keras.Input([3], dtype="int32")
    model = keras.Model(inputs, RoundTrip(tables)(inputs))
    assert model.outputs[1].shape == (None, 3)
    expected = [[len(te.encode(row, tables).numpy()) for row in x], x.tolist()]
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert same(loaded.layers[1].tables, tables)
    assert [each.tolist() for each in loaded.predict(x, verbose=0)] == expected
    model.export(str(tmp_path / "exported"), verbose=False)
    assert in_fresh_process(serve, str(tmp_path / "exported"), x) == expected
