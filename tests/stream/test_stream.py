from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference_decoder
import tensorflow as tf
from harness import BAD_ARGUMENT, in_fresh_process, traced

import tf_entropy as te

SCALES = np.array([0.11, 0.7, 4, 60, 3000])
TABLES = te.Tables.gaussian(SCALES)
ONE = te.Tables.laplace(3)
TYPES = [np.dtype(name) for name in reference_decoder.INTEGERS]


def latents(shape, seed=0):
    rng = np.random.default_rng(seed)
    indexes = rng.integers(0, len(SCALES), shape, np.int32)
    return np.asarray(np.rint(rng.normal(0, SCALES[indexes], shape)), np.int32), indexes


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("tables", [ONE, None])
def test_every_type_round_trips_to_its_extremes(dtype, tables):
    low, high = max(np.iinfo(dtype).min, -(2**31)), min(np.iinfo(dtype).max, 2**31 - 1)
    values = np.array([low, high, 0, 1, 5] * 300, dtype)
    data = te.encode(values, tables)
    assert te.stream_info(data).dtype == tf.as_dtype(dtype)
    decoded = te.decode(data, tables, dtype=dtype).numpy()
    assert decoded.dtype == dtype and np.array_equal(decoded, values)
    assert np.array_equal(te.decode(data, tables), values)


def test_random_streams_agree_with_the_reference_decoder():
    rng = np.random.default_rng(0)
    for case in range(120):
        shape = rng.integers(case % 10 > 0, 14, rng.integers(0, 4)).tolist()
        values, indexes = latents(shape, case)
        tables = [TABLES, None, ONE][case % 3]
        if case % 4 == 0:
            indexes = np.asarray(indexes)[(slice(1),) * (len(shape) - 1)]
        indexes = None if tables is ONE else np.asarray(indexes, TYPES[case % 8])
        chunk_shape = rng.integers(1, 16, len(shape)) if case % 2 else None
        data = te.encode(values, tables, indexes=indexes, chunk_shape=chunk_shape).numpy()
        assert np.array_equal(te.decode(data, tables, indexes=indexes), values)
        picks = None if indexes is None else np.broadcast_to(indexes, shape).ravel().tolist()
        stored = None if tables is None else tables.data.numpy()
        assert reference_decoder.decode(data, stored, picks) == (
            "int32",
            shape,
            values.ravel().tolist(),
        )


@pytest.mark.parametrize("count", [700, 9000, 20_011])
def test_the_reference_decoder_reads_wide_messages(count):
    values, indexes = latents(count)
    values[::97] = 2**31 - 1
    data = te.encode(values, TABLES, indexes=indexes).numpy()
    assert (
        reference_decoder.decode(data, TABLES.data.numpy(), indexes.tolist())[2] == values.tolist()
    )


def test_stream_info():
    data = te.encode(np.zeros((2, 5, 7), np.uint8), batch_dims=1, chunk_shape=[2, 100])
    info = te.stream_info(data[0])
    assert info.shape.numpy().tolist() == [5, 7] and info.chunk_shape.numpy().tolist() == [2, 7]
    assert (info.dtype, info.version, info.chunks) == (tf.uint8, 3, 3)
    batch = traced(te.stream_info, data)(data)
    assert batch.shape.numpy().tolist() == [[5, 7]] * 2
    assert batch.dtype.numpy().tolist() == [b"uint8"] * 2
    with pytest.raises(BAD_ARGUMENT, match="ranks"):
        te.stream_info([data[0], te.encode(1)])


def test_spellings_of_chunk_shape():
    values = np.arange(60).reshape(6, 10)
    expected = te.encode(values, chunk_shape=[2, 10])
    for shape in [
        (2, None),
        [2, -1],
        np.uint8([2, 99]),
        [tf.constant(2), 10],
        tf.TensorShape([2, None]),
    ]:
        assert te.encode(values, chunk_shape=shape) == expected
    assert te.stream_info(te.encode(np.arange(10), chunk_shape=4)).chunks == 3


