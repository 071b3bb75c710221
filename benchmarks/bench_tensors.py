"""tel.encode with no options against general compressors, on whole tensors and on one thread.

The tensors are the .npy files of the folder that TENSORS names, or else scikit-image's samples.
NAME.bfloat16.npy holds the bits of that type, and likewise for the other types of ml_dtypes.
"""

import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np
from harness import percent, print_table, times_in_turn

import tf_entropy_lite as tel

Array: TypeAlias = np.ndarray[Any, Any]
Coder: TypeAlias = tuple[Callable[[], Any], Callable[[bytes], Any]]

PLOT = Path(__file__).parents[1] / "build/size-and-speed.png"
OURS, ZSTD = "tf-entropy", "zstd -3"
SHARES_OF_RANGE = (1e-2, 1e-3, 1e-4)


class Run(NamedTuple):
    share: float
    """Of the raw size."""
    encode: float
    """Raw MB a second, as is the next."""
    decode: float


def files(folder: Path) -> Iterator[tuple[str, Array]]:
    for path in sorted(folder.glob("*.npy")):
        values = np.load(path)
        bits_of = getattr(ml_dtypes, Path(path.stem).suffix[1:], None)
        yield path.stem, np.ascontiguousarray(values.view(bits_of) if bits_of else values)


def samples() -> Iterator[tuple[str, Array]]:
    from skimage import data

    yield "photo", data.astronaut()
    yield "photo as floats", data.chelsea() / np.float32(255)
    yield "micrograph", data.cell()
    yield "mask", data.horse()
    yield "faces", data.lfw_subset()
    yield "disparity", data.stereo_motorcycle()[2]


def bits(values: Array) -> Array:
    return values.reshape(-1).view(f"u{values.itemsize}")


def ours(values: Array, base: Array | None = None, tolerance: float | None = None) -> Coder:
    encode = functools.partial(tel.encode, values, base=base, tolerance=tolerance, threads=1)
    return encode, functools.partial(tel.decode, base=base, threads=1)


def zstd(values: Array) -> Coder:
    import zstandard

    return lambda: zstandard.compress(bits(values).data, 3), zstandard.decompress


def blosc(values: Array) -> Coder:
    """With shuffled bytes, and their differences if that is smaller."""
    import blosc2

    def encoder(*filters: Any) -> Callable[[], bytes]:
        settings = {"codec": blosc2.Codec.ZSTD, "clevel": 3, "typesize": values.itemsize}
        settings |= {"filters": list(filters), "filters_meta": [0, values.itemsize][: len(filters)]}
        return functools.partial(blosc2.compress2, bits(values), nthreads=1, **settings)

    shuffle, delta = blosc2.Filter.SHUFFLE, blosc2.Filter.BYTEDELTA
    best = min(encoder(shuffle), encoder(shuffle, delta), key=lambda encode: len(encode()))
    return best, functools.partial(blosc2.decompress2, nthreads=1)


def pco(values: Array) -> Coder:
    from pcodec import ChunkConfig, standalone

    numbers = values.reshape(-1) if values.dtype.kind in "iuf" else bits(values)
    encode = functools.partial(standalone.simple_compress, numbers, ChunkConfig(enable_8_bit=True))
    return encode, standalone.simple_decompress


def openzl(values: Array) -> Coder:
    from openzl import ext

    graph, writer, reader = ext.Compressor(), ext.CCtx(), ext.DCtx()
    graph.select_starting_graph(ext.graphs.Compress()(graph))

    def encode() -> bytes:
        writer.ref_compressor(graph)
        writer.set_parameter(ext.CParam.FormatVersion, ext.MAX_FORMAT_VERSION)
        return bytes(writer.compress([ext.Input(ext.Type.Numeric, bits(values))]))

    return encode, lambda data: reader.decompress(data)[0].content.as_nparray()


def sz3(values: Array, tolerance: float) -> Coder:
    import imagecodecs

    encode = functools.partial(imagecodecs.sz3_encode, values, mode="abs", abs=tolerance)
    return encode, functools.partial(imagecodecs.sz3_decode, shape=values.shape, dtype=values.dtype)


LOSSLESS = {OURS: ours, ZSTD: zstd, "Blosc2": blosc, "pcodec": pco, "OpenZL": openzl}


