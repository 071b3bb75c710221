"""No cut, changed byte or mix of two versions decodes, in a small stream of any kind."""

import resource

import numpy as np
import pytest
import tensorflow as tf
from harness import in_fresh_process
from reference_decoder import crc32c
from stream_families import any_bits, assert_same_bits

import tf_entropy as te

RNG = np.random.default_rng(0)
SMALL = RNG.integers(-2, 3, (6, 20), dtype=np.int32)
NORMAL = RNG.standard_normal((6, 20))
COLUMNS = np.arange(20) % 2

# The values, the options that decoding needs too, and those that it does not.
KINDS = {
    "empty": (np.zeros((0, 3), np.float32), {}, {}),
    "scalar": (np.float64(0.1), {}, {}),
    "stored": (any_bits(RNG, (6, 3), np.uint8), {}, {}),
    "constant": (np.zeros((6, 900), np.int16), {}, {}),
    "bool": (NORMAL > 1, {}, {}),
    "histogram": (SMALL, {}, {}),
    "escapes": (np.where(NORMAL > 2, 10**9 + SMALL, SMALL), {}, {}),
    "dictionary": (any_bits(RNG, (5,), np.uint64)[SMALL], {}, {}),
    "wide bins": (np.int64(1e4 * NORMAL[:, :8]), {}, {}),
    "floats": (NORMAL[:, :8].astype(np.float16).astype(np.float32), {}, {}),
    "tolerance": (NORMAL, {}, {"tolerance": 0.3}),
    "indexes": (SMALL * 1000**COLUMNS, {"indexes": 300 * COLUMNS}, {}),
    "tables": (SMALL, {"tables": [2]}, {}),
    "tables and indexes": (SMALL, {"tables": [0.2, 3], "indexes": COLUMNS}, {}),
}
SLICEABLE = [kind for kind, (values, *_) in KINDS.items() if values.size > 1]
CHUNK_SHAPES = pytest.mark.parametrize("chunk_shape", [None, (2, None)], ids=["whole", "chunks"])


class Coder:
    def __init__(self, kind, chunk_shape):
        self.values, shared, options = KINDS[kind]
        convert = {"tables": te.Tables.gaussian, "indexes": tf.constant}
        self.shared = {name: convert[name](value) for name, value in shared.items()}
        self.options = options | ({"chunk_shape": chunk_shape} if self.values.ndim else {})

    def encode(self, values):
        return te.encode(values, **self.shared, **self.options).numpy()

    def decode(self, data):
        return te.decode(data, **self.shared, dtype=self.values.dtype)

    def open(self, data):
        return te.CompressedTensor(data, **self.shared, dtype=self.values.dtype)


def damaged(data):
    rng = np.random.default_rng(0)
    yield from (data + tail for tail in (b"\0", data[-1:], data[-2:], data))
    for i, byte in enumerate(data):
        yield data[:i]
        yield data[:i] + data[-1:] if i + 1 < len(data) else data[1:]
        for mask in 1, 0x80, rng.integers(1, 256):
            yield data[:i] + bytes([byte ^ mask]) + data[i + 1 :]


def torn(one, other):
    """What an overwrite of either by the other leaves, if it stops early."""
    pairs = (one, other), (other, one)
    return sorted({a[:i] + b[i:] for a, b in pairs for i in range(len(a) + 1)} - {one, other})


def assert_refused(read, streams):
    for data in streams:
        with pytest.raises(tf.errors.DataLossError):
            read(data)


@CHUNK_SHAPES
@pytest.mark.parametrize("kind", KINDS)
def test_every_cut_and_changed_byte_is_an_error(kind, chunk_shape):
    coder = Coder(kind, chunk_shape)
    data = coder.encode(coder.values)
    assert coder.decode(data).shape == coder.values.shape
    assert_refused(coder.decode, damaged(data))


def test_a_damaged_pack_is_an_error():
    data = te.pack([b"", te.encode(SMALL), te.Tables.gaussian(1).data, b"\0"], tag="a").numpy()
    assert len(te.unpack(data, tag="a")) == 4
    assert_refused(lambda each: te.unpack(each, tag="a"), damaged(data))


