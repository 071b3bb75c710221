"""PMF to CDF against tensorflow-compression: time, code length, memory and scaling."""

from functools import partial

import numpy as np
import tensorflow as tf
import workloads
from harness import (
    GROWTH_HEADER,
    PEER_PYTHON,
    graph_time,
    growth_row,
    in_process,
    ms,
    print_table,
)

NAMES = ["pixels", "tokens"]


def code_length(pmf: np.ndarray, cdf: tf.Tensor, precision: int) -> float:
    """Expected bits a symbol, averaged over the rows."""
    return float(-(pmf * np.log2(np.diff(cdf) / 2**precision)).sum(-1).mean())


def limit(pmf: np.ndarray | tf.Tensor) -> str:
    """The time to read as many bytes as the op does, and to write as many."""
    return ms(graph_time(tf.negative, pmf))


def measure_peer() -> dict[str, tuple[float, float]]:
    import tensorflow_compression as tfc

    results = {}
    for name in NAMES:
        pmf, precision = workloads.pmfs(name)
        quantize = partial(tfc.pmf_to_quantized_cdf, precision=precision)
        seconds = graph_time(quantize, pmf, repeats=3)
        results[name] = seconds, code_length(pmf, quantize(pmf), precision)
    return results


def main() -> None:
    import tf_entropy as te

    peer = in_process(measure_peer, python=PEER_PYTHON)
    speed, growth = [], []
    for name in NAMES:
        pmf, precision = workloads.pmfs(name)
        quantize = partial(te.pmf_to_quantized_cdf, precision=precision, normalize=True)
        seconds, (peer_seconds, peer_bits) = graph_time(quantize, pmf), peer[name]
        extra_bits = code_length(pmf, quantize(pmf), precision) - peer_bits
        ratio = f"{peer_seconds / seconds:.2f}"
        speed.append([name, ms(seconds), ms(peer_seconds), limit(pmf), ratio, f"{extra_bits:.3g}"])
    header = [
        "Input",
        "tf-entropy",
        "tensorflow-compression",
        "Limit: a copy",
        "Speed-up",
        "Extra bits a symbol",
    ]
    print_table("PMF to CDF, normalize=True", header, speed)

    pixels, tokens = workloads.pmfs("pixels")[0], workloads.pmfs("tokens")[0]
    for name, pmf, axis, precision in [
        ("pixels, more rows", pixels, 0, 16),
        ("tokens, more rows", tokens, 0, 16),
        ("tokens at 24 bits, longer rows", tokens, 1, 24),
        ("equal weights at 24 bits, longer rows", np.ones_like(tokens), 1, 24),
    ]:
        quantize = partial(te.pmf_to_quantized_cdf, precision=precision, normalize=True)
        large = tf.concat([pmf] * 10, axis)
        size = quantize(large).numpy().nbytes
        growth.append(growth_row(name, quantize, pmf, large, limit(large), size))
    print_table("PMF to CDF, ten times the input", GROWTH_HEADER, growth)
