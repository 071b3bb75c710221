"""Files that format version 1 wrote. They are never regenerated."""

import keras
import numpy as np
import pytest
import reference_decoder
import tensorflow as tf
import test_tables  # noqa: F401 (registers the layer in the .keras file)
from harness import DATA

import tf_entropy as te

FOLDER = DATA / "stream-v1"
RANDOM = np.random.RandomState(0)
INDEXES = RANDOM.randint(0, 3, (90, 120))
VALUES = RANDOM.randint(-9, 10, (90, 120)) * 7**INDEXES
VALUES[0, :2] = -(2**31), 2**31 - 1
TABLES = te.Tables.logistic([3, 20, 150])
CASES = {
    "scalar": (np.uint8(200), None, None, None),
    "empty": (np.zeros((2, 0), np.int16), TABLES, 0, None),
    "small": (VALUES[0, :50], TABLES, INDEXES[0, :50], None),
    "wide": (VALUES, TABLES, INDEXES, None),
    "tiled": (VALUES[:20, :30], TABLES, INDEXES[:20, :30], [8, 16]),
    "carried": (VALUES[:9], None, INDEXES[:9], None),
}


@pytest.mark.parametrize("name", CASES)
def test_streams(name):
    values, tables, indexes, _ = CASES[name]
    stream, stored = (FOLDER / f"{name}.bin").read_bytes(), (FOLDER / "tables.bin").read_bytes()
    assert np.array_equal(te.decode(stream, tables and te.Tables(stored), indexes=indexes), values)
    assert te.stream_info(stream).version == 1
    picks = np.broadcast_to(0 if indexes is None else indexes, values.shape).ravel().tolist()
    assert reference_decoder.decode(stream, stored, picks)[2] == values.ravel().tolist()


def test_saved_model_and_its_checkpoint():
    expected = te.Tables.laplace(3)
    loaded = tf.saved_model.load(str(FOLDER / "codec"))
    assert loaded.encode(VALUES[0].tolist()) == te.encode(VALUES[0].tolist(), expected)
    assert np.array_equal(loaded.decode(te.encode(VALUES, expected), loaded.tables), VALUES)
    tables = te.Tables.gaussian(1)
    tf.train.Checkpoint(tables=tables).restore(str(FOLDER / "codec")).expect_partial()
    assert tables.data == expected.data


def test_keras_file():
    model = keras.saving.load_model(FOLDER / "tables.keras")
    assert model.layers[1].tables.data == te.Tables.gaussian(2).data
