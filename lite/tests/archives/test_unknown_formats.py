"""Bytes that no reader knows are coded as the numbers that they are, or by zstd."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import zstandard
from file_samples import check, round_trip, safetensors_bytes, weights

import tf_entropy_lite as tel
from tf_entropy_lite._archives.guess import typed_runs

RNG = np.random.default_rng(0)
WORDS = [RNG.bytes(size).hex().encode() for size in RNG.integers(1, 5, 3000)]
TEXT = b" ".join(WORDS[number % 3000] for number in RNG.zipf(1.3, 40_000))
ROWS = weights((30, 500))[RNG.integers(0, 30, 400)]


def size_of(data):
    Path("m").write_bytes(data)
    return round_trip("m").stat().st_size


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, "f2", "f4", "f8", "i1", "i2", "i4", "i8"])
def test_numbers_at_every_alignment(dtype):
    tensors = [weights(2**19 // np.dtype(dtype).itemsize, dtype, seed) for seed in range(8)]
    data = b"".join(b"a short header." + tensor.tobytes() for tensor in tensors)
    assert size_of(data) < sum(len(tel.encode(tensor)) for tensor in tensors) + 0.01 * len(data)


def test_rounded_numbers_get_a_run_of_their_own():
    tensors = [weights(2**18), weights(2**18, "f2", 1).astype("f4"), weights(2**18, "f4", 2)]
    runs = typed_runs(b"".join(tensor.tobytes() for tensor in tensors))
    assert list(runs) == [(at, at + 2**20, "float32") for at in (0, 2**20, 2**21)]


def test_text_between_numbers_of_two_types():
    tensors = [weights(300_000), weights(300_000, ml_dtypes.bfloat16)]
    best = sum(len(tel.encode(tensor)) for tensor in tensors) + len(zstandard.compress(TEXT))
    assert size_of(tensors[0].tobytes() + TEXT + b"." + tensors[1].tobytes()) < 1.02 * best


@pytest.mark.parametrize(
    "data",
    [
        TEXT,
        TEXT * 45,
        RNG.bytes(200_000),
        RNG.bytes(100_001) * 130,
        ROWS.tobytes(),
        safetensors_bytes({"rows": ROWS}),
        safetensors_bytes({"tiled": np.tile(weights(150_000), 4)}),
    ],
    ids=range(7),
)
def test_nothing_is_much_larger_than_with_zstd(data):
    assert size_of(data) < 1.02 * len(zstandard.compress(data, 3))


@pytest.mark.parametrize("values", [ROWS, ROWS.astype(">f4"), ROWS.T], ids=range(3))
def test_a_tensor_that_zstd_holds_is_read_in_parts(values):
    np.save("m.npy", values)
    archive = check("m.npy", {"arr_0": values})
    assert archive.stat().st_size < 0.1 * values.nbytes
    tensor = tel.open(archive)["arr_0"]
    assert np.array_equal(tensor[300:7:-9, 5::2], values[300:7:-9, 5::2])
    assert np.array_equal(tensor.gather([399, 3, 3]), values[[399, 3, 3]])


@pytest.mark.parametrize("size", [1, 1023, 1024, 1031, 2**15 + 1025, 2**22 + 3])
def test_sizes_at_the_edges(size):
    size_of((b"." + weights(size // 4 + 1).tobytes())[:size])
