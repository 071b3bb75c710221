"""`te.at` on streams of bool, floats and wide integers, and on those of format 1."""

import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT, DATA, in_fresh_process, traced
from numpy import s_
from random_array_subscripts import valid_subscript
from random_subscripts import random_shape, random_subscript, random_value, updated
from stream_families import FLOATS, STREAM_TYPES, any_bits, assert_same_bits, small_numbers

import tf_entropy as te

X = np.float32(np.arange(60).reshape(6, 10) / 8)


def pack(x, **options):
    chunk_shape = np.full(x.ndim, 3)
    return te.CompressedTensor(te.encode(x, chunk_shape=chunk_shape), **options)


@pytest.mark.parametrize("dtype", STREAM_TYPES)
def test_random_subscripts_agree_with_numpy(dtype):
    """Values that are assigned are mostly unlike those that the stream was fitted to."""
    rng = np.random.default_rng(0)
    for trial in range(24):
        shape = random_shape(rng, 3, 14)
        subscript = valid_subscript(rng, shape, random_subscript)
        x = (any_bits, small_numbers)[trial % 2](rng, shape, dtype)
        value = (any_bits, small_numbers)[trial // 2 % 2](rng, x[subscript].shape, dtype)
        data = te.encode(x, chunk_shape=rng.integers(1, 12, x.ndim).tolist())
        packed = te.CompressedTensor(data, dtype=dtype)
        assert_same_bits(packed, x)
        if x.ndim and len(x):
            assert_same_bits(packed.gather([len(x) - 1, 0]), x[[-1, 0]])
        assert_same_bits(te.at(packed)[subscript].get(), x[(*subscript,)])
        changed = te.at(packed)[subscript].set(value).data
        assert_same_bits(te.decode(changed, dtype=dtype), updated(x, subscript, value))
        if trial % 2:  # The sum of two NaNs may have either one's payload.
            added = te.decode(te.at(packed)[subscript].add(value).data, dtype=dtype)
            assert_same_bits(added, te.at(x)[subscript].add(value))


@pytest.mark.parametrize("dtype", FLOATS[2:])
def test_adding_rounds_as_numpy_does(dtype):
    rng = np.random.default_rng(1)
    x, value = rng.normal(size=(7, 9)).astype(dtype), random_value(rng, (6, 5), dtype)
    subscript = s_[1:, ::-2]
    assert_same_bits(
        te.at(pack(x))[subscript].add(tf.constant(value)), updated(x, subscript, value, add=True)
    )


@pytest.mark.parametrize("dtype", [tf.int32, tf.float16, tf.float64, tf.bool, tf.string])
def test_floats_are_read_only_in_their_own_type(dtype):
    with pytest.raises(BAD_ARGUMENT, match="dtype"):
        pack(X, dtype=dtype)[0]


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


@pytest.mark.parametrize("dtype", [np.bool_, np.float16, np.float64, np.uint64])
def test_in_a_graph(dtype):
    def run(data, row, value):
        changed = te.at(te.CompressedTensor(data, dtype=dtype))[row].set(value)
        return changed[::-1]

    x = any_bits(np.random.default_rng(1), (6, 10), dtype)
    data = te.encode(x, chunk_shape=(2, 4))
    assert_same_bits(traced(run, data, 0, x)(data, 3, x[0]), updated(x, 3, x[0])[::-1])


@pytest.mark.parametrize(
    ("stored", "value"),
    [
        (np.bool_, 2),
        (np.float16, 1e6),
        (np.float32, 2**24 + 1),
        (np.float32, tf.constant(0.1, tf.float64)),
        (FLOATS[0], np.inf),
        (np.uint64, -1),
        (np.int64, 2**63),
    ],
)
def test_values_are_not_narrowed(stored, value):
    packed = te.CompressedTensor(te.encode(np.zeros(3, stored)), dtype=stored)
    with pytest.raises(BAD_ARGUMENT, match="value"):
        te.at(packed)[0].set(value)


@pytest.mark.parametrize("tolerance", [1e-7, 0.01, 3.0])
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_tolerance_holds_for_new_values_and_others_never_drift(dtype, tolerance):
    rng = np.random.default_rng(2)
    x = (rng.standard_normal((8, 50)) * 10.0 ** rng.integers(-2, 3, (8, 50))).astype(dtype)
    x[:, 1::4] = any_bits(rng, (8, 13), dtype)
    packed = te.CompressedTensor(te.encode(x, tolerance=tolerance, chunk_shape=(4, 25)))
    assert te.at(packed)[...].set(packed[...]).data == packed.data
    for row in range(8):
        before, value = packed[...].numpy(), (30 * rng.standard_normal(25)).astype(dtype)
        packed = te.at(packed)[row, ::2].set(value)
        after = packed[row, ::2].numpy()
        assert np.abs(after.astype(np.float64) - value.astype(np.float64)).max() <= tolerance
        assert_same_bits(packed[...], updated(before, s_[row, ::2], after))


@pytest.mark.parametrize("dtype", [np.bool_, np.float32, np.int64])
def test_only_touched_chunks_are_recoded(dtype):
    """A damaged chunk could not be recoded, so it shows what an update reads and writes."""
    x = any_bits(np.random.default_rng(3), (8, 4096), dtype)
    data = te.encode(x, chunk_shape=(1, 4096)).numpy()
    place = len(data) * 15 // 16
    damaged = data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]
    changed = te.at(te.CompressedTensor(damaged, dtype=dtype))[0, :9].set(0)
    reach = len(data) // 20  # Short of the chunk's check, which changes with the digest.
    assert damaged[place - reach : place + reach] in changed.data.numpy()
    assert_same_bits(changed[:7], updated(x, s_[0, :9], 0)[:7])
    with pytest.raises(tf.errors.DataLossError):
        changed[7]


@pytest.mark.parametrize("tables", ["carried", "given"])
def test_an_update_of_format_1_gives_the_newest_version(tables):
    stored = np.load(DATA / "slices/v1_updates.npz")
    given = {"tables": te.Tables.gaussian([2, 5]), "indexes": np.arange(30) % 2}
    given = (given if tables == "given" else {}) | {"dtype": tf.int16}
    packed = te.CompressedTensor(stored[f"{tables}_before"].tobytes(), **given)
    assert_same_bits(packed[...], stored["values"])
    before, newest = te.stream_info(packed.data), te.stream_info(te.encode(0)).version
    for method, subscript, value in ("set", s_[3:9, ::-7], 1000), ("add", s_[20, 2:5], [1, -2, 3]):
        changed = getattr(te.at(packed)[subscript], method)(value)
        by_the_first_release = te.decode(stored[f"{tables}_{method}"].tobytes(), **given)
        assert_same_bits(changed[...], by_the_first_release.numpy())
        after = te.stream_info(changed.data)
        assert (before.version, after.version, after.dtype) == (1, newest, before.dtype)
        assert np.array_equal(after.chunk_shape, before.chunk_shape)
    limited = te.CompressedTensor(packed.data, **given, max_elements=stored["values"].size - 1)
    with pytest.raises(BAD_ARGUMENT, match=r"version 1, so an update recodes all.*max_elements"):
        te.at(limited)[0, 0].set(1)


def test_add_is_refused_where_the_tolerance_would_swallow_it():
    packed = te.CompressedTensor(te.encode(np.zeros(9, np.float32), tolerance=0.01))
    with pytest.raises(BAD_ARGUMENT, match="add cannot update a stream that has a tolerance"):
        te.at(packed)[2].add(0.005)
    assert abs(te.at(packed)[2].set(0.5)[2] - 0.5) <= 0.01
