"""Compresses image files into TFRecord shards, on the workers of a tf.data service.

Each worker must import tf_entropy, and be able to read the files under the same names.
"""

import argparse
import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from PIL import ExifTags

from . import codec, command, photos

FORMATS = ("BMP", "GIF", "JPEG", "MPO", "PNG")

# For each EXIF orientation: whether to transpose, and then the steps down and across.
UPRIGHT = {
    2: (0, 1, -1),
    3: (0, -1, -1),
    4: (0, -1, 1),
    5: (1, 1, 1),
    6: (1, 1, -1),
    7: (1, -1, -1),
    8: (1, -1, 1),
}


def turn_of(path: Path) -> tuple[int, int, int]:
    """How to set a photo upright. It is read here, since TensorFlow's decoders ignore EXIF."""
    with photos.opened(path) as photo:
        if photo.format not in FORMATS:
            raise ValueError(f"it is a {photo.format} file, and workers read {', '.join(FORMATS)}")
        return UPRIGHT.get(photo.getexif().get(ExifTags.Base.Orientation, 1), (0, 1, 1))


def read_upright(path: tf.Tensor, turn: tf.Tensor) -> tf.Tensor:
    image = tf.io.decode_image(tf.io.read_file(path), channels=3, expand_animations=False)
    image = tf.transpose(image, [turn[0], 1 - turn[0], 2])
    return image[:: turn[1], :: turn[2]]


def compressed_files(exported: Any, paths: Sequence[Path], quality: int) -> tf.data.Dataset:
    """Pairs of a path and its compressed image, in a dataset that can be sent to other machines."""
    files = [str(path.absolute()) for path in paths], [list(turn_of(path)) for path in paths]
    return tf.data.Dataset.from_tensor_slices(files).map(
        lambda path, turn: (path, exported.compress(read_upright(path, turn), quality)),
        tf.data.AUTOTUNE,
    )


def write_shards(dataset: tf.data.Dataset, service: str, folder: Path, count: int) -> None:
    """Has the workers share out `dataset`, and writes its pairs as `tf.train.Example`s."""
    shared_out = tf.data.experimental.service.distribute(
        tf.data.experimental.service.ShardingPolicy.DYNAMIC, service, compression=None
    )
    folder.mkdir(parents=True, exist_ok=True)
    names = [folder / f"images-{i:05}-of-{count:05}.tfrecord" for i in range(count)]
    with contextlib.ExitStack() as stack:
        writers = [stack.enter_context(tf.io.TFRecordWriter(str(name))) for name in names]
        for i, (path, data) in enumerate(dataset.apply(shared_out).as_numpy_iterator()):
            example = tf.train.Example()
            example.features.feature["path"].bytes_list.value.append(path)
            example.features.feature["data"].bytes_list.value.append(data)
            writers[i % count].write(example.SerializeToString())


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.image_codec.shards", description=__doc__)
    command.add_folder(parser)
    parser.add_argument("service", help="the dispatcher, as grpc://host:port")
    parser.add_argument("output", type=Path, help="the folder for the shards")
    parser.add_argument("images", nargs="+", type=Path)
    command.add_quality(parser)
    parser.add_argument("--shards", type=int, default=8)
    options = parser.parse_args(arguments)
    if options.shards < 1:
        parser.error("--shards must be at least 1")
    with command.reporting(parser):
        exported = codec.load(options.folder)
        files = compressed_files(exported, options.images, options.quality)
    write_shards(files, options.service, options.output, options.shards)


if __name__ == "__main__":
    main()
