"""Lists that hold tensors, NumPy values or buffers mean the same eagerly and when tracing."""

import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT

import tf_entropy as te


@pytest.fixture(params=["eager", "traced"])
def call(request):
    return lambda f: f() if request.param == "eager" else tf.function(f, autograph=False)()


@pytest.mark.parametrize(
    "values",
    [
        [tf.constant(1), np.float32(1.5)],
        [tf.constant(1), 2**40],
        [tf.constant(1), np.int64(2**40)],
        [tf.constant(1, tf.int8), 300],
        [tf.constant([1], tf.int8), np.array([300])],
    ],
)
def test_numbers_beside_a_tensor_are_not_narrowed(call, values):
    with pytest.raises(BAD_ARGUMENT, match="values"):
        call(lambda: te.encode(values))


@pytest.mark.parametrize("first", [np.int8([1]), [tf.constant(1)]])
def test_lists_of_arrays_and_tensors(call, first):
    decoded = call(lambda: te.decode(te.encode([first, np.int64([300])]), dtype=tf.int64))
    assert decoded.numpy().tolist() == [[1], [300]]


def test_a_list_of_float64_gives_the_tables_of_its_array(call):
    pmf = list(np.float64([1e-50, 3e-50]))
    cdf = call(lambda: te.pmf_to_quantized_cdf(pmf, 4, normalize=np.True_))
    assert cdf.numpy().tolist() == [0, 4, 16]


def test_lists_of_buffers(call):
    data = te.encode([1, 2]).numpy()
    decoded = call(lambda: te.decode([bytearray(data), memoryview(data)], dtype=tf.int32))
    assert decoded.shape == (2, 2)


def test_python_floats_beyond_float32(call):
    rows = call(lambda: te.ragged_range(np.float64(0), 1e300, 4e299))
    assert rows.to_list() == [[0, 4e299, 8e299]]
