"""What users hand to tf_entropy_lite, and what they get back."""

import contextlib
import copy
import mmap
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import tf_entropy_lite as tel

TYPES = [
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("bool", "float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"),
]
MATRIX = np.random.default_rng(0).integers(-50, 50, (24, 18)).astype(np.int16)


def any_bits(dtype, shape, seed=0):
    dtype = np.dtype(dtype)
    size = (*shape, dtype.itemsize)
    raw = np.random.default_rng(seed).integers(0, 2 if dtype.kind == "b" else 256, size, np.uint8)
    return raw.view(dtype).reshape(shape)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (33, 7, 5)])
def test_every_bit_of_every_type_comes_back(dtype, shape):
    values = any_bits(dtype, shape)
    data = tel.encode(values)
    decoded = tel.decode(data)
    assert (decoded.dtype, decoded.shape) == (values.dtype, shape)
    assert decoded.tobytes() == values.tobytes()
    assert decoded.flags.writeable
    assert tel.stream_info(data)[:3] == (shape, values.dtype, 3)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "float32", "int64", "float64"])
def test_the_layout_of_an_array_changes_nothing(dtype):
    values = MATRIX.astype(dtype)
    records = np.zeros(values.shape, [("pad", "u1"), ("value", dtype)])
    records["value"] = values
    layouts = [
        np.asfortranarray(values),
        values[::-1, ::-1].copy()[::-1, ::-1],
        np.repeat(values, 3, axis=1)[:, ::3],
        values.astype(values.dtype.newbyteorder(">")),
        np.frombuffer(b"?" + values.tobytes(), dtype, offset=1).reshape(values.shape),
        records["value"],
        pickle.loads(pickle.dumps(values)),
        np.ma.masked_array(values),
    ]
    for options in ({}, {"chunk_shape": (5, 4)}):
        assert {tel.encode(each, **options) for each in layouts} == {tel.encode(values, **options)}
    repeated = np.broadcast_to(values[0], values.shape)
    assert tel.encode(repeated) == tel.encode(repeated.copy())


@pytest.mark.parametrize("dtype", ["int8", "int16", "float32", "int64"])
@pytest.mark.parametrize("axes", [(2, 1, 0), (0, 2, 1), (2, 0, 1)])
def test_large_transposed_arrays(dtype, axes):
    values = np.random.default_rng(0).integers(0, 99, (3, 301, 150)).astype(dtype).transpose(axes)
    for each in values, values[::-1, :, ::-1]:
        assert tel.encode(each) == tel.encode(each.copy())


def test_tensors_of_pytorch():
    torch = pytest.importorskip("torch")
    weights = torch.linspace(-3, 3, 60, requires_grad=True).reshape(6, 10).T
    expected = weights.detach().numpy()
    assert tel.encode(weights) == tel.encode(expected)
    assert tel.encode(weights.bfloat16()) == tel.encode(expected.astype(ml_dtypes.bfloat16))


def test_arrays_of_jax():
    jnp = pytest.importorskip("jax.numpy")
    for dtype in ("int16", "bfloat16"):
        assert tel.encode(jnp.asarray(MATRIX, dtype)) == tel.encode(MATRIX.astype(dtype))


