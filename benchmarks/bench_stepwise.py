"""StepEncoder and StepDecoder against tensorflow-compression's quantizer and range coder."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
import workloads
from harness import PEER_PYTHON, graph_time, in_process, percent, print_table

# Workload, streams, our steps and the peer's steps. Steps fill similar times.
CASES = [
    ("pixels", 1, 4096, 4096),
    ("pixels", 16, 2048, 512),
    ("tokens", 1, 2048, 4),
]


def message(name: str, streams: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """PMFs of shape [rows, streams, alphabet], and symbols; step i draws from row i % rows."""
    pmf = workloads.pmfs(name)[0]
    pmf = pmf.reshape(-1, streams, pmf.shape[-1])
    cdf = np.cumsum(pmf, -1, dtype=np.float64)
    draws = np.random.default_rng(1).random((steps, streams, 1))
    rows = (cdf[step % len(cdf)] for step in range(steps))
    symbols = [(row < draw * row[:, -1:]).sum(-1) for row, draw in zip(rows, draws, strict=True)]
    return pmf, np.array(symbols, np.int32)


def loop(pmf: tf.Tensor, steps: int, step: Callable[..., Any], state: Any) -> Any:
    """Runs `state = step(i, pmf of step i, state)`, one step at a time as a model would."""
    return tf.while_loop(
        lambda i, _: i < steps,
        lambda i, state: (i + 1, step(i, pmf[i % pmf.shape[0]], state)),
        (0, state),
        parallel_iterations=1,
    )[1]


def our_coders(streams: int, steps: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    import tf_entropy as te

    def encode(pmf: tf.Tensor, symbols: tf.Tensor) -> Any:
        def put(i: tf.Tensor, row: tf.Tensor, encoder: Any) -> Any:
            return encoder.put(symbols[i], row)

        return loop(pmf, steps, put, te.StepEncoder([streams])).finish()

    def decode(pmf: tf.Tensor, data: tf.Tensor) -> None:
        loop(pmf, steps, lambda _, row, decoder: decoder.get(row)[1], te.StepDecoder(data)).finish()

    return encode, decode


def ours(name: str, streams: int, steps: int) -> tuple[float, float]:
    """Seconds per step to encode and to decode."""
    pmf, symbols = message(name, streams, steps)
    encode, decode = our_coders(streams, steps)
    data = tf.function(encode, autograph=False)(pmf, symbols)
    return graph_time(encode, pmf, symbols) / steps, graph_time(decode, pmf, data) / steps


def peer(name: str, streams: int, steps: int) -> tuple[float, float]:
    """The same. The peer's handles fix their tables, so each step is a string of its own."""
    from tensorflow_compression.python.ops import gen_ops

    pmf, symbols = message(name, streams, steps)

    def encode_step(row: tf.Tensor, symbols: tf.Tensor) -> tf.Tensor:
        cdf = gen_ops.pmf_to_quantized_cdf(row, 16)
        return gen_ops.range_encode(symbols, cdf, 16, debug_level=0)

    def encode(pmf: tf.Tensor, symbols: tf.Tensor) -> tf.Tensor:
        def step(i: tf.Tensor, row: tf.Tensor, strings: tf.TensorArray) -> tf.TensorArray:
            return strings.write(i, encode_step(row, symbols[i]))

        return loop(pmf, steps, step, tf.TensorArray(tf.string, steps)).stack()

    def decode(pmf: tf.Tensor, data: tf.Tensor) -> tf.Tensor:
        def step(i: tf.Tensor, row: tf.Tensor, total: tf.Tensor) -> tf.Tensor:
            cdf = gen_ops.pmf_to_quantized_cdf(row, 16)
            # Summed, or the optimizer would drop all steps but the last.
            return total + gen_ops.range_decode(data[i], [streams], cdf, 16, debug_level=0)

        return loop(pmf, steps, step, tf.zeros([streams], tf.int16))

    symbols = symbols.astype(np.int16)
    data = tf.function(encode, autograph=False)(pmf, symbols)
    return (
        graph_time(encode, pmf, symbols, repeats=3) / steps,
        graph_time(decode, pmf, data, repeats=3) / steps,
    )


def all_of_peer() -> list[tuple[float, float]]:
    return [peer(name, streams, steps) for name, streams, _, steps in CASES]


def us(seconds: float) -> str:
    return f"{seconds * 1e6:,.1f} µs"


def size_row(steps: int) -> list[str]:
    pmf, symbols = message("tokens", 1, steps)
    size = len(tf.function(our_coders(1, steps)[0], autograph=False)(pmf, symbols).numpy()[0])
    masses = pmf[np.arange(steps) % len(pmf), 0, symbols[:, 0]]
    ideal = -np.log2(masses, dtype=np.float64).sum() / 8
    excess = percent((size - 16 - ideal) / ideal)
    return [f"{steps:,}", f"{ideal:,.1f}", f"{size:,}", excess]


def passes_row(name: str) -> list[str]:
    import tf_entropy as te

    values, indexes = workloads.latents(name)
    loc = np.random.default_rng(1).standard_normal(values.shape, np.float32)
    scale = workloads.SCALES[indexes] * np.random.default_rng(2).uniform(0.94, 1.06, values.shape)
    inputs = np.array([values + loc, scale, loc], np.float32).reshape(3, 1, -1)
    layer, encoder = te.layers.GaussianConditional(), te.StepEncoder([1])
    for each in np.split(inputs, 1536, -1):
        _, encoder = layer.put(encoder, *each)
    strings = encoder.finish(), layer.compress(*inputs)
    return [f"`{name}`", *(f"{len(each.numpy()[0]):,}" for each in strings)]


def main() -> None:
    rows = []
    for case, theirs in zip(CASES, in_process(all_of_peer, python=PEER_PYTHON), strict=True):
        name, streams, steps, _ = case
        times = zip(("encode", "decode"), ours(name, streams, steps), theirs, strict=True)
        for way, mine, other in times:
            work = f"`{name}`, batch of {streams}, {way}"
            rows.append([work, us(mine), us(other), f"{other / mine:.2f}"])
    header = ["Work", "tf-entropy", "tensorflow-compression", "Times as fast"]
    print_table("Stepwise coding: one step of a `tf.while_loop`", header, rows)

    short, long = (ours("pixels", 1, steps) for steps in (1000, 30_000))
    print_table(
        "Stepwise coding: time per step by length of stream, `pixels`",
        ["Steps", "Encode", "Decode"],
        [["1,000", *map(us, short)], ["30,000", *map(us, long)]],
    )
    print_table(
        "Stepwise coding: size with a vocabulary of 32,000",
        ["Symbols", "Information, bytes", "Stream, bytes", "Excess beyond 16 bytes"],
        [size_row(100), size_row(20_000)],
    )
    print_table(
        "Stepwise coding: bytes of a layer's passes",
        ["Latents", "1,536 passes of 192", "One `compress`"],
        [passes_row("kodak-low"), passes_row("kodak-high")],
    )