def test_small_streams_stay_small():
    values = np.rint(np.random.default_rng(0).normal(0, 4, 100)).astype(np.int32)
    ideal = (np.log2(4 * np.sqrt(2 * np.pi)) + values**2 / 32 * np.log2(np.e)).sum() / 8
    assert len(te.encode(values, TABLES, indexes=2).numpy()) <= ideal + 32
    assert len(te.encode(np.zeros((32, 48, 192), np.int32), TABLES, indexes=0).numpy()) <= 100


def test_each_item_of_a_batch_is_its_own_stream():
    values, indexes = latents((2, 3, 40))
    data = te.encode(values, TABLES, indexes=indexes[0], batch_dims=2)
    assert data.shape == (2, 3)
    assert data[1, 2] == te.encode(values[1, 2], TABLES, indexes=indexes[0, 2])
    assert np.array_equal(te.decode(data, TABLES, indexes=indexes[0]), values)


@pytest.mark.parametrize("shape", [(0,), (0, 4), (3, 0), (3, 0, 2)])
@pytest.mark.parametrize("batch_dims", [0, 1])
@pytest.mark.parametrize("tables", [ONE, None])
def test_empty_tensors_and_batches(shape, batch_dims, tables):
    data = te.encode(np.zeros(shape, np.int32), tables, batch_dims=batch_dims)
    assert data.shape == shape[:batch_dims]
    assert te.decode(data, tables, shape=shape[batch_dims:]).shape == shape


@pytest.mark.parametrize("indexes", [(3,), (2, 3), (1, 2, 3), (0, 2, 3)])
def test_an_empty_batch_takes_the_indexes_that_encoded_it(indexes):
    indexes = np.zeros(indexes, np.int32)
    data = te.encode(np.zeros([0, 2, 3], np.int32), TABLES, indexes=indexes, batch_dims=1)
    assert te.decode(data, TABLES, indexes=indexes).shape == (0, *indexes.shape[-2:])


def test_an_empty_ragged_batch_takes_an_index_for_each_channel():
    rows = te.decode([], TABLES, indexes=[0, 1, 0], ragged=True)
    assert rows.flat_values.shape == (0, 3)


@pytest.mark.parametrize("lengths", [[3, 0, 500, 1], [], [0]])
@pytest.mark.parametrize("inner", [(), (2,)])
def test_ragged_batches(lengths, inner):
    values, indexes = (
        tf.RaggedTensor.from_row_lengths(flat, np.int32(lengths))
        for flat in latents((sum(lengths), *inner))
    )

    def round_trip(values, indexes):
        data = te.encode(values, TABLES, indexes=indexes, batch_dims=1)
        return data, te.decode(data, TABLES, indexes=indexes, ragged=True)

    for function in (round_trip, tf.function(round_trip, autograph=False)):
        data, decoded = function(values, indexes)
        assert decoded.to_list() == values.to_list()
        assert list(data) == [
            te.encode(values[row], TABLES, indexes=indexes[row]) for row in range(len(lengths))
        ]
    assert round_trip(values, 1)[1].to_list() == values.to_list()


def test_static_shapes():
    @tf.function(input_signature=[tf.TensorSpec([None, 3, None, 5], tf.int16)], autograph=False)
    def function(x):
        data = te.encode(x, ONE, batch_dims=2)
        assert data.shape.as_list() == [None, 3]
        assert te.decode(data, ONE).shape.rank is None
        for shape in ([None, 5], x.shape[2:], [tf.shape(x)[2], 5], tf.shape(x)[2:]):
            assert te.decode(data, ONE, shape=shape).shape.as_list() == [None, 3, None, 5]
        rows = te.decode(data[0], ONE, shape=[None, 5], ragged=True)
        assert rows.shape.as_list() == [3, None, 5]
        assert te.stream_info(data).shape.shape.as_list() == [None, 3, None]
        with pytest.raises(ValueError, match="cannot be broadcast"):
            te.encode(x, TABLES, indexes=[0, 1])
        with pytest.raises(ValueError, match="batch_dims is 5"):
            te.encode(x, batch_dims=5)

    function.get_concrete_function()


