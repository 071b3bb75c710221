"""Streams of every type, `tolerance`, `bare` and `pack`, in each way that a program can run."""

from fractions import Fraction

import keras
import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT, in_fresh_process, traced
from stream_families import FLOATS, STREAM_TYPES, any_bits, assert_same_bits

import tf_entropy as te

TABLES = te.Tables.gaussian([0.3, 4])
NORMAL = np.random.default_rng(0).standard_normal((6, 40))
COLUMNS = np.arange(40) % 2
SYMBOLS = np.rint(NORMAL * np.take([0.3, 4], COLUMNS)).astype(np.int32)


def every_kind_of_value(dtype):
    """Each pattern of a narrow type. Of a wide one, those around each exponent, and noise."""
    bits = 8 * np.dtype(dtype).itemsize
    if dtype is np.bool_ or bits <= 16:
        return np.arange(2 if dtype is np.bool_ else 2**bits, dtype=f"u{bits // 8}").view(dtype)
    tops = np.arange(4096, dtype=f"u{bits // 8}") << (bits - 12)
    noise = any_bits(np.random.default_rng(1), (4096,), tops.dtype)
    return np.r_[tops - 1, tops, tops + 1, noise].view(dtype)


@pytest.mark.parametrize("dtype", STREAM_TYPES)
def test_every_bit_comes_back_from_a_coded_stream(dtype):
    rare = every_kind_of_value(dtype)
    values = np.stack([rare, *np.ones((99, len(rare)), dtype)[: 7 if rare.size > 2 else None]], 1)
    data = te.encode(values)
    assert len(data.numpy()) < values.nbytes / 2
    assert te.stream_info(data).dtype == tf.as_dtype(dtype)
    assert_same_bits(te.decode(data, dtype=dtype), values)
    assert traced(te.encode, values)(values) == data
    assert_same_bits(traced(lambda data: te.decode(data, dtype=dtype), data)(data), values)


def test_lists_lose_nothing():
    for values in 0.1, [[2**24 + 1], [0.5]], (1e300, 1e-60):
        assert_same_bits(te.decode(te.encode(values)), np.array(values, np.float64))
    assert te.encode([1, 0.5, np.nan]) == te.encode(np.float32([1, 0.5, np.nan]))
    assert abs(float(te.decode(te.encode(1234567.891, tolerance=1e-3))) - 1234567.891) <= 1e-3
    masked = np.ma.masked_array([1, 2], [False, True])
    for values in masked, [masked], [np.uint64(2**63 + 1), 1], [[0.1], []]:
        with pytest.raises(ValueError, match="values cannot be made a tensor"):
            te.encode(values)
    with pytest.raises(ValueError, match="lose its mask"):
        te.at([0.0, 0.0])[:].set(masked)


@pytest.mark.parametrize("dtype", STREAM_TYPES)
def test_the_default_dtype_is_the_one_encoded(dtype):
    values = np.ones((2, 3), dtype)
    for data in te.encode(values), te.encode(values, batch_dims=1):
        assert_same_bits(te.decode(data), values)
    assert_same_bits(te.CompressedTensor(te.encode(values))[...], values)


def test_a_dtype_that_cannot_be_known_is_asked_for():
    data = te.encode(np.int8([1, 2]))
    for read in te.decode, lambda data: te.CompressedTensor(data)[...]:
        with pytest.raises(TypeError, match=r"dtype is missing, and a graph.*Pass the type"):
            tf.function(read).get_concrete_function(data)
    mixed = [data, te.encode(np.int32([3, 400]))]
    with pytest.raises(TypeError, match="dtype is missing, but data holds streams of int32 and"):
        te.decode(mixed)
    assert_same_bits(te.decode(mixed, dtype=tf.int16), np.int16([[1, 2], [3, 400]]))


def test_a_damaged_item_is_named_whether_or_not_its_type_is_read():
    data = te.encode(np.int8([1, 2])).numpy()
    for damaged in b"", data[:2], data[:-1], data[:2] + b"\x04" + data[3:]:
        with pytest.raises(tf.errors.DataLossError, match=r"data\[1\]: "):
            te.decode([data, damaged, data])


