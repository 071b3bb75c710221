"""Runs the image codec's model as a plain float32 network, and decodes with other convolutions.

Usage: PYTHONPATH=python:examples python benchmarks/drift.py FOLDER_OF_PHOTOS
"""

import collections
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf
from harness import percent, print_table
from image_codec import codec
from image_codec.model import STRIDE, Model, Prediction, choose, coder
from PIL import Image

import tf_entropy as te

Passes = list[tuple[tf.Tensor, Prediction]]

_conv2d = tf.nn.conv2d
CONVOLUTIONS: dict[str, Callable[..., tf.Tensor]] = {
    "reversed sums": lambda x, k, *rest: _conv2d(x[..., ::-1], k[:, :, ::-1], *rest),
    "float64": lambda x, k, *rest: tf.cast(
        _conv2d(tf.cast(x, tf.float64), tf.cast(k, tf.float64), *rest), tf.float32
    ),
}
IMAGE = tf.TensorSpec([1, None, None, 3])


def predictor(model: Model) -> Any:
    """From an image in steps, the means and the passes that the encoder sends."""

    def predict(image: tf.Tensor) -> tuple[tf.Tensor, Passes]:
        means, details = model.split(image)
        passes = []

        def send(y: tf.Tensor, prediction: Prediction) -> tf.Tensor:
            passes.append((prediction.value(choose(y, prediction)), prediction))
            return tf.where(prediction.where, passes[-1][0], 0.0)

        model.join(tf.round(means), details, send)
        return tf.round(means), passes

    return tf.function(predict, autograph=False).get_concrete_function(IMAGE)


def decoder_with(model: Model, convolution: Callable[..., tf.Tensor]) -> Any:
    def decode(strings: tf.Tensor, means: tf.Tensor) -> Passes:
        decoder, passes = te.StepDecoder(strings), []

        def receive(_: None, prediction: Prediction) -> tf.Tensor:
            nonlocal decoder
            y_hat, decoder = coder().get(decoder, *prediction)
            passes.append((y_hat, prediction))
            return y_hat

        model.join(means, None, receive)
        return passes

    with mock.patch.object(tf.nn, "conv2d", convolution):
        graph = tf.function(decode, autograph=False)
        return graph.get_concrete_function(tf.TensorSpec([1], tf.string), IMAGE)


def put_all(passes: Passes) -> tf.Tensor:
    encoder = te.StepEncoder([1])
    for y, prediction in passes:
        _, encoder = coder().put(encoder, y, *prediction)
    return encoder.finish()


def get_all(strings: tf.Tensor, passes: Passes) -> None:
    decoder = te.StepDecoder(strings)
    for _, prediction in passes:
        _, decoder = coder().get(decoder, *prediction)


def joined(passes: Passes) -> list[np.ndarray]:
    """`y`, `scale`, `loc`, `step` and `where` of all the passes, as vectors."""
    columns = zip(*(np.broadcast_arrays(y, *prediction) for y, prediction in passes), strict=True)
    return [np.concatenate(column, None) for column in columns]


def integers(passes: Passes) -> np.ndarray:
    return np.concatenate(
        [
            np.rint((y.numpy() - p.loc.numpy()) / p.step.numpy()) * p.where.numpy()
            for y, p in passes
        ],
        None,
    )


def time_over_one_string(passes: Passes) -> float:
    """The CPU time to put and get the passes, over that to compress and decompress them joined."""

    @tf.function(autograph=False)
    def in_passes(passes: Passes) -> None:
        get_all(put_all(passes), passes)

    @tf.function(autograph=False)
    def at_once(y: tf.Tensor, prediction: Prediction) -> tf.Tensor:
        given = prediction._asdict()
        return coder().decompress(coder().compress(y, **given), **given)

    def cpu_time(function: Any, *arguments: Any) -> float:
        start = time.process_time()
        function(*arguments)
        return time.process_time() - start

    y, *whole = (tf.constant(each[None]) for each in joined(passes))
    calls = (in_passes, passes), (at_once, y, Prediction(*whole))
    apart, together = np.min([[cpu_time(*call) for call in calls] for _ in range(15)], 0)
    return float(apart / together)


def measure(passes: Passes, means: tf.Tensor, decoders: dict[str, Any]) -> dict[str, int]:
    *values, where = joined(passes)
    y, scale, loc, step = (each[where][None] for each in values)
    strings, expected = put_all(passes), integers(passes)
    counts = collections.Counter(passes=len(strings.numpy()[0]))
    for name, bare in ("compress", False), ("bare", True):
        counts[name] = len(coder().compress(y, scale, loc, step=step, bare=bare).numpy()[0])
    for name, decode in decoders.items():
        try:
            right = np.array_equal(integers(decode(strings, means)), expected)
        except tf.errors.DataLossError:
            continue
        counts[name if right else "wrong"] += 1
    return counts


def main(folder: Path) -> None:
    model = Model()
    codec.read_weights(model, codec.PRETRAINED)
    predict = predictor(model)
    decoders = {name: decoder_with(model, each) for name, each in CONVOLUTIONS.items()}
    totals: list[collections.Counter[str]] = [collections.Counter() for _ in codec.STEPS]
    ratios = []
    photos = sorted(each for each in folder.iterdir() if each.suffix in (".png", ".webp"))
    for photo in photos:
        pixels = np.asarray(Image.open(photo).convert("RGB"), np.float32)
        height, width = np.array(pixels.shape[:2]) // STRIDE * STRIDE
        for step, total in zip(codec.STEPS, totals, strict=True):
            means, passes = predict(tf.constant((pixels[None, :height, :width] - 128) / step))
            total.update(measure(passes, means, decoders))
            if photo == photos[0]:
                ratios.append(time_over_one_string(passes))
    rows = [
        [
            str(quality),
            *(str(total[name]) for name in (*CONVOLUTIONS, "wrong")),
            f"{total['passes'] / len(photos):,.0f}",
            percent(total["passes"] / total["compress"] - 1),
            percent(total["compress"] / total["bare"] - 1),
            f"{ratio:.2f}",
        ]
        for quality, (total, ratio) in enumerate(zip(totals, ratios, strict=True))
    ]
    header = ["Quality", *(f"Decoded with {name}" for name in CONVOLUTIONS), "Wrong", "Mean bytes"]
    header += ["Over one `compress`", "That over a bare string", "Time over one `compress`"]
    print_table(f"The image model's 14 passes, on {len(photos)} photos", header, rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
