"""te.encode and te.decode against tensorflow-compression, constriction, htscodecs and zstd."""

import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import workloads
from harness import (
    CORES,
    PEER_PYTHON,
    best_time,
    graph_time,
    in_process,
    ms,
    peak_memory,
    print_table,
)
from workloads import BYTES

BUILD = Path(__file__).parents[1] / "build"
LATENTS = ["kodak-low", "kodak-high", "4k-low", "4k-high"]
OURS, OURS_ON_ONE = "tf-entropy", "tf-entropy, one thread"


class Run(NamedTuple):
    encode: float
    decode: float
    size: int


def time_graphs(
    encode: Callable[..., Any], decode: Callable[..., Any], values: Any, *rest: Any
) -> Run:
    data = encode(values, *rest)
    assert np.array_equal(decode(data, *rest), values)
    return Run(
        graph_time(encode, values, *rest), graph_time(decode, data, *rest), len(data.numpy())
    )


def run_ours() -> dict[str, Run]:
    import tf_entropy as te

    return {name: time_graphs(*workloads.coders(te, name)) for name in [*LATENTS, *BYTES]}


def run_tfc() -> dict[str, Run]:
    """Its raw ops, with the tables that its own Gaussian model builds."""
    import tensorflow as tf
    import tensorflow_compression as tfc

    model = tfc.LocationScaleIndexedEntropyModel(
        tfc.NoisyNormal,
        num_scales=len(workloads.SCALES),
        scale_fn=lambda i: tf.gather(np.float32(workloads.SCALES), tf.cast(i, tf.int32)),
        coding_rank=3,
        compression=True,
    )
    lookup, offsets = tf.constant(model.cdf.numpy()), model.cdf_offset.numpy()

    def encode(symbols: Any, indexes: Any) -> Any:
        handle = tfc.entropy_encode_index(tfc.create_range_encoder([], lookup), indexes, symbols)
        return tfc.entropy_encode_finalize(handle)

    def decode(data: Any, indexes: Any) -> Any:
        handle = tfc.create_range_decoder(data, lookup)
        return tfc.entropy_decode_index(handle, indexes, tf.shape(indexes), tf.int32)[1]

    inputs = {name: workloads.latents(name) for name in LATENTS}
    return {
        name: time_graphs(encode, decode, values - offsets[indexes], indexes)
        for name, (values, indexes) in inputs.items()
    }


def run_constriction(name: str) -> Run:
    import constriction

    values, indexes = (each.ravel() for each in workloads.latents(name))
    model = constriction.stream.model.QuantizedGaussian(int(values.min()), int(values.max()))
    means, scales = np.zeros(values.size), workloads.SCALES[indexes]

    def encode() -> Any:
        coder = constriction.stream.stack.AnsCoder()
        coder.encode_reverse(values, model, means, scales)
        return coder.get_compressed()

    def decode() -> Any:
        return constriction.stream.stack.AnsCoder(data).decode(model, means, scales)

    data = encode()
    assert np.array_equal(decode(), values)
    return Run(best_time(encode, 3), best_time(decode, 3), data.nbytes)


def run_htscodecs(name: str) -> Run:
    """Order 4 is its order-0 coder with 32 lanes. Its buffers are allocated outside the timing."""
    library = ctypes.CDLL(str(next(BUILD.glob("htscodecs/usr/lib/*/libhtscodecs.so.2"))))
    values = BYTES[name]()
    packed = np.empty(library.rans_compress_bound_4x16(values.size, 4), np.uint8)
    decoded = np.empty_like(values)

    def call(function: Any, source: Any, target: Any, *order: int) -> int:
        size = ctypes.c_uint(target.size)
        function(source.ctypes, source.size, target.ctypes, ctypes.byref(size), *order)
        return size.value

    size = call(library.rans_compress_to_4x16, values, packed, 4)
    encode = best_time(lambda: call(library.rans_compress_to_4x16, values, packed, 4))
    decode = best_time(lambda: call(library.rans_uncompress_to_4x16, packed[:size], decoded))
    assert np.array_equal(decoded, values)
    return Run(encode, decode, size)


def run_zstd(name: str) -> Run:
    """Set to look for almost no matches, so that it is all but its Huffman coder."""
    import zstandard

    values = BYTES[name]()
    settings = zstandard.ZstdCompressionParameters.from_level(1, min_match=7, hash_log=6)
    encode = zstandard.ZstdCompressor(compression_params=settings).compress
    decode = zstandard.ZstdDecompressor().decompress
    data = encode(values.data)
    assert decode(data) == values.tobytes()
    return Run(best_time(lambda: encode(values.data)), best_time(lambda: decode(data)), len(data))