def test_unknown_shapes():
    values, indexes = latents((4, 9))
    data = traced(lambda x, i: te.encode(x, TABLES, indexes=i, batch_dims=1), values, indexes)(
        values, indexes
    )
    decode = traced(lambda d, i, s: te.decode(d, TABLES, indexes=i, shape=s), data, indexes, [9])
    assert np.array_equal(decode(data, indexes, [9]), values)


def test_no_gradient_passes_through():
    scale = tf.Variable(2.0)
    with tf.GradientTape() as tape:
        tables = te.Tables.gaussian(scale)
        loss = scale * tf.cast(te.decode(te.encode(7, tables), tables), tf.float32)
    assert tape.gradient(loss, scale) == 7


def test_streams_survive_ordinary_containers():
    streams = te.encode(np.zeros((3, 4), np.int32), ONE, batch_dims=1).numpy()
    for data in (list(streams), np.array(list(streams)), tuple(streams)):
        assert not te.decode(data, ONE).numpy().any()
    for data in (bytearray(streams[0]), memoryview(streams[0])):
        assert te.decode(data, ONE).shape == (4,)


def test_dataset_maps_and_threads():
    values, indexes = latents((24, 3000))
    dataset = tf.data.Dataset.from_tensor_slices((values, indexes))
    dataset = dataset.map(lambda x, i: (te.encode(x, TABLES, indexes=i), i), 4).batch(5)
    dataset = dataset.map(lambda data, i: te.decode(data, TABLES, indexes=i), 4)
    assert np.array_equal(np.concatenate(list(dataset)), values)

    def round_trip(number):
        tables = te.Tables.laplace(SCALES + number % 5)
        data = te.encode(values, tables, indexes=indexes, chunk_shape=[3, None])
        return np.array_equal(te.decode(data, tables, indexes=indexes), values)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(round_trip, range(32)))


def large_streams():
    values, indexes = latents((1100, 1001))
    small = np.clip(values, -20, 20).astype(np.int8)
    streams = [te.encode(values, TABLES, indexes=indexes), te.encode(small)]
    assert te.stream_info(streams[0]).chunks > 1
    assert np.array_equal(te.decode(streams[0], TABLES, indexes=indexes), values)
    assert np.array_equal(te.decode(streams[1], dtype=tf.int8), small)
    return [each.numpy() for each in streams]


@pytest.mark.parametrize(("isa", "threads"), [("portable", "1"), ("avx2", "5")])
def test_bytes_do_not_depend_on_the_machine(isa, threads):
    environment = {"TF_ENTROPY_ISA": isa, "TF_NUM_INTRAOP_THREADS": threads}
    assert in_fresh_process(large_streams, **environment) == large_streams()


def use_saved(path, values):
    loaded = tf.saved_model.load(path)
    data = loaded.encode(values)
    assert isinstance(loaded.tables, te.Tables)
    assert np.array_equal(te.decode(data, loaded.tables), values)
    return data.numpy(), loaded.decode(data, loaded.tables).numpy(), loaded.captured(values).numpy()


def save_codec(path):
    module, untracked = tf.Module(), te.Tables.logistic(2)
    module.tables = te.Tables.laplace(3)
    any_values = [tf.TensorSpec(None, tf.int32)]
    module.encode = tf.function(lambda x: te.encode(x, module.tables), any_values, autograph=False)
    module.captured = tf.function(lambda x: te.encode(x, untracked), any_values, autograph=False)
    signature = [tf.TensorSpec(None, tf.string), tf.type_spec_from_value(module.tables)]
    module.decode = tf.function(lambda d, t: te.decode(d, t), signature, autograph=False)
    tf.saved_model.save(module, path)


def test_saved_model_in_a_fresh_process(tmp_path):
    save_codec(str(tmp_path))
    values = latents((5, 6))[0]
    data, decoded, captured = in_fresh_process(use_saved, str(tmp_path), values)
    assert data == te.encode(values, ONE) and captured == te.encode(values, te.Tables.logistic(2))
    assert np.array_equal(decoded, values)
