"""Coding against an earlier version of a tensor."""

import pickle

import keras
import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from forged_streams import ONE
from harness import BAD_ARGUMENT, in_fresh_process, traced
from stream_families import STREAM_TYPES, any_bits, assert_same_bits

import tf_entropy as te

BASE = np.random.default_rng(0).normal(size=(40, 300)).astype(np.float32)
VALUES = np.where(np.arange(300) % 50 == 0, BASE + 1, BASE)
DATA = te.encode(VALUES, base=BASE, chunk_shape=(10, None))


def length(data):
    return int(tf.reduce_sum(tf.strings.length(data)))


@pytest.mark.parametrize("dtype", STREAM_TYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (90, 70)])
def test_every_bit_of_every_type_comes_back(dtype, shape):
    rng = np.random.default_rng(0)
    base, other = any_bits(rng, shape, dtype), any_bits(rng, shape, dtype)
    for values in (base, other, np.where(rng.random(shape) < 0.1, other, base)):
        assert_same_bits(te.decode(te.encode(values, base=base), base=base), values)


def test_python_numbers_get_the_type_of_the_values():
    data = te.encode([0.1, 0.3], base=[0.1, 0.2])
    assert te.decode(data, base=[0.1, 0.2]).numpy().tolist() == [0.1, 0.3]


@pytest.mark.parametrize("chunk_shape", [None, [128]])
def test_each_item_of_a_batch_has_its_own_base(chunk_shape):
    strings = te.encode(VALUES, base=BASE, batch_dims=1, chunk_shape=chunk_shape)
    assert length(strings) < 0.3 * VALUES.nbytes
    assert_same_bits(te.decode(strings, base=BASE), VALUES)
    assert_same_bits(te.decode(strings[7], base=BASE[7]), VALUES[7])
    assert_same_bits(te.decode(strings[:0], base=BASE[:0]), VALUES[:0])


def test_ragged_rows():
    values, base = (tf.RaggedTensor.from_row_lengths(x, [30, 0, 10]) for x in (VALUES, BASE))
    strings = te.encode(values, base=base, batch_dims=1)
    assert length(strings) < 0.1 * VALUES.nbytes
    assert te.decode(strings, base=base, ragged=True).to_list() == values.to_list()
    for wrong in (BASE, tf.RaggedTensor.from_row_lengths(BASE, [10, 0, 30])):
        with pytest.raises(BAD_ARGUMENT, match="base must be ragged"):
            te.encode(values, base=wrong, batch_dims=1)
        with pytest.raises(BAD_ARGUMENT, match="base must be ragged"):
            te.decode(strings, base=wrong, ragged=True)
    with pytest.raises(BAD_ARGUMENT, match="base is ragged"):
        te.encode(VALUES, base=base)


@pytest.mark.parametrize("chunk_shape", [None, [16, 128]])
def test_with_a_tolerance(chunk_shape):
    values, base = VALUES.copy(), BASE.copy()
    values[3, :3], base[3, 2:5] = [np.nan, np.inf, -np.inf], [np.nan, np.inf, 3e38]
    data = te.encode(values, base=base, tolerance=1e-3, chunk_shape=chunk_shape)
    assert length(data) < 0.2 * length(te.encode(values, tolerance=1e-3))
    np.testing.assert_allclose(np.float64(te.decode(data, base=base)), values, rtol=0, atol=1e-3)


def test_with_indexes():
    indexes = np.arange(300) % 50 == 0
    data = te.encode(VALUES, base=BASE, indexes=np.int8(indexes))
    assert length(data) < 0.1 * VALUES.nbytes
    assert_same_bits(te.decode(data, base=BASE, indexes=np.int8(indexes)), VALUES)


@pytest.mark.parametrize(
    "call",
    [
        lambda: te.encode([1], ONE, base=[1]),
        lambda: te.encode(VALUES, base=BASE[0]),
        lambda: te.encode(VALUES, base=np.float64(BASE)),
        lambda: te.encode(VALUES, base="text"),
        lambda: te.decode(DATA),
        lambda: te.decode(DATA, base=BASE.T),
        lambda: te.decode(DATA, base=BASE.view(np.int32)),
        lambda: te.decode(te.encode(VALUES), base=BASE),
        lambda: te.CompressedTensor(DATA)[0],
        lambda: te.CompressedTensor(DATA, base=BASE[:10]).gather(0),
        lambda: te.at(te.CompressedTensor(DATA))[:].set(0),
    ],
)
def test_a_missing_or_unfit_base_is_named(call):
    with pytest.raises(BAD_ARGUMENT, match="base"):
        call()


