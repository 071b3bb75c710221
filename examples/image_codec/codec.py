"""Turns a trained model into a SavedModel that writes and reads files.

A file is a `te.pack` of three strings: the text `height width quality`, the hyper-latents' stream
and the latents' stream. Its tag is a digest of the weights, so another export refuses it.
"""

import hashlib
import itertools
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_entropy as te

from . import photos
from .model import CHANNELS, HYPER_CHANNELS, STEPS, STRIDE, HyperpriorModel

IMAGE = tf.TensorSpec((None, None, 3), tf.uint8, "image")
QUALITY = tf.TensorSpec((), tf.int32, "quality")
FILE = tf.TensorSpec((), tf.string, "data")

SAVED_MODEL = "saved_model"

LEVELS_PER_UNIT = 64
LEVELS = range(-10 * LEVELS_PER_UNIT, 8 * LEVELS_PER_UNIT + 1)
"""The log scales that the codec tells apart, in units of 1 / LEVELS_PER_UNIT."""


class Codec(tf.Module):
    """Everything between a file's hyper-latents and its latents is the same on every machine.

    The hyper-decoder works in integers. `exp` differs between machines, so its results are computed
    here once and stored in the graph. What remains is look-ups and single multiplications.
    """

    def __init__(self, model: HyperpriorModel, hyper_decoder: keras.Model) -> None:
        super().__init__()
        self.model = model
        self.hyper_decoder = hyper_decoder
        self.gains = np.exp(model.log_gains.numpy())
        self.scales = np.exp(np.array(LEVELS, np.float32) / LEVELS_PER_UNIT)
        weights = [*model.get_weights(), *hyper_decoder.get_weights(), self.gains, self.scales]
        self.tag = hashlib.sha256(b"".join(each.tobytes() for each in weights)).hexdigest()

    @tf.function(input_signature=[IMAGE, QUALITY])
    def compress(self, image: tf.Tensor, quality: tf.Tensor) -> tf.Tensor:
        """The file for an RGB image of any size. `quality` runs from 0 to 5."""
        z, y, scale, loc = self._analyse(image, quality)
        z_stream = self.model.bottleneck.compress(z)[0]
        y_stream = self.model.conditional.compress(y, scale, loc)[0]
        numbers = tf.strings.as_string([tf.shape(image)[0], tf.shape(image)[1], quality])
        header = tf.strings.reduce_join(numbers, separator=" ")
        return te.pack([header, z_stream, y_stream], tag=self.tag)

    @tf.function(input_signature=[FILE])
    def decompress(self, data: tf.Tensor) -> tf.Tensor:
        """The image in a file. Its last bits may differ between machines; its latents do not."""
        y_hat, gain, size = self._read(data)
        image = self.model.synthesise(y_hat / gain)[0, : size[0], : size[1]]
        return tf.saturate_cast(tf.round(image), tf.uint8)

    @tf.function(input_signature=[IMAGE, QUALITY])
    def latents_of_image(self, image: tf.Tensor, quality: tf.Tensor) -> tf.Tensor:
        """The latents that `compress` means to send."""
        return self.model.conditional(*self._analyse(image, quality)[1:], training=False)[0]

    @tf.function(input_signature=[FILE])
    def latents_of_file(self, data: tf.Tensor) -> tf.Tensor:
        """The latents that `decompress` receives."""
        return self._read(data)[0]

    def _gain(self, quality: tf.Tensor) -> tf.Tensor:
        known = (quality >= 0) & (quality < len(STEPS))
        problem = [f"quality must be from 0 to {len(STEPS) - 1}, not", quality]
        with tf.control_dependencies([tf.debugging.Assert(known, problem)]):
            return tf.gather(self.gains, quality)

    def _predict(self, z_hat: tf.Tensor, gain: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        log_scale, loc = tf.split(self.hyper_decoder(z_hat, training=False), 2, axis=-1)
        level = tf.clip_by_value(tf.round(log_scale * LEVELS_PER_UNIT), LEVELS[0], LEVELS[-1])
        return tf.gather(self.scales, tf.cast(level, tf.int32) - LEVELS[0]) * gain, loc * gain

    def _analyse(self, image: tf.Tensor, quality: tf.Tensor) -> tuple[tf.Tensor, ...]:
        check = tf.debugging.Assert(tf.size(image, tf.int64) > 0, ["image has no pixels"])
        with tf.control_dependencies([check]):
            image = tf.identity(image)
        for axis in (0, 1):  # Repeats the last row and column, up to a multiple of the stride.
            size = tf.shape(image)[axis]
            image = tf.gather(
                image, tf.minimum(tf.range(size + -size % STRIDE), size - 1), axis=axis
            )
        y, z = self.model.analyse(image[None])
        z_hat, _ = self.model.bottleneck(z, training=False)
        gain = self._gain(quality)
        return z, y * gain, *self._predict(z_hat, gain)

    def _read(self, data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        strings = te.unpack(data, tag=self.tag)
        numbers = tf.strings.to_number(tf.strings.split(strings[0]), tf.int32)
        size, gain = numbers[:2], self._gain(numbers[2])
        z_hat = self.model.bottleneck.decompress(strings[1:2], shape=(None, None, HYPER_CHANNELS))
        y_hat = self.model.conditional.decompress(
            strings[2:3], *self._predict(z_hat, gain), shape=(None, None, CHANNELS)
        )
        return y_hat, gain, size


def integer_hyper_decoder(model: HyperpriorModel) -> keras.Model:
    """The hyper-decoder in integer layers, calibrated on crops of the training photos."""
    batches = itertools.islice(photos.training_batches(16, seed=1), 8)
    z_hat = [model.bottleneck(model.analyse(batch)[1])[0] for batch in batches]
    return te.quant.convert(model.hyper_decoder, np.concatenate(z_hat), activation_dtype="int16")


def export(model: HyperpriorModel, hyper_decoder: keras.Model, path: Path) -> None:
    tf.saved_model.save(Codec(model, hyper_decoder), str(path))


def load(folder: Path) -> Any:
    """The export in a training's folder.

    Always code with this one: another export of the same weights may be calibrated differently.
    """
    if not tf.saved_model.contains_saved_model(folder / SAVED_MODEL):
        raise ValueError(f"{folder} holds no codec; run `python -m examples.image_codec {folder}`")
    return tf.saved_model.load(folder / SAVED_MODEL)
