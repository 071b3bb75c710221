"""Codes a photo losslessly with a SavedModel, and decodes it in a fresh process."""

import argparse
import io
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import skimage.data
import tensorflow as tf
from image_codec import output, reader
from PIL import Image

import tf_entropy as te

TAG = "lossless photo"
BLOCK = 4
# A block's context is the number of these that its residuals' magnitudes add up to.
ACTIVITY_STEPS = [1, 6, 12, 20, 30, 45, 68, 100, 150, 230, 350]


class PhotoCodec(tf.Module):
    """Photos of shape [height, width, channels] to one string and back."""

    def __init__(self) -> None:
        super().__init__()
        # This trace is exported. An `input_signature` would cast any array to uint8 unseen.
        photo, profile = tf.TensorSpec([None] * 3, tf.uint8), tf.TensorSpec([], tf.string)
        self.compress.get_concrete_function(photo)
        self.compress.get_concrete_function(photo, profile)

    @tf.function
    def compress(self, photo: tf.Tensor, profile: tf.Tensor | None = None) -> tf.Tensor:
        """An ICC `profile` is stored as a fourth string of the pack, for viewers."""
        photo = tf.convert_to_tensor(photo)
        if photo.dtype != tf.uint8:
            raise TypeError(f"photo must be uint8, not {photo.dtype.name}")

        # Predict each pixel as left + above - above left, and red and blue from green as well.
        # int8 arithmetic wraps around, so every step can be undone.
        residuals = add_green(tf.bitcast(photo, tf.int8), -1)
        residuals = te.at(residuals)[1:].add(-residuals[:-1])
        residuals = te.at(residuals)[:, 1:].add(-residuals[:, :-1])

        # Smooth and busy blocks have very different residuals, so each kind gets its own table.
        contexts = block_contexts(residuals)
        indexes = per_pixel(contexts, tf.shape(photo))
        tables = te.Tables.from_data(residuals, indexes)
        pixels = te.encode(residuals, tables, indexes=indexes)

        # Given no tables, a stream fits and carries its own: here, one for each channel.
        side = te.encode(contexts, indexes=tf.range(tf.shape(photo)[2]))
        rest = [] if profile is None else [profile]
        return te.pack([tables.data, side, pixels, *rest], tag=TAG)

    @tf.function(input_signature=[tf.TensorSpec([], tf.string)])
    def decompress(self, data: tf.Tensor) -> tf.Tensor:
        strings = te.unpack(data, tag=TAG)
        tables, side, pixels = te.Tables(strings[0]), strings[1], strings[2]
        shape = te.stream_info(pixels).shape
        contexts = te.decode(side, indexes=tf.range(shape[2]), dtype=tf.uint8, shape=[None] * 3)
        indexes = per_pixel(contexts, shape)
        residuals = te.decode(pixels, tables, indexes=indexes, dtype=tf.int8, max_elements=2**32)
        return tf.bitcast(add_green(tf.cumsum(tf.cumsum(residuals, 0), 1), 1), tf.uint8)


def add_green(photo: tf.Tensor, sign: int) -> tf.Tensor:
    """Adds green to red and blue. Grey photos have no blue, and stay as they are."""
    if tf.shape(photo)[2] >= 3:
        photo = te.at(photo)[..., 0:3:2].add(sign * photo[..., 1:2])
    return photo


def block_contexts(residuals: tf.Tensor) -> tf.Tensor:
    shape = tf.shape(residuals)
    rows, columns = (shape[0] + BLOCK - 1) // BLOCK, (shape[1] + BLOCK - 1) // BLOCK
    padding = [[0, -shape[0] % BLOCK], [0, -shape[1] % BLOCK], [0, 0]]
    sizes = tf.pad(tf.abs(tf.cast(residuals, tf.int32)), padding)
    activity = tf.reduce_sum(tf.reshape(sizes, [rows, BLOCK, columns, BLOCK, -1]), [1, 3])
    return tf.cast(tf.raw_ops.Bucketize(input=activity, boundaries=ACTIVITY_STEPS), tf.uint8)


def per_pixel(contexts: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    rows = tf.gather(contexts, tf.range(shape[0]) // BLOCK)
    return tf.gather(rows, tf.range(shape[1]) // BLOCK, axis=1)


def timed_call(model: str, method: str, *arguments: Any) -> tuple[Any, float]:
    """The result of a SavedModel's method, and the milliseconds of a warm call."""
    codec = tf.saved_model.load(model)
    getattr(codec, method)(*arguments)
    start = time.perf_counter()
    return getattr(codec, method)(*arguments).numpy(), 1e3 * (time.perf_counter() - start)


def demonstrate(path: Path | None, target: Path | None, force: bool) -> None:
    if target:
        output.check(target, force, [path] if path else [])
    photo, profile = reader.read_exact(path) if path else (skimage.data.astronaut(), b"")
    arguments = (photo, tf.constant(profile)) if profile else (photo,)
    with tempfile.TemporaryDirectory() as model:
        tf.saved_model.save(PhotoCodec(), model)
        data, encoding = timed_call(model, "compress", *arguments)
        with multiprocessing.get_context("spawn").Pool(1) as fresh_process:
            decoded, decoding = fresh_process.apply(timed_call, (model, "decompress", data))
    if not np.array_equal(decoded, photo):
        sys.exit("the decoded photo differs")
    if target:
        with output.writing(target, force) as draft:
            draft.write_bytes(data)

    image = Image.fromarray(photo[..., 0] if photo.shape[2] == 1 else photo)
    png, start = io.BytesIO(), time.perf_counter()
    image.save(png, "PNG", optimize=True, icc_profile=profile)
    png_encoding = 1e3 * (time.perf_counter() - start)
    print(f"{path or 'astronaut'}: {image.width} x {image.height}, {image.mode}")
    print(f"optimised PNG {png.tell():>11,} bytes, encoded in {png_encoding:.0f} ms")
    print(f"tf-entropy    {len(data):>11,} bytes, encoded in {encoding:.0f} ms")
    print(f"A fresh process decoded it in {decoding:.0f} ms, and every pixel matches.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, help="default: scikit-image's astronaut")
    parser.add_argument("-o", "--output", type=Path, help="a file to keep the coded photo in")
    output.add_force(parser)
    options = parser.parse_args()
    try:
        demonstrate(options.image and options.image.expanduser(), options.output, options.force)
    except (OSError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
