"""Very large tensors, ten times the input, and memory over many calls."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
import workloads
from harness import graph_time, ms, print_table, resident_memory

import tf_entropy as te

CALLS = 100_000


def huge_row(name: str, chunk_shape: list[int] | None) -> list[str]:
    values = tf.tile(workloads.weights(), [129, 1])
    start = time.perf_counter()
    data = te.encode(values, chunk_shape=chunk_shape)
    middle = time.perf_counter()
    decoded = te.decode(data, dtype=tf.int8, max_elements=2**32)
    end = time.perf_counter()
    assert tf.reduce_all(decoded == values)
    return [name, f"{values.shape.num_elements():,}", ms(middle - start), ms(end - middle)]


def growth_rows() -> list[list[str]]:
    tables = te.Tables.gaussian(workloads.SCALES)
    times = []
    for copies in (1, 10):
        values, indexes = (np.tile(each, (copies, 1, 1)) for each in workloads.latents("4k-high"))
        data = te.encode(values, tables, indexes=indexes)
        encode = graph_time(lambda x, i: te.encode(x, tables, indexes=i), values, indexes)
        times.append(
            (encode, graph_time(lambda d, i: te.decode(d, tables, indexes=i), data, indexes))
        )
    return [
        [f"`{step}`, 4k-high", ms(once), ms(tenfold), f"{tenfold / once:.1f}"]
        for step, once, tenfold in zip(("encode", "decode"), *times, strict=True)
    ]


def every_coder(number: Any) -> Any:
    """A round trip through each, with new tables every time."""
    values = (tf.range(64) + number) % 3
    tables = te.Tables.laplace(1 + tf.cast(number, tf.float32) / 2**20)
    packed = te.CompressedTensor(te.encode(values, tables, chunk_shape=16), tables)
    pmf, cdf, lookup = tf.ones([64, 3]), [[0, 1, 2, 4]], [2, 0, 1, 2, 4]
    handle = te.compat.entropy_encode_channel(te.compat.create_range_encoder([], lookup), values)
    handle = te.compat.create_range_decoder(te.compat.entropy_encode_finalize(handle), lookup)
    results = [
        te.decode(te.at(packed)[3].add(0).data, tables),
        te.decode(te.encode(values + number), dtype=tf.int32) - number,
        tf.cast(te.range_decode(te.range_encode(values, cdf, 2), [64], cdf, 2), tf.int32),
        te.StepDecoder(te.StepEncoder().put(values, pmf).finish()).get(pmf)[0],
        te.compat.entropy_decode_channel(handle, [64], tf.int32)[1],
    ]
    with tf.control_dependencies([tf.debugging.assert_equal(results, values)]):
        return [number + 1]


def memory_row(name: str, thousand_calls: Callable[[int], object]) -> list[str]:
    sizes = []
    for first in range(0, CALLS, 1000):
        thousand_calls(first)
        sizes.append(resident_memory())
    return [name, *(f"{(sizes[at] - sizes[9]) / 1e6:.1f} MB" for at in (49, 99))]


def eagerly(call: Callable[[int], object]) -> Callable[[int], object]:
    return lambda first: [call(number) for number in range(first, first + 1000)]


def failing(call: Callable[[], object]) -> Callable[[int], object]:
    def fail(_: int) -> None:
        with contextlib.suppress(tf.errors.OpError):
            call()
            raise AssertionError("the call did not fail")

    return eagerly(fail)


def main() -> None:
    loop = tf.function(
        lambda first: tf.while_loop(lambda i: i < first + 1000, every_coder, [first]),
        autograph=False,
    )
    print_table(
        "Growth of resident memory after the first 10,000 calls",
        ["Work", "At 50,000", "At 100,000"],
        [
            memory_row("every coder in a graph, with new tables", lambda n: loop(tf.constant(n))),
            memory_row("eager `encode` and `decode`", eagerly(lambda n: te.decode(te.encode([n])))),
            memory_row(
                "TensorFlow's own op, failing eagerly", failing(lambda: tf.add([1, 2], [1, 2, 3]))
            ),
            memory_row("`decode`, failing eagerly", failing(lambda: te.decode(b"damaged"))),
        ],
    )
    print_table("Streams: ten times the input", ["Work", "Once", "Tenfold", "Ratio"], growth_rows())
    print_table(
        "More than 2^31 values (`weights`, repeated; one cold call)",
        ["Chunks", "Values", "Encode", "Decode"],
        [huge_row("default", None), huge_row("one", [-1, -1])],
    )