def race(values: Array, coders: list[Coder], tolerance: float = 0) -> list[Run]:
    """Checks that each coder gives the values back, and then times them in turn."""
    sizes: list[float] = []
    calls: list[Callable[[], object]] = []
    for encode, decode in coders:
        data = encode()
        result = decode(data)
        if tolerance:
            assert np.abs(result.astype(np.float64) - values).max() <= tolerance
        else:
            assert (result if isinstance(result, bytes) else result.tobytes()) == values.tobytes()
        sizes.append(len(data) / values.nbytes)
        calls += [encode, functools.partial(decode, data)]
    speeds = values.nbytes / 1e6 / times_in_turn(calls, rounds=3).reshape(-1, 2)
    return [Run(size, *pair) for size, pair in zip(sizes, speeds, strict=True)]


def mean(runs: list[Run]) -> Run:
    return Run(*np.exp(np.log(runs).mean(0)))


def print_pairs(title: str, peer: str, pairs: dict[str, tuple[Run, Run]]) -> None:
    """Prints our runs beside the peer's."""
    if not pairs:
        return
    own, other = map(list, zip(*pairs.values(), strict=True))
    rows = [
        [name, percent(a.share), percent(b.share), f"{a.share / b.share:.2f}"]
        + [f"{mine:,.0f} MB/s, {mine / its:.2f}x" for mine, its in zip(a[1:], b[1:], strict=True)]
        for name, (a, b) in [*pairs.items(), ("Geometric mean", (mean(own), mean(other)))]
    ]
    header = ["Tensor", "Size", peer, "Ratio", "Encode", "Decode"]
    print_table(title, header, rows, one_core=["us and each peer"])


def lossless(tensors: dict[str, Array]) -> dict[str, Run]:
    """Returns the mean of each coder."""
    pairs, every = {}, []
    for name, values in tensors.items():
        every.append(race(values, [coder(values) for coder in LOSSLESS.values()]))
        own, *peers = every[-1]
        pairs[name] = own, peers[0]._replace(share=min(peer.share for peer in peers))
    print_pairs(f"Lossless: size by the smallest peer, and speed by {ZSTD}", "Smallest peer", pairs)
    return {name: mean([runs[i] for runs in every]) for i, name in enumerate(LOSSLESS)}


def is_field(values: Array) -> bool:
    """Whether these are floats that SZ3 takes, with neighbours that are alike along each axis."""
    if values.dtype not in (np.float32, np.float64) or not 1 <= values.ndim <= 4:
        return False
    steps = (np.diff(values, axis=axis) for axis, size in enumerate(values.shape) if size > 1)
    return all(step.std() < 0.7 * values.std() for step in steps) and values.size > 1


def within_a_tolerance(tensors: dict[str, Array]) -> None:
    pairs = {}
    for name, given in tensors.items():
        values = np.nan_to_num(given, posinf=0, neginf=0)  # SZ3 needs finite values.
        for share in SHARES_OF_RANGE if is_field(values) else ():
            tolerance = share * float(np.ptp(values))
            coders = [ours(values, tolerance=tolerance), sz3(values, tolerance)]
            own, peer = race(values, coders, tolerance)
            pairs[f"{name}, {percent(share)} of its range"] = own, peer
    print_pairs("Smooth fields within a tolerance, against SZ3", "SZ3", pairs)


def against_a_base(tensors: dict[str, Array]) -> None:
    pairs, rng = {}, np.random.default_rng(0)
    for name, base in tensors.items():
        flips = rng.random(base.size) < 0.01
        values = (bits(base) ^ flips).view(base.dtype).reshape(base.shape)
        with_base, without = race(values, [ours(values, base), ours(values)])
        pairs[name] = with_base, without
    print_pairs("With a base from which 1% of the values differ in the last bit", "Without", pairs)


def plot(means: dict[str, Run], count: int) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 3.4), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, work in zip(panels, ("encode", "decode"), strict=True):
        for name, run in means.items():
            place, colour = (getattr(run, work), 100 * run.share), "C0" if name == OURS else "0.4"
            axes.plot(*place, "o", color=colour)
            axes.annotate(name, place, (6, 0), "data", "offset points", color=colour, va="center")
        axes.set_xlabel(f"MB {work}d a second on one thread")
        axes.margins(y=0.1)
        axes.set_xlim(0, 1.3 * max(getattr(run, work) for run in means.values()))
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("Size, % of raw")
    figure.suptitle(f"Lossless, the geometric mean of {count} tensors. Lower right is better.")
    PLOT.parent.mkdir(exist_ok=True)
    figure.savefig(PLOT, dpi=110)
    print(f"\nThe plot is {PLOT}")


def main() -> None:
    folder = os.environ.get("TENSORS")
    tensors = dict(files(Path(folder)) if folder else samples())
    if not tensors:
        raise SystemExit(f"TENSORS is {folder}, which holds no .npy file")
    plot(lossless(tensors), len(tensors))
    within_a_tolerance(tensors)
    against_a_base(tensors)
