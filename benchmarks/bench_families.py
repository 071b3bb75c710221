"""Streams of every kind of input: their size, and how time and memory grow with the input."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from harness import best_time, peak_memory, print_table

import tf_entropy as te

USUAL = 1 << 20


class Family(NamedTuple):
    name: str
    make: Callable[[np.ndarray], Any]
    """From standard Gaussian float64 values."""
    encoding: dict[str, Any] | None = None
    shared: dict[str, Any] | None = None
    """Options that decoding needs too."""


def rounded(normal: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    return np.asarray(np.rint(scale * normal), np.int32)


def hashed(normal: np.ndarray, count: int) -> np.ndarray:
    ids = np.random.default_rng(0).integers(2**63, size=count)
    return np.asarray(ids[normal.view(np.uint64) % count])


def field(normal: np.ndarray) -> np.ndarray:
    rows, columns = np.indices(normal.reshape(-1, 1024).shape)
    return np.asarray(np.sin(rows / 70) * np.cos(columns / 90), np.float32)


def within(*chunk_shape: int) -> dict[str, Any]:
    return {"tolerance": 0.001, "chunk_shape": chunk_shape}


def by_channel(channels: int) -> Family:
    scales = np.geomspace(0.3, 300, channels)
    return Family(
        f"Gaussian int32, a table for each of {channels:,} channels",
        lambda x: rounded(x.reshape(-1, channels), scales),
        shared={"indexes": tf.range(channels)},
    )


def families() -> list[Family]:
    return [
        Family("Random bytes", lambda x: x.view(np.uint8)[1::8]),
        Family("A bool mask", lambda x: x > 1),
        Family("A uint16 mask of 0 and 65535", lambda x: np.uint16(65535) * (x > 1)),
        Family("4,096 hashed int64 ids", lambda x: hashed(x, 4096)),
        Family("100,000 hashed int64 ids", lambda x: hashed(x, 100_000)),
        Family("int32, 30% missing", lambda x: np.where(x > 0.52, -(2**31), rounded(x, 30))),
        Family("Gaussian int32, scale 0.3", lambda x: rounded(x, 0.3)),
        Family("Gaussian int32, scale 1,000", lambda x: rounded(x, 1000)),
        Family("The same, sorted", lambda x: np.sort(rounded(x, 1000))),
        Family("The same, with an outlier", lambda x: np.insert(rounded(x[1:], 1000), 0, 2**30)),
        Family("The same, in chunks of 256", lambda x: rounded(x, 1000), {"chunk_shape": [256]}),
        Family(
            "The same, in items of 1,024",
            lambda x: rounded(x, 1000).reshape(-1, 1024),
            {"batch_dims": 1},
        ),
        Family("Gaussian int32, scale 1e8", lambda x: rounded(x, 1e8)),
        by_channel(64),
        by_channel(4096),
        Family("Gaussian bfloat16", lambda x: tf.cast(x, tf.bfloat16)),
        Family("The same, as float32", lambda x: tf.cast(tf.cast(x, tf.bfloat16), tf.float32)),
        Family("Gaussian float32", lambda x: x.astype(np.float32)),
        Family("The same, `tolerance=0.01`", lambda x: x.astype(np.float32), {"tolerance": 0.01}),
        Family("A smooth field, with a tolerance, in one chunk", field, within(-1, -1)),
        Family("The same, in two chunks of columns", field, within(-1, 1000)),
        Family("Gaussian float64", lambda x: x),
        Family(
            "Bare items of 64 int32",
            lambda x: rounded(x, 2).reshape(-1, 64),
            {"batch_dims": 1},
            {"tables": te.Tables.gaussian(2), "bare": True},
        ),
    ]


class Measurement(NamedTuple):
    """Each pair is for encoding and decoding."""

    bits: float
    speeds: list[float]
    """In values a second."""
    extra_memory: list[float]
    """At the peak, beyond the result, as a share of the values' size."""


def measure(family: Family, normal: np.ndarray) -> Measurement:
    values, shared = tf.constant(family.make(normal)), family.shared or {}
    shape = values.shape[1:] if shared.get("bare") else None

    def encode() -> tf.Tensor:
        return te.encode(values, **shared, **family.encoding or {})

    def decode() -> tf.Tensor:
        return te.decode(data, **shared, dtype=values.dtype, shape=shape)

    data = encode()
    tolerance = (family.encoding or {}).get("tolerance")
    assert tf.reduce_all(abs(decode() - values) <= tolerance if tolerance else decode() == values)
    raw, coded = normal.size * values.dtype.size, int(tf.reduce_sum(tf.strings.length(data)))
    return Measurement(
        8 * coded / normal.size,
        [normal.size / best_time(call, repeats=3, at_least=0.1) for call in (encode, decode)],
        [max(peak_memory(encode) - coded, 0) / raw, max(peak_memory(decode) - raw, 0) / raw],
    )


def main() -> None:
    normal = np.random.default_rng(0).standard_normal(10 * USUAL)
    rows = []
    for family in families():
        usual, large = measure(family, normal[:USUAL]), measure(family, normal)
        growth = 10 * np.divide(usual.speeds, large.speeds)
        rows.append(
            [
                family.name,
                f"{usual.bits:.3f}",
                ", ".join(f"{speed / 1e6:,.0f}" for speed in usual.speeds),
                ", ".join(f"{ratio:.1f}" for ratio in growth),
                *(", ".join(f"{x:.2f}" for x in each.extra_memory) for each in (usual, large)),
            ]
        )
    print_table(
        f"{USUAL:,} values, and ten times as many. Pairs are for `encode` and `decode`; extra "
        "memory is the peak beyond the result, over the values' size",
        ["Input", "Bits a value", "M values/s", "Time ratio at 10x", "Extra memory", "At 10x"],
        rows,
    )
