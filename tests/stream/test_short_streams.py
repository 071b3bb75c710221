"""Short tensors get their code at a glance, which must not overlook what a search would find."""

import ml_dtypes
import numpy as np
import pytest
import reference_decoder as reference
from stream_families import assert_same_bits

import tf_entropy as te

LENGTHS = [32, 100, 384, 1024, 4096, 16384]


def noise(rng, count, scale=1):
    return scale * rng.standard_normal(count)


def with_dead_units(rng, count):
    return np.float32(noise(rng, count) * np.where(np.arange(count) % 128 == 7, 1e-33, 1))


FAMILIES = {
    "int8 noise": lambda rng, n: np.int8(rng.laplace(0, 6, n).round()),
    "narrow noise": lambda rng, n: np.int16(noise(rng, n, 1.5).round()),
    "lopsided noise": lambda rng, n: np.int16(300 + noise(rng, n, 250)),
    "noise far from zero": lambda rng, n: np.int32(noise(rng, n, 50) - 1e9),
    "float32 noise": lambda rng, n: np.float32(noise(rng, n)),
    "float64 noise": noise,
    "float16 noise": lambda rng, n: np.float16(noise(rng, n)),
    "widened bfloat16": lambda rng, n: np.float32(noise(rng, n).astype(ml_dtypes.bfloat16)),
    "dead units": with_dead_units,
    "heavy tails": lambda rng, n: np.int32(5 * rng.standard_cauchy(n)),
    "rectified": lambda rng, n: np.int8(np.maximum(noise(rng, n, 20), 0)),
    "even numbers": lambda rng, n: 2 * np.int16(noise(rng, n, 3000)),
    "whole floats": lambda rng, n: np.float32(rng.integers(50_000, size=n)),
    "dictionary": lambda rng, n: np.float32(rng.choice(noise(rng, n // 8), n)),
    "a few zeros": lambda rng, n: np.float32(noise(rng, n) * (rng.random(n) > 0.005)),
    "clipped": lambda rng, n: np.int16(np.clip(noise(rng, n, 13000), -32767, 32767)),
    "spikes": lambda rng, n: np.int8(
        noise(rng, n, 3) + (rng.random(n) < 0.01) * rng.uniform(-99, 99, n)
    ),
    "wrapped": lambda rng, n: np.int64(32750 + noise(rng, n, 6)).astype(np.int16),
    "three numbers": lambda rng, n: np.int16(rng.choice([-900, 17, 1200], n)),
}
# What tf-entropy 0.2 wrote for each of the lengths.
EARLIER_SIZES = {
    "int8 noise": [49, 101, 295, 693, 2659, 10459],
    "narrow noise": [43, 65, 175, 395, 1429, 5571],
    "lopsided noise": [69, 159, 543, 1347, 5227, 20739],
    "noise far from zero": [69, 131, 433, 1051, 4023, 15963],
    "float32 noise": [145, 393, 1335, 3467, 13725, 54431],
    "float64 noise": [273, 755, 2729, 7205, 28575, 113827],
    "float16 noise": [81, 205, 709, 1799, 7013, 27805],
    "widened bfloat16": [89, 171, 567, 1417, 5485, 21671],
    "dead units": [145, 403, 1345, 3485, 13763, 54651],
    "heavy tails": [57, 125, 343, 833, 3127, 12129],
    "rectified": [49, 81, 221, 499, 1891, 7457],
    "even numbers": [81, 201, 719, 1803, 7061, 28105],
    "whole floats": [97, 237, 815, 2067, 8089, 32159],
    "dictionary": [57, 125, 501, 1379, 6155, 27543],
    "a few zeros": [145, 403, 1349, 3471, 13721, 54271],
    "clipped": [81, 217, 785, 2065, 8063, 32077],
    "spikes": [47, 77, 223, 517, 1869, 7323],
    "wrapped": [49, 91, 273, 657, 2457, 9701],
    "three numbers": [41, 53, 115, 241, 865, 3301],
}


def checked_size(values):
    data = te.encode(values)
    assert_same_bits(te.decode(data), values)
    return len(data.numpy())


@pytest.mark.parametrize("family", FAMILIES)
def test_no_larger_than_in_the_release_before(family):
    for length, earlier in zip(LENGTHS, EARLIER_SIZES[family], strict=True):
        values = FAMILIES[family](np.random.default_rng(length), length)
        share = 1.005 if values.dtype == np.float16 else 1.002
        assert checked_size(values) <= share * earlier + 8, length


@pytest.mark.parametrize("family", FAMILIES)
def test_the_reference_decoder_reads_them(family):
    values = FAMILIES[family](np.random.default_rng(0), 384)
    bits = values.view(f"u{values.itemsize}") if values.dtype.kind == "f" else values
    assert reference.decode(te.encode(values).numpy()) == (values.dtype.name, [384], bits.tolist())


@pytest.mark.parametrize(
    ("shape", "structure"),
    [
        ((512,), lambda rng, shape: noise(rng, shape, 20).cumsum()),
        ((32, 32), lambda rng, shape: noise(rng, shape, 5) + noise(rng, 32, 300)),
        ((64, 128), lambda rng, shape: noise(rng, shape, 40) * np.exp(noise(rng, (64, 1)))),
        ((1024, 8), lambda rng, shape: noise(rng, shape, 40) * np.geomspace(0.2, 5, 8)),
    ],
)
def test_structure_saves_bytes_over_the_same_values_shuffled(shape, structure):
    rng = np.random.default_rng(1)
    values = np.int16(structure(rng, shape))
    shuffled = rng.permutation(values.ravel()).reshape(shape)
    assert checked_size(values) <= 0.98 * checked_size(shuffled)