def test_with_tables_the_default_dtype_is_int32():
    tables = te.Tables.gaussian(2)
    data = te.encode(np.int8([1, 2]), tables)
    for read in te.decode, lambda *arguments: te.CompressedTensor(*arguments)[...]:
        assert_same_bits(read(data, tables), np.int32([1, 2]))
        assert_same_bits(tf.function(read)(data, tables), np.int32([1, 2]))


@pytest.mark.parametrize(
    "value", [np.uint32(2**31), np.int64(2**31), np.int64(-(2**31) - 1), np.uint64(2**64 - 1)]
)
@pytest.mark.parametrize("length", [1, 5000])
def test_wide_values_name_the_dtype_to_pass(value, length):
    data = te.encode(np.full(length, value))
    assert_same_bits(te.decode(data), np.full(length, value))
    for read in te.decode, lambda data, dtype: te.CompressedTensor(data, dtype=dtype)[0]:
        with pytest.raises(BAD_ARGUMENT, match=f"{value}; pass the dtype {value.dtype}"):
            read(data, dtype=tf.int32)


def test_ragged_rows_of_floats():
    rows = tf.RaggedTensor.from_row_lengths(NORMAL, [4, 0, 2])
    assert te.decode(te.encode(rows, batch_dims=1), ragged=True).to_list() == rows.to_list()
    near = te.decode(te.encode(rows, batch_dims=1, tolerance=0.1), ragged=True)
    assert 0.09 < tf.reduce_max(abs(near - rows)) <= 0.1


@pytest.mark.parametrize("tolerance", [5e-324, 1e-40, 2**-10, 0.01, 1, 3e4, 1e38, 1.7e308])
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_tolerance_holds_in_exact_arithmetic(dtype, tolerance):
    with np.errstate(all="ignore"):
        # Multiples of the tolerance and their neighbours are where rounding could go wrong.
        edges = (np.arange(-99.0, 100) * tolerance).astype(dtype).view(f"u{dtype(0).itemsize}")
        values = np.concatenate(
            [every_kind_of_value(dtype), np.r_[edges - 1, edges, edges + 1].view(dtype)]
        )
        decoded = te.decode(te.encode(values, tolerance=tolerance)).numpy()
        finite = np.isfinite(values.astype(np.float64))
    assert_same_bits(decoded[~finite], values[~finite])
    before, after = values[finite].astype(np.float64), decoded[finite].astype(np.float64)
    errors = np.abs(after - before)
    assert (errors <= tolerance).all()
    for i in np.flatnonzero(errors == tolerance):  # Only these may have been rounded down to it.
        assert abs(Fraction(after[i]) - Fraction(before[i])) <= Fraction(tolerance)


def test_a_tolerance_may_be_any_number():
    expected = te.encode(NORMAL, tolerance=2.0)
    for tolerance in 2, np.int64(2), np.float16(2), ml_dtypes.bfloat16(2), tf.Variable(2.0):
        assert te.encode(NORMAL, tolerance=tolerance) == expected
    encode = traced(lambda x, t: te.encode(x, tolerance=t), NORMAL, 1.0)
    assert encode(NORMAL, 2.0) == expected
    with pytest.raises(BAD_ARGUMENT, match="tolerance"):
        encode(NORMAL, 0.0)


def test_bare_strings_may_lose_or_gain_trailing_zeros():
    model = {"tables": TABLES, "indexes": COLUMNS, "bare": True}
    values = SYMBOLS.copy()
    values[0], values[1, 5:], values[2, :2] = 0, 0, [-(2**31), 2**31 - 1]
    data = te.encode(values, batch_dims=1, **model).numpy()
    assert data[0] == b""
    for strings in data.astype("S"), data + np.array(bytes(9), object):
        assert_same_bits(te.decode(strings, shape=[40], **model), values)


