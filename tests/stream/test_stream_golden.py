"""Models that the first release saved with tables. They are never regenerated."""

import keras
import numpy as np
import round_trip_layer  # noqa: F401 (registers the layer in the .keras file)
import tensorflow as tf
from harness import DATA

import tf_entropy as te

FOLDER = DATA / "stream-v1"
VALUES = np.int64([[-(2**31), 2**31 - 1, 0, 7, -3], [1, 2, 441, -49, 0]])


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
