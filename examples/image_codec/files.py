"""Compresses a photo with an exported codec, or turns such a file back into a photo."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf
from PIL import Image

from . import codec, command, photos


def compress(folder: Path, source: Path, target: Path, quality: int) -> None:
    photo = photos.read(source)
    size = target.write_bytes(codec.load(folder).compress(photo, quality).numpy())
    print(f"{target}: {size:,} bytes, {8 * size / photo[..., 0].size:.3f} bits per pixel")


def decompress(folder: Path, source: Path, target: Path) -> None:
    data = source.read_bytes()
    try:
        photo = codec.load(folder).decompress(data)
    except (tf.errors.DataLossError, tf.errors.InvalidArgumentError) as error:
        raise ValueError(
            f"{source} is damaged, or the codec in {folder} did not write it"
        ) from error
    Image.fromarray(photo.numpy()).save(target)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.image_codec.files", description=__doc__)
    command.add_folder(parser)
    parser.add_argument("action", choices=("compress", "decompress"))
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    command.add_quality(parser)
    options = parser.parse_args(arguments)
    with command.reporting(parser):
        command.keep_apart(options.target, options.source)
        if options.action == "compress":
            compress(options.folder, options.source, options.target, options.quality)
        else:
            decompress(options.folder, options.source, options.target)


if __name__ == "__main__":
    main()