def copy_time(name: str) -> float:
    """The limit that memory sets: a copy of the values, on one core."""
    values = BYTES[name]() if name in BYTES else workloads.latents(name).values
    copy = np.empty_like(values)
    return best_time(lambda: np.copyto(copy, values), at_least=0.3)


def eager_rows() -> list[list[str]]:
    import tensorflow as tf

    import tf_entropy as te

    tables = te.Tables.gaussian(workloads.SCALES)
    values, indexes = (tf.constant(each.ravel()[:384]) for each in workloads.latents("kodak-high"))
    data = te.encode(values, tables, indexes=indexes)
    add = best_time(lambda: tf.add(values, indexes))
    times = {
        "te.encode": best_time(lambda: te.encode(values, tables, indexes=indexes)),
        "te.decode": best_time(lambda: te.decode(data, tables, indexes=indexes)),
    }
    return [[name, f"{1e6 * time:.1f} µs", f"{time / add:.1f}"] for name, time in times.items()]


def memory_row(name: str) -> list[str]:
    import tensorflow as tf

    import tf_entropy as te

    encode, decode, *arrays = workloads.coders(te, name)
    values, *rest = map(tf.constant, arrays)
    data = encode(values, *rest)
    encoding = peak_memory(lambda: encode(values, *rest)) - len(data.numpy())
    decoding = peak_memory(lambda: decode(data, *rest)) - arrays[0].nbytes
    return [name, *(f"{max(extra, 0) / arrays[0].nbytes:.3g}" for extra in (encoding, decoding))]


def small_rows() -> list[list[str]]:
    import tf_entropy as te

    tables, kodak = te.Tables.gaussian(workloads.SCALES), workloads.latents("kodak-high")
    busy = np.random.default_rng(0).random(kodak.values.shape) < 0.01
    cases = {
        "100 values": workloads.Latents(*(each.ravel()[:100] for each in kodak)),
        "99% zeros at scale 0.11": workloads.Latents(*(each * busy for each in kodak)),
        "all zeros at scale 0.11": workloads.Latents(*(each * 0 for each in kodak)),
    }
    rows = []
    for name, case in cases.items():
        ideal = workloads.ideal_bytes(case)
        size = len(te.encode(case.values, tables, indexes=case.indexes).numpy())
        rows.append([name, f"{ideal:,.0f}", f"{size:,}", f"{size - ideal:,.1f}"])
    return rows


def speed_rows(runs: dict[str, dict[str, Run]]) -> list[list[str]]:
    rows = []
    for name in [*LATENTS, *BYTES]:
        peer = runs["htscodecs" if name in BYTES else "tensorflow-compression"][name]
        least = peer.size if name in BYTES else workloads.ideal_bytes(workloads.latents(name))
        for coder, of_coder in runs.items():
            if run := of_coder.get(name):
                cores = CORES if coder in (OURS, "tensorflow-compression") else 1
                encode = f"{ms(run.encode)} ({peer.encode / run.encode:.2f}x)"
                decode = f"{ms(run.decode)} ({peer.decode / run.decode:.2f}x)"
                size = f"{run.size:,} ({100 * (run.size / least - 1):+.2f}%)"
                rows.append([name, coder, str(cores), encode, decode, size])
        rows.append([name, "a copy of the values", "1", *[ms(copy_time(name))] * 2, ""])
    return rows


def main() -> None:
    runs = {
        OURS: in_process(run_ours),
        OURS_ON_ONE: in_process(run_ours, TF_NUM_INTRAOP_THREADS="1"),
        "tensorflow-compression": in_process(run_tfc, python=PEER_PYTHON),
        "constriction": {name: run_constriction(name) for name in LATENTS},
        "htscodecs": {name: run_htscodecs(name) for name in BYTES},
        "zstd": {"exponents": run_zstd("exponents")},
    }
    print_table(
        "Streams: latents against tensorflow-compression and the ideal; int8 against htscodecs",
        ["Work", "Coder", "Cores", "Encode", "Decode", "Bytes"],
        speed_rows(runs),
        one_core=[OURS_ON_ONE, "constriction", "htscodecs", "zstd"],
    )
    print_table("Streams: eager calls on 384 values", ["Call", "Time", "Over tf.add"], eager_rows())
    print_table(
        "Streams: small sizes", ["Work", "Ideal bytes", "Bytes", "Above ideal"], small_rows()
    )
    print_table(
        "Streams: peak memory beyond input and output, over the values' size",
        ["Work", "Encode", "Decode"],
        [memory_row(name) for name in ("4k-high", "weights")],
    )
