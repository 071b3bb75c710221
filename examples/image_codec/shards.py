"""Compresses image files into TFRecord shards, on the workers of a tf.data service.

Each worker must import tf_entropy, and be able to read the files under the same names. Workers run
only TensorFlow's ops, so a photo that those do not read rightly is compressed by this process.
"""

import argparse
import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from . import codec, command, output, reader
from .channels import PhotoCodec

Turn = tuple[int, int, int]


def read_upright(path: tf.Tensor, turn: tf.Tensor) -> tf.Tensor:
    data = tf.io.read_file(path)
    image = tf.cond(
        tf.io.is_jpeg(data),
        lambda: tf.io.decode_jpeg(data, 3, dct_method="INTEGER_ACCURATE"),  # As Pillow does.
        lambda: tf.io.decode_image(data, 3, expand_animations=False),
    )
    image = tf.transpose(image, [turn[0], 1 - turn[0], 2])
    return image[:: turn[1], :: turn[2]]


def turn_for_workers(path: Path) -> Turn | None:
    """With which `read_upright` gives the photo as it looks, if it can."""
    pixels = reader.read_srgb(path)
    with reader.opened(path) as photo:
        turn = reader.turn_of(photo)
    try:
        return turn if np.array_equal(read_upright(str(path), turn), pixels) else None
    except tf.errors.InvalidArgumentError:  # A format that TensorFlow does not know.
        return None


def compressed_files(
    exported: PhotoCodec, turns: dict[Path, Turn], quality: int
) -> tf.data.Dataset:
    """Pairs of a path and its compressed image, in a dataset that can be sent to other machines."""
    files = [bytes(path) for path in turns], [list(turn) for turn in turns.values()]
    return tf.data.Dataset.from_tensor_slices(files).map(
        lambda path, turn: (path, exported.compress(read_upright(path, turn), quality)),
        tf.data.AUTOTUNE,
    )


def compress_all(
    exported: PhotoCodec, paths: Sequence[Path], quality: int, service: str
) -> Iterator[tuple[bytes, bytes]]:
    """Each absolute path and its compressed image, first from the workers and then from here."""
    paths = list(dict.fromkeys(path.expanduser().absolute() for path in paths))
    turns = {path: turn for path in paths if (turn := turn_for_workers(path))}
    print(f"The workers take {len(turns):,} of {len(paths):,} photos.", flush=True)
    done = set()
    if turns:
        shared_out = tf.data.experimental.service.distribute(
            tf.data.experimental.service.ShardingPolicy.DYNAMIC, service, compression=None
        )
        dataset = compressed_files(exported, turns, quality).apply(shared_out)
        for name, data in dataset.as_numpy_iterator():
            done.add(name)
            yield name, data
    for path in paths:  # The service drops what a failed worker had taken, so that is here too.
        if bytes(path) not in done:
            yield bytes(path), exported.compress(reader.read_srgb(path), quality).numpy()


def write_shards(pairs: Iterator[tuple[bytes, bytes]], folder: Path, count: int) -> None:
    """Writes the pairs as `tf.train.Example`s. The shards appear once all are written."""
    if any(folder.glob("images-*.tfrecord")):
        raise ValueError(f"{folder} holds shards already. Give another folder")
    folder.mkdir(parents=True, exist_ok=True)
    names = [folder / f"images-{i:05}-of-{count:05}.tfrecord" for i in range(count)]
    with contextlib.ExitStack() as stack:
        drafts = [stack.enter_context(output.writing(name)) for name in names]
        writers = [stack.enter_context(tf.io.TFRecordWriter(str(draft))) for draft in drafts]
        for i, (path, data) in enumerate(pairs):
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
        pairs = compress_all(exported, options.images, options.quality, options.service)
        write_shards(pairs, options.output, options.shards)


if __name__ == "__main__":
    main()
