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
from image_codec.depth import has_deep_samples
from PIL import Image

import tf_entropy as te

TAG = "lossless photo"
BLOCK = 4
# A block's context is the number of these that its residuals' magnitudes add up to.
ACTIVITY_STEPS = [1, 6, 12, 20, 30, 45, 68, 100, 150, 230, 350]


class PhotoCodec(tf.Module):
    """Photos of shape [height, width, channels] to one string and back."""

    @tf.function(input_signature=[tf.TensorSpec([None, None, None], tf.uint8)])
    def compress(self, photo: tf.Tensor) -> tf.Tensor:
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
        return te.pack([tables.data, side, pixels], tag=TAG)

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


def read_photo(path: str) -> Image.Image:
    """The photo as grey or RGB, with alpha if it has any."""
    Image.MAX_IMAGE_PIXELS = None
    try:
        with Image.open(Path(path).expanduser()) as image:
            if image.mode in ("CMYK", "LAB"):
                sys.exit(f"{path} is {image.mode}, which RGB cannot hold exactly; convert it first")
            if has_deep_samples(image):
                sys.exit(f"{path} has more than 8 bits a sample, which this example does not code")
            mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
            return image.convert(mode + "A" * image.has_transparency_data)
    except (OSError, ValueError, SyntaxError, RuntimeError) as error:
        sys.exit(f"cannot read {path} as an image: {error}")


def timed_call(model: str, method: str, argument: Any) -> tuple[Any, float]:
    """The result of a SavedModel's method, and the milliseconds of a warm call."""
    codec = tf.saved_model.load(model)
    getattr(codec, method)(argument)
    start = time.perf_counter()
    return getattr(codec, method)(argument).numpy(), 1e3 * (time.perf_counter() - start)


def save(data: bytes, target: Path, source: str | None) -> None:
    try:
        if source and target.exists() and target.samefile(Path(source).expanduser()):
            sys.exit(f"{target} is the photo itself; choose another output")
        target.write_bytes(data)
    except OSError as error:
        sys.exit(f"cannot write {target}: {error}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", help="default: scikit-image's astronaut")
    parser.add_argument("-o", "--output", type=Path, help="a file to keep the coded photo in")
    options = parser.parse_args()
    path = options.image
    image = read_photo(path) if path else Image.fromarray(skimage.data.astronaut())
    photo = np.atleast_3d(np.asarray(image))
    with tempfile.TemporaryDirectory() as model:
        tf.saved_model.save(PhotoCodec(), model)
        data, encoding = timed_call(model, "compress", photo)
        with multiprocessing.get_context("spawn").Pool(1) as fresh_process:
            decoded, decoding = fresh_process.apply(timed_call, (model, "decompress", data))
    if not np.array_equal(decoded, photo):
        sys.exit("the decoded photo differs")
    if options.output:
        save(data, options.output, path)

    png, start = io.BytesIO(), time.perf_counter()
    image.save(png, "PNG", optimize=True, icc_profile=None)
    png_encoding = 1e3 * (time.perf_counter() - start)
    print(f"{path or 'astronaut'}: {image.width} x {image.height}, {image.mode}")
    print(f"optimised PNG {png.tell():>11,} bytes, encoded in {png_encoding:.0f} ms")
    print(f"tf-entropy    {len(data):>11,} bytes, encoded in {encoding:.0f} ms")
    print(f"A fresh process decoded it in {decoding:.0f} ms, and every pixel matches.")


if __name__ == "__main__":
    main()
