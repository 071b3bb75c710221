"""The entropy layers: real size against `bits`, and speed against tensorflow-compression's."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt
import workloads
from bench_stream import run_tfc
from harness import (
    PEER_PYTHON,
    graph_time,
    in_process,
    ms,
    percent,
    print_table,
    times_in_turn,
)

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
    bare_ops = in_process(run_tfc, python=PEER_PYTHON)
    rows = []
    for name, (*peer, peer_size) in zip(
        names, in_process(peer_times, names, python=PEER_PYTHON), strict=True
    ):
        y, scale, loc, _ = latents(name)
        strings = layer.compress(y, scale, loc)
        assert np.array_equal(layer.decompress(strings, scale, loc), np.rint(y - loc) + loc)
        size = f"{len(strings.numpy()[0]) / peer_size:.4f}"
        limit = graph_time(lambda y, loc: y + loc, y, loc)
        calls: list[Any] = [(layer.compress, y), (layer.decompress, strings)]
        for (call, first), model, ops in zip(calls, peer, bare_ops[name][:2], strict=True):
            ours = graph_time(call, first, scale, loc)
            theirs = [f"{ms(each)} ({each / ours:.1f}x)" for each in (model, ops)]
            rows.append([f"`{name}`", call.__name__, ms(ours), *theirs, ms(limit), size])
    print_table(
        "GaussianConditional, from floats, against tensorflow-compression (and our speed-up)",
        [
            *("Latents", "Call", "Ours", "Its LocationScaleIndexedEntropyModel"),
            *("Its bare ops, given integers", "`tf.add` of `y` and `loc`", "Our size / theirs"),
        ],
        rows,
    )


def small_calls() -> None:
    import tensorflow as tf

    import tf_entropy as te

    layer = te.layers.GaussianConditional()
    y, scale, loc = (tf.constant(each[:, :1, :2]) for each in latents("kodak-high")[:3])
    strings = layer.compress(y, scale, loc)
    add, *ours = times_in_turn(
        [
            lambda: tf.add(y, loc),
            lambda: layer.compress(y, scale, loc),
            lambda: layer.decompress(strings, scale, loc),
        ]
    )
    print_table(
        "An eager call of GaussianConditional on 384 values of `kodak-high`",
        ["Call", "Time", "Times `tf.add`"],
        [
            [name, f"{seconds * 1e6:.0f} µs", f"{seconds / add:.1f}"]
            for name, seconds in zip(("compress", "decompress"), ours, strict=True)
        ],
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


def priors(name: str) -> list[tuple[Any, tuple[Floats, ...]]]:
    """Each kind of layer, with inputs that follow its prior at the scales of a workload."""
    import tensorflow as tf

    import tf_entropy as te

    class StudentT(te.layers.Conditional):
        def log_cdf(self, x: tf.Tensor) -> tf.Tensor:
            root = tf.sqrt(2 + x * x)
            return -tf.math.log(root * (root - x))

    rng = np.random.default_rng(2)
    y, scale, loc, _ = latents(name)
    logistic = loc + rng.logistic(0, scale)
    per_channel = (rng.standard_normal(y.shape) * scale[0, 0, 0]).astype(np.float32)
    # Two equal components, ten apart.
    apart = 10 * rng.integers(0, 2, y.shape)
    mixture = scale[..., None] * [1, 1], loc[..., None] + [0, 10], np.ones((*y.shape, 2))
    cases = [
        (te.layers.GaussianConditional(), (y, scale, loc)),
        (te.layers.LaplaceConditional(), (loc + rng.laplace(0, scale), scale, loc)),
        (te.layers.LogisticConditional(), (logistic, scale, loc)),
        (StudentT(), (loc + scale * rng.standard_t(2, y.shape), scale, loc)),
        (te.layers.GaussianMixtureConditional(), (rng.normal(loc, scale) + apart, *mixture)),
        (te.layers.LogisticMixtureConditional(), (logistic + apart, *mixture)),
        (fitted_bottleneck(per_channel), (per_channel,)),
    ]
    return [(layer, tuple(each.astype(np.float32) for each in inputs)) for layer, inputs in cases]


OPTIONS = ["No option", "One step", "A step for each value", "Checkerboard", "Random half"]


def with_option(option: str, inputs: tuple[Floats, ...]) -> tuple[list[Any], dict[str, Any]] | None:
    """Inputs and keywords. A step scales the inputs too, so that the symbols stay as they were."""
    rng, shape = np.random.default_rng(3), inputs[0].shape
    if option == "No option":
        return list(inputs), {}
    if option == "Checkerboard":
        return list(inputs), {"where": np.indices((*shape[1:3], 1)).sum(0) % 2 == 0}
    if option == "Random half":
        return list(inputs), {"where": rng.random(shape) < 0.5}
    if len(inputs) == 1:
        return None
    step = np.asarray(0.3 if option == "One step" else rng.uniform(0.3, 3, shape), np.float32)
    scaled = [each * (step[..., None] if each.ndim > len(shape) else step) for each in inputs[:3]]
    return [*scaled, *inputs[3:]], {"step": step}


def excess(layer: Any, inputs: Any, options: dict[str, Any]) -> str:
    promised = float(layer(*inputs, **options)[1][0]) / 8
    return percent(len(layer.compress(*inputs, **options).numpy()[0]) / promised - 1)


def coding_calls(layer: Any, inputs: Any, options: dict[str, Any]) -> list[Callable[[], object]]:
    """`compress` and `decompress`, inside tf.function."""
    import tensorflow as tf

    def traced(method: Callable[..., object]) -> Any:
        # A partial is a new function each time, so TensorFlow does not warn of retracing.
        return tf.function(functools.partial(method), autograph=False)

    (y, *parameters), options = tf.nest.map_structure(tf.constant, (inputs, options))
    strings = layer.compress(y, *parameters, **options)
    return [
        functools.partial(traced(method), first, *parameters, **options)
        for method, first in [(layer.compress, y), (layer.decompress, strings)]
    ]


def sizes_and_options() -> None:
    sizes, times = [], []
    for name in ("kodak-low", "kodak-high"):
        for layer, inputs in priors(name):
            kind, cases = type(layer).__name__, [with_option(each, inputs) for each in OPTIONS]
            row = [excess(layer, *case) if case else "" for case in cases]
            sizes.append([f"`{name}`", kind, *row])
            if name == "kodak-high":
                calls = [coding_calls(layer, *case) for case in cases if case]
                plain, *others = times_in_turn(list(itertools.chain(*calls))).reshape(-1, 2)
                row = [" / ".join(f"{each:.2f}" for each in pair / plain) for pair in others]
                times.append([kind, " / ".join(map(ms, plain)), *[""] * cases.count(None), *row])
    print_table(
        "Real size, header included, above the layer's `bits`",
        ["Latents", "Layer", *OPTIONS],
        sizes,
    )
    print_table(
        "Time with `step` or `where` over that without, on `kodak-high`: compress / decompress",
        ["Layer", *OPTIONS],
        times,
    )


def main() -> None:
    sizes_and_options()
    small_calls()
    speed()