def test_a_contiguous_input_is_not_copied():
    values = np.zeros(4_000_000, np.int32)
    tables, indexes = tel.Tables.gaussian([0.11]), np.zeros_like(values)
    tracemalloc.start()
    tel.encode(values, tables, indexes=indexes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 100


def test_data_is_any_buffer(tmp_path):
    data = tel.encode(MATRIX)
    spaced = np.repeat(np.frombuffer(data, np.uint8), 2)[::2]
    (tmp_path / "stream").write_bytes(data)
    with (
        open(tmp_path / "stream") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as held,
    ):
        for buffer in (bytearray(data), memoryview(b"?" + data)[1:], spaced, held):
            np.testing.assert_array_equal(tel.decode(buffer), MATRIX)
            np.testing.assert_array_equal(tel.CompressedTensor(buffer)[3], MATRIX[3])


@pytest.mark.parametrize("read", [tel.decode, tel.CompressedTensor, tel.unpack, tel.Tables])
def test_an_error_lets_an_mmap_close(read):
    with pytest.raises(ValueError), mmap.mmap(-1, 64) as zeros:
        read(zeros)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_tolerance_bounds_the_error(dtype):
    values = np.random.default_rng(1).normal(size=5000).astype(dtype)
    values[:3] = np.nan, np.inf, 6e4
    data = tel.encode(values, tolerance=0.05)
    decoded = tel.decode(data)
    assert decoded[:2].tobytes() == values[:2].tobytes()
    assert np.abs(decoded[2:].astype(float) - values[2:].astype(float)).max() <= 0.05
    assert len(data) < len(tel.encode(values)) * 0.7


def test_any_string_is_a_bare_stream():
    tables = tel.Tables.laplace([2.0])
    data = tel.encode(MATRIX[0], tables, bare=True)
    np.testing.assert_array_equal(tel.decode(data, tables, shape=[18], bare=True), MATRIX[0])
    assert tel.decode(b"anything", tables, shape=(4, 5), bare=True).shape == (4, 5)


def test_slices_equal_those_of_numpy():
    rng = np.random.default_rng(2)
    values = any_bits("float32", (9, 7, 5))
    packed = tel.CompressedTensor(tel.encode(values, chunk_shape=(2, 3, None)))

    def entry():
        bounds = [None if rng.random() < 0.3 else int(rng.integers(-12, 12)) for _ in range(2)]
        choices = [slice(*bounds, rng.choice([1, 2, -1, -3, 50])), rng.integers(-5, 5), None]
        return choices[rng.choice(3, p=[0.6, 0.3, 0.1])]

    for _ in range(500):
        subscript = [entry() for _ in range(rng.integers(4))]
        if rng.random() < 0.3:
            subscript.insert(rng.integers(len(subscript) + 1), ...)
        made, expected = packed[tuple(subscript)], values[tuple(subscript)]
        assert (type(made), made.shape) == (type(expected), expected.shape), subscript
        assert made.tobytes() == expected.tobytes(), subscript
    rows = np.array([[8, 0], [3, 8]]).T
    assert packed.gather(rows).tobytes() == values[rows].tobytes()
    assert np.asarray(packed).tobytes() == values.tobytes()


def test_a_compressed_tensor_compares_as_its_values():
    packed = tel.CompressedTensor(tel.encode(MATRIX))
    for other in (1, MATRIX[0], packed):
        np.testing.assert_array_equal(packed == other, np.equal(MATRIX, other))
        np.testing.assert_array_equal(packed != other, np.not_equal(MATRIX, other))
    assert [bool(tel.CompressedTensor(tel.encode(x))) for x in ([0], [3], 0)] == [0, 1, 0]
    assert {packed: "found"}[packed] == "found"
    with pytest.raises(ValueError, match="neither true nor false"):
        bool(packed)


class LikeTorch:
    """Its tensors of one element are indexes to Python, whatever their type and rank."""

    def __init__(self, value):
        self.value = np.array(value)
        self.shape, self.dtype = self.value.shape, f"torch.{self.value.dtype}"

    def __index__(self):
        return int(self.value.item())


@pytest.mark.parametrize("real", [False, True])
def test_a_tensor_is_a_subscript_only_if_it_is_an_integer(real):
    tensor = pytest.importorskip("torch").tensor if real else LikeTorch
    packed = tel.CompressedTensor(tel.encode(MATRIX))
    np.testing.assert_array_equal(packed[tensor(2), : tensor(5)], MATRIX[2, :5])
    for subscript in (tensor([False]), tensor(True), tensor([2]), slice(tensor(True))):
        with pytest.raises(TypeError, match="must be an integer"):
            packed[subscript]


@pytest.mark.parametrize(
    "view", [lambda b: b, lambda b: memoryview(b).toreadonly(), lambda b: np.frombuffer(b, "u1")]
)
@pytest.mark.parametrize("kind", ["bytearray", "mmap"])
def test_a_compressed_tensor_outlives_the_reuse_of_its_arguments(view, kind):
    tables, indexes = tel.Tables.gaussian([1, 30]), np.arange(18) % 2
    data = tel.encode(MATRIX, tables, indexes=indexes)
    buffer = bytearray(len(data)) if kind == "bytearray" else mmap.mmap(-1, len(data))
    buffer[:] = data
    packed = tel.CompressedTensor(view(buffer), tables, indexes=indexes)
    buffer[:], indexes[:] = bytes(len(data)), 0
    np.testing.assert_array_equal(packed, MATRIX)


def test_a_compressed_tensor_copies_nothing_that_cannot_change(tmp_path):
    values = any_bits("uint8", (2000, 1000))
    indexes = np.broadcast_to(np.zeros(1000, np.int32), values.shape)
    data = tel.encode(values, indexes=indexes, chunk_shape=(10, None))
    (tmp_path / "stream").write_bytes(data)
    for buffer in (data, memoryview(b"??" + data)[2:], np.memmap(tmp_path / "stream", mode="r")):
        tracemalloc.start()
        packed = tel.CompressedTensor(buffer, indexes=indexes)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < len(data) / 10
        np.testing.assert_array_equal(packed[7], values[7])


def test_large_integers_that_a_float_holds_are_taken():
    wide = tel.Conditional("gaussian", dtype="float64")
    for model, y in [(MODEL, np.int32([2**24, -(2**24) - 2, 3 << 28])), (wide, [2**24 + 1])]:
        assert model.decompress(model.compress(y, 1), 1).tolist() == list(y)
    for values in ([2**53, -(2**70), 0.1], [np.int64(-(2**63)), 0.5]):
        assert tel.decode(tel.encode(values)).tolist() == values


def test_a_whole_read_notices_two_versions_of_a_tensor():
    tables, zeros = tel.Tables.from_pmf([1, 1]), np.zeros((8, 64), np.int8)
    old, new = (tel.encode(each, tables, chunk_shape=(1, 64)) for each in (zeros, zeros + 1))
    for cut in range(len(old)):
        mixed = new[:cut] + old[cut:]
        if mixed not in (old, new):
            with pytest.raises(ValueError):
                np.asarray(tel.CompressedTensor(mixed, tables))


@pytest.mark.parametrize("shape", [(24, 18), (24,), (0, 3), (3, 0)])
def test_iterating_decodes_each_chunk_once(shape, monkeypatch):
    values, reads = np.resize(MATRIX, shape), []
    packed = tel.CompressedTensor(tel.encode(values, chunk_shape=(10, 7)[: len(shape)]))
    read = packed._read
    monkeypatch.setattr(packed, "_read", lambda ranges: reads.append(ranges) or read(ranges))
    assert [row.tolist() for row in packed] == values.tolist()
    assert len(reads) == -(-len(values) // 10)
    assert [row.tolist() for row in reversed(packed)] == values[::-1].tolist()
    assert len(reads) == 2 * -(-len(values) // 10)


def test_objects_pickle():
    tables, model = tel.Tables.gaussian([9.0]), tel.Conditional("laplace", (1, 4), dtype="float64")
    packed = tel.CompressedTensor(tel.encode(MATRIX, tables), tables, dtype="int64")
    copies = pickle.loads(pickle.dumps((tables, model, packed)))
    assert copies[0].data == tables.data
    assert copies[1].compress(MATRIX, 3.0) == model.compress(MATRIX, 3.0)
    assert copies[2][5].tobytes() == MATRIX[5].astype(np.int64).tobytes()


def test_a_step_coder_is_used_once_and_survives_a_bad_step():
    first = tel.StepEncoder()
    with pytest.raises(ValueError, match="symbols"):
        first.put(2, [0.5, 0.5])
    second = first.put(1, [0.5, 0.5])
    with pytest.raises(ValueError, match="already used"):
        first.put(1, [0.5, 0.5])
    decoder = tel.StepDecoder(second.finish())
    assert decoder.remaining() == 1
    symbol, decoder = decoder.get([0.5, 0.5])
    assert (symbol, decoder.remaining()) == (1, 0)


DATA, TABLES, MODEL = tel.encode(MATRIX), tel.Tables.gaussian([1, 2]), tel.Conditional("gaussian")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: tel.encode(["a"]), TypeError, "values has the type"),
        (lambda: tel.encode(None), TypeError, "values must be an array"),
        (lambda: tel.encode(np.ones(2, complex)), TypeError, "values has the type complex128"),
        (lambda: tel.Tables.gaussian([1e300]), ValueError, "too large for float32"),
        (lambda: tel.encode([[1], [1, 2]]), ValueError, "values cannot be made an array"),
        (lambda: tel.encode(np.ma.masked_equal([1, 2], 2)), ValueError, "mask would be lost"),
        (lambda: tel.encode([np.ma.masked_equal([1, 2], 2)]), ValueError, "mask would be lost"),
        (lambda: tel.encode([[np.uint64(2**63 + 1)], [1]]), ValueError, "mixes uint64"),
        (lambda: tel.encode([2**53 + 1, 0.5]), ValueError, "9007199254740993, which float64"),
        (lambda: tel.encode([[np.int64(-(2**53) - 1)], [0.5]]), ValueError, "would round"),
        (lambda: tel.encode([np.array([2**63 - 1]), np.ones(1)]), ValueError, "would round"),
        (lambda: MODEL.compress(np.int32([2**24 + 1]), 1), ValueError, "y holds the integer"),
        (lambda: MODEL.compress([2**24 + 1, 0.5], 1), ValueError, "float32 would round"),
        (lambda: MODEL.compress(0, 1, np.uint32(2**24 + 1)), ValueError, "loc holds the integer"),
        (lambda: tel.encode([0.5], TABLES, indexes=0), ValueError, "integers"),
        (lambda: tel.encode([2**40], TABLES, indexes=0), ValueError, "int32"),
        (lambda: tel.encode([1], TABLES), ValueError, "indexes"),
        (lambda: tel.encode([1], TABLES, indexes=2), ValueError, "indexes"),
        (lambda: tel.encode([1], TABLES, indexes=[0, 1]), ValueError, "indexes"),
        (lambda: tel.encode([1], TABLES, indexes=0.0), TypeError, "indexes must hold integers"),
        (lambda: tel.encode([1], TABLES.data), TypeError, "tables must be a tel.Tables"),
        (lambda: tel.encode([1], chunk_shape=[0]), ValueError, "chunk_shape"),
        (lambda: tel.encode([1], tolerance=0.5), ValueError, "tolerance"),
        (lambda: tel.encode([1.0], tolerance=0), ValueError, "tolerance"),
        (lambda: tel.encode([1.0], tolerance="0.1"), TypeError, "tolerance"),
        (lambda: tel.encode([1], bare=True), ValueError, "tables"),
        (lambda: tel.encode([1], threads=0), ValueError, "threads must be from 1"),
        (lambda: tel.decode("text"), TypeError, "data must be bytes"),
        (lambda: tel.decode(DATA[:-1]), tel.DataLossError, "stream"),
        (lambda: tel.decode(DATA, dtype="uint8"), ValueError, "uint8"),
        (lambda: tel.decode(DATA, dtype="float32"), ValueError, "float32"),
        (lambda: tel.decode(DATA, dtype="no such"), TypeError, "dtype"),
        (lambda: tel.decode(DATA, shape=(None, 5)), ValueError, "shape"),
        (lambda: tel.decode(DATA, max_elements=431), ValueError, "max_elements"),
        (lambda: tel.decode(b"", TABLES, indexes=0, bare=True), ValueError, "shape"),
        (lambda: tel.CompressedTensor(DATA)[24], IndexError, "out of range"),
        (lambda: tel.CompressedTensor(DATA)[0.5], TypeError, "must be an integer"),
        (lambda: tel.CompressedTensor(DATA, max_elements=9)[:], ValueError, "max_elements"),
        (lambda: tel.unpack(tel.pack([b"a"], tag="x"), tag="y"), tel.DataLossError, "tag"),
        (lambda: tel.pack(b"one"), TypeError, "strings must be a list"),
        (lambda: tel.pack(np.frombuffer(DATA, np.uint8)), TypeError, "strings must be a list"),
        (lambda: tel.pack(mmap.mmap(-1, 2)), TypeError, "strings must be a list"),
        (lambda: tel.pack(np.array(["text"])), TypeError, "not text"),
        (lambda: iter(tel.CompressedTensor(tel.encode(3))), TypeError, "a scalar"),
        (lambda: copy.copy(tel.StepEncoder()), TypeError, "cannot be copied"),
        (lambda: tel.pack([b"", "text"]), TypeError, r"strings\[1\]"),
        (lambda: tel.Tables.gaussian([-1]), ValueError, "scales"),
        (lambda: tel.Conditional("cauchy"), ValueError, "distribution"),
        (lambda: tel.Conditional("laplace", (2, 1)), ValueError, "scale_range"),
        (lambda: MODEL.compress([np.nan], 1), ValueError, r"y\[0\]"),
        (lambda: MODEL.compress([1, 2, 3], [1, 2]), ValueError, "scale"),
        (lambda: MODEL.compress([1], 1, step=0), ValueError, "step"),
        (lambda: MODEL.compress([1], 1, where=[1]), TypeError, "where must hold bools"),
        (lambda: MODEL.decompress(MODEL.compress(MATRIX, 9), 1), tel.DataLossError, "scale"),
        (lambda: tel.pmf_to_quantized_cdf([0.5, 0.5], 25), ValueError, "precision"),
    ],
)
def test_errors_name_the_cause(call, error, words):
    with pytest.raises(error, match=words) as caught:
        call()
    assert caught.type is error


