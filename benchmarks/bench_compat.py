"""tensorflow-compression's handle ops, ours against its own: bytes, time and memory."""

import hashlib
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import workloads
from harness import PEER_PYTHON, graph_time, in_process, ms, peak_memory, print_table

NAMES = ["kodak-low", "kodak-high", "4k-low", "4k-high"]
PRECISION = 12
TAIL_SCALES = 2.886  # Leaves the peer's default mass of 2**-8 to the escape symbol.


class Measured(NamedTuple):
    digest: str
    seconds: dict[str, float]
    memory: dict[str, int]


def gaussian_lookup(ops: Any) -> tuple[tf.Tensor, np.ndarray]:
    """The tables that the peer's entropy models build, and the symbol that stands for 0 in each."""
    radii = np.ceil(workloads.SCALES * TAIL_SCALES).astype(np.int32)
    parts = []
    for scale, radius in zip(workloads.SCALES, radii, strict=True):
        mass = workloads.gaussian_mass(np.arange(-radius, radius + 1), scale)
        pmf = np.append(mass, max(1 - mass.sum(), 0)).astype(np.float32)
        parts += [[-PRECISION], ops.pmf_to_quantized_cdf(pmf, PRECISION)]
    return tf.concat(parts, 0), radii


def measure(ops: Any, name: str) -> Measured:
    def encode(values: tf.Tensor, indexes: tf.Tensor, lookup: tf.Tensor) -> tf.Tensor:
        handle = ops.create_range_encoder(tf.zeros([0], tf.int32), lookup)
        return ops.entropy_encode_finalize(ops.entropy_encode_index(handle, indexes, values))

    def decode(encoded: tf.Tensor, indexes: tf.Tensor, lookup: tf.Tensor) -> tuple[Any, Any]:
        handle = ops.create_range_decoder(encoded, lookup)
        handle, values = ops.entropy_decode_index(handle, indexes, tf.shape(indexes), tf.int32)
        return values, ops.entropy_decode_finalize(handle)

    (lookup, radii), latents = gaussian_lookup(ops), workloads.latents(name)
    values = tf.constant(latents.values + radii[latents.indexes])
    tables = tf.constant(latents.indexes), lookup
    encoded = encode(values, *tables)
    decoded, success = decode(encoded, *tables)
    assert success and np.array_equal(decoded, values)
    calls: dict[str, Any] = {
        "encode": (encode, values, *tables),
        "decode": (decode, encoded, *tables),
    }
    return Measured(
        hashlib.sha256(encoded.numpy()).hexdigest(),
        {step: graph_time(*call) for step, call in calls.items()},
        {step: peak_memory(partial(*call)) for step, call in calls.items()},
    )


def measure_peer() -> dict[str, Measured]:
    import tensorflow_compression as tfc

    return {name: measure(tfc, name) for name in NAMES}


def measure_ours() -> dict[str, Measured]:
    import tf_entropy as te

    return {name: measure(te.compat, name) for name in NAMES}


def main() -> None:
    peer = in_process(measure_peer, python=PEER_PYTHON)
    ours = in_process(measure_ours)
    rows = []
    for name in NAMES:
        for step in ("encode", "decode"):
            seconds, peer_seconds = (side[name].seconds[step] for side in (ours, peer))
            memory, peer_memory = (round(side[name].memory[step] / 1e6, 1) for side in (ours, peer))
            rows.append(
                [
                    f"{name}, {step}",
                    "yes" if ours[name].digest == peer[name].digest else "NO",
                    ms(seconds),
                    ms(peer_seconds),
                    f"{peer_seconds / seconds:.2f}",
                    f"{memory} MB, {peer_memory} MB",
                ]
            )
    header = ["Work", "Same bytes", "tf-entropy", "tensorflow-compression", "Speed-up"]
    print_table("te.compat's handle ops, one stream", [*header, "Peak memory of each"], rows)
