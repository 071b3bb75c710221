"""Reads and updates with `te.at`, and their comparison with NumPy."""

import numpy as np
import tensorflow as tf
from numpy.testing import assert_array_equal

import tf_entropy as te

DTYPES = [
    tf.as_dtype(name).as_numpy_dtype
    for name in """bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32
    float64 complex64 complex128""".split()  # noqa: SIM905
]


def assert_same(tensor, expected):
    assert_array_equal(np.asarray(tensor.numpy()), np.asarray(expected), strict=True)


def assert_all_same(tensors, arrays):
    for tensor, array in zip(tensors, arrays, strict=True):
        assert_same(tensor, array)


def all_three(x, subscript, value):
    part = te.at(x)[subscript]
    return part.get(), part.set(value), part.add(value)


def weighted_gradients(x, subscript, value, weights):
    with tf.GradientTape() as tape:
        tape.watch([x, value])
        results = all_three(x, subscript, value)
        loss = sum(tf.reduce_sum(w * y) for w, y in zip(weights, results, strict=True))
    return tape.gradient(loss, [x, value], unconnected_gradients="zero")
