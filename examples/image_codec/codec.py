"""Turns a trained model into a SavedModel that writes and reads files.

A file is a `te.pack` of the text `height width quality`, and then the strings of each tile, row by
row. Its tag is drawn for each export, so any other refuses it.
"""

import functools
import tempfile
import uuid
from pathlib import Path

import numpy as np
import tensorflow as tf

import tf_entropy as te

from . import tiles
from .channels import PhotoCodec
from .model import Model
from .reader import MOST_PIXELS

PRETRAINED = Path(__file__).parent / "pretrained"
SAVED_MODEL = "saved_model"

STEPS = np.array([112, 74, 49, 32, 21, 14], np.float32)
"""Each quality's quantization step, for pixels from 0 to 255."""

REFINEMENTS = 2
MOST_REFINEMENTS = 1000

TILE = 1024
"""A larger photo is coded in squares of this side, so that memory holds the work on just one."""

IMAGE = tf.TensorSpec((None, None, 3), tf.uint8, "image")
QUALITY, ROUNDS = (tf.TensorSpec((), tf.int32, name) for name in ("quality", "refinements"))


class Codec(tf.Module):
    """All float arithmetic is in `te.portable`, so files and pixels are the same on any machine."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        # A digest of the weights would not do: another TensorFlow may trace them into other bits.
        self.tag = tf.Variable(uuid.uuid4().hex, trainable=False)

    @tf.function(input_signature=[IMAGE, QUALITY, ROUNDS])
    def compress(
        self, image: tf.Tensor, quality: tf.Tensor, refinements: tf.Tensor = REFINEMENTS
    ) -> tf.Tensor:
        """The file for an RGB image. More `refinements` take longer, and improve it a little."""
        size, step = tf.shape(image)[:2], step_of(quality)
        refinements = require_within(0, refinements, MOST_REFINEMENTS, "refinements")
        down, across = count_tiles(size)
        encode = te.portable(functools.partial(tiles.encode, self.model))
        strings = tf.TensorArray(tf.string, down * across)
        for i in tf.range(down * across):
            tf.autograph.experimental.set_loop_options(parallel_iterations=1)
            top, left = i // across * TILE, i % across * TILE
            tile = image[top : top + TILE, left : left + TILE]
            strings = strings.write(i, encode(tile, step, refinements))
        numbers = tf.strings.as_string([size[0], size[1], quality])
        header = tf.strings.reduce_join(numbers, separator=" ")
        return te.pack(tf.concat([[header], strings.concat()], 0), tag=self.tag)

    @tf.function(input_signature=[tf.TensorSpec((), tf.string, "data")])
    def decompress(self, data: tf.Tensor) -> tf.Tensor:
        """The image in a file."""
        strings = te.unpack(data, tag=self.tag)
        numbers = tf.strings.to_number(tf.strings.split(strings[0]), tf.int32)
        size, step = numbers[:2], step_of(numbers[2])
        down, across = count_tiles(size)
        strings = tf.reshape(strings[1:], [down, across, tiles.string_count(self.model)])
        decode = te.portable(functools.partial(tiles.decode, self.model))
        # A TensorArray joins along the first axis, so a row's tiles lie on their sides.
        rows = tf.TensorArray(tf.uint8, down, infer_shape=False, element_shape=IMAGE.shape)
        for i in tf.range(down):
            tf.autograph.experimental.set_loop_options(parallel_iterations=1)
            row = tf.TensorArray(tf.uint8, across, infer_shape=False, element_shape=IMAGE.shape)
            for j in tf.range(across):
                tf.autograph.experimental.set_loop_options(parallel_iterations=1)
                tile = decode(strings[i, j], tf.minimum(size - TILE * tf.stack([i, j]), TILE), step)
                row = row.write(j, tf.transpose(tile, [1, 0, 2]))
            rows = rows.write(i, tf.transpose(row.concat(), [1, 0, 2]))
        return rows.concat()


def require_within(least: int, value: tf.Tensor, most: int, name: str) -> tf.Tensor:
    """`value`, once it is checked."""
    problem = [f"{name} must be from {least:,} to {most:,}, not", value]
    with tf.control_dependencies(
        [tf.debugging.Assert((least <= value) & (value <= most), problem)]
    ):
        return tf.identity(value)


def step_of(quality: tf.Tensor) -> tf.Tensor:
    return tf.gather(STEPS, require_within(0, quality, len(STEPS) - 1, "quality"))


def count_tiles(size: tf.Tensor) -> list[tf.Tensor]:
    """How many there are down and across."""
    pixels = tf.reduce_prod(tf.cast(size, tf.int64))
    with tf.control_dependencies([require_within(1, pixels, MOST_PIXELS, "the image's pixels")]):
        return list(tf.unstack((size + TILE - 1) // TILE, 2))


def export(model: Model, folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:  # So that no half export is left.
        tf.saved_model.save(Codec(model), f"{scratch}/{SAVED_MODEL}")
        Path(scratch, SAVED_MODEL).rename(folder / SAVED_MODEL)


def load(folder: str | Path = PRETRAINED) -> PhotoCodec:
    """The codec in a folder, with `compress(image, quality)` and `decompress(data)`."""
    path = Path(folder).expanduser() / SAVED_MODEL
    if not tf.saved_model.contains_saved_model(path):
        raise ValueError(f"{folder} holds no codec: it has no SavedModel named {SAVED_MODEL}")
    return PhotoCodec(tf.saved_model.load(path))


def read_weights(model: Model, folder: Path) -> None:
    """From the codec that was exported there."""
    variables = str(folder / SAVED_MODEL / "variables/variables")
    try:
        status = tf.train.Checkpoint(model=model).read(variables)
        status.expect_partial().assert_existing_objects_matched()
    except (AssertionError, ValueError, tf.errors.NotFoundError) as error:
        raise ValueError(f"{folder} holds no codec with weights for this model") from error
