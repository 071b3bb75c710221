import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT, BAD_STREAM, DATA, in_fresh_process, traced
from numpy import s_
from numpy.testing import assert_array_equal
from random_subscripts import random_shape, random_subscript, random_value, updated

import tf_entropy as te
from tf_entropy._base._loader import ops

DTYPES = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
TABLES = te.Tables.gaussian([0.5, 3.0, 20.0])
X = np.arange(60, dtype=np.int32).reshape(6, 10) - 30
INDEXES = np.arange(10) % 3


def encode(x):
    return te.encode(x, TABLES, indexes=INDEXES, chunk_shape=(2, 4))


def pack(x=X, **options):
    return te.CompressedTensor(encode(x), TABLES, indexes=INDEXES, **options)


def assert_same(tensor, expected):
    assert_array_equal(np.asarray(tensor.numpy()), np.asarray(expected), strict=True)


def assert_agrees_with_numpy(rng, x, subscript, indexes, chunk_shape):
    def encode(values):
        return te.encode(values, TABLES, indexes=indexes, chunk_shape=chunk_shape).numpy()

    packed = te.CompressedTensor(encode(x), TABLES, indexes=indexes, dtype=x.dtype)
    try:
        part = x[subscript]
    except IndexError:
        with pytest.raises(IndexError):
            packed[subscript]
        return
    assert_same(packed[subscript], part)
    value, add = np.abs(random_value(rng, part.shape, int)).astype(x.dtype), rng.random() < 0.3
    changed = te.at(packed)[subscript].add(value) if add else te.at(packed)[subscript].set(value)
    assert changed.data.numpy() == encode(updated(x, subscript, value, add))
    if x.ndim > 0 and len(x) > 0:
        rows = rng.integers(len(x), size=random_shape(rng, 2, 4))
        assert_same(packed.gather(rows), x[rows])


def test_random_subscripts_agree_with_numpy():
    rng = np.random.default_rng(0)
    for trial in range(2000):
        shape, dtype = random_shape(rng), DTYPES[trial % len(DTYPES)]
        x = np.asarray(rng.integers(max(np.iinfo(dtype).min, -50), 50, shape), dtype)
        indexes = np.asarray(random_value(rng, shape, int) % 3)
        indexes = indexes.reshape(indexes.shape[max(indexes.ndim - x.ndim, 0) :])
        chunk_shape = rng.integers(1, 8, x.ndim).tolist() if trial % 10 else None
        assert_agrees_with_numpy(rng, x, random_subscript(rng, shape), indexes, chunk_shape)


@pytest.mark.parametrize("chunk_shape", [(1, 90, 33), (16, 64, 16), (70, 90, 1), None])
def test_tensors_large_enough_for_threads(chunk_shape):
    rng = np.random.default_rng(1)
    x = rng.integers(-9, 9, (70, 90, 33), np.int16)
    indexes = rng.integers(0, 3, x.shape, np.uint8)
    for subscript in (
        s_[:],
        s_[3:],
        s_[5:5],
        s_[:, ::2, ::2],
        s_[::-1, 1:, ::-3],
        s_[..., 7],
        s_[9, 9],
    ):
        assert_agrees_with_numpy(rng, x, subscript, indexes, chunk_shape)


def test_rank_nine():
    x = np.arange(3**9, dtype=np.int32).reshape([3] * 9) % 11
    subscript = s_[::2, 1, ::-1, 1:, ::2, :2, ::-2, 1:, ::2]
    assert_agrees_with_numpy(np.random.default_rng(2), x, subscript, 1, [2] * 9)


def test_a_stream_keeps_the_tables_that_it_carries():
    packed = te.CompressedTensor(te.encode(X, indexes=INDEXES, chunk_shape=(2, 4)), indexes=INDEXES)
    changed = te.at(packed)[1:3, 5].set([-(2**31), 2**31 - 1])
    expected = updated(X, s_[1:3, 5], [-(2**31), 2**31 - 1])
    assert_same(te.decode(changed.data, indexes=INDEXES), expected)
    assert_same(te.at(packed)[...].get(), X)
    assert te.at(changed)[1:3, 5].set(X[1:3, 5]).data == packed.data


def test_only_touched_chunks_are_verified_and_damage_outlives_updates():
    data = bytearray(encode(X).numpy())
    data[-2] ^= 1  # In the chunk [4:6, 8:10].
    packed = te.CompressedTensor(bytes(data), TABLES, indexes=INDEXES)
    assert_same(packed[:, :8], X[:, :8])
    assert_same(packed.gather([3, 0]), X[[3, 0]])
    for access in (
        lambda: packed[4, 8],
        lambda: packed.gather([4]),
        lambda: te.at(packed)[4, 8].set(0),
        lambda: te.at(packed)[4:, 8:].add(0),
        lambda: te.at(packed)[:4].set(0)[5, 9],
    ):
        with pytest.raises(tf.errors.DataLossError, match="chunk 8"):
            access()
    assert te.at(packed)[4:, 8:].set(X[4:, 8:]).data == encode(X)


