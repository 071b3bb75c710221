"""RangeEncode and RangeDecode against tensorflow-compression's: bytes, time, memory and scaling."""

import hashlib
import itertools
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
import workloads
from harness import PEER_PYTHON, graph_time, in_process, ms, peak_memory, print_table

PRECISION = 16
INPUTS = {
    "weights": "weights, one CDF",
    "kodak-low": "kodak-low, a CDF a channel",
    "kodak-high": "kodak-high, a CDF a channel",
    "pixels": "pixels, a CDF a value",
    "more pixels": "16 times pixels, a CDF a value",
}

Timings = dict[tuple[str, int, str], tuple[float, str]]


def symbols_and_cdf(ops: Any, name: str) -> tuple[tf.Tensor, tf.Tensor]:
    if name == "more pixels":
        symbols, cdf = symbols_and_cdf(ops, "pixels")
        return tf.tile(symbols, [16]), tf.tile(cdf, [16, 1])
    if name == "pixels":
        pmf = workloads.pmfs(name)[0]
        symbols = (pmf.cumsum(-1)[:, :-1] < np.random.default_rng(0).random((len(pmf), 1))).sum(-1)
    else:
        values = workloads.weights() if name == "weights" else workloads.latents(name).values
        symbols = values.astype(np.int16) - values.min()
        columns = symbols.reshape(-1, 1 if name == "weights" else symbols.shape[-1]).T
        counts = np.stack([np.bincount(column, minlength=symbols.max() + 1) for column in columns])
        pmf = np.array(counts / columns.shape[1], np.float32, ndmin=symbols.ndim + 1)
    return tf.constant(symbols.astype(np.int16)), ops.pmf_to_quantized_cdf(pmf, PRECISION)


def calls_of(ops: Any, symbols: tf.Tensor, cdf: tf.Tensor, level: int) -> dict[str, Any]:
    encode = partial(ops.range_encode, precision=PRECISION, debug_level=level)
    decode = partial(ops.range_decode, precision=PRECISION, debug_level=level)
    encoded, shape = encode(symbols, cdf), tf.shape(symbols)
    assert np.array_equal(decode(encoded, shape, cdf), symbols)
    return {"encode": (encode, symbols, cdf), "decode": (decode, encoded, shape, cdf)}


def measure(ops: Any) -> tuple[Timings, float]:
    """The timings with the digests of their bytes, and the cost of a call."""
    results = {}
    for name in INPUTS:
        symbols, cdf = symbols_and_cdf(ops, name)
        for level in (0, 1):
            calls = calls_of(ops, symbols, cdf, level)
            digest = hashlib.sha256(calls["decode"][1].numpy()).hexdigest()
            for step, call in calls.items():
                results[name, level, step] = graph_time(*call, repeats=2), digest
    one_value = calls_of(ops, tf.constant(0, tf.int16), tf.constant([0, 1, 2**PRECISION]), 0)
    return results, graph_time(*one_value["encode"])


def measure_peer() -> tuple[Timings, float]:
    from tensorflow_compression.python.ops import gen_ops

    return measure(gen_ops)


def main() -> None:
    import tf_entropy as te

    peer, peer_overhead = in_process(measure_peer, python=PEER_PYTHON)
    ours, overhead = measure(te.compat)
    rows = []
    for name, step, level in itertools.product(INPUTS, ("encode", "decode"), (0, 1)):
        seconds, digest = ours[name, level, step]
        peer_seconds, peer_digest = peer[name, level, step]
        same = "yes" if digest == peer_digest else "NO"
        times = [ms(seconds), ms(peer_seconds), f"{peer_seconds / seconds:.2f}"]
        rows.append([f"{INPUTS[name]}, {step}", str(level), same, *times])
    header = ["Work", "debug_level", "Same bytes", "tf-entropy", "tensorflow-compression"]
    print_table("RangeEncode and RangeDecode", [*header, "Speed-up"], rows)
    print(f"\nEncoding one value takes {ms(overhead)} here and {ms(peer_overhead)} there.")
    in_process(print_growth)


def print_growth() -> None:
    import tf_entropy as te

    symbols, cdf = symbols_and_cdf(te.compat, "kodak-high")
    small = calls_of(te.compat, symbols, cdf, 0)
    large = calls_of(te.compat, tf.concat([symbols] * 10, 0), cdf, 0)
    output = {
        "encode": len(large["decode"][1].numpy()),
        "decode": large["encode"][1].numpy().nbytes,
    }
    rows = []
    for step in small:
        before, after = graph_time(*small[step]), graph_time(*large[step])
        sizes = [
            f"{size / 1e6:.1f} MB" for size in (output[step], peak_memory(partial(*large[step])))
        ]
        rows.append([step, f"{ms(before)}, {ms(after)}", f"{after / before:.1f}", *sizes])
    header = ["kodak-high", "Time at 1x, 10x", "Ratio", "Output at 10x", "Peak memory at 10x"]
    print_table("Range coder, ten times the input", header, rows)