def test_a_result_too_large_for_memory_is_an_error():
    with pytest.raises(MemoryError):
        tel.decode(b"", TABLES, indexes=0, shape=[2**57], max_elements=2**57, bare=True)


def test_calls_from_many_threads_agree():
    values = any_bits("int8", (200_000,)) // 9
    expected = tel.encode(values, chunk_shape=[9000], threads=1)

    def round_trip(threads):
        data = tel.encode(values, chunk_shape=[9000], threads=threads)
        return data == expected and np.array_equal(tel.decode(data, threads=threads), values)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(round_trip, range(1, 25)))


def test_calls_release_the_gil():
    """With no forced switches, the other thread runs only while this one has let go."""
    ticks, stop = [], threading.Event()

    def tick():
        while not stop.wait(1e-4):
            ticks.append(None)

    values, interval = any_bits("int8", (1_000_000,)) // 9, sys.getswitchinterval()
    tel.encode(values)
    with contextlib.ExitStack() as stack:
        stack.callback(sys.setswitchinterval, interval)
        stack.callback(stop.set)
        sys.setswitchinterval(1000)
        threading.Thread(target=tick).start()
        before, deadline = len(ticks), time.monotonic() + 30
        while len(ticks) == before and time.monotonic() < deadline:
            tel.encode(values, threads=1)
        assert len(ticks) > before