def test_cut_or_lengthened_streams_are_refused():
    data = encode(X).numpy()
    for wrong in [data[:size] for size in range(len(data))] + [data + b"\0"]:
        with pytest.raises(BAD_STREAM):
            te.CompressedTensor(wrong, TABLES, indexes=INDEXES)[0, 0]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"tables": None}, "tables is missing"),
        ({"tables": te.Tables.gaussian([1.0, 2.0, 3.0])}, "tables are not"),
        ({"tables": "gaussian"}, "tables"),
        ({"indexes": None}, "indexes is missing"),
        ({"indexes": INDEXES[::-1]}, "indexes differs"),
        ({"indexes": INDEXES + 1}, "indexes holds 3"),
        ({"indexes": INDEXES[:9]}, "broadcast"),
        ({"indexes": INDEXES / 1}, "indexes"),
        ({"dtype": tf.uint8}, "too narrow"),
        ({"dtype": tf.float32}, "dtype"),
        ({"shape": [6, 11]}, "shape"),
        ({"shape": [None]}, "shape"),
        ({"max_elements": 19}, "max_elements"),
        ({"data": [encode(X)] * 2}, "scalar"),
        ({"data": 3}, "data"),
    ],
)
def test_mismatches_are_errors(wrong, message):
    arguments = {"data": encode(X), "tables": TABLES, "indexes": INDEXES, **wrong}
    for access in lambda p: p[0], lambda p: p.gather([0]), lambda p: te.at(p)[0].set(1):
        with pytest.raises(BAD_ARGUMENT + BAD_STREAM, match=message):
            access(te.CompressedTensor(**arguments))


def test_max_elements_bounds_an_access_and_not_the_tensor():
    assert_same(pack(max_elements=8)[:2, :4], X[:2, :4])


@pytest.mark.parametrize(
    ("rows", "message"),
    [([0, 6], r"rows\[1\] is 6"), (-1, "rows is -1"), ([2**40], "out of range"), ([0.0], "rows")],
)
def test_bad_rows(rows, message):
    with pytest.raises(BAD_ARGUMENT, match=message):
        pack().gather(rows)


def test_rows_of_any_integer_type_or_none():
    assert_same(pack().gather(np.uint8([5, 5])), X[[5, 5]])
    assert_same(pack().gather([]), X[:0])


@pytest.mark.parametrize(
    ("stored", "dtype", "value"),
    [(np.int8, tf.int8, 128), (np.int8, tf.int32, 128), (np.int64, tf.int64, 2**31)]
    + [(np.int32, tf.int32, value) for value in (0.5, [1, 2, 3])],
)
def test_values_that_do_not_fit(stored, dtype, value):
    with pytest.raises(BAD_ARGUMENT, match="value"):
        te.at(pack(X.astype(stored), dtype=dtype))[0].set(value)


def test_an_update_keeps_the_stored_type():
    changed = te.at(pack(X.astype(np.int8)))[0].set(127)
    assert changed.data == encode(updated(X, 0, 127).astype(np.int8))


def test_static_shapes():
    def shapes(packed, data, rows):
        partly = te.CompressedTensor(data, dtype=tf.int32, shape=[None, 8, 3])
        assert partly[:, ::2, None, 0].shape.as_list() == [None, 4, 1]
        assert te.CompressedTensor(data, dtype=tf.int32)[0].shape.rank is None
        assert te.at(packed)[0].set(1)[1:, ::3].shape.as_list() == [5, 4]
        assert packed.gather(rows).shape.as_list() == [None, 2, 10]
        with pytest.raises(IndexError):
            packed[6]
        with pytest.raises(ValueError, match="cannot be broadcast"):
            te.at(packed)[0].set([1, 2])

    specs = tf.TensorSpec([], tf.string), tf.TensorSpec([None, 2], tf.int32)
    tf.function(shapes, autograph=False).get_concrete_function(pack(), *specs)


def test_unknown_shapes_and_tensors_as_indexes():
    def run(data, indexes, row, step, value):
        packed = te.CompressedTensor(data, TABLES, indexes=indexes)
        changed = te.at(packed)[row, ::step].set(value)
        return packed[row, ::step], packed.gather(row), changed.data

    function = traced(run, "", INDEXES, 0, 0, 0)
    part, row, data = function(encode(X), INDEXES, 4, -5, [7, 8])
    assert_same(part, X[4, ::-5])
    assert_same(row, X[4])
    assert data == encode(updated(X, s_[4, ::-5], [7, 8]))


class Accumulator(tf.Module):
    def __init__(self):
        self.packed = pack()
        self.row = tf.function(lambda i: self.packed[i], [tf.TensorSpec([], tf.int32)])
        spec = tf.type_spec_from_value(pack(shape=[None, 10]))
        self.running_sum = tf.function(self._running_sum, [spec], autograph=False)

    def _running_sum(self, packed):
        def step(i, packed):
            return i + 1, te.at(packed)[i].add(packed.gather(i - 1))

        return tf.while_loop(lambda i, _: i < 4, step, (1, packed))[1]


def _check_accumulator(path):
    module = tf.saved_model.load(path)
    assert_same(module.row(2), X[2])
    result = module.running_sum(pack(X[:4]))
    assert isinstance(result, te.CompressedTensor)
    assert_same(result[...], X[:4].cumsum(0, np.int32))


