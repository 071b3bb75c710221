"""Bad arguments and damaged streams: each is an error, never a wrong value."""

import numpy as np
import pytest
import tensorflow as tf
from forged_streams import ONE, claiming
from harness import BAD_ARGUMENT, BAD_STREAM
from reference_decoder import crc32c

import tf_entropy as te

TABLES = te.Tables.gaussian([0.5, 3, 3.01])
VALUES = np.int32([[0, 1, -1, 300], [2, 0, -7, 1]])
INDEXES = np.int32([[0, 1, 2, 1], [1, 0, 2, 2]])
DATA = te.encode(VALUES, TABLES, indexes=INDEXES).numpy()
ROWS = tf.ragged.constant([[1, 2], [3]])
OTHER_ROWS = tf.ragged.constant([[0], [0, 0]])


@pytest.mark.parametrize("tables", [TABLES, None])
@pytest.mark.parametrize("chunk_shape", [None, [1, 3]])
def test_cuts_additions_and_changed_bytes(tables, chunk_shape):
    """The C++ tests try all 255 changes of each byte."""
    data = te.encode(VALUES, tables, indexes=INDEXES, chunk_shape=chunk_shape).numpy()
    damaged = [data + b"\0", data + data[-1:], data + data]
    for i, byte in enumerate(data):
        damaged += [data[:i], data[:i] + bytes([byte ^ 1 << i % 8]) + data[i + 1 :]]
    for each in damaged:
        with pytest.raises(BAD_STREAM):
            te.decode(each, tables, indexes=INDEXES)


def test_every_other_index_is_noticed():
    for place in np.ndindex(INDEXES.shape):
        for step in (1, 2):
            indexes = INDEXES.copy()
            indexes[place] = (indexes[place] + step) % 3
            with pytest.raises(tf.errors.DataLossError, match="indexes differs"):
                te.decode(DATA, TABLES, indexes=indexes)


def test_indexes_that_differ_alike_in_every_block_are_noticed():
    """A digest that is linear in 256 equal checksums keeps only their low 16 bits."""
    tables, seen = te.Tables.from_pmf([[3, 1], [3, 1]], [0, 10]), {}
    for ending in np.random.default_rng(0).integers(0, 2, (2000, 32), np.uint16):
        other = seen.setdefault(crc32c(ending.tobytes()) % 2**16, ending)
        if other is not ending:
            break
    right, wrong = (np.pad(each, (4096 - 32, 0)) for each in (ending, other))
    assert not np.array_equal(right, wrong)
    data = te.encode(np.tile(10 * right, (256, 1)), tables, indexes=right, chunk_shape=[256, None])
    with pytest.raises(tf.errors.DataLossError, match="indexes differs"):
        te.decode(data, tables, indexes=wrong)


