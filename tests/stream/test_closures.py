"""A function that closes over a stream or tables keeps no copy of them in its graph."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import tf_entropy as te

VALUES = np.random.default_rng(0).integers(-999, 999, (400, 100), np.int32)


def uses():
    tables = te.Tables.gaussian(np.arange(500, 520))
    data = te.encode(VALUES, tables, indexes=0, chunk_shape=(10, None))
    packed = te.CompressedTensor(data, tables, indexes=0)
    assert min(len(tables.data.numpy()), len(data.numpy())) > 30_000
    inner = tf.function(lambda i: packed[i], autograph=False)
    return {
        "subscript": lambda i: packed[i],
        "gather": lambda i: packed.gather(i),
        "update": lambda i: te.at(packed)[0].set(1)[i],
        "made_inside": lambda i: te.CompressedTensor(data, tables, indexes=0)[i],
        "decode": lambda i: te.decode(data, tables, indexes=0)[i],
        "in_a_branch": lambda i: tf.cond(i > 0, lambda: packed[i], lambda: packed[0]),
        "in_a_loop": lambda i: tf.map_fn(lambda j: packed[j], i[None])[0],
        "in_another_function": inner,
    }


@pytest.fixture(scope="module")
def functions():
    signature = [tf.TensorSpec([], tf.int32)]
    return {
        name: tf.function(use, input_signature=signature, autograph=False)
        for name, use in uses().items()
    }


def test_traces_hold_no_copy(functions):
    for name, function in functions.items():
        graph = function.get_concrete_function().graph.as_graph_def()
        assert graph.ByteSize() < 20_000, name
        np.testing.assert_array_equal(function(7), VALUES[7], name)


def test_they_still_export_and_freeze(functions, tmp_path):
    module = tf.Module()
    module.functions = functions
    tf.saved_model.save(module, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    for name, function in functions.items():
        np.testing.assert_array_equal(loaded.functions[name](7), VALUES[7], name)
        frozen = convert_variables_to_constants_v2(function.get_concrete_function())
        np.testing.assert_array_equal(tf.squeeze(frozen(tf.constant(7))), VALUES[7], name)


def test_a_copy_of_tracked_tables_freezes():
    module = tf.Module()
    module.tables = te.Tables.gaussian([500])
    copy = te.Tables(module.tables.data)
    function = tf.function(lambda x: te.encode(x, copy)).get_concrete_function(tf.constant(VALUES))
    data = tf.squeeze(convert_variables_to_constants_v2(function)(tf.constant(VALUES)))
    np.testing.assert_array_equal(te.decode(data, module.tables), VALUES)
