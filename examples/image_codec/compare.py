"""Codes a photo with the pretrained codec, and draws it beside JPEG, WebP and AVIF of that size."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from . import codec, command, output, peers, photos, samples
from .reader import Pixels

DETAIL = 128
"""The side of the part that is enlarged."""


def code_with_each(photo: Pixels, quality: int) -> dict[str, peers.Coded]:
    results = {peers.OURS: peers.code_ours(codec.load(), photo, quality)}
    for name in reversed(peers.SETTINGS):
        try:
            results[name] = peers.code_in(name, photo, results[peers.OURS].size)
        except (OSError, ValueError, RuntimeError) as error:  # Each has its largest size.
            print(f"{name} cannot code this photo: {error}")
    return results


def draw(panels: dict[str, Pixels], picture: Path) -> None:
    """Each photo under its title, and below it an enlarged part from the upper middle."""
    figure = Figure(figsize=(2.7 * len(panels), 5.9), layout="constrained")
    columns = figure.subplots(2, len(panels)).T
    for (title, photo), (whole, detail) in zip(panels.items(), columns, strict=True):
        top, left = (max(photo.shape[axis] - DETAIL, 0) // n for axis, n in enumerate((6, 2)))
        skip = max(photo.shape) // 1024 + 1
        whole.imshow(photo[::skip, ::skip])
        whole.set_title(title)
        detail.imshow(photo[top : top + DETAIL, left : left + DETAIL], interpolation="nearest")
        whole.axis("off")
        detail.axis("off")
    figure.savefig(picture, format=picture.suffix[1:] or "png", dpi=100)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.image_codec.compare", description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, help="default: scikit-image's astronaut")
    parser.add_argument("-o", "--output", type=Path, default=Path("comparison.png"))
    output.add_force(parser)
    command.add_quality(parser, default=1)
    options = parser.parse_args(arguments)
    with command.reporting(parser):
        path = (options.image or samples.ASTRONAUT).expanduser()
        output.check(options.output, options.force, [path])
        photo = photos.read(path)
        print(f"With loss, by the pretrained codec at quality {options.quality}:", flush=True)
        panels = {"Original\n": photo}
        for name, coded in code_with_each(photo, options.quality).items():
            print(f"{name:<13} {coded.size:>11,} bytes, {coded.psnr(photo):.2f} dB")
            panels[f"{name}\n{coded.size:,} bytes, {coded.psnr(photo):.2f} dB"] = coded.decoded
        with output.writing(options.output, options.force) as draft:
            draw(panels, draft)
        print(f"{options.output} shows them side by side.")


if __name__ == "__main__":
    main()
