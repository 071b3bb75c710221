"""Codes one tile of a photo as bare strings, and back. `codec` makes both directions portable."""

import tensorflow as tf

from .loss import cost
from .model import BITS_PER_ERROR, STRIDE, Details, Model, Prediction, choose, coder

SPREAD_LEVELS = 4.0
"""Levels for each unit of the log of the means' spread."""


def string_count(model: Model) -> int:
    return 2 + sum(len(level.passes) for level in model.levels)


def encode(model: Model, pixels: tf.Tensor, step: tf.Tensor, refinements: tf.Tensor) -> tf.Tensor:
    for axis in (0, 1):  # Repeats the last row and column, up to a multiple of the stride.
        size = tf.shape(pixels)[axis]
        pixels = tf.gather(pixels, tf.minimum(tf.range(size + -size % STRIDE), size - 1), axis=axis)
    image = (tf.cast(pixels[None], tf.float32) - 128) / step
    means, details = model.split(image)
    means = tf.round(means)
    for done in tf.range(refinements):
        details = refine(model, image, means, details, 1.2 / tf.cast(2 + done, tf.float32))
    strings = encode_means(means)

    def send(y: tf.Tensor, prediction: Prediction) -> tf.Tensor:
        y_hat = prediction.value(choose(y, prediction))
        strings.append(coder().compress(y_hat, **prediction._asdict(), bare=True))
        return tf.where(prediction.where, y_hat, 0.0)

    model.join(means, details, send)
    return tf.concat(strings, 0)


def decode(model: Model, strings: tf.Tensor, size: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
    unread = iter(tf.split(strings, string_count(model)))

    def receive(_: None, prediction: Prediction) -> tf.Tensor:
        shape = tf.shape(prediction.scale)[1:]
        return coder().decompress(next(unread), **prediction._asdict(), shape=shape, bare=True)

    means = decode_means(next(unread), next(unread), (size + STRIDE - 1) // STRIDE)
    image = model.join(means, None, receive)[0, : size[0], : size[1]]
    return tf.saturate_cast(tf.round(image * step + 128), tf.uint8)


def refine(
    model: Model, image: tf.Tensor, means: tf.Tensor, details: Details, pace: tf.Tensor
) -> Details:
    """Moves the details down the slope of the cost. A `pace` of 1 would suit one moved alone."""
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(details)
        total = cost(model, image, means, details)

    def move(y: tf.Tensor, slope: tf.Tensor) -> tf.Tensor:
        change = tf.clip_by_value(slope * (pace / (2 * BITS_PER_ERROR)), -4, 4)
        return tf.ensure_shape(y - change, y.shape)

    moved: Details = tf.nest.map_structure(move, details, tape.gradient(total, details))
    return moved


def encode_means(means: tf.Tensor) -> list[tf.Tensor]:
    """Each mean less the one above it, or in the first row to its left, after their spreads."""
    top = means[:, :1] - tf.pad(means[:, :1, :-1], [[0, 0], [0, 0], [1, 0], [0, 0]])
    changes = tf.concat([top, means[:, 1:] - means[:, :-1]], 1)
    levels = tf.round(
        SPREAD_LEVELS * tf.math.log(0.7 * tf.reduce_mean(tf.abs(changes), [1, 2]) + 0.1)
    )
    return [
        coder().compress(levels, SPREAD_LEVELS, bare=True),
        coder().compress(changes, tf.exp(levels[0] / SPREAD_LEVELS), bare=True),
    ]


def decode_means(spreads: tf.Tensor, string: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    levels = coder().decompress(spreads, SPREAD_LEVELS, shape=[3], bare=True)
    scale, shape = tf.exp(levels[0] / SPREAD_LEVELS), [size[0], size[1], 3]
    changes = coder().decompress(string, scale, shape=shape, bare=True)
    return tf.cumsum(tf.concat([tf.cumsum(changes[:, :1], 2), changes[:, 1:]], 1), 1)
