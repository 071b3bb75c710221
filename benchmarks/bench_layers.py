"""The entropy layers: real size against `bits`, and speed against tensorflow-compression's."""

import math
from typing import Any

import numpy as np
import numpy.typing as npt
import workloads
from harness import PEER_PYTHON, graph_time, in_process, ms, percent, print_table

Floats = npt.NDArray[np.float32]


def latents(name: str) -> tuple[Floats, Floats, Floats, Floats]:
    """A batch of one: y, scale, loc, and the scales as the indexes that the peer takes."""
    values, indexes = workloads.latents(name)
    rng = np.random.default_rng(1)
    loc = rng.standard_normal(values.shape, np.float32)
    y = values + loc + rng.uniform(-0.49, 0.49, values.shape)
    y, scale, loc, indexes = (
        array[None].astype(np.float32) for array in (y, workloads.SCALES[indexes], loc, indexes)
    )
    return y, scale, loc, indexes


def peer_times(names: list[str]) -> list[tuple[float, float, int]]:
    import tensorflow_compression as tfc

    first, last = map(math.log, workloads.SCALES[[0, -1]])
    count = len(workloads.SCALES)
    model = tfc.LocationScaleIndexedEntropyModel(
        tfc.NoisyNormal,
        count,
        lambda index: math.e ** (first + (last - first) / (count - 1) * index),
        coding_rank=3,
        compression=True,
    )
    results = []
    for name in names:
        y, _, loc, indexes = latents(name)
        strings = model.compress(y, indexes, loc)
        encode = graph_time(model.compress, y, indexes, loc, repeats=3)
        decode = graph_time(model.decompress, strings, indexes, loc, repeats=3)
        results.append((encode, decode, len(strings.numpy()[0])))
    return results


def speed() -> None:
    import tf_entropy as te

    names = ["4k-low", "4k-high"]
    layer = te.layers.GaussianConditional()
    rows = []
    for name, (*peer, peer_size) in zip(
        names, in_process(peer_times, names, python=PEER_PYTHON), strict=True
    ):
        y, scale, loc, _ = latents(name)
        strings = layer.compress(y, scale, loc)
        assert np.array_equal(layer.decompress(strings, scale, loc), np.rint(y - loc) + loc)
        size = f"{len(strings.numpy()[0]) / peer_size:.4f}"
        calls: list[Any] = [(layer.compress, y), (layer.decompress, strings)]
        for (call, first), theirs in zip(calls, peer, strict=True):
            ours = graph_time(call, first, scale, loc)
            speedup = f"{theirs / ours:.2f}"
            rows.append([f"`{name}`", call.__name__, ms(ours), ms(theirs), speedup, size])
    print_table(
        "GaussianConditional against LocationScaleIndexedEntropyModel",
        ["Latents", "Call", "Ours", "tensorflow-compression", "Speed-up", "Our size / theirs"],
        rows,
    )


def fitted_bottleneck(y: Floats) -> Any:
    import keras

    import tf_entropy as te

    layer = te.layers.EntropyBottleneck(init_scale=1, seed=0)
    inputs = keras.Input(y.shape[2:])
    model = keras.Model(inputs, layer(inputs, training=True)[1])
    model.compile(keras.optimizers.Adam(0.03), lambda _, bits: bits)
    model.fit(y[0], np.zeros(y.shape[1]), batch_size=1, epochs=5, verbose=0)
    return layer


def size() -> None:
    import tf_entropy as te

    rows = []
    rng = np.random.default_rng(2)
    for name in ("kodak-low", "kodak-high"):
        y, scale, loc, _ = latents(name)
        per_channel = (rng.standard_normal(y.shape) * scale[0, 0, 0]).astype(np.float32)
        for layer, arguments in [
            (te.layers.GaussianConditional(), (y, scale, loc)),
            (te.layers.LaplaceConditional(), (loc + rng.laplace(0, scale), scale, loc)),
            (te.layers.LogisticConditional(), (loc + rng.logistic(0, scale), scale, loc)),
            (fitted_bottleneck(per_channel), (per_channel,)),
        ]:
            promised = float(layer(*arguments, training=False)[1][0]) / 8
            real = len(layer.compress(*arguments).numpy()[0])
            excess = percent(real / promised - 1)
            rows.append(
                [f"`{name}`", type(layer).__name__, f"{promised:,.0f}", f"{real:,}", excess]
            )
    print_table(
        "Real size against the layers' bits",
        ["Latents", "Layer", "`bits` / 8", "Bytes", "Excess, header included"],
        rows,
    )


def main() -> None:
    size()
    speed()
