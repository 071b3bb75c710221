"""tensorflow-compression's handle ops and entropy models, ours against its own."""

import hashlib
import importlib
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import workloads
from harness import PEER_PYTHON, best_time, graph_time, in_process, ms, peak_memory, print_table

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


def measure_models(library: str) -> dict[str, list[float]]:
    """Seconds of `compress` and `decompress`, eagerly and then in a graph."""
    tfc, random = importlib.import_module(library), np.random.RandomState(0)
    shape = (1, 32, 48, 192)
    indexes = tf.constant(random.uniform(0, 16, shape), tf.float32)

    def scale(index: tf.Tensor) -> tf.Tensor:
        return 0.11 * tf.exp(index / 4)

    y, channels = scale(indexes) * random.standard_normal(shape), indexes[..., None]
    prior = tfc.NoisyNormal(loc=0.1, scale=scale(indexes[0, 0, 0]))
    by_channel = prior.base.scale * random.standard_normal(shape), (), (shape[1:3],)
    functions = {"loc": lambda _: 0.0, "scale": lambda i: scale(i[..., 0])}
    indexed, by_index = (tfc.NoisyNormal, [16], functions, 3), (y, (channels,), (channels,))
    scaled = tfc.LocationScaleIndexedEntropyModel(tfc.NoisyNormal, 16, scale, 3, True)
    laplace = tfc.entropy_models.LaplaceEntropyModel
    cases: dict[str, Any] = {
        "ContinuousBatched": (tfc.ContinuousBatchedEntropyModel(prior, 3, True), *by_channel),
        "ContinuousIndexed": (tfc.ContinuousIndexedEntropyModel(*indexed, -1, True), *by_index),
        "LocationScaleIndexed": (scaled, y, (indexes, y / 9), (indexes, y / 9)),
        "UniversalBatched": (tfc.UniversalBatchedEntropyModel(prior, 3, True), *by_channel),
        "UniversalIndexed": (tfc.UniversalIndexedEntropyModel(*indexed, True), *by_index),
        "PowerLaw": (tfc.PowerLawEntropyModel(3), y, (), (shape[1:],)),
        "PowerLaw, 1,536 rows": (tfc.PowerLawEntropyModel(1), y, (), (shape[3:],)),
        "Laplace": (laplace(3), y, (), (shape[1:],)),
    }
    seconds = {}
    for name, (model, values, given, needed) in cases.items():
        strings = model.compress(values, *given)
        calls: Any = (model.compress, values, *given), (model.decompress, strings, *needed)
        seconds[name] = [best_time(partial(*call)) for call in calls]
        seconds[name] += [graph_time(*call) for call in calls]
    return seconds


def compare_models() -> None:
    peer = in_process(measure_models, "tensorflow_compression", python=PEER_PYTHON)
    rows = [
        [name, *(f"{ms(a)}, {b / a:.1f}" for a, b in zip(times, peer[name], strict=True))]
        for name, times in in_process(measure_models, "tf_entropy.compat").items()
    ]
    header = ["Model", "compress", "decompress", "compress in a graph", "decompress in a graph"]
    print_table("te.compat's entropy models on Kodak-sized latents: time, speed-up", header, rows)


def main() -> None:
    compare_models()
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
