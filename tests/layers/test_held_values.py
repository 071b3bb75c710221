"""`Tables` and `CompressedTensor`s as attributes, through each kind of file."""

import copy
import pickle

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_STREAM, in_fresh_process
from numpy.testing import assert_array_equal

import tf_entropy as te

OLD, NEW = np.random.default_rng(0).integers(-9, 9, (2, 4, 3), np.int8)


def pack(values, **options):
    """Its stream, its tables and its indexes all depend on `values`."""
    tables, indexes = te.Tables.gaussian(1 + abs(values[0])), abs(values) % 3
    data = te.encode(values, tables, indexes=indexes)
    return te.CompressedTensor(data, tables, indexes=indexes, dtype=tf.int8, **options)


class Store(tf.Module):
    def __init__(self, values):
        self.packed = pack(values, max_elements=99)

    @tf.function(input_signature=[], autograph=False)
    def row(self):
        return self.packed[1]


def test_a_checkpoint_restores_a_compressed_tensor(tmp_path):
    path, store = tf.train.Checkpoint(Store(NEW)).write(str(tmp_path / "new")), Store(OLD)
    before, corner = te.at(store.packed)[0].set(OLD[0]), tf.function(lambda x: x[0, 0])
    assert_array_equal(store.row(), OLD[1])
    tf.train.Checkpoint(store).read(path).assert_consumed()
    assert_array_equal(store.row(), NEW[1])
    assert_array_equal(store.packed, NEW)
    assert_array_equal(before, OLD)
    assert (corner(before), corner(store.packed)) == (OLD[0, 0], NEW[0, 0])
    assert corner.experimental_get_tracing_count() == 1
    for each in (copy.deepcopy(store.packed), pickle.loads(pickle.dumps(store.packed))):
        assert each == store.packed == pack(NEW, max_elements=99)
    with pytest.raises(AttributeError):
        store.packed.data = before.data

    late = tf.Module()
    tf.train.Checkpoint(late).read(path).expect_partial()
    late.packed = pack(OLD)
    assert_array_equal(late.packed, NEW)


def test_a_restore_that_a_trace_would_miss_is_refused(tmp_path):
    """TensorFlow does not tell a value that it has replaced another attribute."""
    path, store = tf.train.Checkpoint(Store(NEW)).write(str(tmp_path / "new")), Store(NEW)
    store.packed = pack(OLD)
    store.row()
    checkpoint = tf.train.Checkpoint(store)
    checkpoint.read(checkpoint.write(str(tmp_path / "same")))
    with pytest.raises(ValueError, match="would go on using the old"):
        checkpoint.read(path)


def test_a_restored_stream_must_fit_the_static_shape(tmp_path):
    def holder(values, **options):
        return tf.train.Checkpoint(packed=te.CompressedTensor(te.encode(values), **options))

    path = holder(NEW).write(str(tmp_path / "new"))
    fixed, free = holder(OLD[:2]), holder(OLD[:2], shape=[None, 3])
    fixed.read(path), free.read(path)
    assert_array_equal(free.packed, NEW)
    with pytest.raises(BAD_STREAM, match="shape"):
        fixed.packed[0]


def read_export(folder):
    store = tf.saved_model.load(folder / "export")
    packed, first = store.packed, np.asarray(store.packed)
    tf.train.Checkpoint(store).read(str(folder / "new"))
    assert (packed.shape, packed.dtype, packed.max_elements) == ((4, 3), tf.int8, 99)
    return first, tf.function(lambda x: x[...])(packed).numpy(), store.row().numpy()


def test_a_saved_model_revives_a_compressed_tensor(tmp_path):
    tf.saved_model.save(Store(OLD), tmp_path / "export")
    tf.train.Checkpoint(Store(NEW)).write(str(tmp_path / "new"))
    np.testing.assert_equal(in_fresh_process(read_export, tmp_path), (OLD, NEW, NEW[1]))


class Holder(keras.Model):
    def __init__(self, values, container=tuple):
        super().__init__()
        self.packed, self.tables = pack(values), te.Tables.laplace(1 + abs(values[0]))
        self.more = container([te.Tables.laplace(1 + abs(values[1]))])
        self.supports_jit, self.built = False, True

    def call(self, x):
        strings = [te.encode(x, each, indexes=[0, 1, 2]) for each in (self.tables, *self.more)]
        return self.packed[...], tf.strings.to_hash_bucket_fast(strings, 2**62)


def assert_holds_the_new(model):
    hashes = Holder(NEW)(OLD)[1].numpy()
    assert np.all(hashes != Holder(OLD)(OLD)[1])
    for values, found in (model(OLD), model.predict_on_batch(OLD)):
        assert_array_equal(values, NEW)
        assert_array_equal(found, hashes)


@pytest.mark.parametrize("kind", ["weights", "checkpoint", "list"])
def test_a_keras_model_loads_what_it_holds(kind, tmp_path):
    saved, model = Holder(NEW), Holder(OLD)
    model.predict_on_batch(OLD)
    if kind == "weights":
        saved.save_weights(tmp_path / "new.weights.h5")
        model.load_weights(tmp_path / "new.weights.h5")
    elif kind == "list":
        model.set_weights(saved.get_weights())
    else:
        tf.train.Checkpoint(model).read(tf.train.Checkpoint(saved).write(str(tmp_path / "new")))
    assert_holds_the_new(model)


def test_tables_in_a_list_are_loaded_unless_a_trace_would_keep_the_old(tmp_path):
    """Keras does not tell TensorFlow what its lists hold, so they are no variables at first."""
    path, model, traced = tmp_path / "new.weights.h5", Holder(OLD, list), Holder(OLD, list)
    Holder(NEW, list).save_weights(path)
    model(keras.Input([3], dtype="int8"))
    model.load_weights(path)
    assert_holds_the_new(model)
    traced.predict_on_batch(OLD)
    with pytest.raises(ValueError, match="would go on using the old"):
        traced.load_weights(path)


def test_a_keras_file_from_before_it_held_them_still_opens(tmp_path):
    path, model = tmp_path / "old.weights.h5", Holder(OLD)
    Holder(NEW).save_weights(path)
    with h5py.File(path, "a") as file:
        for name in ("packed", "tables", "more"):
            del file[name]
    model.load_weights(path)
    assert_array_equal(model(OLD)[1], Holder(OLD)(OLD)[1])
