"""te.encode and te.decode against tensorflow-compression, constriction and htscodecs."""

import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import workloads
from harness import (
    PEER_PYTHON,
    best_time,
    graph_time,
    in_process,
    ms,
    peak_memory,
    percent,
    print_table,
)

BUILD = Path(__file__).parents[1] / "build"
LATENTS = ["kodak-low", "kodak-high", "4k-low", "4k-high"]
ONE_CORE = ["tf-entropy, one thread", "constriction", "htscodecs"]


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


def our_coders(name: str) -> tuple[Any, ...]:
    """The encoder, the decoder, the values and the other arguments of both."""
    import tensorflow as tf

    import tf_entropy as te

    if name == "weights":
        return te.encode, lambda data: te.decode(data, dtype=tf.int8), workloads.weights()
    tables = te.Tables.gaussian(workloads.SCALES)
    return (
        lambda values, indexes: te.encode(values, tables, indexes=indexes),
        lambda data, indexes: te.decode(data, tables, indexes=indexes),
        *workloads.latents(name),
    )


def run_ours() -> dict[str, Run]:
    return {name: time_graphs(*our_coders(name)) for name in [*LATENTS, "weights"]}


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


def run_htscodecs() -> Run:
    """Order 4 is its order-0 coder with 32 lanes. Its buffers are allocated outside the timing."""
    library = ctypes.CDLL(str(next(BUILD.glob("htscodecs/usr/lib/*/libhtscodecs.so.2"))))
    values = workloads.weights()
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


def memory_row(name: str) -> list[str]:
    import tensorflow as tf

    encode, decode, *arrays = our_coders(name)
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


def draw_chart(runs: dict[str, dict[str, Run]], counts: dict[str, int]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9, 4.6), layout="constrained")
    names, coders = list(counts), list(runs)
    for axes, step in zip(figure.subplots(1, 2, sharey=True), ("encode", "decode"), strict=True):
        for number, coder in enumerate(coders):
            places = [
                names.index(name) + 0.21 * min(number, 2 + (coder == "constriction"))
                for name in runs[coder]
            ]
            speeds = [counts[name] / getattr(run, step) / 1e6 for name, run in runs[coder].items()]
            axes.bar_label(
                axes.barh(places, speeds, 0.2, label=coder), fmt="%.0f", padding=2, fontsize=8
            )
        axes.set(title=step.title(), xlabel="million values a second")
        axes.set_yticks(np.arange(len(names)) + 0.3, names)
        axes.margins(x=0.12)
        axes.spines[["top", "right"]].set_visible(False)
    axes.invert_yaxis()
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    figure.savefig(BUILD / "stream-speed.png", dpi=100)


def main() -> None:
    runs = {
        "tf-entropy": in_process(run_ours),
        "tf-entropy, one thread": in_process(run_ours, TF_NUM_INTRAOP_THREADS="1"),
        "tensorflow-compression": in_process(run_tfc, python=PEER_PYTHON),
        "constriction": {name: run_constriction(name) for name in LATENTS},
        "htscodecs": {"weights": run_htscodecs()},
    }
    inputs = {name: workloads.latents(name) for name in LATENTS}
    counts = {name: each.values.size for name, each in inputs.items()}
    counts["weights"] = workloads.weights().size
    print_table(
        "Streams: times and sizes",
        ["Work", "Coder", "Encode", "Decode", "Bytes"],
        [
            [name, coder, ms(run.encode), ms(run.decode), f"{run.size:,}"]
            for name in counts
            for coder in runs
            if (run := runs[coder].get(name))
        ],
        one_core=ONE_CORE,
    )
    rows = []
    for name in counts:
        peer = "htscodecs" if name == "weights" else "tensorflow-compression"
        theirs = runs[peer][name]
        least = theirs.size if name == "weights" else workloads.ideal_bytes(inputs[name])
        for coder in ("tf-entropy", "tf-entropy, one thread"):
            ours = runs[coder][name]
            speedups = f"{theirs.encode / ours.encode:.2f}", f"{theirs.decode / ours.decode:.2f}"
            rows.append([name, coder, peer, *speedups, percent(ours.size / least - 1)])
    header = [
        "Work",
        "Coder",
        "Peer",
        "Encode, times as fast",
        "Decode, times as fast",
        "Size above ideal (weights: above the peer)",
    ]
    print_table("Streams: against the peers", header, rows, one_core=ONE_CORE)
    print_table(
        "Streams: small sizes", ["Work", "Ideal bytes", "Bytes", "Above ideal"], small_rows()
    )
    print_table(
        "Streams: peak memory beyond input and output, over the values' size",
        ["Work", "Encode", "Decode"],
        [memory_row(name) for name in ("4k-high", "weights")],
    )
    draw_chart(runs, counts)