@pytest.mark.skipif(os.name != "posix", reason="needs a timer that sends signals")
@pytest.mark.parametrize("threads", [1, 3])
def test_a_signal_stops_a_long_call(threads):
    """Signals that wait for the end of a call count as one, so the third comes only within it."""
    ticks = []

    def tick(number, frame):
        ticks.append(tel.decode(DATA).shape)
        if len(ticks) == 3:
            raise KeyboardInterrupt

    values, tables = np.broadcast_to(np.int8(0), (2**17, 2**17)), tel.Tables.gaussian(0.11)
    handler = signal.signal(signal.SIGVTALRM, tick)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02, 0.02)
    try:
        with pytest.raises(KeyboardInterrupt):
            tel.encode(values, tables, threads=threads)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
    assert tel.encode(MATRIX, threads=threads) == DATA


FRESH_PROCESS = """
import os, sys, threading
import tf_entropy_lite as tel
assert "numpy" not in sys.modules
import numpy as np

values = np.arange(300_000) % 7
encode = lambda: tel.encode(values, chunk_shape=[9000], threads=4)
data = encode()
assert not {"tensorflow", "ml_dtypes", "h5py"} & set(sys.modules)

def keep_busy():
    while True:
        encode()

threading.Thread(target=keep_busy, daemon=True).start()
for _ in range(10 if hasattr(os, "fork") else 0):
    if os.fork() == 0:
        os._exit(encode() != data)
    assert os.wait()[1] == 0
"""


def test_a_fresh_process_imports_little_forks_and_exits_during_a_call():
    path = {"PYTHONPATH": os.path.dirname(tel.__path__[0])}
    subprocess.run(
        [sys.executable, "-c", FRESH_PROCESS], env=os.environ | path, check=True, timeout=120
    )
