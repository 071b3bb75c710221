"""`CompressedTensor` and `te.at` on floats, bools and wide integers."""

import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT, BAD_STREAM, in_fresh_process, traced
from random_keys import random_key, random_shape, random_value, updated

import tf_entropy as te

FLOATS = ["float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"]
X = np.float32(np.arange(60).reshape(6, 10) / 8)


def any_bits(rng, shape, name):
    """For floats, with NaN payloads and denormals."""
    dtype = np.dtype(tf.as_dtype(name).as_numpy_dtype)
    raw = rng.integers(2 if name == "bool" else 256, size=(*shape, dtype.itemsize), dtype=np.uint8)
    return raw.view(dtype).reshape(shape)


def assert_same_bits(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def pack(x, **options):
    chunk_shape = np.full(x.ndim, 3)
    return te.CompressedTensor(te.encode(x, chunk_shape=chunk_shape), **options)


@pytest.mark.parametrize("name", [*FLOATS, "bool", "int64", "uint64"])
def test_reads_and_updates_keep_every_bit(name):
    rng = np.random.default_rng(0)
    for trial in range(60):
        shape = random_shape(rng, 3, 9)
        x, key = any_bits(rng, shape, name), random_key(rng, shape)
        if trial % 2:  # The stream's model then has no place for what is assigned.
            x[...] = any_bits(rng, (), name)
        packed = pack(x, dtype=name if "int" in name else None)
        assert_same_bits(packed, x)
        if x.ndim and len(x):
            assert_same_bits(packed.gather([len(x) - 1, 0]).numpy(), x[[-1, 0]])
        try:
            part = x[key]
        except IndexError:
            continue
        assert_same_bits(packed[key].numpy(), part)
        value = any_bits(rng, np.shape(part), name)
        assert_same_bits(te.at(packed)[key].set(tf.constant(value)), updated(x, key, value))


@pytest.mark.parametrize("name", FLOATS[2:])
def test_adding_rounds_as_numpy_does(name):
    rng, dtype = np.random.default_rng(1), tf.as_dtype(name).as_numpy_dtype
    x, value = rng.normal(size=(7, 9)).astype(dtype), random_value(rng, (6, 5), dtype)
    key = np.s_[1:, ::-2]
    assert_same_bits(te.at(pack(x))[key].add(tf.constant(value)), updated(x, key, value, add=True))


def test_an_update_keeps_the_tolerance_and_the_other_values():
    rng = np.random.default_rng(2)
    x = np.float32(rng.normal(size=(64, 64)))
    packed = te.CompressedTensor(te.encode(x, chunk_shape=(16, 16), tolerance=0.01))
    first = np.asarray(packed)
    assert 0 < np.abs(np.float64(first) - x).max() <= 0.01
    for _ in range(20):
        row = np.float32(rng.normal(size=64) * 10.0 ** rng.integers(-2, 12, 64))
        packed = te.at(packed)[5].set(row)
        assert np.abs(np.float64(packed[5]) - row).max() <= 0.01
    assert_same_bits(np.delete(np.asarray(packed), 5, 0), np.delete(first, 5, 0))


def test_the_default_dtype():
    assert pack(X).dtype == tf.float32 and pack(X > 1).dtype == tf.bool
    assert pack(np.uint8(X)).dtype == pack(np.int64(X)).dtype == tf.int32
    with pytest.raises(BAD_ARGUMENT + BAD_STREAM, match=r"dtype.*int64"):
        pack(np.int64([2**40]))[0]
    graph = traced(lambda data: te.CompressedTensor(data)[0], b"")
    with pytest.raises(BAD_ARGUMENT + BAD_STREAM, match=r"dtype.*float32"):
        graph(te.encode(X))


@pytest.mark.parametrize("dtype", [tf.int32, tf.float16, tf.float64, tf.bool, tf.string])
def test_floats_are_read_only_in_their_own_type(dtype):
    with pytest.raises(BAD_ARGUMENT + BAD_STREAM, match="dtype"):
        pack(X, dtype=dtype)[0]


def test_an_assigned_value_is_not_narrowed():
    for value in tf.constant(0.1, tf.float64), 2**24 + 1, 1e300:
        with pytest.raises(BAD_ARGUMENT, match="value"):
            te.at(pack(X))[0].set(value)


def halved_row(folder):
    return tf.saved_model.load(folder).halve(pack(X), 2)[...].numpy()


def test_in_a_saved_model_with_unknown_sizes(tmp_path):
    module, spec = tf.Module(), tf.type_spec_from_value(pack(X, shape=[None, None]))
    module.halve = tf.function(
        lambda packed, row: te.at(packed)[row].set(packed.gather(row) / 2),
        input_signature=[spec, tf.TensorSpec([], tf.int32)],
        autograph=False,
    )
    tf.saved_model.save(module, tmp_path)
    assert_same_bits(in_fresh_process(halved_row, tmp_path), updated(X, 2, X[2] / 2))