def test_random_bare_strings_are_samples_of_the_tables():
    rng = np.random.default_rng(2)
    strings = [rng.bytes(40) for _ in range(500)] + [b"\xff" * 40, b"\xff", b""]
    values = te.decode(strings, TABLES, indexes=COLUMNS, shape=[40], bare=True).numpy()
    assert np.mean(values[:, ::2] == 0) == pytest.approx(0.904, abs=0.01)
    assert np.mean(np.abs(values[:, 1::2]) <= 3) == pytest.approx(0.618, abs=0.02)


@pytest.mark.parametrize("lengths", [[], [0], [0, 0, 5], [127, 128, 16384, 2_000_000], [1] * 999])
def test_a_pack_adds_a_few_bytes(lengths):
    strings = [np.random.default_rng(length).bytes(length) for length in lengths]
    data = te.pack(strings, tag="model" * 99).numpy()
    assert len(data) <= sum(lengths) + 8 + 3 * len(lengths)
    assert te.unpack(np.array([data])[0], tag="model" * 99).numpy().tolist() == strings


def test_a_tag_is_text_or_bytes_and_no_other_will_do():
    data = te.pack([b"a", b"b"], tag="modèle")
    for tag in "modèle".encode(), bytearray("modèle".encode()), tf.constant("modèle"):
        assert te.unpack(data, tag=tag).numpy().tolist() == [b"a", b"b"]
    for tag in "", "modele", "modèle\0", "\0modèle", "modèlea":
        with pytest.raises(tf.errors.DataLossError, match="tag"):
            te.unpack(data, tag=tag)


def test_a_pack_notices_a_string_from_another_pack():
    """Tables end in their own CRC, which a plain CRC around them would be blind to."""
    strings = [te.Tables.gaussian(scale).data.numpy() for scale in (1, 1.01)]
    assert len(strings[0]) == len(strings[1])
    with pytest.raises(tf.errors.DataLossError):
        te.unpack(te.pack(strings[:1]).numpy().replace(*strings))


class Codec(keras.layers.Layer):
    def call(self, x):
        return self.decompress(self.compress(x))

    def compress(self, x):
        strings = [
            te.encode(tf.cast(x, tf.bfloat16)),
            te.encode(x, tolerance=0.1),
            te.encode(x > 0),
            te.encode(tf.cast(x[0], tf.int32), TABLES, indexes=COLUMNS, bare=True),
        ]
        return te.pack(strings, tag="codec")

    def decompress(self, data):
        strings, shape = te.unpack(data, tag="codec"), [None, 40]
        symbols = te.decode(strings[3], TABLES, indexes=COLUMNS, shape=[40], bare=True)
        return [
            tf.cast(te.decode(strings[0], dtype=tf.bfloat16, shape=shape), tf.float32),
            te.decode(strings[1], dtype=tf.float32, shape=shape),
            te.decode(strings[2], dtype=tf.bool, shape=shape),
            symbols[None],
        ]


def assert_decoded(results, x):
    rounded, near, positive, symbols = map(np.asarray, results)
    assert_same_bits(rounded, x.astype(ml_dtypes.bfloat16).astype(np.float32))
    assert 0.09 < np.abs(near.astype(np.float64) - x).max() <= 0.1
    assert_same_bits(positive, x > 0)
    assert_same_bits(symbols, x[:1].astype(np.int32))


def use_saved(path, x, data):
    module = tf.saved_model.load(path)
    return module.compress(x).numpy(), [each.numpy() for each in module.decompress(data)]


def test_in_a_graph_in_keras_and_from_a_saved_model(tmp_path):
    x, codec = np.float32(3 * NORMAL), Codec()
    assert_decoded(codec(x), x)
    inputs = keras.Input([40])
    model = keras.Model(inputs, codec(inputs))
    assert model.output_shape == [(None, 40)] * 3 + [(1, 40)]
    assert_decoded(model.predict(x, verbose=0), x)

    module, data = tf.Module(), codec.compress(x).numpy()
    module.compress, module.decompress = traced(codec.compress, x), traced(codec.decompress, data)
    tf.saved_model.save(module, tmp_path)
    their_data, decoded = in_fresh_process(use_saved, tmp_path, x, data)
    assert their_data == data
    assert_decoded(decoded, x)