def test_saved_models(tmp_path):
    tf.saved_model.save(Accumulator(), tmp_path)
    in_fresh_process(_check_accumulator, str(tmp_path))
    _check_accumulator(DATA / "slices/module")


def test_restoring_the_tables_leaves_it_alone(tmp_path):
    tables = te.Tables(TABLES.data)
    packed = te.CompressedTensor(encode(X), tables, indexes=INDEXES)
    path = tf.train.Checkpoint(tables=te.Tables.gaussian([1.0])).save(tmp_path / "other")
    tf.train.Checkpoint(tables=tables).restore(path)
    assert tables.data != TABLES.data
    assert_same(packed[...], X)


def test_in_a_keras_model():
    class Crop(keras.layers.Layer):
        def call(self, data):
            return te.CompressedTensor(data[0], TABLES, indexes=INDEXES, shape=X.shape)[None, 1:3]

    model = keras.Sequential([keras.Input((), dtype="string"), Crop()])
    assert model.output_shape == (1, 2, 10)
    assert_array_equal(model.predict_on_batch(encode(X)[None]), X[None, 1:3])


def test_autograph_datasets_and_pickle():
    @tf.function
    def clear_negative_rows(data):
        packed = te.CompressedTensor(data, TABLES, indexes=INDEXES)
        for row in tf.range(6):
            if packed[row, 0] < 0:
                packed = te.at(packed)[row].set(0)
        return packed

    cleared = pickle.loads(pickle.dumps(clear_negative_rows(encode(X))))
    dataset = tf.data.Dataset.from_tensors(cleared).map(lambda packed: packed[2:4])
    assert_same(dataset.get_single_element(), np.maximum(X[2:4], 0))


def test_it_is_not_iterable():
    with pytest.raises(TypeError):
        iter(pack())


KEY = {"begin": [0], "end": [1], "strides": [1]}
RAW_ARGUMENTS = {
    "get": {**KEY, "dtype": tf.int32},
    "set": {**KEY, "value": 0},
    "add": {**KEY, "value": 0},
    "gather": {"rows": [0], "dtype": tf.int32},
}


@pytest.mark.parametrize("op", RAW_ARGUMENTS)
@pytest.mark.parametrize(
    "wrong",
    [
        {"data": tf.constant([], tf.string)},
        {"data": [[encode(X)]]},
        {"data": ""},
        {"data": te.encode(3, TABLES, indexes=0), "indexes": [0]},
        {"tables": [tf.constant([], tf.string)]},
        {"tables": [""]},
        {"tables": [TABLES.data] * 2},
        {"indexes": [INDEXES] * 2},
        {"indexes": [np.zeros([1, 1, 1], int)]},
        {"indexes": [np.zeros([0], int)]},
        {"indexes": [-1]},
        {"indexes": [0.0]},
        {"shape": [6]},
        {"max_elements": -1},
        {"begin": 0, "rows": [[6]]},
        {"strides": [0], "rows": np.zeros([1] * 32, int) - 1},
    ],
)
def test_raw_ops_refuse_wrong_arguments(op, wrong):
    raw = getattr(ops, f"tf_entropy_compressed_{op}")
    arguments = {"data": encode(X), "tables": [TABLES.data], "indexes": [INDEXES], "shape": None}
    arguments |= {"base": [], "max_elements": 60, **RAW_ARGUMENTS[op]}
    raw(**arguments)
    with pytest.raises(BAD_ARGUMENT + BAD_STREAM):
        raw(**{name: wrong.get(name, value) for name, value in arguments.items()})


@pytest.mark.parametrize("shape", [(), (0, 3), (4, 5)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64])
def test_numpy_takes_the_values(shape, dtype):
    values = np.arange(np.prod(shape), dtype=dtype).reshape(shape)
    packed = te.CompressedTensor(te.encode(values), dtype=dtype)
    np.testing.assert_array_equal(np.asarray(packed), values, strict=True)
    np.testing.assert_array_equal(np.array(packed, float), np.float64(values), strict=True)


def test_numpy_reports_a_damaged_stream():
    data = bytearray(te.encode(np.arange(1000) % 7).numpy())
    data[-20] ^= 1
    with pytest.raises(BAD_STREAM):
        np.asarray(te.CompressedTensor(data))


def test_a_keras_layer_gets_it_undecoded():
    class Rows(keras.Layer):
        def call(self, rows, table):
            return table.gather(rows)

    table = te.CompressedTensor(te.encode([5, 6, 7]))
    assert Rows()(np.array([2]), table=table).numpy().tolist() == [7]


@pytest.mark.parametrize("other", [1, 0.5, np.int32(1), X, tf.constant(X), tf.Variable(X)])
def test_it_is_not_compared_with_numbers_unless_decoded(other):
    for use in (lambda: pack() == other, lambda: pack() != other, lambda: bool(pack())):
        with pytest.raises(TypeError, match=r"packed\[\.\.\.\]"):
            use()
    assert pack() == pack() and pack() != pack(X + 1) and pack() not in (None, "text")