def test_a_block_outside_where_differs_from_one_inside():
    """With one table there are no indexes to tell them apart."""
    layer, where = te.layers.GaussianConditional(scale_range=(2, 2)), np.arange(8192) < 4096
    strings = layer.compress(np.ones((1, 8192), np.float32), 2.0, where=where)
    with pytest.raises(tf.errors.DataLossError):
        layer.decompress(strings, 2.0, where=~where)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: te.decode(b""), "empty"),
        (lambda: te.decode(b"\x89PNG"), "not from te.encode"),
        (lambda: te.decode(DATA[:-3], TABLES, indexes=INDEXES), "cut short"),
        (lambda: te.decode(DATA[:1] + b"\4" + DATA[2:]), "version 4.*newer"),
        (lambda: te.stream_info(DATA[:5] + b"\7" + DATA[6:]), "checksum"),
        (lambda: te.decode([DATA, b"x"], TABLES, indexes=INDEXES), r"data\[1\]"),
        (lambda: te.decode(DATA, ONE), "tables are not the ones"),
        (lambda: te.decode(DATA), "tables is missing"),
        (lambda: te.decode(te.encode(VALUES), ONE), "carries its own"),
        (lambda: te.decode(DATA, TABLES), "indexes is missing"),
        (lambda: te.decode(DATA, TABLES, indexes=[0, 1]), "cannot be broadcast"),
        (lambda: te.decode(DATA, TABLES, indexes=3), "indexes holds 3"),
        (
            lambda: te.decode(DATA, TABLES, indexes=INDEXES, dtype=tf.int8),
            "int8 is too narrow.*300",
        ),
        (lambda: te.decode(DATA, TABLES, indexes=INDEXES, dtype=tf.uint32), "too narrow.*-1"),
        (lambda: te.decode(DATA, TABLES, indexes=INDEXES, shape=[None, 5]), r"shape \[2, 4\]"),
        (lambda: te.decode(DATA, TABLES, indexes=INDEXES, shape=[8]), r"shape \[2, 4\]"),
        (lambda: te.decode(DATA, TABLES, indexes=INDEXES, max_elements=7), "max_elements"),
        (lambda: te.decode([DATA] * 2, TABLES, indexes=INDEXES, max_elements=15), "max_elements"),
        (lambda: te.decode(claiming(2**30 + 1), ONE), "max_elements"),
        (lambda: te.decode(claiming(2**50), ONE, max_elements=2**62), "memory"),
        (lambda: te.decode(claiming(2**40, 2**40), ONE), "impossible shape"),
        (lambda: te.decode(te.encode(ROWS, batch_dims=1)), "ragged=True"),
        (lambda: te.decode(DATA, ragged=True), "vector"),
        (lambda: te.decode([te.encode(1)], ragged=True), "scalar"),
        (
            lambda: te.decode(te.encode(ROWS, batch_dims=1), indexes=OTHER_ROWS, ragged=True),
            "row lengths",
        ),
    ],
)
def test_mismatched_streams(call, message):
    with pytest.raises(BAD_STREAM, match=message):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: te.encode([0.5], ONE), "values must hold integers"),
        (lambda: te.encode([True], ONE), "values must hold integers"),
        (lambda: te.encode([2**31], ONE), "2147483648.*int32"),
        (lambda: te.encode([-(2**31) - 1], ONE), "int32"),
        (lambda: te.encode(np.uint32([2**31]), ONE), "int32"),
        (lambda: te.encode(np.uint64([2**64 - 1]), ONE), "int32"),
        (lambda: te.encode([2**70]), "values"),
        (lambda: te.encode([[1], [1, 2]]), "values"),
        (lambda: te.encode([1], [0.5, 0.5]), "te.Tables"),
        (lambda: te.encode([1], te.Tables.gaussian([])), "no table"),
        (lambda: te.encode([1], TABLES), "indexes is missing"),
        (lambda: te.encode([1], TABLES, indexes=1.0), "indexes must hold integers"),
        (lambda: te.encode([1], TABLES, indexes=-1), "indexes holds -1"),
        (lambda: te.encode([1], TABLES, indexes=2**32), "indexes holds 4294967296"),
        (lambda: te.encode([1], ONE, indexes=1), "indexes holds 1"),
        (lambda: te.encode([1], TABLES, indexes=[0, 1]), "cannot be broadcast"),
        (lambda: te.encode([[1], [1]], TABLES, indexes=[[0], [9]], batch_dims=1), r"item \[1\]"),
        (lambda: te.encode([1], batch_dims=2), "batch_dims"),
        (lambda: te.encode([1], batch_dims=-1), "batch_dims"),
        (lambda: te.encode([1], batch_dims=1.0), "batch_dims"),
        (lambda: te.encode([1], chunk_shape=[1, 1]), "chunk_shape"),
        (lambda: te.encode([1], chunk_shape=[0]), "chunk_shape"),
        (lambda: te.encode([1], chunk_shape=[1.5]), "chunk_shape"),
        (lambda: te.encode(ROWS), "batch_dims=1"),
        (lambda: te.encode(tf.ragged.constant([[[1], [2, 3]]]), batch_dims=1), "ragged axes"),
        (lambda: te.encode(ROWS, TABLES, indexes=OTHER_ROWS, batch_dims=1), "row lengths"),
        (lambda: te.encode(ROWS, TABLES, indexes=[0, 1, 2], batch_dims=1), "ragged as the values"),
        (lambda: te.encode([1, 2, 3], TABLES, indexes=OTHER_ROWS), "indexes is ragged"),
        (lambda: te.decode([1, 2]), "data must hold bytes"),
        (lambda: te.decode(DATA, dtype=tf.float32), "dtype"),
        (lambda: te.decode(DATA, shape=[-2, 4]), "negative"),
        (lambda: te.decode(DATA, max_elements=-1), "max_elements"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(BAD_ARGUMENT, match=message):
        call()
