"""Seeded inputs for streams of every type."""

import ml_dtypes
import numpy as np
import tensorflow as tf

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
HALVES = [np.float16, ml_dtypes.bfloat16]
FLOATS = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, *HALVES, np.float32, np.float64]
STREAM_TYPES = [np.bool_, *INTEGERS, *FLOATS]


def any_bits(rng, shape, dtype):
    """Every pattern of the type is as likely: NaN payloads, denormals and the widest integers."""
    size = np.dtype(dtype).itemsize
    bytes_ = rng.integers(2 if dtype is np.bool_ else 256, size=(*shape, size), dtype=np.uint8)
    return bytes_.view(dtype).reshape(shape)


def small_numbers(rng, shape, dtype):
    return np.asarray(rng.integers(0, 9, shape)).astype(dtype)


def assert_same_bits(actual, expected):
    # np.asarray fails on a scalar tensor of bfloat16 or float8.
    actual, expected = (
        np.asarray(x.numpy() if isinstance(x, tf.Tensor) else x) for x in (actual, expected)
    )
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    is_same = actual.tobytes() == expected.tobytes()  # pytest would take minutes to show how not.
    assert is_same