@CHUNK_SHAPES
@pytest.mark.parametrize("kind", SLICEABLE)
def test_a_torn_stream_is_an_error(kind, chunk_shape):
    """The later version is encoded anew, or is an update, which keeps the header."""
    coder = Coder(kind, chunk_shape)
    old, changed = coder.encode(coder.values), coder.values.copy()
    changed[::5, :2] = ~changed[::5, :2].astype(bool)
    for new in coder.encode(changed), te.at(coder.open(old))[...].set(changed).data.numpy():
        assert new != old
        assert_refused(coder.decode, torn(old, new))


def test_a_torn_stream_stays_an_error_when_it_is_sliced_or_updated():
    """Stored chunks keep their sizes, so each chunk of the mix is sound on its own."""
    coder = Coder("stored", (2, None))
    old, new = coder.encode(coder.values), coder.encode(~coder.values)
    ends = [new.index((~coder.values[row]).tobytes()) + 4 for row in (1, 3)]
    for end in ends:
        packed = coder.open(new[:end] + old[end:])
        assert_same_bits(packed[0], ~coder.values[0])
        for read in (
            lambda packed: packed[5],
            lambda packed: te.at(packed)[0].set(1)[5],
            lambda packed: packed[::-1],
            lambda packed: packed.gather([0, 2, 4]),
            lambda packed: te.at(packed)[0].set(1)[...],
            lambda packed: te.at(packed)[...].add(1)[...],
        ):
            assert_refused(read, [packed])


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def model_of(*numbers):
    """Each is written at order 0: its width in unary, and then all its bits but the first."""
    bits = "".join("0" * n.bit_length() + "1" + bin(n)[3:][::-1] for n in numbers)
    return int(bits[::-1], 2).to_bytes((len(bits) + 7) // 8, "little")


def claiming(size, model, chunk):
    """A sound header for this many uint8 values, and one chunk that has no sound check."""
    header = bytes([0xE5, 2, 0x41 if model else 0x01, 1]) + varint(size)
    header += varint(len(model)) + model if model else b""
    header += (crc32c(header) * 0x9E3779B1 % 2**32).to_bytes(4, "little")
    return header + bytes(len(header) % 2) + bytes(4) + chunk + b"\xe5"


def memory_to_refuse_large_claims():
    # One bin, of the key 0, with all but one of 2^16 slots.
    certain = [1, 4, 0, 0, 0, 0, 2 * 65535]
    one_lane = b"\0\0" + b"\xff" * 4
    claims = [
        (b"", b"\7" + bytes(99), None),
        (model_of(0, 0, 0), one_lane, None),
        (model_of(0, 0, *certain), one_lane, None),
        (model_of(32767, *[0, *certain] * 32768), one_lane, 32767),
    ]
    te.decode(te.encode(SMALL))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for model, chunk, indexes in claims:
        data = claiming(2**30, model, chunk)
        for read in te.decode, lambda *data, **options: te.CompressedTensor(*data, **options)[0]:
            with pytest.raises(tf.errors.DataLossError, match="chunk 0"):
                read(data, indexes=indexes, dtype=tf.uint8)
            with pytest.raises(tf.errors.InvalidArgumentError, match="max_elements"):
                read(data, indexes=indexes, dtype=tf.uint8, max_elements=2**30 - 1)
    return 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)


def test_a_short_stream_that_claims_a_gigabyte_takes_little_memory():
    assert in_fresh_process(memory_to_refuse_large_claims) < 50e6


def memory_to_read_one_value_with_many_tables():
    # Version 1, with 4,096 tables of precision 16, in which the value 0 has one slot.
    tables = b"\xe4\1" + varint(4096) + bytes([16, 0, 1, 1]) * 4096
    tables += crc32c(tables).to_bytes(4, "little")
    header = bytes([0xE5, 1, 0x0C, 1, 1]) + varint(len(tables)) + tables
    header += crc32c(header + tables[-4:]).to_bytes(4, "little")
    te.decode(te.encode(SMALL))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with pytest.raises(tf.errors.DataLossError, match="chunk 0"):
        te.decode(header + bytes(5) + b"\xff" * 4 + b"\xe5", indexes=4095, max_elements=1)
    given = te.Tables(tables)
    assert te.decode(te.encode([0], given, indexes=4095), given, indexes=4095) == [0]
    return 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)


def test_look_ups_are_prepared_only_for_enough_values():
    assert in_fresh_process(memory_to_read_one_value_with_many_tables) < 10e6
