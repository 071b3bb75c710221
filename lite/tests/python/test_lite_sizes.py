"""No stream is noticeably longer than that of tf-entropy 0.2, which saw only a histogram.

Run as a program with that release on the path, this prints the recorded sizes.
"""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tf_entropy_lite as tel

RECORDED = Path(__file__).parents[3] / "tests/data/stream-v2-sizes.json"
LENGTHS = [1, 9, 100, 700, 5000, 40_000, 300_000]
HALVES = ["float16", "bfloat16"]
TYPES = ["bool", "int8", "uint16", "int32", "int64", "float8_e4m3fn", *HALVES, "float32", "float64"]
KINDS = {
    "normal": lambda rng, count: rng.normal(0, 20, count),
    "heavy tails": lambda rng, count: rng.standard_cauchy(count).clip(-99, 99),
    "mostly zeros": lambda rng, count: rng.normal(0, 20, count) * (rng.random(count) < 0.03),
    "a few values": lambda rng, count: rng.choice(rng.normal(0, 30, 12), count),
    "a noisy wave": lambda rng, count: 5 * np.sin(np.arange(count) / 99) + rng.normal(0, 9, count),
}


def sizes_of(type_name, kind):
    dtype, rng = np.dtype(getattr(ml_dtypes, type_name, type_name)), np.random.default_rng(0)
    reals = [KINDS[kind](rng, length) for length in LENGTHS]
    if dtype.kind in "biu":
        reals = [each.round().astype(np.int64) for each in reals]
    return [len(tel.encode(each.astype(dtype))) for each in reals]


@pytest.mark.parametrize("type_name", TYPES)
def test_sizes_against_the_release(type_name):
    share = 1.005 if type_name in HALVES else 1.002
    for kind, before in json.loads(RECORDED.read_text())[type_name].items():
        excess = np.array(sizes_of(type_name, kind)) - (share * np.array(before) + 8)
        assert (excess <= 0).all(), kind


if __name__ == "__main__":
    print(json.dumps({name: {kind: sizes_of(name, kind) for kind in KINDS} for name in TYPES}))
