"""Keeps transparency, and keeps grey photos grey, around an export that knows only RGB.

An opaque colour photo's file is the export's own. Any other is `MARK`, and then a `te.pack` of the
export's file, the word `grey` or nothing, and the stream of alpha or nothing.
"""

from typing import Any

import numpy as np
import tensorflow as tf

import tf_entropy as te

MARK = b"\x89TEphoto"
GREY = b"grey"


class PhotoCodec(tf.Module):
    """Works eagerly and in graphs. `export` is the SavedModel."""

    def __init__(self, export: Any) -> None:
        super().__init__()
        self.export = export

    def compress(self, image: Any, *options: Any, **named_options: Any) -> tf.Tensor:
        """The file for uint8 RGB or RGBA. The options are `quality` and `refinements`."""
        image = checked(image)
        rgb, alpha = tf.cond(
            tf.shape(image)[2] == 3, lambda: (image, tf.constant(b"")), lambda: split_alpha(image)
        )
        data = self.export.compress(
            tf.ensure_shape(rgb, [None, None, 3]), *options, **named_options
        )
        grey = tf.reduce_all(rgb == rgb[..., :1])
        return tf.cond(
            grey | (alpha != b""),
            lambda: MARK + te.pack([data, tf.where(grey, GREY, b""), alpha], tag=MARK),
            lambda: data,
        )

    def decompress(self, data: Any) -> tf.Tensor:
        """The image in a file: RGB, or RGBA if that was given."""
        data = tf.convert_to_tensor(data, tf.string)
        marked = tf.strings.substr(data, 0, len(MARK)) == MARK
        plain, grey, alpha = tf.unstack(
            tf.cond(
                marked,
                lambda: te.unpack(tf.strings.substr(data, len(MARK), -1), tag=MARK),
                lambda: tf.stack([data, b"", b""]),
            ),
            3,
        )
        decoded = self.export.decompress(plain)
        rgb = tf.cond(grey == GREY, lambda: without_tint(decoded), lambda: decoded)
        return tf.cond(alpha == b"", lambda: rgb, lambda: join_alpha(rgb, alpha))


def checked(image: Any) -> tf.Tensor:
    """A `tf.function` would cast an array of any type to the uint8 of its signature."""
    image = image if tf.is_tensor(image) else np.asarray(image)
    if (dtype := image.dtype.name) != "uint8":
        raise TypeError(f"image must be uint8, from 0 to 255, not {dtype}; scale and round it")
    image = tf.convert_to_tensor(image)
    if not any(image.shape.is_compatible_with([None, None, count]) for count in (3, 4)):
        raise ValueError(f"image must be [height, width, 3 or 4], not {image.shape}")
    return image


def split_alpha(image: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """RGB in which the mean of the visible pixels stands for the hidden ones, and exact alpha."""
    rgb, alpha = image[..., :3], tf.ensure_shape(image[..., 3:], [None, None, None])
    shown = alpha != 0
    total = tf.reduce_sum(tf.cast(tf.where(shown, rgb, 0), tf.int64), [0, 1])
    mean = tf.cast(total // tf.maximum(tf.math.count_nonzero(shown), 1), tf.uint8)
    changes = tf.bitcast(alpha, tf.int8)  # Its differences wrap around.
    changes = te.at(changes)[1:].add(-changes[:-1])
    changes = te.at(changes)[:, 1:].add(-changes[:, :-1])
    return tf.where(shown, rgb, mean), te.encode(changes)


def join_alpha(rgb: tf.Tensor, stream: tf.Tensor) -> tf.Tensor:
    changes = te.decode(stream, dtype=tf.int8, shape=[None, None, 1])
    return tf.concat([rgb, tf.bitcast(tf.cumsum(tf.cumsum(changes, 0), 1), tf.uint8)], 2)


def without_tint(rgb: tf.Tensor) -> tf.Tensor:
    total = tf.add_n([tf.cast(rgb[..., i : i + 1], tf.int16) for i in range(3)])
    return tf.tile(tf.cast((total + 1) // 3, tf.uint8), [1, 1, 3])