def test_no_gradient_passes_through_floats():
    x = tf.constant(NORMAL)
    for options in {}, {"tolerance": 0.1}:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x + te.decode(te.unpack(te.pack([te.encode(x, **options)]))[0])
        assert_same_bits(tape.gradient(y, x), np.ones_like(NORMAL))


def bare(**options):
    return te.decode([b"a"], **{"tables": TABLES, "indexes": 0, "bare": True} | options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: te.encode(np.complex64(1)), "values.*complex64"),
        (lambda: te.encode(["a"]), "values.*string"),
        (lambda: te.encode([2**64]), "values"),
        (lambda: te.encode(NORMAL, TABLES, indexes=0), "values must hold integers"),
        (lambda: te.encode([True], TABLES, indexes=0), "values must hold integers"),
        (lambda: te.encode([2**31], TABLES, indexes=0), "does not fit int32"),
        (lambda: te.encode(NORMAL, indexes=32768), "indexes holds 32768"),
        (lambda: te.encode(NORMAL, indexes=-1), "indexes holds -1"),
        (lambda: te.encode(SYMBOLS, tolerance=1), "tolerance is for floats"),
        (lambda: te.encode(NORMAL > 0, tolerance=1), "tolerance is for floats"),
        (lambda: te.encode(NORMAL, TABLES, tolerance=1), "tolerance cannot go with tables"),
        *[
            (lambda bad=bad: te.encode(NORMAL, tolerance=bad), "tolerance")
            for bad in (0, -1, np.inf, np.nan, np.float32(-0.0), 10**400, True, "1", [1], [[1], 2])
        ],
        (lambda: te.encode(SYMBOLS, bare=True), "needs tables"),
        (lambda: te.encode([1], TABLES, indexes=0, bare=True, chunk_shape=[1]), "chunk_shape"),
        (lambda: bare(tables=None, shape=[1]), "needs tables"),
        (lambda: bare(), "shape"),
        (lambda: bare(shape=[None]), "shape"),
        (lambda: bare(shape=[2**31]), "max_elements"),
        (lambda: bare(shape=[2**40, 2**40]), "shape"),
        (lambda: bare(shape=[1], ragged=True), "ragged"),
        (lambda: bare(shape=[1], dtype=tf.float32), "dtype"),
        (lambda: bare(shape=[1], indexes=2), "indexes holds 2"),
        (lambda: te.decode(te.encode(NORMAL), dtype=tf.float32), "dtype is float32.*float64"),
        (lambda: te.decode(te.encode(NORMAL), dtype=tf.int64), "dtype is int64.*float64"),
        (lambda: te.decode(te.encode(SYMBOLS), dtype=tf.float32), "dtype is float32.*int32"),
        (lambda: te.decode(te.encode(SYMBOLS), dtype=tf.string), "dtype must be"),
        (lambda: te.decode(te.encode(SYMBOLS), dtype="real"), "dtype|type_value"),
        (lambda: te.decode([te.encode(1.0), te.encode(1)], dtype="float32"), r"data\[1\].*int32"),
        (lambda: te.decode(te.encode(SYMBOLS), te.Tables.from_data(SYMBOLS)), "leave tables out"),
        (lambda: te.CompressedTensor(te.encode(SYMBOLS), TABLES)[0], "leave tables out"),
        (lambda: te.decode(te.encode(NORMAL), TABLES), "tables"),
        (lambda: te.pack(b"a"), "strings"),
        (lambda: te.pack([[b"a"]]), "strings"),
        (lambda: te.pack([1]), "strings"),
        (lambda: te.pack([b"a"], tag=1), "tag"),
        (lambda: te.pack([b"a"], tag=None), "tag"),
        (lambda: te.pack([b"a"], tag=["a"]), "tag"),
        (lambda: te.unpack([te.pack([b"a"])]), "data"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(BAD_ARGUMENT, match=message):
        call()