@pytest.mark.parametrize("values", [VALUES, BASE[::-1]], ids=["helps", "does not help"])
def test_another_base_fails_in_just_the_chunks_where_it_differs(values):
    data, other = te.encode(values, base=BASE, chunk_shape=(10, None)), BASE.copy()
    other.view(np.int32)[25, 7] ^= 1
    packed = te.CompressedTensor(data, base=other)
    assert_same_bits(packed[:20], values[:20])
    assert_same_bits(packed.gather([39, 0]), values[[39, 0]])
    for read in (
        lambda: te.decode(data, base=other),
        lambda: packed[20],
        lambda: packed.gather(29),
    ):
        with pytest.raises(tf.errors.DataLossError, match="base"):
            read()


def test_updates_keep_the_base():
    packed = te.at(te.CompressedTensor(DATA, base=BASE))[8:12, ::7].set(5.0)
    packed, expected = te.at(packed)[30].add(0.5), VALUES.copy()
    expected[8:12, ::7] = 5
    expected[30] += 0.5
    assert_same_bits(te.at(packed)[::-1].get(), expected[::-1])
    assert_same_bits(te.decode(packed.data, base=BASE), expected)
    assert_same_bits(pickle.loads(pickle.dumps(packed))[...], expected)


def round_trip(values, base):
    data = te.encode(values, base=base, chunk_shape=(10, None))
    packed = te.CompressedTensor(data, base=base)
    return data, te.decode(data, base=base), te.at(packed)[3].set(base[3])[2:4]


def check_round_trip(function):
    data, values, rows = function(VALUES, BASE)
    assert data == DATA
    assert_same_bits(values, VALUES)
    assert_same_bits(rows, np.stack([VALUES[2], BASE[3]]))


def test_a_graph_takes_the_type_and_the_shape_from_the_base():
    check_round_trip(traced(round_trip, VALUES, BASE))
    decode = tf.function(te.decode).get_concrete_function(DATA, base=tf.TensorSpec([None, 300]))
    assert decode.structured_outputs.shape.as_list() == [None, 300]


class Tuned(keras.layers.Layer):
    """Adds a row of weights that it holds against a base, and codes the sum against its input."""

    def __init__(self, seed=1, **options):
        super().__init__(**options)
        self.supports_jit = False
        base = np.random.default_rng(seed).normal(size=(4, 300)).astype(ml_dtypes.bfloat16)
        self.packed = te.CompressedTensor(te.encode(-base, base=base), base=base)

    def get_config(self):
        return {**super().get_config(), "seed": 2}

    def call(self, x):
        data = te.encode(x + tf.cast(self.packed[1], tf.float32), base=x, batch_dims=1)
        return te.decode(data, base=x)


def test_in_a_keras_model_and_its_file(tmp_path):
    model = keras.Sequential([keras.Input([300]), Tuned()])
    row = np.random.default_rng(1).normal(size=(4, 300)).astype(ml_dtypes.bfloat16)[1]
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras", {"Tuned": Tuned})
    for each in (model, loaded):
        assert_same_bits(each.predict(BASE, verbose=0), BASE - np.float32(row))


def check_saved(path):
    module = tf.saved_model.load(path)
    check_round_trip(module.round_trip)
    assert_same_bits(module.row(17), VALUES[17])
    assert_same_bits(module.packed[5], VALUES[5])
    assert_same_bits(module.first(te.CompressedTensor(DATA, base=BASE)), VALUES[0])


def test_saved_models(tmp_path):
    module = tf.Module()
    module.packed = te.CompressedTensor(DATA, base=BASE)
    module.round_trip = traced(round_trip, VALUES, BASE)
    module.row = traced(lambda i: module.packed[i], 0)
    module.first = tf.function(lambda x: x[0], [tf.type_spec_from_value(module.packed)])
    tf.saved_model.save(module, tmp_path)
    in_fresh_process(check_saved, str(tmp_path))
