"""Compresses a photo with an exported codec, or turns such a file back into a photo."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf
from PIL import Image

from . import codec, command, output, reader

KEEP_ALPHA = (".avif", ".png", ".tif", ".tiff", ".webp")


def compress(folder: Path, source: Path, target: Path, quality: int, force: bool = False) -> None:
    photo = reader.read_srgb(source)
    with output.writing(target, force) as draft:
        size = draft.write_bytes(codec.load(folder).compress(photo, quality).numpy())
    print(f"{target}: {size:,} bytes, {8 * size / photo[..., 0].size:.3f} bits per pixel")


def decompress(folder: Path, source: Path, target: Path, force: bool = False) -> None:
    data = source.read_bytes()
    try:
        photo = codec.load(folder).decompress(data).numpy()
    except (tf.errors.DataLossError, tf.errors.InvalidArgumentError) as error:
        raise ValueError(
            f"{source} is damaged, or the codec in {folder} did not write it"
        ) from error
    image = Image.fromarray(photo)
    if image.has_transparency_data and target.suffix.lower() not in KEEP_ALPHA:
        raise ValueError(f"{source} has transparency, so give a name in {', '.join(KEEP_ALPHA)}")
    if (photo[..., :3] == photo[..., :1]).all():
        image = image.convert("LA" if image.has_transparency_data else "L")
    with output.writing(target, force) as draft:
        image.save(draft)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.image_codec.files", description=__doc__)
    command.add_folder(parser)
    parser.add_argument("action", choices=("compress", "decompress"))
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    command.add_quality(parser)
    output.add_force(parser)
    options = parser.parse_args(arguments)
    with command.reporting(parser):
        output.check(options.target, options.force, [options.source])
        if options.action == "compress":
            compress(options.folder, options.source, options.target, options.quality, options.force)
        else:
            decompress(options.folder, options.source, options.target, options.force)


if __name__ == "__main__":
    main()
